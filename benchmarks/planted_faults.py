"""ONNX Runtime with a fault planted in one node, as a third party's backend.

    opt.node=NAME    the node whose result is spoilt. `*` gives every node a slight error
    opt.fault=KIND   scale (by 2%), offset, nan, shape, flaky, refuse, crash or hang
    opt.fused=true   only if its result is no output and has one reader, as when a compiler fuses the two

Nothing is planted while the variable MENDED is set. As a script, it is the check for Polygraphy's `debug reduce`.
"""

import os
import sys
import time

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

import jitlap

ENTRY_POINT = "[jitlap.backends]\nplanted = planted_faults:Planted\n"


def plant(model, node, fault="scale", fused=False):
    graph, nodes = model.graph, []
    outputs = {value.name for value in graph.output}
    for own in graph.node:
        nodes.append(own)
        name = own.output[0]
        is_fused = name not in outputs and sum(name in other.input for other in graph.node) == 1 if fused else True
        if (own.name == node or node == "*") and is_fused and "MENDED" not in os.environ:
            own.output[0] = f"{name}_right"
            nodes += spoiling(name, "slight" if node == "*" else fault)
    spoilt = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(spoilt.node)
    return model


def spoiling(name, fault):
    def constant(suffix, value):
        return helper.make_node("Constant", [], [f"{name}_{suffix}"], value=numpy_helper.from_array(value))

    if fault == "refuse":
        raise RuntimeError("no kernel was found for this node")
    if fault == "crash":
        os.abort()
    if fault == "hang":
        time.sleep(3600)
    if fault == "flaky":  # every other time
        with open("flaky.count", "a") as count:
            fault = "none" if count.write("x") and count.tell() % 2 else "scale"
    if fault == "shape":
        return [helper.make_node("Concat", [f"{name}_right"] * 2, [name], axis=0)]
    factor = {"nan": np.nan, "slight": 1 + 1e-6, "none": 1}.get(fault, 1.02)
    op = "Add" if fault == "offset" else "Mul"
    return [
        constant("by", np.array(0.05 if fault == "offset" else factor, "f4")),
        helper.make_node(op, [f"{name}_right", f"{name}_by"], [name]),
    ]


def session(model, threads=0):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


class Planted(jitlap.Backend):
    graph = "onnx"
    package = "onnxruntime"
    forks = True
    sets_threads = True
    fixed_variables = {"ORT_DISABLE_TELEMETRY": "1"}  # noqa: RUF012

    def compile(self, stage):
        node, fault, fused = (self.options.get(name) for name in ("node", "fault", "fused"))
        model = plant(onnx.load(self.graph_path(stage)), node, fault or "scale", str(fused).lower() == "true")
        own = session(model, self.setup.threads)
        names = [value.name for value in own.get_inputs()]
        return lambda *inputs: own.run(None, dict(zip(names, inputs, strict=True)))

    def upload(self, array):
        return array

    def download(self, tensor):
        return tensor


if __name__ == "__main__":
    right = session(onnx.load(sys.argv[1]))
    feed = {own.name: np.random.default_rng(0).standard_normal(own.shape, "f4") for own in right.get_inputs()}
    spoilt = session(plant(onnx.load(sys.argv[1]), sys.argv[2]))
    pairs = zip(spoilt.run(None, feed), right.run(None, feed), strict=True)
    sys.exit(not all(np.linalg.norm(got - wanted) <= 1e-4 * np.linalg.norm(wanted) for got, wanted in pairs))
