name: onednn-denormals
description: >
  Subnormal inputs were reported to slow a oneDNN convolution about 20 times unless flush-to-zero is on.
  This times it on the machine's own CPU, and checks the results on every target.

sources:
  onednn:
    from:
      - debian: onednn=3.7.2+ds-2
        sha256: 0cc51ca26c1af6a2bb1e71e378e7046f3ceb3e71791ee9d4e246d50f904a6ea6
      - git: https://github.com/uxlfoundation/oneDNN.git
        ref: v3.7.2
  small: {path: onednn}
  probe: {path: onednn-denormals/probe}

targets: [x86_64, aarch64/neoverse-n1, aarch64/sve*]
matrix: {RUNTIME: [OMP]}

builds:
  # onednn-threads and onednn-denormals declare this same build, and so share it.
  # The kernels under test are generated at run time, which -O0 does not affect.
  onednn:
    sources: [onednn, small]
    axes: [RUNTIME]
    # These let ccache keep what uses a precompiled header.
    env: {CCACHE_SLOPPINESS: "pch_defines,time_macros", CCACHE_DEPEND: 1}
    steps:
      - name: configure
        run: >
          cmake -S "$SRC/small" -B . -G Ninja -DONEDNN="$SRC/onednn" -DCMAKE_INSTALL_PREFIX="$PREFIX_onednn"
          -DCMAKE_CXX_FLAGS_RELEASE="-O0 -DNDEBUG" -DDNNL_CPU_RUNTIME="$RUNTIME"
          -DDNNL_ENABLE_PRIMITIVE="BATCH_NORMALIZATION;CONVOLUTION;MATMUL;REORDER"
      - name: compile
        run: ninja -j "$JOBS" install
  probe:
    sources: [probe]
    needs: [onednn]
    steps:
      - name: compile
        run: >
          $CXX -O1 -o denormals "$SRC/probe/denormals.cpp"
          -I"$PREFIX_onednn/include" -L"$PREFIX_onednn/lib" -ldnnl

checks:
  - name: results
    run: ./denormals check
    matrix:
      DATA: [normal, subnormal]
      FLUSH: ["off", "on"]
    env: {OMP_NUM_THREADS: 1}  # each thread has its own flush-to-zero flag
  # How slow subnormals are is up to the CPU, so this ratio is reported and has no limit.
  - name: time-unflushed
    timing: {run: ./denormals time, inner_time: '^(\S+ us) a convolution', against: {DATA: normal}}
    matrix: {DATA: [normal, subnormal]}
    env: {OMP_NUM_THREADS: 1, FLUSH: "off"}
    only: {native: true}
  - name: time-flushed
    timing: {run: ./denormals time, inner_time: '^(\S+ us) a convolution', against: {DATA: normal}, max_ratio: 1.5}
    matrix: {DATA: [normal, subnormal]}
    env: {OMP_NUM_THREADS: 1, FLUSH: "on"}
    only: {native: true}
