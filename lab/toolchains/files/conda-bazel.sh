#!/bin/sh
# conda-forge's own script splits arguments at spaces, and has Bazel write in its environment, which is read-only.
export JAVA_HOME="${JAVA_HOME:-@PREFIX@/lib/jvm}"
[ "$*" != --version ] || exec @PREFIX@/bin/bazel-real --version

# The helpers that Bazel would unpack can't find their libraries. The package has a copy that can, by a relative path.
copy=/tmp/.lab-bazel
base=$copy/share/bazel/install/base
if [ ! -e $copy/lib ]; then
    mkdir -p "${base%/*}" && cp -rT @PREFIX@/share/bazel/install/*/ $base || exit
    find $base -type f -exec touch -d '+10 years' {} +  # Bazel takes an earlier date for tampering.
    ln -s @PREFIX@/lib $copy/lib
fi
exec @PREFIX@/bin/bazel-real --install_base=$base "$@"
