#!/bin/bash -p
# Cargo starts this for the examples in a crate's documentation.
source "${0%/*}/shared.sh"
unset RUSTDOC
[[ " $* " == *' --test '* ]] || exec rustdoc "$@"
for word; do [[ $word != *.rs ]] || name="$word (examples)"; done
choose "$name" || exit 0
list() {
    local all
    all=$(rustdoc "$@" --test-args '--list --format terse') || return
    printf '%s\n[lab] ignored\n' "$all"
    [[ $all != *$'\n'* ]] || rustdoc "$@" --test-args '--list --format terse --ignored' || :
}
is_listing && marked "$name" list "$@"
[[ " $* " == *' --test-threads'* ]] || chosen+=(--test-threads=1)
RUSTC_BOOTSTRAP=${RUSTC_BOOTSTRAP:-lab_none} marked "$name" rustdoc "$@" --test-args "-Zunstable-options --format json ${chosen[*]}"
