#!/bin/sh
# lab-use-crates CRATES PROJECT: give a project the lock file of its crates, or fail as Cargo did on its manifests.
[ ! -e "$1/error" ] || { cat "$1/error" >&2; exit 101; }
cp -R "$1/tree/." "$2"
