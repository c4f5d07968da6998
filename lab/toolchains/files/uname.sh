#!/bin/sh
# The image's own uname is not emulated, and would name the build machine's architecture.
real=$(command -p uname -m)
command -p "${0##*/}" "$@" | sed "s/$real/@ARCH@/g"
