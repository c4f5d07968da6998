set -e
cd "$BUILD"
cc -O3 -g -c "$SRC/s/sum.c" && cc sum.o -o sum -lm
c++ -O2 -g -c "$SRC/s/words.cpp" && c++ words.o -o words
gfortran -O2 -c "$SRC/s/fortran.f90" && gfortran fortran.o -o fortran
cc -O2 -flto -c "$SRC/s/sum.c" -o lto.o && gcc-ar rc libother.a lto.o && ar rc liblto.a lto.o && cc -O2 -flto -L. -llto -o whole -lm
# A copy of the linker has no twin on the machine, like one that a project brings.
mkdir own && cp /usr/bin/ld own/ && cc -B own sum.o -o by-own-linker -lm
sha256sum sum.o words.o fortran.o sum words fortran whole > "$OUT/sums"
