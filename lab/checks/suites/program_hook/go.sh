#!/bin/bash -p
# Starts a Go package's test program, in that package's folder.
source "${0%/*}/shared.sh"
export GOFLAGS=$LAB_GOFLAGS
[[ $1 == *.test ]] || exec "$@"
[[ $PWD =~ ^/(build|src/[^/]+)/(.+) ]] && name=${BASH_REMATCH[2]} || name=.
choose "$name" || exit 0
is_listing && marked "$name" "$@" -test.list=.
# With this value the program marks its own lines, as it does for `go test -json`.
marked "$name" "$@" -test.v=test2json "${chosen[@]}"
