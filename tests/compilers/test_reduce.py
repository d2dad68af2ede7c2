"""`reduce` on every route and every kind of failure."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import in_process
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from jitlap.bundle.cutting.cutter import Cutter
from jitlap.worker.bundle import Bundle

ROOT = Path(__file__).parents[2]

SPOILT = '''
import jax
from jitlap.backends.jax.adapter import Jax
from jitlap.backends.onnxruntime.adapter import OnnxRuntime
import onnx

class Xla(Jax):
    """Is off wherever a graph has the op that an option names."""
    graph = "stablehlo"
    package = "jax"

    def start(self):
        self.op = self.options.pop("op")
        super().start()

    def compile(self, stage):
        call = super().compile(stage)
        text = jax.export.deserialize(bytearray(self._export.serialized(stage).read_bytes())).mlir_module()
        is_hit = f"stablehlo.{self.op} " in text
        return lambda *inputs: [own * 1.1 if is_hit and own.dtype.kind == "f" else own for own in call(*inputs)]

class Fusing(OnnxRuntime):
    """Has passes, of which one is off by a little after a Softmax that does not see one position alone."""
    graph = "onnx"
    package = "onnxruntime"
    passes = {"without": "folding fusing tiling"}

    def start(self):
        self.without = self.options.pop("without", "")
        super().start()

    def compile(self, stage):
        call = super().compile(stage)
        ops = [node.op_type for node in onnx.load(self.graph_path(stage), load_external_data=False).graph.node]
        is_hit = "Softmax" in ops and "fusing" not in self.without and stage.name != "prefill"
        return lambda *inputs: [own * 1.1 if is_hit and own.dtype.kind == "f" else own for own in call(*inputs)]

class Fickle(OnnxRuntime):
    """Is wrong on a whole graph, and refuses its pieces."""
    graph = "onnx"
    package = "onnxruntime"

    def compile(self, stage):
        assert onnx.load(self.graph_path(stage)).graph.name != "piece", "no pieces"
        call = super().compile(stage)
        return lambda *inputs: [own * 1.1 for own in call(*inputs)]
'''


@pytest.fixture(scope="module")
def planter(new_user):
    user = new_user()
    user.write("planted_faults.py", (ROOT / "benchmarks/planted_faults.py").read_text())
    user.write("spoilt.py", SPOILT)
    user.write("planted-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: planted\nVersion: 1\n")
    points = (
        "planted = planted_faults:Planted\nspoilt-xla = spoilt:Xla\nfusing = spoilt:Fusing\nfickle = spoilt:Fickle\n"
    )
    user.write("planted-1.dist-info/entry_points.txt", f"[jitlap.backends]\n{points}")
    weight = np.linalg.qr(np.random.default_rng(0).standard_normal((24, 24)))[0].astype("f4")
    nodes = []
    for layer in range(12):
        nodes += [
            helper.make_node("MatMul", [f"x{layer}", "w"], [f"y{layer}"], f"/block{layer}/MatMul"),
            helper.make_node("Neg", [f"y{layer}"], [f"x{layer + 1}"], f"/block{layer}/Neg"),
        ]
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, [6, 24])] for name in ("x0", "x12"))
    graph = helper.make_graph(nodes, "chain", *ends, [numpy_helper.from_array(weight, "w")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
    onnx.save(model, user.folder / "chain.onnx")
    return user


def planted(user, *arguments, job="reduce", node="/block7/MatMul", **options):
    settings = [word for name, value in (options | {"node": node}).items() for word in ("--set", f"opt.{name}={value}")]
    chosen = ("-w", "chain.onnx", "-b", "planted", *settings)
    return user.jitlap(job, *chosen, *arguments, env={"PYTHONPATH": str(user.folder)})


def reproduces(user, case, **variables):
    variables = os.environ | {"PYTHONPATH": str(user.folder)} | variables
    return subprocess.run([sys.executable, case["reproducer"]], cwd=user.folder, env=variables).returncode


def names(case):
    return [op["name"] for op in case["ops"]]


@pytest.mark.parametrize(
    ("fault", "status"),
    [("scale", "wrong"), ("nan", "wrong"), ("shape", "wrong"), ("refuse", "failed"), ("crash", "failed")],
)
def test_each_kind_of_failure_comes_down_to_its_op_and_a_reproducer(planter, fault, status):
    done = planted(planter, fault=fault)
    case = done.case
    assert (done.status, case["status"], case["blame"], case["ops_before"]) == (1, status, "compiler", 24)
    assert [(op["name"], op["layer"]) for op in case["ops"]] == [("MatMul", "block7")]
    assert case["pass"] is None and max(map(max, case["shapes"])) < 24
    assert (reproduces(planter, case), reproduces(planter, case, MENDED="1")) == (1, 0)


def test_a_hang_is_reduced_too(planter):
    case = planted(planter, "--set", "timeout=3", fault="hang", node="/block0/MatMul").case
    assert (case["status"], names(case)) == ("timeout", ["MatMul"]) and case["reproducer"]


def test_a_fault_under_fusion_gives_both_ops(planter):
    assert names(planted(planter, fused=True).case) == ["MatMul", "Neg"]


def test_an_error_that_builds_up_is_reported_with_its_curve(planter):
    done = planted(planter, "--html", "page.html", node="*")
    errors = [point["error"] for point in done.case["curve"]]
    assert done.case["accumulates"] and "builds up" in done.out and errors[-1] > 5 * errors[0]
    assert "The error along the graph" in (planter.folder / "page.html").read_text()


def test_a_fault_that_comes_and_goes_is_flaky(planter):
    case = planted(planter, fault="flaky").case
    assert (case["is_flaky"], names(case)) == (True, ["MatMul"])


def test_a_run_keeps_its_wrong_outputs_and_prints_a_command_that_reduces_it(planter):
    done = planted(planter, "--budget", "50ms", job="run")
    assert np.load(planter.folder / done.result()["artifacts"][0]).shape == (6, 24)
    assert f"jitlap reduce {done.json['id']} -k" in done.out
    again = planter.jitlap("reduce", done.json["id"], "-k", "chain", env={"PYTHONPATH": str(planter.folder)})
    assert names(again.case) == ["MatMul"]


def test_a_sound_case_has_nothing_to_reduce(planter):
    done = planted(planter, node="none")
    assert (done.status, done.case["status"], done.case["ops"], done.case["reproducer"]) == (0, "ok", [], None)


def test_a_piece_that_fails_in_another_way_is_not_taken_for_the_fault(planter):
    case = planter.jitlap("reduce", "-w", "chain.onnx", "-b", "fickle", env={"PYTHONPATH": str(planter.folder)}).case
    assert (case["status"], case["ops"]) == ("wrong", [])
    log = re.search(r"fails in another way, which (\S+) shows", case["reason"])[1]
    assert "no pieces" in (planter.folder / log).read_text()


def test_a_spent_budget_gives_the_best_so_far(planter):
    case = planted(planter, "--budget", "8s", "--set", "timeout=3", fault="hang", node="/block0/MatMul").case
    assert not case["is_minimal"] and case["ops"] and "budget was spent" in case["reason"]


def test_a_language_models_stage_and_the_pass_are_named(planter):
    tiny = ("-w", "gpt2", "--set", "param.size=tiny", "--set", "param.tokens=3")
    case = planter.jitlap("reduce", *tiny, "-b", "fusing", env={"PYTHONPATH": str(planter.folder)}).case
    assert (case["stage"], names(case), case["pass"]) == ("decode", ["Softmax"], "fusing")
    assert case["workaround"] == "--set opt.without=fusing"


def test_stablehlo_is_cut_with_its_layers_and_lines(planter):
    chosen = ("-w", "buried.py:frame_diff", "-b", "spoilt-xla", "--set", "opt.op=tanh")
    case = planter.jitlap("reduce", *chosen, env={"PYTHONPATH": str(planter.folder)}).case
    assert case["ops"] == [{"name": "stablehlo.tanh", "layer": "before.1", "source": "buried.py:18"}]
    assert reproduces(planter, case) == 1


@pytest.mark.parametrize(
    ("model", "backend", "blame", "op"),
    [
        ("frame_diff", "openvino", "compiler", "Sub"),
        ("sum_pool", "onnxruntime", "export", "aten.avg_pool2d.default"),
        ("darkest", "inductor", "compiler", "aten.min.default"),
    ],
)
def test_real_faults_come_down_to_one_op_and_a_script_without_jitlap(regular, model, backend, blame, op):
    case = regular.jitlap("reduce", "-w", f"buried.py:{model}", "-b", backend).case
    assert (case["blame"], names(case)) == (blame, [op]) and case["ops_before"] > 50
    folder = (regular.folder / case["reproducer"]).parent
    assert not any(b"jitlap" in path.read_bytes() for path in folder.glob("*.py"))
    assert op in (folder / "ISSUE.md").read_text() and sum(path.stat().st_size for path in folder.iterdir()) < 20_000


def test_a_piece_keeps_what_its_compiler_knew_of_the_whole(user):
    text = """<ir_version: 9, opset_import: ["": 20]> g (float[4, 6] x) => (float[4, 6] z) <float[4, 6] y>
        {y = Neg(x) z = Exp(y)}"""
    onnx.save(model := onnx.parser.parse_model(text), user.folder / "two.onnx")
    whole, cutter = in_process.bundle(user.folder, "two.onnx"), Cutter()
    onnx.save(model, whole.graph_path("onnx", whole.stages[0]))  # with its inner shapes, as an export has
    replace(whole, recipe=replace(whole.recipe, trains=True), shares_weights=True).write()
    cutter.open(str(whole.folder), "onnx", whole.stages[0].name, None, False)
    for sizes, shape in (([], [4, 6]), ([(6, 2)], [4, 2])):
        (folder := user.folder / f"piece-{len(sizes)}").mkdir()
        assert cutter.cut([0, 1], sizes, "", str(folder)) == [shape]
        piece = Bundle.read(folder)
        (inner,) = onnx.load(piece.graph_path("onnx", piece.stages[0])).graph.value_info
        assert (inner.name, [own.dim_value for own in inner.type.tensor_type.shape.dim]) == ("y", shape)
        assert piece.is_for_training and piece.shares_weights and not piece.traits.takes_gradients
