#!/bin/sh
# ccache runs the compiler $1 through this, which notes its name unless it is only asked a question.
for argument; do
    case $argument in
    @SOURCES@ | *.o | -)
        case " $* " in *" -E "*) ;; *) echo "${1##*/}" 2> /dev/null >> /tmp/.lab-compilers ;; esac
        break
        ;;
    esac
done
exec "$@"
