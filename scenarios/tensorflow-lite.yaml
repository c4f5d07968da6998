name: tensorflow-lite
description: All of TF Lite by its own CMake project, against Debian's libraries, with its kernel tests.

packages: [flatbuffers-compiler, libabsl-dev, libbenchmark-dev, libcpuinfo-dev, libeigen3-dev, libfarmhash-dev,
           libflatbuffers-dev, libfp16-dev, libgemmlowp-dev, libgmock-dev, "libneon-2-sse-dev [x86_64]", libnsync-dev,
           libpthreadpool-dev, libre2-dev, libruy-dev]
sources:
  tensorflow:
    from:
      - debian: tensorflow=2.14.1+dfsg-3.1
        sha256: 9dfff0627def4e999f66a80d0fb57fd0651d12d525dcd67d6c24f1e9bca72b93
      - git: https://github.com/tensorflow/tensorflow.git
        ref: v2.14.1
  fft2d:
    from:
      - debian: oourafft=1.0-3
        sha256: &fft2d 5f4dabc2ae21e1f537425d58a49cdca1c49ea11db0d6271e2a4b27e9697548eb
      - {url: "https://github.com/petewarden/OouraFFT/archive/v1.0.tar.gz", sha256: *fft2d}
    auxiliary: true
  ml_dtypes:
    url: https://files.pythonhosted.org/packages/fa/47/09ca9556bf99cfe7ddf129a3423642bd482a27a717bf115090493fa42429/ml_dtypes-0.2.0.tar.gz
    sha256: 6488eb642acaaf08d8020f6de0a38acee7ac324c1e6e92ee0c0fea42422cb797
    auxiliary: true
  settings: {path: tensorflow-lite, auxiliary: true}

targets: [x86_64, aarch64/cortex-a72, aarch64/neoverse-n1, aarch64/neoverse-v1]
build_mode: hybrid

# A scenario that extends this one sets these to build more or less. Any of upstream's test programs may be named.
env:
  CMAKE_OPTIONS: ""
  TESTS: conv_test depthwise_conv_test fully_connected_test

builds:
  tflite:
    sources: [tensorflow, fft2d, ml_dtypes, settings]
    steps:
      - name: configure
        run: >
          cmake -S "$SRC/tensorflow/tensorflow/lite" -B . -G Ninja -Wno-dev -DBUILD_SHARED_LIBS=ON -DTFLITE_KERNEL_TEST=ON
          -DTFLITE_ENABLE_RUY=ON -DTFLITE_ENABLE_XNNPACK=OFF -DCMAKE_FIND_PACKAGE_PREFER_CONFIG=ON
          -DSYSTEM_FARMHASH=ON -DSYSTEM_PTHREADPOOL=ON -DFETCHCONTENT_SOURCE_DIR_FFT2D="$SRC/fft2d"
          -DFETCHCONTENT_SOURCE_DIR_ML_DTYPES="$SRC/ml_dtypes"
          -DCMAKE_PROJECT_tensorflow-lite_INCLUDE="$SRC/settings/debian-libraries.cmake" $CMAKE_OPTIONS
      - name: library
        run: ninja -j "$JOBS" tensorflow-lite
      - name: tests
        run: ninja -j "$JOBS" tensorflow-lite $TESTS

checks:
  - name: kernels
    suite: {format: gtest, run: "kernels/${KERNEL}_test"}
    matrix: {KERNEL: [conv, depthwise_conv, fully_connected]}
