sources: {src: {path: old}}
change: {sources: {src: {path: new}}}
targets: [x86_64, aarch64/neoverse-n1, aarch64/sve256]
instrument: coverage
build: [bash -e $SRC/src/build.sh]
checks:
  - {name: c, run: ./kernels}
  - {name: others, run: ./shapes; ./sums}
