#!/bin/sh
# ccache hashes what this prints about the compiler $1. When it fails, the compile is not cached.

# A compiler or assembler that the scenario brings or builds can change while its name and size don't.
case $1 in /src/* | /build/* | /prefix/* | /tmp/* | /home/* | [!/]*) exit 1 ;; esac
# A wrapper adds options that ccache does not see from outside it.
case $1 in /lab/drivers/*) ;; *) [ ! -e "/lab/compilers/${1##*/}" ] || exit 1 ;; esac
IFS=:
for folder in $PATH; do
    case $folder in /lab/bin | /usr/* | /bin | /sbin) ;; *) [ ! -e "$folder/as" ] || exit 1 ;; esac
done
[ -z "$GCC_EXEC_PREFIX$COMPILER_PATH$CCC_OVERRIDE_OPTIONS$LD_PRELOAD" ] || exit 1

# ccache does not follow an assembler file's includes, nor every option that reads or writes another file.
! grep -qzE '\.s$|^(-x)?assembler$|^(@|-B|--config|-wrapper|-mllvm|-Xassembler|-ivfsoverlay)|^-Wa,.*[@/=]'\
'|^-f(save-optimization-record|callgraph-info|opt-info.*=|[a-z-]*(list|file|use|dir|path|plugin[^=]*)=)' \
    "/proc/$PPID/cmdline" || exit 1
echo "$1 $LAB_TOOLCHAIN"
