name: onednn-frame-pointers
description: A profiler can't unwind through oneDNN built without frame pointers, with or without DNNL_ENABLE_MEM_DEBUG.
extends: onednn
sources: {probe: {path: onednn-frame-pointers/probe, auxiliary: true}}
change: {env: {CXXFLAGS: $CXXFLAGS -fno-omit-frame-pointer}}
targets: [x86_64]  # On aarch64, GCC keeps frame pointers unless it is told not to.
matrix: {MEM_DEBUG: ["OFF", "ON"]}
env:  # 3.7.2 asks for frame pointers only in its X64 build. -O1 is the quickest level at which GCC drops them.
  CMAKE_OPTIONS: -DDNNL_TARGET_ARCH=ARCH_GENERIC -DCMAKE_CXX_FLAGS_RELEASE=-O1 -DDNNL_ENABLE_MEM_DEBUG=$MEM_DEBUG
    -DONEDNN_ENABLE_PRIMITIVE=ELTWISE -DONEDNN_BUILD_GRAPH=OFF
  TESTS: ""
build: $CXX -O1 -fno-omit-frame-pointer -o walk "$SRC/probe/walk.cpp" -I"$PREFIX_onednn/include" -L"$PREFIX_onednn/lib" -ldnnl
checks:
  - {name: share, binary: {file: $PREFIX_onednn/lib/libdnnl.so, frame_pointers: 95%}}
  - {name: walk, run: ./walk, env: {OMP_NUM_THREADS: 1}}  # a worker thread's stack doesn't lead to main
  - name: size
    compare:
      run: size -G "$PREFIX_onednn/lib/libdnnl.so" | awk 'NR == 2 {print $1, "bytes of code"}'
      against: {side: base}
      rtol: 0.05
