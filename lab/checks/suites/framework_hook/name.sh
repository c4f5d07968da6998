#!/bin/sh
# Runs one of Meson's tests, with its name in $LAB_CASE. Meson tells a wrapper only the command.
command="$*"
while IFS='	' read -r known name; do
    [ "$known" != "${command#sh /lab/in/frameworks/launch.sh }" ] || export LAB_CASE="$LAB_CASE	$name"
done < /lab/in/part/commands
exec "$@"
