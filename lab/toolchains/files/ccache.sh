#!/bin/sh
# A compiler's wrapper calls ccache itself, once the command is whole. A hit outside it would pass the wrapper by.
case $1 in
/lab/drivers/*) [ -n "$LAB_TOOLCHAIN" ] || exec "$@" ;;
*) [ ! -f "/lab/compilers/${1##*/}" ] || exec "$@" ;;
esac
exec @CCACHE@ "$@"
