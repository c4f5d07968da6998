#!/bin/sh
# A cross linker ignores two variables that a native one reads.
case " $* " in
*" -rpath "* | *" -rpath="* | *" --rpath"[\ =]* | *" -R"*) ;;
*) [ -z "$LD_RUN_PATH" ] || set -- "$@" -rpath "$LD_RUN_PATH" ;;
esac
[ -z "$LD_LIBRARY_PATH" ] || set -- "$@" -rpath-link "$LD_LIBRARY_PATH"
exec "${0%/*}/cross/${0##*/}" "$@"
