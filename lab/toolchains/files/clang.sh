#!/bin/sh
# One Clang compiles for every architecture, and unless told it picks the build machine's.
exec $(command -v ccache) "/usr/bin/${0##*/}" --target=@TRIPLET@ "$@"
