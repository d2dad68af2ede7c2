"""A compiler of a few ONNX ops. Each node becomes a kernel, which is one Python function on NumPy arrays."""

import time
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from numpy_compiler.onnx_reader import read

__version__ = "1.0"

DEFAULTS = {}
"""Options of the backend. A test changes them in a commit, to plant a regression."""

EXPRESSIONS = {
    "Add": "a + b",
    "Concat": "np.concatenate([a, b], {axis})",
    "Conv": "np.einsum('nchwij,ocij->nohw', windows(a, b.shape[2:], {pads}, {strides}), b) + c[:, None, None]",
    "Div": "a / b",
    "Gather": "np.take(a, b, {axis})",
    "Gemm": "a @ (b.T if {transB} else b) + c",
    "LayerNormalization": "(a - a.mean(-1, keepdims=True)) / np.sqrt(a.var(-1, keepdims=True) + {epsilon}) * b + c",
    "MatMul": "a @ b",
    "MaxPool": "windows(a, {kernel_shape}, {pads}, {strides}).max((-2, -1))",
    "Mul": "a * b",
    "ReduceMean": "a.mean(tuple(b), keepdims=bool({keepdims}))",
    "Relu": "np.maximum(a, 0)",
    "Reshape": "a.reshape(b)",
    "Softmax": "(powers := np.exp(a - a.max({axis}, keepdims=True))) / powers.sum({axis}, keepdims=True)",
    "Split": "np.split(a, {num_outputs}, {axis})",
    "Tanh": "np.tanh(a)",
    "Transpose": "a.transpose({perm})",
}
TILED = "np.concatenate([a @ b[..., i : i + {tile}] for i in range(0, b.shape[-1], {tile})], -1)"


class Kernel(NamedTuple):
    name: str
    source: str
    function: object
    inputs: list
    outputs: list


def windows(image, shape, pads, strides):
    padded = np.pad(image, [(0, 0), (0, 0), pads[0::2], pads[1::2]])
    return sliding_window_view(padded, shape, (2, 3))[:, :, :: strides[0], :: strides[1]]


def _kernel(node, tile, banner):
    expression = TILED if tile and node.op == "MatMul" else EXPRESSIONS[node.op]
    name, scope = node.op.lower(), {"np": np, "windows": windows}
    body = expression.format(**node.attributes, tile=tile)
    lines = "".join(f"    '{line}'\n" for line in banner.splitlines() if node.op == "MatMul")
    source = f"def {name}({', '.join('abc'[: len(node.inputs)])}):\n{lines}    return {body}\n"
    exec(source, scope)
    return Kernel(name, source, scope[name], node.inputs, node.outputs)


class Program:
    """A matrix product goes by `tile` columns, and starts with the lines of `banner` as strings.

    `pause` adds that many seconds to the first kernel.
    """

    def __init__(self, path, tile=0, pause=0, banner=""):
        self.graph, self.pause = read(path), pause
        self.kernels = [_kernel(node, tile, banner) for node in self.graph.nodes]
        self.trace = None  # while it is a list, each launch adds its kernel's index, its start and its seconds

    def values(self, inputs):
        values = self.graph.weights | dict(zip(self.graph.inputs, inputs, strict=True))
        for index, kernel in enumerate(self.kernels):
            start = time.perf_counter()
            if self.pause and index == 0:
                time.sleep(self.pause)
            made = kernel.function(*(values[name] for name in kernel.inputs))
            values.update(zip(kernel.outputs, made if isinstance(made, list) else [made], strict=True))
            if self.trace is not None:
                self.trace.append((index, start, time.perf_counter() - start))
        return values

    def __call__(self, *inputs):
        values = self.values(inputs)
        return [values[name] for name in self.graph.outputs]
