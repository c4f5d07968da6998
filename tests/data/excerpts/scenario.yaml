name: excerpts
sources: {code: {path: .}}
targets: [x86_64]
matrix:
  BREAK: [gcc, clang, link, link-inline, library, cmake, ninja, ignored, norule, a-first, b-first, a-alone, asan,
          asan-memset, cmake-list, ubsan, heap, assert, segv, python, killed, killed-and-broken, starved]
build:
  - name: prepare
    run: "echo 'probe.c:1:1: error: an earlier step may say anything'"
  - name: break
    run: bash $SRC/code/break.sh $BREAK
