#!/bin/bash -p
# lab-go-tests build WORD...: do `go test WORD...`, but keep each test program in place of running it.
# lab-go-tests run: run those programs, each in its package's folder. Every CPU is then spared the linking.
kept=/build/.go-tests
case $1 in
build)
    # With its symbols, for backtraces and the profile.
    exec go test -count=1 -exec 'lab-go-tests keep' -ldflags='-s=false -w=false' "${@:2}"
    ;;
keep)
    mkdir -p "$kept$PWD" || exit
    # Go's default time limit is too short under emulation, and its temporary folders will be gone.
    printf '%s\n' "${@:3}" | grep -vE '^-test\.(timeout=10m0s|[a-z]*(dir|profile|file)=)' > "$kept$PWD/${2##*/}.options"
    exec cp "$2" "$kept$PWD"
    ;;
run)
    shopt -s globstar nullglob dotglob
    status=0
    for program in "$kept"/**/*.test; do
        [[ -f $program ]] || continue
        folder=${program%/*}
        mapfile -t options < "$program.options"
        cd "${folder#"$kept"}" && $LAB_GO_HOOK "$program" "${options[@]}" "${@:2}" || status=1
    done
    exit $status
    ;;
esac
