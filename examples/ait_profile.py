"""Runs one of AITemplate's benchmark scripts, and has the model that it times write op_profile.json first.

python3 ait_profile.py benchmark_ait.py --batch-size 8
"""

import os
import runpy
import sys

from aitemplate.compiler import Model

benchmark = Model.benchmark_with_tensors


def profile_and_benchmark(model, inputs, outputs, *more, **named):
    model.profile_with_tensors(inputs, outputs, num_iters=10, filename="op_profile.json")
    return benchmark(model, inputs, outputs, *more, **named)


Model.benchmark_with_tensors = profile_and_benchmark
del sys.argv[0]
sys.path[0] = os.path.dirname(os.path.abspath(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
