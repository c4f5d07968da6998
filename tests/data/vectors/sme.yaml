sources: {s: {path: .}}
targets: [aarch64/sme*]
build: $CC -O1 -o streaming $SRC/s/streaming.c
checks:
  - {name: short, run: ./streaming short, expect_isa: sme}
  - {name: plain, run: ./streaming plain, expect_isa: sme, only: {target: aarch64/sme128}}
  - {name: neon, run: ./streaming neon, only: {target: aarch64/sme128}}
  - {name: stack, binary: {file: streaming, functions: saves_rows, max_stack: 1k}}
