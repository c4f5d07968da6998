"""Multiply two matrices whose sizes are no multiple of a tile's, and compare with a sum of products."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

chance = np.random.default_rng(1)
left, right = (chance.standard_normal(shape, dtype=np.float32) for shape in ((67, 129), (129, 95)))
graph = helper.make_graph(
    [helper.make_node("MatMul", ["left", "right"], ["product"])],
    "matmul",
    [helper.make_tensor_value_info("left", TensorProto.FLOAT, left.shape)],
    [helper.make_tensor_value_info("product", TensorProto.FLOAT, None)],
    [numpy_helper.from_array(right, "right")],
)
model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
(product,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"left": left})
# Not `@`, since NumPy's own BLAS may have SME kernels too.
expected = (left[:, :, None].astype(np.float64) * right).sum(axis=1)
np.testing.assert_allclose(product, expected, atol=1e-4)
