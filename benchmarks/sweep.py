"""What the 475-shape sweep adds to the compiler's own time. The target is under 10 ms a shape.

What jitlap adds is the case's wall time, less its `compile_time`, its warm-up and timed passes, and the time that a
hand-written script takes to import the compiler. That script also compiles every tenth shape, which shows whether
`compile_time` is the compiler's own. Its second calls stand for jitlap's second pass, in which a JIT may capture.
The first run of each kind of graph builds the bundle, and is given apart.
"""

import itertools
import os
import statistics
import tempfile
import time

from side_by_side import EVERY_BACKEND, arguments, by_hand

import jitlap

SHAPES = [",".join(map(str, shape)) for shape in itertools.product(range(12, 31), range(14, 19), range(30, 35))]
BUILDS = {"eager": "the reference", "onnxruntime": "the ONNX export", "jax": "the StableHLO export"}


def through_jitlap(backend):
    """The seconds spent compiling, and those spent neither compiling nor in the passes after the second."""
    (result,) = jitlap.run(workloads="gemm_sweep", backends=backend, settings={"threads": 1}, budget=0.001).results
    assert result.status == "ok", result.reason
    latency, compiling = result.metrics["latency"], result.metrics["compile_time"].value
    passes = result.processes[0].warm_up_calls + len(latency.samples[0]) - 1
    return compiling, result.seconds - compiling - passes * latency.value


def plain(backend):
    """The seconds of importing, of compiling a shape, and of its second call."""
    start = time.perf_counter()
    script, times = by_hand(backend, *SHAPES[::10], script="gemm_by_hand.py")
    importing = time.perf_counter() - start - sum(map(sum, times))
    script.communicate()
    means = (
        (first + statistics.fmean(rest) * (len(SHAPES) - 1)) / len(SHAPES) for first, *rest in zip(*times, strict=True)
    )
    return importing, *means


def main():
    options, each = arguments(__doc__, repeats=1, backends=EVERY_BACKEND), 1000 / len(SHAPES)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["JITLAP_CACHE"] = folder
        cold = {backend: through_jitlap(backend)[1] for backend in BUILDS}
        for backend in options.backends:
            runs = [(*through_jitlap(backend), *plain(backend)) for _ in range(options.repeats)]
            compiling, rest, importing, bare, second = map(statistics.median, zip(*runs, strict=True))
            once = f", and {(cold[backend] - rest) * each:.1f} once for {BUILDS[backend]}" if backend in cold else ""
            print(
                f"{backend:12} ms a shape: compiling {compiling * each:.1f}, by hand {bare * 1000:.1f}; "
                f"a second call {second * 1000:.1f}; jitlap adds {(rest - importing) * each - second * 1000:.1f}{once}",
                flush=True,
            )


if __name__ == "__main__":
    main()
