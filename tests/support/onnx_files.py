"""Writes small ONNX files. They need no PyTorch, so cases on them are quick."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save(path, nodes, inputs, outputs, weights, **options):
    graph = helper.make_graph(
        nodes,
        "test",
        [helper.make_tensor_value_info(*value) for value in inputs],
        [helper.make_tensor_value_info(*value) for value in outputs],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9), path, **options)


def dense(path, width=64, rows="batch", activation="Tanh", **options):
    weight = np.random.default_rng(0).standard_normal((width, width), np.float32) / np.float32(width**0.5)
    save(
        path,
        [helper.make_node("MatMul", ["x", "w"], ["h"]), helper.make_node(activation, ["h"], ["y"])],
        [("x", TensorProto.FLOAT, [rows, width])],
        [("y", TensorProto.FLOAT, [rows, width])],
        {"w": weight},
        **options,
    )


def embedding(path):
    save(
        path,
        [helper.make_node("Gather", ["table", "tokens"], ["vectors"])],
        [("tokens", TensorProto.INT64, ["batch", "length"])],
        [("vectors", TensorProto.FLOAT, ["batch", "length", 8])],
        {"table": np.random.default_rng(0).standard_normal((30, 8), np.float32)},
    )
