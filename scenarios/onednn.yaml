name: onednn
description: All of oneDNN by its own CMake project, optimised, with benchdnn's smoke inputs and its gtests.

sources:
  onednn:
    from:
      - debian: onednn=3.7.2+ds-2
        sha256: 0cc51ca26c1af6a2bb1e71e378e7046f3ceb3e71791ee9d4e246d50f904a6ea6
      - git: https://github.com/uxlfoundation/oneDNN.git
        ref: v3.7.2

targets: [x86_64, aarch64/neoverse-n1, aarch64/sve*]
build_mode: hybrid

# A scenario that extends this one sets these to build more or less. Any of upstream's test programs may be named.
env:
  CMAKE_OPTIONS: ""
  TESTS: benchdnn test_binary test_matmul test_reorder test_softmax

builds:
  onednn:
    sources: [onednn]
    steps:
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
      DRIVER: [binary, bnorm, brgemm, concat, conv, deconv, eltwise, ip, lnorm, lrn, matmul, pool, prelu, reduction,
               reorder, resampling, shuffle, softmax, sum]
    env: {OMP_NUM_THREADS: 1}
  - name: gtests
    suite: {format: gtest, run: tests/gtests/test_$GTEST}
    matrix: {GTEST: [binary, matmul, reorder, softmax]}
    env: {OMP_NUM_THREADS: 1}
