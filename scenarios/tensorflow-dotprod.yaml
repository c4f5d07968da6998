name: tensorflow-dotprod
description: >
  TensorFlow once failed to compile with GCC for aarch64 CPUs with the dot-product extension. The fault is planted:
  2.14.1 has the fix, so a patch puts the fault back on base, and the change removes it. The change also mends a real
  fault of the same kernels, with a depth multiplier and stride 2.

packages: [libeigen3-dev, libneon-2-sse-dev, "libcpuinfo-dev:target", "libflatbuffers-dev:target",
           "libgemmlowp-dev:target", "libpthreadpool-dev:target", "libruy-dev:target"]
sources:
  tensorflow:
    from:
      - debian: tensorflow=2.14.1+dfsg-3.1
        sha256: 9dfff0627def4e999f66a80d0fb57fd0651d12d525dcd67d6c24f1e9bca72b93
      - git: https://github.com/tensorflow/tensorflow.git
        ref: v2.14.1
    patches: [tensorflow-dotprod/put-fault-back.patch]
  probe: {path: tensorflow-dotprod/probe}

change:
  patches: {tensorflow: [tensorflow-dotprod/fix-operand-type.patch, tensorflow-dotprod/shift-two-bytes.patch]}

# Cortex-A72 has no dot product; the other two have.
targets: [x86_64, aarch64/cortex-a72, aarch64/neoverse-n1, aarch64/neoverse-v1]
build_per: target

build:
  - name: configure
    run: cmake -S "$SRC/probe" -B . -G Ninja -DTENSORFLOW="$SRC/tensorflow" -DMARCH="$LAB_MARCH"
  - name: compile
    run: ninja -j "$JOBS"

checks:
  - name: dot-kernel
    compare: {run: ./dot_kernel, files: ["*x1-*", "*x16-stride1.u8"], against: {target: x86_64}}
  - name: dot-kernel-wide-stride2
    compare: {run: ./dot_kernel, files: "*x16-stride2.u8", against: {target: x86_64}}
  - name: dot-kernel-uses-sdot
    run: ./dot_kernel
    expect_isa: dotprod
    only: {feature: dotprod}
  # TF Lite's x86 and Arm kernels round halves differently.
  - name: depthwise
    compare: {run: ./model depthwise, files: "*.i8", against: {target: x86_64}, ulp: 1}
  - name: model
    compare: {run: ./model mobilenet, files: logits.i8, against: {target: x86_64}, ulp: 1}
