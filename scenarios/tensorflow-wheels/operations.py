"""Run seeded TensorFlow operations, hold each to NumPy's float64 result, and save them in $OUT."""

import gc
import importlib.util
import os
import sys
from pathlib import Path

import numpy as np

# `import tensorflow` loads some 2,900 modules, which is most of an emulated run. These operations need 800.
gc.disable()
sys.modules["tensorflow"] = importlib.util.module_from_spec(importlib.util.find_spec("tensorflow"))
importlib.import_module("tensorflow.python.pywrap_tensorflow")
ops, constant_op, math_ops, nn_ops, def_function = (
    importlib.import_module(f"tensorflow.python.{name}")
    for name in ("framework.ops", "framework.constant_op", "ops.math_ops", "ops.nn_ops", "eager.def_function")
)
ops.enable_eager_execution()

random = np.random.default_rng(int(os.environ["LAB_SEED"]))


def seeded(*shape):
    return random.uniform(-1, 1, shape).astype(np.float32)


def convolution(images, filters):
    windows = np.lib.stride_tricks.sliding_window_view(images, filters.shape[:2], axis=(1, 2))
    return np.einsum("nhwcij,ijco->nhwo", windows, filters)


def softmax(logits):
    powers = np.exp(logits - logits.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def conv2d(images, filters):
    return nn_ops.conv2d_v2(images, filters, 1, "VALID")


# Odd sizes leave a tail at every vector length.
OPERATIONS = {
    "conv3x3": (conv2d, convolution, seeded(2, 17, 19, 32), seeded(3, 3, 32, 48)),
    "conv1x1": (conv2d, convolution, seeded(1, 13, 13, 67), seeded(1, 1, 67, 35)),
    "matmul": (math_ops.matmul, np.matmul, seeded(67, 131), seeded(131, 97)),
    "batch-matmul": (math_ops.matmul, np.matmul, seeded(3, 33, 65), seeded(3, 65, 71)),
    "softmax": (nn_ops.softmax_v2, softmax, 8 * seeded(37, 1001)),
    "sum": (lambda x: math_ops.reduce_sum(x, 1), lambda x: x.sum(1), seeded(37, 1001)),
    "mean": (lambda x: math_ops.reduce_mean(x, 0), lambda x: x.mean(0), seeded(1001, 37)),
    "max": (lambda x: math_ops.reduce_max(x, 1), lambda x: x.max(1), seeded(37, 1001)),
}

wrong = []
for name, (operation, reference, *inputs) in OPERATIONS.items():
    expected = reference(*(values.astype(np.float64) for values in inputs))
    # Eager calls and graphs are rewritten to oneDNN by different rules.
    for mode, function in (
        ("eager", operation),
        ("graph", def_function.function(operation, autograph=False)),
    ):
        result = function(*map(constant_op.constant, inputs)).numpy()
        np.save(Path(os.environ["OUT"], f"{name}-{mode}.npy"), result)
        error = np.abs(result - expected).max() / np.abs(expected).max()
        print(f"{name} ({mode}): off by {error:.1e} of the largest value", flush=True)
        if not error < 1e-5:
            wrong.append(f"{name} ({mode})")
if wrong:
    sys.exit(f"error: not NumPy's result: {', '.join(wrong)}")
os._exit(0)  # Unloading TensorFlow takes seconds under emulation.
