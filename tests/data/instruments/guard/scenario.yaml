sources: {src: {path: .}}
targets: [x86_64, aarch64/sve256, aarch64/sve512]
instrument: guard-pages
build:
  - if [ $LAB_ARCH = aarch64 ]; then $CC -O1 -g -march=armv8-a+sve -o sum $SRC/src/sum.c; fi
  - $CXX -std=c++17 -g -pthread -o heap $SRC/src/heap.cc
  - echo 'int main(void) {}' | $CC -static -o static -x c -
checks:
  - {name: load, run: ./sum load, only: {feature: sve}}
  - {name: store, run: ./sum store, only: {feature: sve}}
  - {name: twins, run: ./sum load right; ./sum store right; ./sum first-fault, only: {feature: sve}}
  - {name: right, run: ./heap right, only: {target: [x86_64, aarch64/sve512]}}
  - name: wrong
    run: env -i ./heap $HOW 2> /dev/null || true
    matrix: {HOW: [new, before, huge-alignment, padding, handled]}
    only: {arch: x86_64}
  - {name: many, run: ./heap many, only: {arch: x86_64}}
  - {name: static, run: ./static, only: {arch: x86_64}}
  - {name: off, run: ./heap new, instrument: none, only: {arch: x86_64}}
