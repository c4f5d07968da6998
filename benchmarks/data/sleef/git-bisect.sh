# `git bisect run`, with a clean cross build and one check at each step. It trusts both ends.
export SRC=/tmp/src HOSTCC=gcc CC=aarch64-linux-gnu-gcc JOBS=$(nproc) CMAKE_TOOLCHAIN_FILE=/tmp/toolchain.cmake
printf 'set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_SYSTEM_PROCESSOR aarch64)\n' > "$CMAKE_TOOLCHAIN_FILE"
export HOME=/tmp
git config --global safe.directory '*'
git clone -q /lab/in/history "$SRC/sleef"
ln -s /lab/in/own "$SRC/own"
cd "$SRC/sleef"
git bisect start HEAD start
git bisect run bash -c '
    cd "$(mktemp -d)"
    { bash -e "$SRC/own/generators.sh" "$PWD/tools" && bash -e "$SRC/own/build.sh" "$PWD/tools"; } > log 2>&1 || exit 125
    qemu-aarch64 -cpu max,sme=off,pauth-impdef=on,sve256=on,sve-default-vector-length=32 ./tester'
