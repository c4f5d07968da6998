sources: {src: {path: .}}
instrument: thread
build:
  - for way in PLAIN FENCE ASSEMBLY; do $CC -O1 -D$way $SRC/src/handoff.c -o $way; done
  - $CC -O1 -fopenmp $SRC/src/team.c -o team
  - $CC -shared -fPIC $SRC/src/team.c -o libteam.so
checks:
  - {name: right, run: ./PLAIN acquire}
  - {name: race, run: ./PLAIN relaxed > /dev/null 2>&1 || true}
  - {name: fence, run: ./FENCE relaxed}
  - {name: assembly, run: ./ASSEMBLY relaxed}
  - {name: openmp, run: ./team}
