description: Debian's oneDNN under guard pages, on problems whose sizes are no multiple of any vector length.
packages: ["libdnnl-dev:target"]
sources:
  onednn: {debian: onednn=3.7.2+ds-2, sha256: 0cc51ca26c1af6a2bb1e71e378e7046f3ceb3e71791ee9d4e246d50f904a6ea6}
  benchdnn: {path: benchdnn}
targets: [aarch64/sve*]
instrument: guard-pages
env: {OMP_NUM_THREADS: 1}
build:
  # benchdnn has a guard page of its own after each tensor, which would hide the tensors from the instrument.
  - cd $SRC/onednn/tests/benchdnn; sed -i '/^#define BENCHDNN_MEMORY_CHECK/d' common.cpp
  - cd $SRC/onednn/tests/benchdnn; sed -i 's/alignment = 2 \* 1024 \* 1024/alignment = 16/' dnnl_memory.cpp
  - cmake -S $SRC/benchdnn -B . -G Ninja -DONEDNN=$SRC/onednn
  - ninja -j $JOBS
checks:
  - name: tails
    suite: {format: benchdnn, run: ./benchdnn --$DRIVER --batch=$SRC/benchdnn/$DRIVER}
    matrix: {DRIVER: [binary, conv, eltwise, matmul, pool, reorder, softmax]}
