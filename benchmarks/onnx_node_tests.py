"""jitlap's verdict beside ONNX's own, on each of ONNX's node tests that has only numeric tensors.

ONNX's verdict comes from running the test's model on the compiler directly, under the test's own tolerances. jitlap's
comes from its builder, its worker and its checks, with the test's folder as `inputs`. Each runs in a forked process,
which spares the imports. Where jitlap finds a fault only on its held-out inputs, ONNX's verdict is taken on those.
A difference that `outcome` cannot explain makes the exit status 1.
"""

import argparse
import contextlib
import ctypes
import multiprocessing
import os
import random
import re
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict
from pathlib import Path

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "CI": "true", "OPENBLAS_NUM_THREADS": "1"}

import numpy as np
import onnx
import onnxruntime
import openvino
from ml_dtypes import bfloat16, finfo
from onnx.backend.test.case.node import collect_testcases

from jitlap.bundle.builder import Builder
from jitlap.bundle.onnx_files import from_onnx
from jitlap.measure.model import checks
from jitlap.suite import registry
from jitlap.worker import arrays
from jitlap.worker.bundle import Bundle, Recipe, output_path
from jitlap.worker.errors import describe
from jitlap.worker.session import Session

BACKENDS = {name: registry.backends()[name].target for name in ("onnxruntime", "openvino")}
PLAIN = re.compile(r"b?float(16|32|64)|u?int(8|16|32|64)|bool")
BF16 = onnx.TensorProto.BFLOAT16
AGREEING = {
    ("passes", "ok"): "right",
    ("fails", "wrong"): "wrong",
    ("cannot run", "failed"): "the compiler cannot run it",
    ("cannot run", "unsupported"): "the compiler cannot run it",
}
UNCHECKED = {
    "random numbers": "it draws random numbers",
    "quantises": "it quantises",
    "could not fail": "the expected output is empty, constant or not finite",
    "only NaN or infinity": "the expected output is empty, constant or not finite",
}
UNEXPLAINED = "unexplained"
TESTS = []  # which forked processes inherit


def node_tests():
    """With their tensors as arrays. Strings, sequences and types of under 8 bits or float8 are left out."""
    with warnings.catch_warnings(action="ignore"):
        tests = collect_testcases(None)
    for test in tests:
        ((inputs, outputs),) = test.data_sets
        sides = [[as_array(value) for value in side] for side in (inputs, outputs)]
        values = [*test.model.graph.input, *test.model.graph.output]
        if all(value.type.HasField("tensor_type") for value in values) and all(
            PLAIN.fullmatch(array.dtype.name) for side in sides for array in side
        ):
            yield test, *sides


def as_array(value):
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value if isinstance(value, np.ndarray | np.generic | float | int) else None)


def save(folder, test, inputs, outputs):
    """Returns the model's path, that of its data, and its precision."""
    (data := folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(test.model, path := folder / f"{test.name}.onnx")
    for kind, tensors in (("input", inputs), ("output", outputs)):
        for index, (value, array) in enumerate(zip(getattr(test.model.graph, kind), tensors, strict=True)):
            onnx.save_tensor(onnx.numpy_helper.from_array(array, value.name), str(data / f"{kind}_{index}.pb"))
    return path, data, from_onnx.precision_of(test.model.graph) or "fp32"


def by_openvino(path, inputs, precision):
    hint = {"INFERENCE_PRECISION_HINT": {"fp32": "f32", "fp16": "f16"}.get(precision, precision)}
    request = openvino.Core().compile_model(path, "CPU", hint).create_infer_request()
    request.infer(
        [openvino.Tensor(value, value.shape, openvino.Type.bf16) if is_bf16 else value for value, is_bf16 in inputs]
    )
    tensors = request.output_tensors
    return [
        value.data.view(bfloat16).copy() if value.element_type == openvino.Type.bf16 else value.data.copy()
        for value in tensors
    ]


def by_onnxruntime(path, inputs, _):
    session, make = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]), onnxruntime.OrtValue
    values = (
        make.ortvalue_from_numpy_with_onnx_type(value, BF16) if is_bf16 else make.ortvalue_from_numpy(value)
        for value, is_bf16 in inputs
    )
    feed = {declared.name: value for declared, value in zip(session.get_inputs(), values, strict=True)}
    return [
        np.frombuffer(ctypes.string_at(value.data_ptr(), value.tensor_size_in_bytes()), bfloat16).reshape(value.shape())
        if value.element_type() == BF16
        else value.numpy().copy()
        for value in session.run_with_ort_values(None, feed)
    ]


def is_close(got, right, rtol, atol):
    """As ONNX's test runner has it."""
    rtol = max(rtol, 2**-6) if right.dtype == bfloat16 else rtol
    is_alike = (got.shape, got.dtype) == (right.shape, right.dtype)
    return is_alike and np.allclose(got.astype(float), right.astype(float), rtol, atol, equal_nan=True)


def roundoffs(right):
    """Eight of them, at the size of the largest element."""
    if right.dtype.kind in "iub":
        return 0
    return 8 * float(finfo(right.dtype).eps) * np.abs(right.astype(float)).max(initial=0, where=np.isfinite(right))


def onnx_verdict(backend, path, test, inputs, expected, precision):
    inputs = [
        (np.array(value.view(np.uint16) if (b := value.dtype == bfloat16) else value, order="C"), b) for value in inputs
    ]
    outputs = {"openvino": by_openvino, "onnxruntime": by_onnxruntime}[backend](path, inputs, precision)
    pairs = list(zip(outputs, expected, strict=True))
    return {
        "verdict": "passes" if all(is_close(*pair, test.rtol, test.atol) for pair in pairs) else "fails",
        "is_within_roundoffs": all(is_close(got, right, test.rtol, roundoffs(right)) for got, right in pairs),
        "has_other_integers": any(right.dtype.kind in "iu" and not np.array_equal(got, right) for got, right in pairs),
        "is_fp32_in_fp64": any(
            got.dtype == float and (got == got.astype(np.float32)).all() and (right != right.astype(np.float32)).any()
            for got, right in pairs
        ),
        "lacks_arithmetic": backend == "openvino"
        and precision.upper() not in openvino.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES"),
    }


def held_out(folder, expected):
    """jitlap's second set of inputs, and their reference in the types of the outputs."""
    bundle = Bundle.read(folder).on_held_out()
    inputs = [arrays.untag(bundle.input(stage, index)) for stage in bundle.stages for index in range(len(stage.inputs))]
    outputs = (arrays.load(output_path(bundle.tensors / "reference", 0, index)) for index in range(len(expected)))
    return inputs, [arrays.untag(value).astype(like.dtype) for value, like in zip(outputs, expected, strict=True)]


def build(recipe, folder):
    builder = Builder(lambda *_: None)
    builder.watch(str(folder.parent), 1 << 40)
    folder.mkdir()
    builder.build(asdict(recipe), str(folder), 1 << 40, None, "torch", True)
    return {}


def jitlap_verdict(backend, folder):
    bundle, session, scratch = Bundle.read(folder), Session(lambda *_: None), folder.parent / backend
    scratch.mkdir()
    setup = {"device": "cpu", "precision": bundle.recipe.precision, "threads": 1, "options": {}}
    session.open(BACKENDS[backend], setup | {"scratch": str(scratch), "store": None})
    counts = session.compile(str(folder), str(scratch / "first"))["outputs"]
    check, is_held_out = checks.check(bundle, scratch / "first", counts, None), False
    if bundle.held_out and not check.problem:
        counts = session.check(str(scratch / "second"), held_out=True)
        check = checks.worse(check, checks.check(bundle.on_held_out(), scratch / "second", counts, None))
        is_held_out = bool(check.problem)
    verdict = "wrong" if check.problem else "unchecked" if check.doubt else "ok"
    return {"verdict": verdict, "reason": check.problem or check.doubt, "is_held_out": is_held_out}


def forked(function, *arguments):
    """A crash is an answer too."""
    mine, theirs = multiprocessing.Pipe()
    if not (pid := os.fork()):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1), os.dup2(1, 2)
        try:
            theirs.send(function(*arguments))
        except Exception as error:
            theirs.send({"verdict": describe(error)["status"], "reason": describe(error)["message"]})
        os._exit(0)
    theirs.close()
    answer = {"verdict": "failed", "reason": "it crashed or hung"}
    with contextlib.suppress(EOFError):
        answer = mine.recv() if mine.poll(120) else answer
    os.kill(pid, 9)
    os.waitpid(pid, 0)
    return answer


def outcome(theirs, ours):
    """How the verdicts agree, or why they differ."""
    pair = theirs["verdict"] if theirs["verdict"] in ("passes", "fails") else "cannot run", ours["verdict"]
    if pair in AGREEING:
        return f"agree: {AGREEING[pair]}{', on the held-out inputs' if ours.get('is_held_out') else ''}"
    if pair == ("fails", "ok") and theirs["is_within_roundoffs"]:
        return "tolerance: ONNX fails an element near zero that is within 8 roundoffs of the largest"
    if pair == ("passes", "wrong") and theirs["is_fp32_in_fp64"]:
        return "tolerance: ONNX passes float64 that was computed in float32"
    if pair == ("passes", "wrong") and theirs["has_other_integers"]:
        return "tolerance: ONNX passes integers that are off by less than 0.1%"
    if pair[1] == "unsupported" and theirs["lacks_arithmetic"]:
        return "unsupported: this CPU lacks the arithmetic, and ONNX lets the compiler compute in float32"
    if pair[0] != "cannot run" and pair[1] == "unchecked":
        return next((f"unchecked: {why}" for words, why in UNCHECKED.items() if words in ours["reason"]), UNEXPLAINED)
    return UNEXPLAINED


def compare(index):
    test, inputs, outputs = TESTS[index]
    with tempfile.TemporaryDirectory() as scratch:
        path, data, precision = save(Path(scratch), test, inputs, outputs)
        recipe = Recipe(None, str(path), precision=precision, inputs=str(data) if inputs else None, expected=str(data))
        refusal, rows = forked(build, recipe, folder := Path(scratch, "bundle")), []
        for backend in BACKENDS:
            ours = refusal or forked(jitlap_verdict, backend, folder)
            tensors = held_out(folder, outputs) if ours.get("is_held_out") else (inputs, outputs)
            theirs = forked(onnx_verdict, backend, path, test, *tensors, precision)
            rows.append((outcome(theirs, ours), backend, f"{test.name}: ONNX {theirs}, jitlap {ours}"))
        return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the tests whose names match it")
    parser.add_argument("--sample", type=int, help="only this many, by a seeded draw")
    parser.add_argument("--list", action="store_true", help="name each test on which the verdicts differ")
    options = parser.parse_args()
    tests = [test for test in node_tests() if re.search(options.pattern, test[0].name)]
    TESTS.extend(random.Random(0).sample(tests, options.sample) if options.sample else tests)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        rows = [row for rows in pool.map(compare, range(len(TESTS))) for row in rows]
    counts = Counter(row[:2] for row in rows)
    print(*BACKENDS, f"of {len(TESTS):,} tests in onnx {onnx.__version__}", sep="  ")
    for kind in sorted({kind for kind, _ in counts}):
        print(*(f"{counts[kind, backend]:{len(backend)},}" for backend in BACKENDS), kind, sep="  ")
    for kind, backend, details in sorted(rows):
        if kind == UNEXPLAINED or (options.list and kind.removeprefix("agree: ") not in AGREEING.values()):
            print(kind, backend, details, sep="; ")
    sys.exit(any(kind == UNEXPLAINED for kind, _ in counts))


if __name__ == "__main__":
    main()
