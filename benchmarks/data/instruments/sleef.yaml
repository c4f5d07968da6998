description: SLEEF's functions and transforms under guard pages.
sources:
  sleef: {debian: sleef=3.9.0-1, sha256: b2a1acd3f1860299848b4e24238a4609fbb85761a1a85bac5573347b90d0440b}
  arrays: {path: sleef}
targets: [aarch64/sve*]
build_mode: hybrid
instrument: guard-pages
builds:
  sleef:
    sources: [sleef]
    steps:
      - >
        cmake -S $SRC/sleef -B . -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON
        -DCMAKE_INSTALL_PREFIX=$PREFIX -DCMAKE_INSTALL_LIBDIR=lib -DSLEEF_BUILD_DFT=ON -DSLEEFDFT_MAXBUTWIDTH=3
        -DSLEEF_BUILD_TESTS=OFF -DSLEEF_ENABLE_TESTER4=OFF -DSLEEF_ENABLE_TLFLOAT=OFF -DSLEEF_DISABLE_SSL=ON
      - ninja -j $JOBS install
  arrays:
    sources: [arrays]
    needs: [sleef]
    steps:
      - $CC -O1 -g -march=armv8-a+sve -o arrays $SRC/arrays/arrays.c -lsleefdft -lsleefgnuabi -lsleef -lm
checks:
  - {name: functions, run: ./arrays functions}
  - {name: transforms, run: ./arrays transforms}
