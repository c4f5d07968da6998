#!/bin/sh
# Runs a test. A Catch2 or doctest program that is given no arguments is asked to report each of its cases.
program=${1%/*}/.libs/${1##*/} # Libtool puts a script in the program's place.
[ -f "$program" ] || program=$1
if [ $# = 1 ] && [ -f "$program" ] && [ "$(head -c 4 "$program" | tail -c 3)" = ELF ]; then
    case $(grep -aoE -m 1 'dt-reporters=|_ZN5Catch7AutoReg| is a Catch2? v' "$program") in
        dt-*) set -- "$1" --dt-reporters=xml ;;
        ?*) set -- "$1" --reporter xml ;;
    esac
fi
exec "$@"
