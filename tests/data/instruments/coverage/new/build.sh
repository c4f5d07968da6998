cd "$SRC/src"
$CC -O2 -Wall -Werror -shared -fPIC -o "$BUILD/libkernels.so" kernels.c
$CC -O2 -MD -c -o "$BUILD/main.o" main.c
$CXX -O2 -std=c++17 -c -o "$BUILD/shapes.o" shapes.cc
cd "$BUILD"
$CC -o kernels main.o -L. -lkernels -Wl,-rpath,"$BUILD"
$CXX -o shapes shapes.o
$FC -O2 -c "$SRC/src/fixed.f"
$FC -O2 -o sums "$SRC/src/free.f90" fixed.o
