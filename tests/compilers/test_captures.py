"""What each real compiler tells of its kernels and of their time."""

import itertools
import json
import re
import shutil
from xml.etree import ElementTree

import numpy as np
import onnx_files
import pytest
from backends import ALL, TINYGRAD
from onnx import TensorProto, helper


@pytest.fixture(scope="module")
def elsewhere(new_user):
    """Another folder with the same models, and so with bundles of its own."""
    return new_user()


@pytest.mark.parametrize("backend", ALL)
def test_identical_code_is_the_same_and_in_another_folder_only_an_edited_constant_differs(regular, elsewhere, backend):
    case = ("-w", "zoo.py:scaled", "-b", backend, "--references", regular.folder / "kept")
    assert regular.jitlap("replay", *case, "--save", backend).status == 0
    done = regular.jitlap("replay", *case, "--against", backend)
    same = done.case["same"]
    assert (done.status, done.case["verdict"], done.case["cosmetic"]) == (0, "same", 0)
    assert same == done.case["head"]["metrics"]["kernel_count"]["value"] >= 2

    done = elsewhere.jitlap("replay", *case, "--against", backend, "--head", "param.factor=7")
    (change,) = done.case["changed"]
    assert (done.status, done.case["added"], done.case["removed"], done.case["cosmetic"]) == (1, [], [], 0)
    assert done.case["same"] >= same - 1
    assert re.search(r"^-.*\b3(\.0|\b).*^\+.*\b7(\.0|\b)", change["diff"], re.M | re.S)


@pytest.mark.parametrize("backend", ALL)
def test_a_profile_has_shapes_and_layers_and_writes_a_trace_and_both_graphs(regular, backend):
    done = regular.jitlap("profile", "-w", "zoo.py:scaled", "-b", backend, "--set", "threads=1")
    case = done.case
    assert done.status == 0, case["result"]["reason"]
    ops = case["ops"]
    assert [op["seconds"] for op in ops] == sorted((op["seconds"] for op in ops), reverse=True)
    assert {op["calls"] for op in ops} == {1}
    total = sum(op["seconds"] for op in ops)
    assert case["unaccounted"] == pytest.approx(max(case["latency"] - total, 0))
    assert sum(op["share"] for op in ops) == pytest.approx(min(total / case["latency"], 1))
    assert any(re.search(r"f32\[(9216|64,|3,3,16,64)", op["shapes"]) for op in ops)  # the convolution's weight
    told = {"inductor": {"head"}, "iree": set(), "tinygrad": set()}.get(backend, {"stem", "head"})
    assert {op["layer"] for op in ops} - {None} == told

    slices = [one for one in json.loads((regular.folder / case["trace"]).read_bytes())["traceEvents"] if "dur" in one]
    assert {one["name"] for one in slices} == {op["name"] for op in ops}
    for first, second in itertools.pairwise(sorted(slices, key=lambda one: (one["tid"], one["ts"]))):
        assert first["tid"] != second["tid"] or first["ts"] + first["dur"] <= second["ts"]
    files = {path.name: path for path in map(regular.folder.joinpath, case["graphs"])}
    assert "conv" in files["imported.txt"].read_text().lower()
    assert ops[0]["name"] in files["optimised.txt"].read_text()
    for name in ("imported.svg", "optimised.svg"):
        picture = ElementTree.parse(files[name]).getroot()
        assert "input 0" in list(picture.itertext())
        assert len(picture.findall("{*}path")) >= len(picture.findall("{*}circle")) - 1 >= 2
    assert regular.jitlap("show").out == done.out


def test_stages_count_by_their_calls_in_one_pass(regular):
    ops = regular.jitlap("profile", "-w", "zoo.py:recurrent").case["ops"]
    assert {(op["stage"], op["calls"]) for op in ops if op["name"] == "aten.tanh"} == {("encode", 1), ("step", 4)}


def write(path, edit):
    """A graph, or the same with one edit that leaves every kernel as it is."""
    values = [(name, TensorProto.FLOAT, [64, 64]) for name in "xyz"]
    nodes = {"a": "MatMul x v", "b": "Softmax a", "c": "MatMul b w", "y": "MatMul c b", "z": "Softmax x"}
    nodes |= {"operands": {"y": "MatMul b c"}, "weights": {"a": "MatMul x w", "c": "MatMul b v"}}.get(edit, {})
    made = [helper.make_node(text.split()[0], text.split()[1:], [name]) for name, text in nodes.items()]
    weights = {name: np.full((64, 64), value, np.float32) for name, value in (("v", 0.25), ("w", 0.5))}
    onnx_files.save(path, made, values[:1], values[:0:-1] if edit == "outputs" else values[1:], weights)


@pytest.mark.parametrize("backend", ["onnxruntime", "openvino"])
def test_swapped_operands_weights_and_outputs_are_changes(regular, backend):
    edits = ["none", "operands", "weights", "outputs"]
    for edit in edits:
        write(regular.folder / f"{edit}.onnx", edit)
    files = ",".join(f"{edit}.onnx" for edit in edits)
    cases = regular.jitlap("replay", "-w", files, "-b", backend, "--base", "workload=none.onnx").json["cases"]
    assert [[change["kind"] for change in case["changed"]] for case in cases] == [[], *[["wiring"]] * 3]


def write_loop(path, trips, kind="Tanh"):
    flag, count, value = (TensorProto.BOOL, []), (TensorProto.INT64, []), (TensorProto.FLOAT, [4, 32])
    described = {"i": count, "go": flag, "h": value, "again": flag, "next": value}
    values = [helper.make_tensor_value_info(name, *kind) for name, kind in described.items()]
    steps = [helper.make_node(kind, ["h"], ["next"]), helper.make_node("Identity", ["go"], ["again"])]
    loop = helper.make_node(
        "Loop", ["n", "yes", "a"], ["y"], body=helper.make_graph(steps, "body", values[:3], values[3:])
    )
    constants = {"n": np.array(trips, np.int64), "yes": np.array(True)}
    onnx_files.save(path, [helper.make_node("Tanh", ["x"], ["a"]), loop], [("x", *value)], [("y", *value)], constants)


def test_a_loops_bound_and_body_count_and_its_time_counts_once(user):
    for name, *loop in (("base", 20), ("longer", 21), ("other", 20, "Sin")):
        write_loop(user.folder / f"{name}.onnx", *loop)
    for name, backends in (("longer", "iree"), ("other", "onnxruntime,openvino")):
        done = user.jitlap("replay", "-w", f"{name}.onnx", "-b", backends, "--base", "workload=base.onnx")
        assert {case["verdict"] for case in done.json["cases"]} == {"changed"}
    ops = user.jitlap("profile", "-w", "base.onnx").case["ops"]
    assert {op["name"]: op["calls"] for op in ops} == {"Tanh": 1, "Loop": 1}


@pytest.mark.parametrize(
    ("backend", "cores"),
    [
        ("iree", {"gfx90a": "amdgcn.mfma", "sm_80": "nvvm.mma", "rdna3": "CooperativeMatrixMulAdd"}),
        ("tinygrad", {"gfx942": "amdgcn_mfma", "sm_80": "mma.sync", "metal": "simdgroup_multiply_accumulate"}),
    ],
)
def test_a_target_is_only_compiled_and_can_be_held_to_its_tensor_cores(user, backend, cores):
    values = [(name, TensorProto.FLOAT16, [256, 256]) for name in "xwy"]
    onnx_files.save(user.folder / "gemm.onnx", [helper.make_node("MatMul", "xw", "y")], values[:2], values[2:], {})
    cases = [{"target": target, "expect_kernel": pattern} for target, pattern in cores.items()]
    cases += [{"target": "sm_80", "threads": 1, "forbid_kernel": ["absent", "mma"]}, {"target": "z80"}]
    defaults = {"workload": "gemm.onnx", "backend": backend, "precision": "fp16"}
    done = user.run(user.write("suite.yaml", json.dumps({"defaults": defaults, "cases": cases})))
    *compiled, forbidden, unknown = done.results
    for result in compiled:
        assert result["status"] == "compiled", result["reason"]
        assert "device" not in result["settings"]
        assert set(result["metrics"]) == {"compile_time", "kernel_count", "code_size"}
        assert all(metric["value"] > 0 for metric in result["metrics"].values())
    assert (done.status, forbidden["status"], unknown["status"]) == (1, "failed", "unsupported")
    assert "matches the forbidden 'mma'" in forbidden["reason"]


def test_tinygrad_needs_no_c_compiler_for_a_target_though_the_graph_reads_constants(user):
    values = [("x", TensorProto.FLOAT, [4, 8]), ("y", TensorProto.FLOAT, [8])]
    nodes = [helper.make_node("Gather", "xi", "g"), helper.make_node("Tanh", "g", "y")]
    onnx_files.save(user.folder / "row.onnx", nodes, values[:1], values[1:], {"i": np.array(2, np.int64)})
    result = user.run("-w", "row.onnx", "-b", "tinygrad", "--set", "target=metal", env={"PATH": ""}).result()
    assert result["status"] == "compiled", result["reason"]


SCRIPTS = {
    "tinygrad": """
from tinygrad import Tensor, TinyJit
step = TinyJit(lambda x: ((x @ x).contiguous() * FACTOR).realize())
for _ in range(3 + os.getpid() % 5):
    step(Tensor([[1.0] * 8] * 8).realize())
os._exit(0)
""",
    "jax": """
import jax
print(jax.jit(lambda x: jax.numpy.tanh(x @ x) * FACTOR)(jax.numpy.ones((8, 8))))
""",
    "inductor": """
import torch
print(torch.compile(lambda x: torch.tanh(x @ x) * FACTOR)(torch.ones(8, 8)))
""",
}


def script(user, name):
    user.write("bench.py", f"import os, sys, custom\nFACTOR = float(sys.argv[1]){SCRIPTS[name]}")
    user.write("lib/sitecustomize.py", "import sys\nsys.modules['custom'] = sys")
    clang = next(filter(shutil.which, TINYGRAD.marks[0].args), "")
    return "--command", f"DEV=CPU CC={clang} PYTHONPATH=lib {{python}} bench.py {{param.factor}}"


@pytest.mark.parametrize("name", [TINYGRAD, "jax"])
def test_an_unmodified_script_gives_its_kernels(user, name):
    done = user.jitlap("replay", *script(user, name), "--base", "param.factor=3", "--head", "param.factor=7")
    (change,) = done.case["changed"]
    assert (done.status, done.case["added"], done.case["removed"]) == (1, [], [])
    assert done.case["same"] >= 1
    assert re.search(r"^-.*\b3\b.*^\+.*\b7\b", change["diff"], re.M | re.S)


@pytest.mark.needs("g++")
def test_an_unmodified_inductor_script_gives_its_kernels_and_library_calls(user):
    expected = ("--set", r"expect_kernel=extern_kernels\.mm,float>\(7\.0\)")
    done = user.jitlap(
        "replay",
        *script(user, "inductor"),
        "--set",
        "param.factor=7",
        *("--set", "env.TORCHINDUCTOR_VEC_ISA_OK=1"),  # which spares it the 10 s in which it probes the C++ compiler
        *expected,
        "--save",
        "main",
    )
    assert (done.status, done.case["head"]["metrics"]["kernel_count"]["value"]) == (0, 2)
