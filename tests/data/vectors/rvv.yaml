sources: {s: {path: .}}
targets: [riscv64, riscv64/rvv*]
build: |
  $CC -march=rv64gcv -O1 -g -o rvv $SRC/s/rvv.c
  $CC -march=rv64gcv -O1 -shared -fPIC -o librvv.so $SRC/s/rvv.c
  echo 'long zeros(long x) { return __builtin_clzl(x); }' | $CC -march=rv64gc_zbb -O1 -xc -c - -o zbb.o
  cp -L $($CC -print-file-name=libm.so.6) libm.so
checks:
  - {name: m1, ulp: {library: ./librvv.so, functions: Sleef_sqrtdx_u05rvvm1, samples: 1000}, only: {feature: rvv}}
  - {name: m2, ulp: {library: ./librvv.so, functions: Sleef_sqrtfx_u05rvvm2, samples: 1000}, only: {feature: rvv}}
  - {name: two, ulp: {library: ./librvv.so, functions: Sleef_fmaxfx_rvvm2, samples: 1000}, only: {target: riscv64/rvv1024}}
  - {name: vector, run: ./rvv fill, expect_isa: rvv, only: {target: riscv64/rvv256}}
  - {name: illegal, run: ./rvv fill, only: {target: riscv64}}
  - {name: scalar, run: ./rvv, expect_isa: rvv, only: {target: riscv64/rvv256}}
  - {name: crash, run: ./rvv crash, only: {target: riscv64/rvv256}}
  - {name: libm, binary: {file: libm.so, isa: rv64gc}, only: {target: riscv64}}
  - {name: gc, binary: {file: rvv, isa: rv64gc}, only: {target: riscv64}}
  - {name: gcv, binary: {file: rvv, isa: rv64gcv}, only: {target: riscv64}}
  - {name: zbb, binary: {file: zbb.o, isa: rv64gcv}, only: {target: riscv64}}
