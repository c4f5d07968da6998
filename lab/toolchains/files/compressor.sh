#!/bin/sh
# @NAME@ refuses to replace a file that has other links, as the cache's shared files do.
# To set a file's mode has overlayfs give the job its own copy. Links that the job made itself stay.
for word; do
    case $word in --stdout | --to-stdout | -c* | -[!-]*c*) exec @PROGRAM@ "$@" ;; esac
done
for word; do
    case $word in -*) ;; *) find "$word" -type f -links +1 -exec chmod u+ {} + 2> /dev/null ;; esac
done
exec @PROGRAM@ "$@"
