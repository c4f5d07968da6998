sources: {src: {path: .}}
targets: [aarch64/sve256]
instrument: kernels
env: {RIGHT: right helper callback longjmp exception unwinding threads recursion vector coroutines signals flushed remapped compiled}
build:
  - $CC -c $SRC/src/kernels.S && $CXX -g -O2 -c $SRC/src/calls.cc
  - $CXX calls.o kernels.o -o calls && $CXX -static calls.o kernels.o -o static
  - echo 'int main(void) { return 0; }' | $CC -x c - -o plain
  - $CXX -g -O2 -flto $SRC/src/calls.cc kernels.o -o lto && $CC -O1 $SRC/src/in_main.c -o in_main
  - $CC -shared -s -Wl,-Bsymbolic kernels.o -o libkernels.so && $CXX -s calls.o -L. -lkernels -Wl,-z,now -Wl,-rpath,$PWD -o stripped
checks:
  - {name: right, run: 'for program in calls static stripped; do ./$program $RIGHT; done'}
  - {name: compiled, run: ./plain}
  - {name: stripped, run: ./stripped right v16}
  - {name: v16, run: ./calls right v16}
  - {name: sloppy, run: ./calls sloppy}
  - {name: v0, run: ./calls v0}
  - {name: inline, run: ./calls inline}
  - {name: d9, run: ./calls d9}
  - {name: narrow, run: ./calls narrow}
  - {name: predicate, run: ./calls predicate}
  - {name: d8, run: ./calls d8}
  - {name: zero, run: ./calls zero}
  - {name: swap, run: ./calls swap}
  - {name: lto, run: ./lto narrow}
  - {name: main, run: ./in_main}
  - {name: x19, run: ./calls x19}
  - {name: sp, run: ./calls sp}
  - {name: unflushed, run: ./calls unflushed}
  - {name: unrelated, run: './calls right && [ -z "$LAB_INSTRUMENT" ]'}
