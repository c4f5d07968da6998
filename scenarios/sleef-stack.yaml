name: sleef-stack
description: Built at -O0, SLEEF's vector tanhf takes a huge stack frame and is far slower. The change is -O1.
extends: sleef-accuracy

sources: {probe: {path: sleef-stack/probe}}
env: {BUILD_TYPE: None, CFLAGS: -O0}  # that type leaves the optimisation level to $CFLAGS
change: {env: {CFLAGS: -O1}}

build: |
  link() { $CC -O2 "$@" -I"$PREFIX_sleef/include" -L"$PREFIX_sleef/lib" -lsleef -lm; }
  if [ "$LAB_ARCH" = x86_64 ]; then
    link -mavx2 -o tanhf "$SRC/probe/tanhf.c"
  else
    link -o neon "$SRC/probe/tanhf_arm.c"
    link -march=armv8.2-a+sve -o sve "$SRC/probe/tanhf_arm.c"
  fi

x-frame: &frame {file: $PREFIX_sleef/lib/libsleef.so, max_stack: 4k}
checks:
  - {name: avx2-frame, binary: {<<: *frame, functions: Sleef_tanhf8_u10avx2}, only: {arch: x86_64}}
  - name: avx2-time
    timing: {run: ./tanhf, inner_time: '^(\S+ ns) a call', against: {side: patched}, max_ratio: 2}
    only: {feature: avx2}
  - {name: neon-frame, binary: {<<: *frame, functions: Sleef_tanhf4_u10advsimd}, only: {target: aarch64/neoverse-n1}}
  - {name: sve-frame, binary: {<<: *frame, functions: Sleef_tanhfx_u10sve}, only: {feature: sve}}
  - {name: neon-work, timing: {run: ./neon, against: {side: patched}, max_ratio: 2}, only: {target: aarch64/neoverse-n1}}
  - {name: sve-work, timing: {run: ./sve, against: {side: patched}, max_ratio: 2}, only: {feature: sve}}
