#!/bin/sh
# Runs a test. A Catch2 or doctest program that is given no arguments is asked to report each of its cases.
if [ $# = 1 ] && [ -f "$1" ] && [ "$(head -c 4 "$1" | tail -c 3)" = ELF ]; then
    case $(grep -aoE -m 1 'dt-reporters=|_ZN5Catch7AutoReg| is a Catch2? v' "$1") in
        dt-*) set -- "$1" --dt-reporters=xml ;;
        ?*) set -- "$1" --reporter xml ;;
    esac
fi
exec "$@"
