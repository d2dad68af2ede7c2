"""The latency of jitlap's quantised graph, over that of the graph from each runtime's own recipe.

The recipes start from jitlap's float export, and use the same scheme. Both graphs run in one process on one thread,
with jitlap's options, and take turns. Each round compiles both afresh, since where the weights land in memory moves
a time by a few percent. Times are the process's CPU time, and the language model's call is one token.
"""

import argparse
import contextlib
import logging
import os
import statistics
import sys
import tempfile
import time

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "CI": "true", "NNCF_CI": "1"}
import nncf
import onnx
import onnxruntime as ort
import openvino as ov
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import matmul_nbits_quantizer as nbits
from side_by_side import geometric_interval

import jitlap
from jitlap.bundle.cache import Cache
from jitlap.worker.bundle import Bundle

CASES = ("resnet50:int8", "bert:int8", "llama:w8", "llama:w4")


def graph_of(workload, precision, backends):
    """Its path and the inputs of its last stage."""
    settings = {"precision": precision, "threads": 1} | ({"param.tokens": 4} if workload == "llama" else {})
    results = jitlap.run(workloads=workload, backends=backends, settings=settings, budget=0.01, only_time=True).results
    assert all(result.status == "ok" for result in results), [result.reason for result in results]
    bundle = Bundle.read(Cache.from_environment().root / "bundles" / results[0].bundle)
    return bundle.dynamic_path("onnx", bundle.stages[-1]), bundle.inputs(bundle.stages[-1])


def without_gemm(model):
    """ONNX Runtime's weight quantiser knows only MatMul, and would leave a language model's head in float."""
    weights = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in (node for node in model.graph.node if node.op_type == "Gemm"):
        (_, weight), name = node.input, f"{node.name}.weight"
        model.graph.initializer.append(numpy_helper.from_array(numpy_helper.to_array(weights[weight]).T.copy(), name))
        node.CopyFrom(onnx.helper.make_node("MatMul", [node.input[0], name], node.output, node.name))
    return model


def onnxruntime_recipe(path, inputs, precision):
    model = onnx.load(path)
    if precision != "int8":
        model = without_gemm(model)
        scheme = {"bits": 4, "block_size": 32} if precision == "w4" else {"bits": 8, "block_size": 128}
        config = nbits.DefaultWeightOnlyQuantConfig(is_symmetric=True, **scheme)
        (quantiser := nbits.MatMulNBitsQuantizer(model, bits=scheme["bits"], algo_config=config)).process()
        onnx.save(quantiser.model.model, "recipe.onnx")
        return "recipe.onnx"

    class Samples(quantization.CalibrationDataReader):
        left = iter([{value.name: array for value, array in zip(model.graph.input, inputs, strict=True)}])

        def get_next(self):
            return next(self.left, None)

    onnx.save(model, "whole.onnx")
    quantization.quant_pre_process("whole.onnx", "prepared.onnx", skip_symbolic_shape=True)
    scheme = {"per_channel": True, "reduce_range": True, "activation_type": quantization.QuantType.QUInt8}
    quantization.quantize_static("prepared.onnx", "recipe.onnx", Samples(), **scheme)
    return "recipe.onnx"


def openvino_recipe(path, inputs, precision):
    model = ov.Core().read_model(path)
    if precision == "int8":
        kind = nncf.ModelType.TRANSFORMER if len(inputs) > 1 else None
        return nncf.quantize(model, nncf.Dataset([inputs]), subset_size=1, model_type=kind, fast_bias_correction=True)
    scheme = {"mode": nncf.CompressWeightsMode.INT8_SYM}
    if precision == "w4":
        scheme = {"mode": nncf.CompressWeightsMode.INT4_SYM, "group_size": 32, "all_layers": True}
    return nncf.compress_weights(model, **scheme)


def onnxruntime_call(path, inputs):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.qdq_matmulnbits_accuracy_level", "1")
    options.add_session_config_entry("session.qdq_matmulnbits_block_size", "128")
    session = ort.InferenceSession(path, options)
    feed = {value.name: array for value, array in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)


def openvino_call(model, inputs):
    config = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": "0"}
    request = ov.Core().compile_model(model, "CPU", config).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)


def seconds(call):
    call()
    start = time.process_time()
    call()
    return time.process_time() - start


def one_round(caller, graphs, inputs, is_reversed):
    order = slice(None, None, -1 if is_reversed else 1)
    calls = [caller(graph, inputs) for graph in graphs[order]]
    turns = [list(map(seconds, calls)) for _ in range(5)]
    return [statistics.median(own) for own in zip(*turns, strict=True)][order]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--rounds", type=int, default=12)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    runtimes = {"onnxruntime": (onnxruntime_recipe, onnxruntime_call), "openvino": (openvino_recipe, openvino_call)}
    print("| model | precision | runtime | jitlap | its own recipe | ratio |")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for workload, precision in (case.split(":") for case in options.cases):
            plain, inputs = graph_of(workload, "fp32", "onnxruntime")
            ours, _ = graph_of(workload, precision, list(runtimes))
            for name, (recipe, caller) in runtimes.items():
                with contextlib.redirect_stdout(sys.stderr):
                    graphs = ours, recipe(plain, inputs, precision)
                rounds = [one_round(caller, graphs, inputs, number % 2) for number in range(options.rounds)]
                times = " | ".join(f"{1000 * statistics.median(own):.1f} ms" for own in zip(*rounds, strict=True))
                ratio = "{:.2f} ({:.2f} to {:.2f})".format(*geometric_interval([own / other for own, other in rounds]))
                print(f"| {workload} | {precision} | {name} | {times} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()
