# Asks what builds ask, and compiles a little in each language. `build_mode: emulated` gives the right answers.
sources: {s: {path: src}}
targets: [aarch64]
build_mode: hybrid
build:
  - bash $SRC/s/ask.sh > $OUT/answers; cat /lab/run/programs > $OUT/emulated
  - bash $SRC/s/compile.sh; cat /lab/run/programs >> $OUT/emulated || true
checks: [{name: runs, run: ./sum && ./words && ./fortran && ./whole}]
