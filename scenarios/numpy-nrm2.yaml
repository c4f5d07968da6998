name: numpy-nrm2
description: On Neoverse N1, the OpenBLAS in NumPy 1.20.3 overwrites a register that its caller keeps. NumPy 1.21.1 has the fix.

sources: {probe: {path: numpy-nrm2, auxiliary: true}}
environments:
  - {name: old, arch: aarch64, conda: [python=3.9], python: "3.9", wheels: [numpy==1.20.3]}
  - {name: new, arch: aarch64, conda: [python=3.9], python: "3.9", wheels: [numpy==1.21.1]}
env: {RELEASE: old, OPENBLAS_NUM_THREADS: 1}
change: {env: {RELEASE: new}}
targets: [aarch64/cortex-a72, aarch64/neoverse-n1]

checks:
  - {name: qr, run: /opt/lab/conda/$RELEASE/bin/python "$SRC/probe/norm.py", instrument: kernels}
