name: onednn
description: All of oneDNN by its own CMake project, optimised, with benchdnn's smoke inputs and its gtests.

sources:
  onednn:
    from:
      - debian: onednn=3.7.2+ds-2
        sha256: 0cc51ca26c1af6a2bb1e71e378e7046f3ceb3e71791ee9d4e246d50f904a6ea6
      - git: https://github.com/uxlfoundation/oneDNN.git
        ref: v3.7.2
  googletest:
    from:
      - debian: googletest=1.12.1-0.2
        sha256: 81964fe578e9bd7c94dfdb09c8e4d6e6759e19967e397dbea48d1c10e45d0df2
      - git: https://github.com/google/googletest.git
        ref: release-1.12.1
    auxiliary: true

targets: [x86_64, aarch64/neoverse-n1, aarch64/sve*]
build_mode: hybrid

# A scenario that extends this one sets these to build more or less. Any of upstream's test programs may be named.
env:
  CMAKE_OPTIONS: ""
  TESTS: benchdnn test_binary test_matmul test_reorder test_softmax

builds:
  onednn:
    sources: [onednn, googletest]
    steps:
      # Debian's tarball lacks upstream's copy of GoogleTest.
      - name: googletest
        run: |
          mkdir "$SRC/onednn/tests/gtests/gtest" 2> /dev/null || exit 0
          cat > "$SRC/onednn/tests/gtests/gtest/CMakeLists.txt" << END
          add_library(dnnl_gtest STATIC $SRC/googletest/googletest/src/gtest-all.cc)
          target_include_directories(dnnl_gtest PUBLIC $SRC/googletest/googletest/include PRIVATE $SRC/googletest/googletest)
          END
      - name: configure
        run: >
          cmake -S "$SRC/onednn" -B . -G Ninja -DCMAKE_INSTALL_PREFIX="$PREFIX" -DCMAKE_INSTALL_LIBDIR=lib
          -DDNNL_BUILD_EXAMPLES=OFF $CMAKE_OPTIONS
      - name: library
        run: ninja -j "$JOBS" dnnl && cmake --install .
      - name: tests
        run: ninja -j "$JOBS" dnnl $TESTS

checks:
  - name: smoke
    suite: {format: benchdnn, run: "tests/benchdnn/benchdnn --$DRIVER --batch=test_${DRIVER}_smoke"}
    matrix:
      DRIVER: [binary, bnorm, concat, conv, deconv, eltwise, ip, lnorm, lrn, pool, prelu, reduction, reorder,
               resampling, shuffle, softmax, sum]
    env: &alone {OMP_NUM_THREADS: 1}
  - name: brgemm
    suite: {format: benchdnn, run: tests/benchdnn/benchdnn --brgemm --batch=test_brgemm_smoke}
    only: [{arch: x86_64}, {target: [aarch64/sve256, aarch64/sve512, aarch64/sve1024, aarch64/sve2048]}]
    env: *alone
  # matmul's smoke inputs are too large to emulate, so every CPU gets upstream's small shapes too.
  - name: matmul
    suite: {format: benchdnn, run: tests/benchdnn/benchdnn --matmul --batch=test_matmul_smoke}
    only: {native: true}
    env: *alone
  - name: matmul-small
    suite:
      format: benchdnn
      run: tests/benchdnn/benchdnn --matmul --dt=f32,s8:s8:f32,u8:s8:s32 --batch=shapes_2d --batch=shapes_3d
    env: *alone
  - name: gtests
    suite: {format: gtest, run: tests/gtests/test_$GTEST}
    matrix: {GTEST: [binary, matmul, reorder, softmax]}
    env: *alone
