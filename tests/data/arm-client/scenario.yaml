targets: [x86_64/v2, x86_64/v3]
reruns: 1
sources: {s: {path: src}}
build: $CC -O1 -o sum $SRC/s/sum.c
checks:
  - {name: sum, run: ./sum}
  - {name: portable, binary: {file: sum, isa: x86-64-v2, max_stack: 1k}}
