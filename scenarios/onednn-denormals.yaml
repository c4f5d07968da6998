name: onednn-denormals
description: Subnormal inputs were reported to slow a oneDNN convolution about 20 times unless flush-to-zero is on.
extends: onednn
sources: {probe: {path: onednn-denormals/probe, auxiliary: true}}
matrix: {RUNTIME: [OMP]}
env: {CMAKE_OPTIONS: -DDNNL_CPU_RUNTIME=$RUNTIME, TESTS: ""}  # upstream's default, so it shares the objects of `onednn`
build: $CXX -O1 -o denormals "$SRC/probe/denormals.cpp" -I"$PREFIX_onednn/include" -L"$PREFIX_onednn/lib" -ldnnl

x-time: &time {run: ./denormals time, inner_time: '^(\S+ us) a convolution', against: {DATA: normal}}
x-native: &native {matrix: {DATA: [normal, subnormal]}, only: {native: true}}
checks:  # on one thread, since each has its own flush-to-zero flag
  - name: results
    run: ./denormals check
    matrix: {DATA: [normal, subnormal], FLUSH: ["off", "on"]}
    env: {OMP_NUM_THREADS: 1}
  - {name: time-unflushed, timing: *time, env: {OMP_NUM_THREADS: 1, FLUSH: "off"}, <<: *native}  # no limit: it is up to the CPU
  - {name: time-flushed, timing: {<<: *time, max_ratio: 1.5}, env: {OMP_NUM_THREADS: 1, FLUSH: "on"}, <<: *native}
