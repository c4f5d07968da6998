# Unpacks Clang's sanitizer, profiling and OpenMP libraries for $DEBIAN_ARCH.
# As packages, two architectures' copies conflict, and bring a second LLVM.
version=$($CLANG -dumpversion | cut -d . -f 1)
dpkg --add-architecture "$DEBIAN_ARCH"
mkdir -p /tmp/lists/partial /tmp/archives/partial
cd /tmp
apt-get update -q --error-on=any
# Debian's names for them vary with the version. The first that it has is taken.
download_one_of() {
    for name; do apt-get download -q "$name:$DEBIAN_ARCH" && return; done
    false
}
download_one_of "libclang-rt-$version-dev" "libclang-common-$version-dev"
download_one_of "libomp-$version-dev"
download_one_of "libomp5-$version" libomp5
for package in ./*.deb; do dpkg -x "$package" /; done
