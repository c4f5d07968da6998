#!/bin/bash
# ccache runs the preprocessor through this, and hashes the output. When it fails, the compile is not cached.
for argument; do
    [[ $previous == -o ]] && output=$argument
    previous=$argument
done
if [[ $output ]]; then "$@" || exit; else
    output=$(mktemp) && trap 'cat "$output"; rm "$output"' EXIT && "$@" > "$output" || exit
fi
# The assembler's .include and .incbin, and C's #embed, read files that ccache does not watch.
export LC_ALL=C
! grep -aqE '(^|[^[:alnum:]_)]|\\[nt])\.inc(lude|bin)([[:space:]"]|\\t)' "$output" || exit
mapfile -t files < <(grep -aE '^# 1 "[^<]' "$output" | cut -d '"' -f 2 | grep -v '^/usr/\|/$' | sort -u)
! grep -sqE '^[[:space:]]*#[[:space:]]*embed\b|__has_embed' -- /dev/null "${files[@]}" || exit
# Comments and the spelling of macros are gone from the output, and can decide a warning under -Werror.
echo "/* $(cat -- /dev/null "${files[@]}" 2> /dev/null | md5sum) */" >> "$output"
