description: Debian 13 with GCC 14, Clang 19, CMake, Meson, Autotools, Python 3.13, GDB and QEMU 10.
suite: trixie
packages:
  [g++, gfortran, make, cmake, ninja-build, meson, pkgconf, autoconf, automake, libtool, ccache, git, patch,
   file, xz-utils, procps, ca-certificates, python3-dev, python3-pip]
# Left out of a foreign hybrid or emulated root, where every package costs a slow emulated install.
# The lab builds its own tools in this image, and takes its emulators from it for every image.
tools: [clang, gdb-multiarch, qemu-user, libmpfr-dev]
# For each other architecture under test.
cross: [g++-$TRIPLET, gfortran-$TRIPLET, "libstdc++6:target", "libgomp1:target", "libatomic1:target", "libgfortran5:target"]
