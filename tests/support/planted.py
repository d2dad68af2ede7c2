"""A copy of tinygrad with one bad optimisation, and a model that has two kernels which it touches."""

import itertools
import shutil
from pathlib import Path

import numpy as np
import onnx_files
import tinygrad
from onnx import TensorProto, helper

HEURISTIC = "tinygrad/codegen/opt/heuristic.py"
BAD_OPTIMISATION = """

_optimise = hand_coded_optimizations
def hand_coded_optimizations(k):
  return k if any(k.full_shape[axis] == 384 for axis in k.axes_of(AxisType.REDUCE)) else _optimise(k)
"""
WIDTHS = [64, 384, 512, 384, 16, 64]
"""Of the products in a row. The optimisation leaves each sum over 384 values unvectorised."""


def copy_tinygrad(folder):
    shutil.copytree(Path(tinygrad.__file__).parent, folder / "tinygrad", ignore=shutil.ignore_patterns("__pycache__"))


def plant(folder):
    with (folder / HEURISTIC).open("a") as file:
        file.write(BAD_OPTIMISATION)


def write_model(path, rows=32):
    random, nodes, weights = np.random.default_rng(0), [], {}
    for i, shape in enumerate(itertools.pairwise(WIDTHS)):
        weights[f"w{i}"] = random.standard_normal(shape, np.float32) / np.float32(shape[0] ** 0.5)
        nodes.append(helper.make_node("MatMul", [f"x{i}", f"w{i}"], [f"h{i}"]))
        nodes.append(helper.make_node("Relu", [f"h{i}"], [f"x{i + 1}"]))
    ends = ([(f"x{i}", TensorProto.FLOAT, [rows, WIDTHS[i]])] for i in (0, len(WIDTHS) - 1))
    onnx_files.save(path, nodes, *ends, weights)
