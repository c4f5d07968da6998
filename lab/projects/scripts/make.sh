#!/bin/sh
# lab-make [WORD...]: make, which also fails if a recipe goes on after its own make has failed.
export MAKEFILES=/lab/helpers/hook.mk LAB_MAKE_TARGETS=% LAB_MAKE_HOOK=/lab/helpers/strict.sh
exec make "$@"
