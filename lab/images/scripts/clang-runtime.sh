# Unpacks Clang's sanitizer, profiling and OpenMP libraries for $DEBIAN_ARCH.
# As packages, two architectures' copies conflict, and bring a second LLVM.
version=$($CLANG -dumpversion | cut -d . -f 1)
dpkg --add-architecture "$DEBIAN_ARCH"
mkdir -p /tmp/lists/partial /tmp/archives/partial
cd /tmp
apt-get update -q --error-on=any
apt-get download -q {"libclang-rt-$version-dev","libomp-$version-dev","libomp5-$version"}":$DEBIAN_ARCH"
for package in ./*.deb; do dpkg -x "$package" /; done
