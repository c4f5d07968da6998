#!/bin/bash
# lab-test-programs [FOLDER]: run each program below this folder that is named like a test, as a recipe of make's.
# They start in FOLDER.
start=${1:-.}
# A script named *.test is written for a harness, so such a file must start with ELF's four bytes, as /bin/sh does.
find . -regextype egrep -type f -executable ! -path '*/.git/*' \
    \( ! -name '*.*' -regex '.*/(check|unit|tests?|(unit|run)_?tests?|[^/]*[_-]tests?|tests?[_-][^/]*)' \
    -o -name '*.test' -exec cmp -s -n 4 {} /bin/sh \; \) \
    -exec realpath --no-symlinks --relative-to="$start" {} + |
    sort | sed 's|.*|all: ./&.run\n./&.run: ; ./&|' | (cd "$start" && make -k -f - --eval all:)
