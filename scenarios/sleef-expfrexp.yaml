name: sleef-expfrexp
description: SLEEF's expfrexp must agree with C's frexp on subnormal inputs (shibatch/sleef#438).
extends: sleef-accuracy

sources: {probe: {path: sleef-expfrexp/probe}}
change: {patches: {sleef: [sleef-expfrexp/fix-expfrexp.patch]}}

build: |
  probe() { $CC -O2 -D"${1^^}" "${@:2}" -o "probe-$1" "$SRC/probe/probe.c" -I"$PREFIX_sleef/include" -L"$PREFIX_sleef/lib" -lsleef -lm; }
  probe scalar
  if [ "$LAB_ARCH" = x86_64 ]; then probe sse2; probe avx2 -mavx2 -mfma; else probe neon; probe sve -march=armv8.2-a+sve; fi

checks:
  - {name: scalar, run: ./probe-scalar}
  - {name: sse2, run: ./probe-sse2, only: {arch: x86_64}}
  - {name: avx2, run: ./probe-avx2, only: {feature: avx2}}
  - {name: neon, run: ./probe-neon, only: {arch: aarch64}}
  - {name: sve, run: ./probe-sve, only: {feature: sve}}
