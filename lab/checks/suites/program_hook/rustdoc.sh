#!/bin/bash -p
# Cargo starts this for the examples in a crate's documentation.
source "${0%/*}/shared.sh"
unset RUSTDOC
[[ " $* " == *' --test '* ]] || exec rustdoc "$@"
for word; do [[ $word != *.rs ]] || name="$word (examples)"; done
choose "$name" || exit 0
is_listing && marked "$name" rustdoc "$@" --test-args '--list --format terse'
[[ " $* " == *' --test-threads'* ]] || chosen+=(--test-threads=1)
RUSTC_BOOTSTRAP=${RUSTC_BOOTSTRAP:-lab_none} marked "$name" rustdoc "$@" --test-args "-Zunstable-options --format json ${chosen[*]}"
