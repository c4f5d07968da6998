# The stand-ins that the rules in eb_stand_ins.py would not find, or would find less well, by EasyBuild's name.
#   packages  from Debian. The first one's version is the stand-in's
#   conda     from conda-forge, at the nearest version. With is_tool, it is for the build machine
#   pypi      from PyPI, in place of the packages that the easyconfig names
#   since     an earlier version is too unlike the stand-in, and is built from its easyconfig
#   links     what to add to the stand-in's prefix, where its layout is not upstream's
#   commands  programs to put first on the path, each with what it runs
#   with_mpi  the stand-in for an easyconfig whose toolchain has MPI

GCCcore: g++
binutils: binutils

Autoconf: autoconf
Automake: automake
Autotools: [autoconf, automake, libtool, libtool-bin, libltdl-dev]
Bazel: {conda: bazel, is_tool: true}
Bison: bison
CMake: cmake
Doxygen: doxygen
flex: [flex, libfl-dev]
gettext: [gettext, autopoint]
git: git
gperf: gperf
groff: groff
gzip: gzip
help2man: help2man
libtool: [libtool, libtool-bin, libltdl-dev]
M4: m4
make: make
makeinfo: texinfo
Meson: meson
NASM: nasm
Ninja: ninja-build
patchelf: patchelf
pkg-config: pkgconf
pkgconf: pkgconf
SWIG: swig
texinfo: texinfo
UnZip: unzip
wget: wget
Zip: zip

Perl:
  packages: [perl, perl-base, perl-doc]
  commands: {perl: [/usr/bin/perl, -I/src/lab-scripts, -MUpstreamLayout]}
Python: {conda: python, since: "3.7"}
Tkinter: {}  # conda-forge's Python has it.
pybind11: {pypi: [pybind11, pybind11-global]}
PyTorch: {pypi: torch}
Java: {packages: default-jdk-headless, links: {bin: /usr/lib/jvm/default-java/bin}}
Clang: clang
Go: golang-go
picard: picard-tools
R: r-base-dev
Rust: [rustc, cargo]

bzip2: [libbz2-dev, bzip2]
cairo: libcairo2-dev
cURL: [libcurl4-openssl-dev, curl]
Eigen: {packages: libeigen3-dev, links: {include: /usr/include/eigen3}}
expat: libexpat1-dev
fontconfig: libfontconfig-dev
freetype: libfreetype-dev
gc: libgc-dev
GLib: libglib2.0-dev
GMP: libgmp-dev
GSL: libgsl-dev
hwloc: libhwloc-dev
ICU: libicu-dev
libarchive: libarchive-dev
libevent: libevent-dev
libffi: libffi-dev
libjpeg-turbo: libjpeg62-turbo-dev
libpng: libpng-dev
libreadline: libreadline-dev
LibTIFF: libtiff-dev
libtirpc: libtirpc-dev
libxml2: [libxml2-dev, libxml2-utils]
libxslt: [libxslt1-dev, xsltproc]
libyaml: libyaml-dev
lz4: [liblz4-dev, lz4]
MPC: libmpc-dev
MPFR: libmpfr-dev
ncurses: libncurses-dev
netCDF: libnetcdf-dev
numactl: [libnuma-dev, numactl]
OpenSSL: [libssl-dev, openssl]
PCRE2: libpcre2-dev
protobuf: [libprotobuf-dev, protobuf-compiler, libprotoc-dev]
Qt5: [qtbase5-dev, qttools5-dev, libqt5svg5-dev, libqt5opengl5-dev]
simde: libsimde-dev
SQLite: [libsqlite3-dev, sqlite3]
Szip: libaec-dev
tbb: libtbb-dev
Tcl: tcl-dev
util-linux: [uuid-dev, libmount-dev]
X11: xorg-dev
xorg-macros: xutils-dev
XZ: [liblzma-dev, xz-utils]
zlib: zlib1g-dev
zstd: [libzstd-dev, zstd]
Boost: &boost {packages: libboost-all-dev, links: {include/boost: /usr/include/boost, lib: /usr/lib/$TRIPLET}}
Boost.MPI: *boost
HDF5:
  packages: [libhdf5-dev, hdf5-tools]
  links: {include: /usr/include/hdf5/serial, lib: /usr/lib/$TRIPLET/hdf5/serial}
  with_mpi:
    packages: [libhdf5-openmpi-dev, hdf5-tools]
    links: {include: /usr/include/hdf5/openmpi, lib: /usr/lib/$TRIPLET/hdf5/openmpi}

FFTW: libfftw3-dev
FFTW.MPI: [libfftw3-mpi-dev, libfftw3-dev]
FlexiBLAS:
  packages: [libopenblas-dev, liblapacke-dev]
  links:
    bin/flexiblas: /usr/bin/true  # It lists no backend.
    include/flexiblas: /usr/include/$TRIPLET/openblas-pthread
    lib/libflexiblas.so: /usr/lib/$TRIPLET/libopenblas.so
OpenBLAS:
  packages: [libopenblas-dev, liblapacke-dev]
  links: {include: /usr/include/$TRIPLET/openblas-pthread, lib: /usr/lib/$TRIPLET/openblas-pthread}
OpenMPI:
  packages: [libopenmpi-dev, openmpi-bin]
  links: {include: /usr/lib/$TRIPLET/openmpi/include, lib: /usr/lib/$TRIPLET/openmpi/lib}
ScaLAPACK:
  packages: libscalapack-openmpi-dev
  links: {lib/libscalapack.so: /usr/lib/$TRIPLET/libscalapack-openmpi.so}
