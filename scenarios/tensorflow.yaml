name: tensorflow
description: >
  NOT RUN, so expect to adjust it. The full Bazel build of TensorFlow, with three of its
  kernel tests. It needs the internet, and takes many hours.

conda: [bazel=7.4.1]
sources:
  tensorflow: {git: https://github.com/tensorflow/tensorflow.git, ref: v2.20.0}

targets: [x86_64, aarch64/neoverse-n1, aarch64/sve256]

env:
  # The lab's GCC comes before TensorFlow's hermetic Clang, which therefore need not be downloaded.
  OPTIONS: -c opt --repo_env=USE_HERMETIC_CC_TOOLCHAIN=0 --repo_env=HERMETIC_PYTHON_VERSION=3.13
  TARGETS: >
    //tensorflow:libtensorflow.so //tensorflow/core/kernels:conv_ops_test_cpu
    //tensorflow/core/kernels:matmul_op_test_cpu //tensorflow/core/kernels:reduction_ops_test_cpu

build:
  - name: fetch
    fetch: true
    run: cd "$SRC/tensorflow" && bazel --bazelrc="$LAB_BAZELRC" build --nobuild $OPTIONS $TARGETS
  - name: compile
    timeout: 4d
    run: cd "$SRC/tensorflow" && bazel --bazelrc="$LAB_BAZELRC" build --jobs="$JOBS" $OPTIONS $TARGETS

checks:
  - name: kernels
    suite: {format: gtest, run: "bazel-bin/tensorflow/core/kernels/${TEST}_test_cpu"}
    matrix: {TEST: [conv_ops, matmul_op, reduction_ops]}
    timeout: 4h
