#!/bin/bash -p
# Starts a Go package's test program, in that package's folder.
source "${0%/*}/shared.sh"
export GOFLAGS=$LAB_GOFLAGS
[[ $1 == *.test ]] || exec "$@"
[[ $PWD =~ ^/(build|src/[^/]+)/(.+) ]] && name=${BASH_REMATCH[2]} || name=.
choose "$name" || exit 0
# The command's own choice of tests holds too. Go's listing would ignore it.
run=. skip='^$'
for word; do
    case $word in
    -test.run=?*) run=${word#*=} ;;
    -test.skip=*/*) ;;
    -test.skip=?*) skip=${word#*=} ;;
    esac
done
list() { "$@" "-test.list=${run%%/*}" | grep -vP -- "$skip"; return "${PIPESTATUS[0]}"; }
is_listing && marked "$name" list "$@"
[[ $run != */* || ! $chosen ]] || chosen+=/${run#*/}
file=/lab/in/part/skipped-${name//\//%}.txt own=
if [[ -f $file ]]; then
    for word; do [[ $word != -test.skip=?* ]] || own=${word#*=}; done
    chosen+=("-test.skip=$(paste -sd '|' "$file")${own:+|$own}")
fi
# With this value the program marks its own lines, as it does for `go test -json`.
marked "$name" "$@" -test.v=test2json "${chosen[@]}"
