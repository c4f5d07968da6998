sources: {src: {path: .}}
targets: [x86_64, x86_64/v3, aarch64/sve256, aarch64/sve512]
instrument: guard-pages
build:
  - if [ $LAB_ARCH = aarch64 ]; then $CC -O1 -g -march=armv8-a+sve -o sum $SRC/src/sum.c; fi
  - if [ $LAB_ARCH = x86_64 ]; then $CC -g -o tails $SRC/src/tails.c; fi
  - $CXX -std=c++17 -g -pthread -o heap $SRC/src/heap.cc
  - echo 'int main(void) {}' | $CC -static -o static -x c -
checks:
  - {name: load, run: ./sum load, only: {feature: sve}}
  - {name: store, run: ./sum store, only: {feature: sve}}
  - {name: twins, run: ./sum load right; ./sum store right; ./sum first-fault, only: {feature: sve}}
  - {name: tails, run: ./tails $COUNT, matrix: {COUNT: [8, 9]}, only: {target: x86_64/v3}}
  - {name: right, run: ./heap right, only: {target: [x86_64, aarch64/sve512]}}
  - name: wrong
    run: env -i ./heap $HOW 2> /dev/null || true
    matrix: {HOW: [new, before, huge-alignment, padding, blocked, handled]}
    only: {target: x86_64}
  - {name: many, run: ./heap many, only: {target: x86_64}}
  - {name: static, run: ./static, only: {target: x86_64}}
  - {name: off, run: ./heap new, instrument: none, only: {target: x86_64}}
