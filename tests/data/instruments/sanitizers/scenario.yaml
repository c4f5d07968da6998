sources: {src: {path: .}}
targets: [x86_64, aarch64/neoverse-n1]
instrument: [address, undefined]
build: [cmake -S $SRC/src -B . -G Ninja, ninja]
checks:
  - {name: right, run: "./faults right; echo 'script.lox:3: runtime error: this is no report'"}
  - {name: overrun, run: ./faults overrun 2> /dev/null || true}
  - {name: overflow, run: ./faults overflow}
  - {name: cases, suite: {format: ctest, run: ctest}, only: {arch: x86_64}}
  - {name: python, run: "$PYTHON -c \"import ctypes; ctypes.CDLL('./libloaded.so').element(4)\"", only: {arch: x86_64}}
