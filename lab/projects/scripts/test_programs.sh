#!/bin/bash
# lab-test-programs: run each program below this folder that is named like a test, as a recipe of make's.
# A script named *.test is written for a harness, so such a file must start with ELF's four bytes, as /bin/sh does.
find . -regextype egrep -type f -executable ! -path '*/.git/*' \
    \( ! -name '*.*' -regex '.*/(check|tests?|(unit|run)_?tests?|[^/]*[_-]tests?|tests?[_-][^/]*)' \
    -o -name '*.test' -exec cmp -s -n 4 {} /bin/sh \; \) \
    -printf 'all: %p.run\n%p.run: ; %p\n' | sort | make -k -f - --eval all:
