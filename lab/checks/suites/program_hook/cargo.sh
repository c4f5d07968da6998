#!/bin/bash -p
# Cargo starts each test program through this.
source "${0%/*}/shared.sh"
unset "${LAB_RUNNER_VARIABLE:-_}" RUSTDOC
[[ -f $1.d && $1 == */deps/* || -f $1.d && $1 == */examples/*-* ]] || exec "$@"
read -r _ name _ < "$1.d"
name+=${LAB_FEATURES:+ with $LAB_FEATURES}
choose "$name" || exit 0
# A program without Rust's own harness would take any option for a reason to run.
if ! grep -qF RUST_TEST_NOCAPTURE "$1"; then
    is_listing && marked "$name" false
    marked "$name" "$@"
fi
is_listing && marked "$name" "$@" --list --format terse
[[ " $* " == *' --nocapture '* ]] || set -- "$@" --nocapture
[[ " $* " == *' --test-threads'* ]] || set -- "$@" --test-threads=1
# Any value lets the harness write JSON. This one names no crate, and so unlocks nothing in the compiler.
RUSTC_BOOTSTRAP=${RUSTC_BOOTSTRAP:-lab_none} marked "$name" "$@" -Zunstable-options --format json "${chosen[@]}"
