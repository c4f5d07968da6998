#!/bin/bash
# Bazel for an easyconfig. It keeps its downloads in $HOME, where the sealed step finds those of the fetch step.
startup=()
while [[ ${1-} == -* ]]; do
    [[ $1 == --output_user_root=* || $1 == --output_base=* ]] || startup+=("$1")
    shift
done
bazel=$(dirname "$(readlink -f "$0")")/bazel-batch
[ $# -gt 0 ] || exec "$bazel" "${startup[@]}"
# This is the build machine's program, and Bazel takes its Java's architecture for that of the host.
startup+=(--batch "--output_user_root=$HOME/.bazel" "--host_jvm_args=-Dos.arch=${LAB_ARCH/x86_64/amd64}")
command=$1
shift
if [ -n "${LAB_EB_FETCHING-}" ] && [[ $command =~ ^(build|test|run)$ ]]; then
    "$bazel" "${startup[@]}" build --nobuild "$@"
    echo $? > "$LAB_EB_FETCHING"
    exit 1
fi
exec "$bazel" "${startup[@]}" "$command" "$@"
