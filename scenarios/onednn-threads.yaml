name: onednn-threads
description: >
  Without the Arm Compute Library, oneDNN counts one core on aarch64, so a THREADPOOL build uses one thread.
  The change fixes the count.

sources:
  onednn:
    from:
      - debian: onednn=3.7.2+ds-2
        sha256: 0cc51ca26c1af6a2bb1e71e378e7046f3ceb3e71791ee9d4e246d50f904a6ea6
      - git: https://github.com/uxlfoundation/oneDNN.git
        ref: v3.7.2
  small: {path: onednn}
  probe: {path: onednn-threads/probe}

change:
  patches: {onednn: [onednn-threads/count-cores.patch]}

targets: [aarch64/neoverse-n1, aarch64/neoverse-v1]
matrix: {RUNTIME: [THREADPOOL, OMP]}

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
      # Apart, since ccache keeps nothing of a command that also links.
      - name: compile
        run: $CXX -O1 -fopenmp -c "$SRC/probe/threads.cpp" -I"$PREFIX_onednn/include"
      - name: link
        run: $CXX -fopenmp -o threads threads.o -L"$PREFIX_onednn/lib" -ldnnl

checks:
  - name: thread-count
    run: ./threads count
    cpus: 2
    env: {OMP_WAIT_POLICY: passive}  # a spinning thread would look busy
  - name: concurrent-streams
    run: ./threads streams
    cpus: 2
    env: {OMP_WAIT_POLICY: passive}
  - name: memory
    memory: {run: ./threads repeat, max_growth: 1M}
    cpus: 2
    env: {OMP_WAIT_POLICY: passive}
