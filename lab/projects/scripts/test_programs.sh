#!/bin/bash
# lab-test-programs: run each program below this folder that is named like a test, as a recipe of make's.
find . -type f -executable ! -name '*.*' ! -path '*/.git/*' \
    -regextype egrep -regex '.*/(check|tests?|(unit|run)_?tests?|[^/]*[_-]tests?|tests?[_-][^/]*)' \
    -printf 'all: %p.run\n%p.run: ; %p\n' | sort | make -k -f - --eval all:
