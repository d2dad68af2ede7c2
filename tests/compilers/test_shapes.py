"""vary: one program that meets many shapes."""

import pytest
import sabotage
from backends import INDUCTOR, TINYGRAD

MIXER, LENGTHS = ("-w", "shaped.py:mixer", "--only-time"), ("--set", "vary.seq=1+3+7+12")


def compiles(result):
    return result["metrics"]["compiles"]["value"]


@pytest.mark.parametrize(
    ("backend", "count"), [("eager", 0), ("onnxruntime", 1), ("openvino", 1), ("jax", 4), ("executorch", 4)]
)
def test_a_compiler_compiles_once_if_it_can_and_otherwise_for_each_shape(regular, backend, count):
    result = regular.run(*MIXER, *LENGTHS, "-b", backend).ok()
    assert compiles(result) == count == sum(shape["compiled"] for shape in result["shapes"])
    assert ("stall_time" in result["metrics"]) == bool(count)
    assert [shape["params"]["seq"] for shape in result["shapes"]] == [7, 12, 3, 1]
    parts = [result["metrics"][f"seq{length}.latency"]["samples"][0][0] for length in (1, 3, 7, 12)]
    assert result["metrics"]["latency"]["samples"][0][0] == pytest.approx(sum(parts))


@pytest.mark.parametrize("backend", [INDUCTOR])
def test_inductor_makes_an_axis_dynamic_once_it_has_changed(regular, backend):
    result = regular.run(*MIXER, "--set", "vary.seq=2..6", "-b", backend).ok()
    assert [shape["compiled"] for shape in result["shapes"]] == [True, True, False, False, False]


@pytest.mark.parametrize("backend", [INDUCTOR])
def test_the_ninth_shape_is_compiled_too_and_the_wrong_ones_are_named(regular, backend):
    """In eager mode, to which Dynamo would fall back, this model is right."""
    settings = ("vary.seq=1..19:2+4+20", "opt.dynamic=false", "param.quirk=miscompiles", "opt.disable=lowerings")
    result = regular.run(*MIXER, *(word for setting in settings for word in ("--set", setting)), "-b", backend).result()
    assert all(shape["compiled"] for shape in result["shapes"]) and len(result["shapes"]) == 12
    assert {failure["shape"] for failure in result["failing_shapes"]} == {"seq4", "seq20"}
    assert result["status"] == "wrong" and result["reason"].startswith("2 of 12 shapes fail (seq")


def test_a_branch_on_the_shape_gets_a_graph_for_its_other_side(regular):
    result = regular.run(
        *MIXER, "--set", "vary.seq=1+7+9+12", "--set", "param.quirk=branches", "-b", "onnxruntime"
    ).ok()
    assert {shape["name"] for shape in result["shapes"] if shape["compiled"]} >= {"seq7"}
    assert compiles(result) < 4


def test_one_wrong_shape_is_named(regular):
    variables, options = sabotage.install(regular), ("-b", "sabotage", "--set", "opt.skips_a_row_of=seq3")
    result = regular.run(*MIXER, *LENGTHS, *options, env=variables).result()
    assert (result["status"], result["blame"]) == ("wrong", "compiler")
    assert result["reason"].startswith("1 of 4 shapes fail (seq3). seq3: the output has a relative error")


def test_two_params_vary_together_and_under_training(regular):
    settings = ("--set", "vary.seq=2+5", "--set", "vary.batch=1+3", "--set", "mode=train")
    for result in regular.run(*MIXER, *settings, "-b", "eager,onnxruntime").results:
        assert result["status"] == "ok", result["reason"]
        assert {shape["name"] for shape in result["shapes"]} == {f"batch{b}_seq{s}" for b in (1, 3) for s in (2, 5)}


def test_a_shape_is_held_against_a_compile_for_it_alone(regular):
    cases = "matrix: [{vary.seq: 1+3+7+12}, {param.seq: 7}]"
    regular.write("alone.yaml", f"defaults: {{workload: 'shaped.py:mixer', backend: onnxruntime}}\n{cases}")
    lines = [line for line in regular.run("alone.yaml", "--only-time").out.splitlines() if "for it alone" in line]
    assert [line.split()[0] for line in lines] == ["seq7"]


def test_an_onnx_files_own_dimension_varies(regular):
    from onnx import TensorProto, helper, save

    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", 3]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Softplus", ["x"], ["y"])], "rows", [x], [y])
    save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9),
        regular.folder / "rows.onnx",
    )
    results = regular.run(
        "-w", "rows.onnx", "--set", "vary.rows=1+4+9", "-b", "onnxruntime,iree", "--only-time"
    ).results
    assert [(result["status"], compiles(result)) for result in results] == [("ok", 1), ("ok", 1)]


@pytest.mark.parametrize("backend", ["jax", TINYGRAD])
def test_a_native_model_is_compiled_for_each_shape(regular, backend):
    model = f"native.py:trainable_in_{backend}"
    assert compiles(regular.run("-w", model, "--set", "vary.batch=1+3", "--only-time").ok()) == 2


@pytest.mark.parametrize(
    ("arguments", "status", "why"),
    [
        (("shaped.py:mixer", "vary.width=4+8"), "failed", "at width4, the model has other weights"),
        (("shaped.py:mixer", "vary.unused=1+2"), "failed", "no input's shape follows unused"),
        (("shaped.py:told", "vary.seq=2+3"), "failed", "at seq2, the model gets other arguments"),
        (("ops", "vary.side=8+16"), "unsupported", "a model of one stage"),
    ],
)
def test_a_param_that_cannot_vary_says_why(regular, arguments, status, why):
    result = regular.run("-w", arguments[0], "--set", arguments[1]).result()
    assert result["status"] == status and why in result["reason"]
