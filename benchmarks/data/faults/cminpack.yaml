description: Some of cminpack's own tests pass on x86_64 and fail on aarch64.
sources:
  cminpack: {debian: cminpack=1.3.6-5}
targets: [x86_64, aarch64/neoverse-n1]
build:
  - cmake -S $SRC/cminpack -B . -G Ninja -DCMAKE_BUILD_TYPE=Release -DUSE_BLAS=OFF
  - ninja
checks: {name: tests, suite: {run: ctest, format: ctest}}
