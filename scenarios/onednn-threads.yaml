name: onednn-threads
description: Without the Arm Compute Library, oneDNN counts one core on aarch64, so a THREADPOOL build uses one thread.
extends: onednn
sources: {probe: {path: onednn-threads/probe, auxiliary: true}}
change: {patches: {onednn: [onednn-threads/count-cores.patch]}}
targets: [aarch64/neoverse-n1, aarch64/neoverse-v1]
matrix: {RUNTIME: [THREADPOOL, OMP]}
env:
  CMAKE_OPTIONS: -DDNNL_CPU_RUNTIME=$RUNTIME -DONEDNN_ENABLE_PRIMITIVE=CONVOLUTION;REORDER -DONEDNN_BUILD_GRAPH=OFF
  TESTS: ""
build: |  # in two commands, since ccache keeps nothing of one that also links
  $CXX -O1 -fopenmp -c "$SRC/probe/threads.cpp" -I"$PREFIX_onednn/include"
  $CXX -fopenmp -o threads threads.o -L"$PREFIX_onednn/lib" -ldnnl

x-two: &two {cpus: 2, env: {OMP_WAIT_POLICY: passive}}  # a spinning thread would look busy
checks:
  - {name: thread-count, run: ./threads count, <<: *two}
  - {name: concurrent-streams, run: ./threads streams, <<: *two}
  - {name: memory, memory: {run: ./threads repeat, max_growth: 1M}, <<: *two}
