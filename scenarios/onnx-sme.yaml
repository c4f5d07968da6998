name: onnx-sme
description: >
  ONNX Runtime multiplies matrices with its SME2 kernels on an Apple M4, which has no SVE, and with NEON on a
  Neoverse N1. Both must give NumPy's product.

pip: ["onnxruntime==1.32.0:target", "onnx==1.24.0:target"]
sources:
  probe: {path: onnx-sme}

targets: [aarch64/neoverse-n1, aarch64/apple-m4]

checks:
  - {name: sme, run: $PYTHON $SRC/probe/matmul.py, expect_isa: sme, only: {feature: sme}}
  - {name: neon, run: $PYTHON $SRC/probe/matmul.py, only: {target: aarch64/neoverse-n1}}
