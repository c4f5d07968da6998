name: sleef-stack
description: Built at -O0, SLEEF's vector tanhf takes a huge stack frame and is far slower. The change is -O1.
extends: sleef-accuracy

sources: {probe: {path: sleef-stack/probe}}
env: {BUILD_TYPE: None, CFLAGS: -O0}  # that type leaves the optimisation level to $CFLAGS
change: {env: {CFLAGS: -O1}}

build: |
  [ "$LAB_ARCH" != x86_64 ] || $CC -O2 -mavx2 -o tanhf "$SRC/probe/tanhf.c" -I"$PREFIX_sleef/include" -L"$PREFIX_sleef/lib" -lsleef -lm

x-frame: &frame {file: $PREFIX_sleef/lib/libsleef.so, max_stack: 4k}
checks:
  - {name: avx2-frame, binary: {<<: *frame, functions: Sleef_tanhf8_u10avx2}, only: {arch: x86_64}}
  - name: avx2-time
    timing: {run: ./tanhf, inner_time: '^(\S+ ns) a call', against: {side: patched}, max_ratio: 2}
    only: {feature: avx2}
  - {name: neon-frame, binary: {<<: *frame, functions: Sleef_tanhf4_u10advsimd}, only: {target: aarch64/neoverse-n1}}
  - {name: sve-frame, binary: {<<: *frame, functions: Sleef_tanhfx_u10sve}, only: {feature: sve}}
