name: onednn-sve
description: benchdnn with NEON and at each SVE length, on three problems reported against oneDNN 3.7.2.
extends: onednn
targets: [aarch64/neoverse-n1, aarch64/sve*]
matrix: {RUNTIME: [OMP]}
env: {CMAKE_OPTIONS: -DDNNL_CPU_RUNTIME=$RUNTIME, TESTS: benchdnn}  # upstream's default, so it shares the objects of `onednn`

checks:
  - name: bnorm
    description: "uxlfoundation/oneDNN#3796: SIGILL without SVE"
    suite: {format: benchdnn, run: tests/benchdnn/benchdnn --bnorm --dir=FWD_D --tag=aBx8b mb2ic16ih4}
  - name: matmul
    description: "uxlfoundation/oneDNN#2008: fails at SVE-256"
    suite: {format: benchdnn, run: "tests/benchdnn/benchdnn --matmul --stag=acbd --wtag=acbd --dtag=acbd 1x16x38x64:105x1x64x38"}
  - name: conv
    description: "uxlfoundation/oneDNN#3981: fails at SVE-256"
    suite: {format: benchdnn, run: tests/benchdnn/benchdnn --conv mb1ic64ih1iw33oc1oh1ow33kh1kw24ph0pw23}
  - name: conv-jit
    description: "The same, with the kernel that #3981 blames. oneDNN prefers brgconv to it."
    suite: {format: benchdnn, run: tests/benchdnn/benchdnn --conv --skip-impl=brg mb1ic64ih1iw33oc1oh1ow33kh1kw24ph0pw23}
