name: sleef
description: SLEEF by its own CMake project, with its own testers under CTest, and its accuracy against MPFR.

sources:
  sleef:
    from:
      - debian: sleef=3.9.0-1
        sha256: b2a1acd3f1860299848b4e24238a4609fbb85761a1a85bac5573347b90d0440b
      - git: https://github.com/shibatch/sleef.git
        ref: 3.9.0

targets: [x86_64, aarch64/neoverse-n1, aarch64/sve*]
build_mode: hybrid

# A scenario that extends this one sets these to build more or less.
env: {BUILD_TYPE: Release, CMAKE_OPTIONS: ""}

builds:
  sleef:
    sources: [sleef]
    steps:
      # The testers that need MPFR or TLFloat take hours under emulation. The `ulp` check does their work.
      - name: configure
        run: >
          cmake -S "$SRC/sleef" -B . -G Ninja -DCMAKE_BUILD_TYPE="$BUILD_TYPE" -DBUILD_SHARED_LIBS=ON
          -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib -DSLEEF_DISABLE_SSL=ON
          -DSLEEF_DISABLE_MPFR=ON -DSLEEF_ENABLE_TESTER4=OFF -DSLEEF_ENABLE_TLFLOAT=OFF $CMAKE_OPTIONS
      - name: compile
        run: ninja -j "$JOBS" install

# A tester passes at once on a CPU that lacks its instructions, so each runs only where it can.
checks:
  - name: scalar
    env: {ISA: purec_scalar}
    only: [{arch: x86_64}, {target: aarch64/neoverse-n1}]
    suite: &testers
      format: ctest
      run: ctest -R "^(tester3|gnuabi_compatibility_|mveclibtest-)$ISA(_masked)?\$"
  - {name: sse, env: {ISA: "sse[24]"}, only: {feature: sse4.2}, suite: *testers}
  - {name: avx, env: {ISA: "avx(2|2128)?"}, only: {feature: avx2}, suite: *testers}
  - {name: avx512, env: {ISA: avx512f}, only: {feature: avx512f}, suite: *testers}
  - {name: neon, env: {ISA: advsimd}, only: {target: aarch64/neoverse-n1}, suite: *testers}
  - {name: sve, env: {ISA: sve}, only: {feature: sve}, suite: *testers, timeout: 2h}
  - name: ulp
    ulp:
      library: lib/libsleef.so
      samples: 2000
      functions: ["Sleef_sin[df]?_u10[as]*", "Sleef_cos[df]?_u10[as]*", "Sleef_exp[df]?_u10[as]*", "Sleef_log[df]?_u10[as]*"]
