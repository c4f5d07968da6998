description: Debian's SLEEF under guard pages.
packages: ["libsleef-dev:target"]
sources: {sleef: {path: sleef}}
targets: [aarch64/sve*]
instrument: guard-pages
build: [$CC -O1 -g -march=armv8-a+sve -o arrays $SRC/sleef/arrays.c -lsleef -lsleefgnuabi -lm]
checks:
  - {name: sinf, run: ./arrays sinf}
  - {name: sincosf, run: ./arrays sincosf}
