"""Seeded ONNX files, as ONNX Runtime's own tools quantise them."""

import logging

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

WIDTH = 32


def stack(kind, depth, seed):
    """Of `Conv` or `MatMul` layers, with a residual sum after every second one. Gives an input too."""
    random, nodes, weights, skipped = np.random.default_rng(seed), [], [], "x"
    shape, kernel = ([1, WIDTH, 24, 24], [WIDTH, WIDTH, 3, 3]) if kind == "Conv" else ([64, WIDTH], [WIDTH, WIDTH])
    for layer in range(depth):
        weight = random.standard_normal(kernel) * random.uniform(
            0.5, 1.5, [WIDTH] + [1] * 3 if kind == "Conv" else WIDTH
        )
        weights.append(numpy_helper.from_array(np.float32(weight / np.sqrt(weight[0].size)), f"w{layer}"))
        pads = {"pads": [1] * 4} if kind == "Conv" else {}
        nodes.append(helper.make_node(kind, [f"y{layer - 1}" if layer else "x", f"w{layer}"], [f"p{layer}"], **pads))
        if layer % 2:
            nodes.append(helper.make_node("Add", [f"p{layer}", skipped], [skipped := f"y{layer}"]))
        else:
            nodes.append(helper.make_node("Relu", [f"p{layer}"], [f"y{layer}"]))
    ends = [[helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name in ("x", f"y{depth - 1}")]
    graph = helper.make_graph(nodes, "stack", *ends, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    return model, random.standard_normal(shape).astype(np.float32)


def write(path, form, kind="MatMul", depth=4, seed=0, reduce_range=True):
    """`form` is QDQ, QOperator, dynamic, MatMulNBits, or `level4` for that with 8-bit activations."""
    logging.disable(logging.WARNING)
    model, sample = stack(kind, depth, seed)
    scheme = {"per_channel": True, "reduce_range": reduce_range, "weight_type": quantization.QuantType.QInt8}

    class Samples(quantization.CalibrationDataReader):
        def get_next(self, left=iter([{"x": sample}])):  # noqa: B008
            return next(left, None)

    if form == "dynamic":
        quantization.quantize_dynamic(model, path, **scheme)
    elif form in ("QDQ", "QOperator"):
        scheme |= {"quant_format": quantization.QuantFormat[form], "activation_type": quantization.QuantType.QUInt8}
        quantization.quantize_static(model, path, Samples(), **scheme)
    else:
        (
            quantiser := MatMulNBitsQuantizer(model, block_size=16, accuracy_level=4 if form == "level4" else None)
        ).process()
        onnx.save(quantiser.model.model, path)
    logging.disable(logging.NOTSET)
    return path.name
