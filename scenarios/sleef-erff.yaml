name: sleef-erff
description: On CPUs without FMA, SLEEF's erff misses its bound of 1 ULP on tiny inputs. The patch fixes it.

sources:
  sleef:
    from:
      - debian: sleef=3.9.0-1
        sha256: b2a1acd3f1860299848b4e24238a4609fbb85761a1a85bac5573347b90d0440b
      - git: https://github.com/shibatch/sleef.git
        ref: 3.9.0

change:
  patches: {sleef: [sleef-erff/scale-tiny-inputs.patch]}

# v1 and v2 have no FMA.
targets: [x86_64/v1, x86_64/v2, x86_64/v3, aarch64/neoverse-n1, aarch64/sve256, aarch64/sve2048]

builds:
  # A cross build runs these code generators, so they are built for this machine, and nothing else is.
  generators:
    sources: [sleef]
    arch: host
    steps:
      - name: compile
        run: |
          mkdir -p "$PREFIX_generators/bin"
          for tool in libm/mkrename libm/mkalias libm/mkdisp common/addSuffix; do
            $HOSTCC -O1 -o "$PREFIX_generators/bin/${tool#*/}" "$SRC/sleef/src/$tool.c"
          done
  sleef:
    sources: [sleef]
    needs: [generators]
    steps:
      # FMA4 and AVX-512, which no check below calls, are left out to shorten the x86 build.
      - name: configure
        run: >
          cmake -S "$SRC/sleef" -B . -G Ninja -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON
          -DNATIVE_BUILD_DIR="$PREFIX_generators" -DCMAKE_INSTALL_PREFIX="$PREFIX_sleef" -DCMAKE_INSTALL_LIBDIR=lib
          -DSLEEF_BUILD_TESTS=OFF -DSLEEF_BUILD_GNUABI_LIBS=OFF -DSLEEF_ENABLE_TESTER4=OFF
          -DSLEEF_ENABLE_TLFLOAT=OFF -DSLEEF_DISABLE_SSL=ON -DSLEEF_DISABLE_OPENMP=ON
          -DSLEEF_DISABLE_FMA4=ON -DSLEEF_DISABLE_AVX512F=ON
      - name: compile
        run: ninja -j "$JOBS" install

checks:
  # SLEEF picks the code behind this name by the CPU that it finds.
  - name: tiny
    ulp: {library: lib/libsleef.so, function: Sleef_erff4_u10, domain: [0, 1e-37]}
  - name: larger
    ulp: {library: lib/libsleef.so, function: Sleef_erff4_u10, domain: [1e-30, inf]}
  - name: sve
    ulp: {library: lib/libsleef.so, function: Sleef_erffx_u10sve}
    only: {feature: sve}
