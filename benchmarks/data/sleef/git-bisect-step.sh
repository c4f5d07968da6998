# One step of `git bisect run`, written by hand: a clean cross build and one check.
export SRC=/tmp/src HOSTCC=gcc CC=aarch64-linux-gnu-gcc JOBS=$(nproc) CMAKE_TOOLCHAIN_FILE=/tmp/toolchain.cmake
printf 'set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_SYSTEM_PROCESSOR aarch64)\n' > "$CMAKE_TOOLCHAIN_FILE"
mkdir "$SRC"
cp -r /lab/in/sleef /lab/in/own "$SRC"
cd "$(mktemp -d)"
bash -e "$SRC/own/generators.sh" "$PWD/tools"
bash -e "$SRC/own/build.sh" "$PWD/tools"
qemu-aarch64 -cpu max,sme=off,pauth-impdef=on,sve256=on,sve-default-vector-length=32 ./tester
