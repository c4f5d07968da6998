name: timing
sources: {code: {path: .}}
targets: [x86_64, aarch64/neoverse-n1]
env: {ROUNDS: 10000}
change:
  env: {ROUNDS: 50000}
build:
  - name: compile
    run: $CC -O2 -static $SRC/code/work.c -o work
checks:
  - name: slower
    timing: {run: ./work $ROUNDS, inner_time: took (.*), against: {side: base}, max_ratio: 1.2, repeats: 8}
  - name: same
    timing: {run: ./work 10000, inner_time: took (.*), against: {side: base}, max_ratio: 1.2, repeats: 3}
  - name: must-be-faster
    timing: {run: ./work $((60000 - ROUNDS)), inner_time: took (.*), against: {side: base}, max_ratio: 0.5, repeats: 3}
  - name: wall-clock
    timing: {run: sleep 0.05, repeats: 3, warmup: 0}
  - name: silent
    timing: {run: "true", inner_time: took (.*)}
  - name: base-crashes
    timing: {run: test $ROUNDS = 50000, against: {side: base}, max_ratio: 2}
  - name: patched-crashes
    timing: {run: test $ROUNDS = 10000, against: {side: base}, max_ratio: 2, repeats: 3}
  - name: counted
    timing: {run: ./work $ROUNDS, against: {side: base}, max_ratio: 1.2}
    only: {arch: aarch64}
  - name: counted-same
    timing: {run: ./work 10000, against: {side: base}, max_ratio: 1.2, count_instructions: true}
    only: {arch: aarch64}
  - name: not-counted
    timing: {run: ./work 10000, against: {side: base}, max_ratio: 1.2, count_instructions: false}
    only: {arch: aarch64}
