name: tensorflow-dotprod
description: TensorFlow once failed to compile with GCC for CPUs with the dot-product extension. That fault is
  planted on base. The change removes it, and mends a real fault of the same kernels, with a depth multiplier and stride 2.
extends: tensorflow-lite
sources:
  tensorflow: {patches: [tensorflow-dotprod/put-fault-back.patch]}
  probe: {path: tensorflow-dotprod/probe, auxiliary: true}
change: {patches: {tensorflow: [tensorflow-dotprod/fix-operand-type.patch, tensorflow-dotprod/shift-two-bytes.patch]}}
build_per: target  # Cortex-A72 has no dot product; the two Neoverse cores have.
env: {CMAKE_OPTIONS: -DCMAKE_PROJECT_INCLUDE=$SRC/probe/probes.cmake, TESTS: model dot_kernel}
builds: {tflite: {sources: [tensorflow, fft2d, ml_dtypes, settings, probe]}}

checks:
  - {name: dot-kernel, compare: {run: ./dot_kernel, files: ["*x1-*", "*x16-stride1.u8"], against: {target: x86_64}}}
  - {name: dot-kernel-wide-stride2, compare: {run: ./dot_kernel, files: "*x16-stride2.u8", against: {target: x86_64}}}
  - {name: dot-kernel-uses-sdot, run: ./dot_kernel, expect_isa: dotprod, only: {feature: dotprod}}
  # TF Lite's x86 and Arm kernels round halves differently.
  - {name: depthwise, compare: {run: ./model depthwise, files: "*.i8", against: {target: x86_64}, ulp: 1}}
  - {name: model, compare: {run: ./model mobilenet, files: logits.i8, against: {target: x86_64}, ulp: 1}}
