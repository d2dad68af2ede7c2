"""A third party's backend: ONNX Runtime, which misreads how one weight in the middle of a model is quantised."""

import shutil
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from jitlap.backends.onnxruntime.adapter import OnnxRuntime

FAULTS = ("zero_point", "scale", "axis", "nibbles")


def install(folder):
    """Returns the variables under which jitlap finds this backend."""
    (info := Path(folder, "site", "misquantised-1.dist-info")).mkdir(parents=True, exist_ok=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: misquantised\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[jitlap.backends]\nmisquantised = misquantised:Misquantised\n")
    shutil.copy(__file__, info.parent)
    return {"PYTHONPATH": str(info.parent)}


class Misquantised(OnnxRuntime):
    """`opt.fault` is one of FAULTS. `opt.rows` marks the weight, by its count of scales."""

    graph = "onnx"
    package = "onnxruntime"
    forks = True
    sets_threads = True

    def start(self):
        self.fault, self.rows = self.options.pop("fault"), self.options.pop("rows", None)
        super().start()

    def graph_path(self, stage):
        model = onnx.load(super().graph_path(stage))
        weights = {tensor.name: tensor for tensor in model.graph.initializer}
        nodes = [node for node in model.graph.node if node.op_type == "DequantizeLinear" and node.input[0] in weights]
        nodes = [node for node in nodes if len(weights[node.input[0]].dims) > 1]
        if nodes := [node for node in nodes if self.rows in (None, weights[node.input[1]].dims[-1])]:
            node = nodes[len(nodes) // 2]
            integers, scales = (numpy_helper.to_array(weights[name]) for name in node.input[:2])
            for name, array in zip(node.input, self.misread(integers, scales), strict=False):
                weights[name].CopyFrom(numpy_helper.from_array(array, name))
        onnx.save(model, path := self.setup.scratch / f"{stage.name}.onnx")
        return path

    def misread(self, integers, scales):
        if self.fault == "zero_point":
            return (integers.astype(np.int16) - 1).clip(-128 if integers.dtype == np.int8 else -8).astype(
                integers.dtype
            ), scales
        if self.fault == "nibbles":
            return integers.reshape(-1, 2)[:, ::-1].reshape(integers.shape), scales
        if self.fault == "axis":  # ONNX Runtime's kernels would ignore the attribute, so the integers take its effect
            ratios = (scales / scales[:, None]).reshape(*integers.shape[:2], *[1] * (integers.ndim - 2))
            return np.rint(integers * ratios).clip(-63, 63).astype(np.int8), scales
        return integers, scales * np.float32(1.02)
