#!/bin/sh
# conda-forge's own script splits arguments at spaces, and has Bazel write in its environment, which is read-only.
export JAVA_HOME="${JAVA_HOME:-@PREFIX@/lib/jvm}"
exec @PREFIX@/bin/bazel-real "$@"
