"""mode=train: a training step of any model, and the check of its gradients."""

import pytest
import sabotage
from backends import INDUCTOR, TINYGRAD

TRAIN = ("--set", "mode=train", "--only-time")
CONVNET, TAGGER = (("-w", f"trainable.py:{name}", *TRAIN) for name in ("convnet", "tagger"))


def checked(result):
    return {output["name"] for output in result["accuracy"]["outputs"]}


def test_a_step_is_checked_on_every_gradient_and_every_updated_buffer(regular):
    done = regular.run(*CONVNET)
    result = done.ok()
    layers = ("stem.0", "stem.1", "rest.0", "head")
    gradients = {f"grad.{layer}.{kind}" for layer in layers for kind in ("weight", "bias")}
    buffers = {
        f"written.{layer}.{kind}"
        for layer in ("stem.1", "rest.0")
        for kind in ("running_mean", "running_var", "num_batches_tracked")
    }
    assert checked(result) == {"output", "grad.images", "grad.middle.weight", *gradients, *buffers}
    assert max(output["limit"] for output in result["accuracy"]["outputs"]) <= 5e-3
    assert "dropout is off" in done.out and "projected on seeded tensors" in done.out
    whole, forward, backward = (result["metrics"][f"{part}latency"] for part in ("", "forward.", "backward."))
    assert whole["samples"][0][0] == pytest.approx(forward["samples"][0][0] + backward["samples"][0][0])
    assert result["autodiff"] == "backward"


def test_a_models_own_loss_is_used_and_its_frozen_layers_get_no_gradient(regular):
    done = regular.run(*TAGGER)
    names = checked(done.ok())
    assert "projected" not in done.out
    assert {"grad.words.weight", "grad.layer.norm2.weight"} <= names
    assert not {"grad.head.weight", "grad.layer.norm1.weight"} & names


@pytest.mark.parametrize(
    ("model", "backend"),
    [
        *((model, backend) for model in (CONVNET, TAGGER) for backend in ("jax", "onnxruntime")),
        (CONVNET, "iree"),
    ],
    ids=lambda value: value if isinstance(value, str) else value[1],
)
def test_other_compilers_get_the_joint_graph(regular, model, backend):
    result = regular.run(*model, "-b", backend).ok()
    assert result["autodiff"] == "joint graph"
    assert checked(result) == checked(regular.run(*model).ok())


def test_a_joint_graph_takes_its_parameters_as_inputs(regular):
    import onnx

    bundle = regular.bundle(regular.run(*CONVNET, "-b", "onnxruntime").ok())
    graph = onnx.load(bundle / "onnx" / "main.onnx", load_external_data=False).graph
    shapes = [[axis.dim_value for axis in value.type.tensor_type.shape.dim] for value in graph.input]
    assert [16, 4, 3, 3] in shapes
    assert [16, 4, 3, 3] not in [list(tensor.dims) for tensor in graph.initializer]


@pytest.mark.parametrize(
    ("gradient", "fault"), [("middle.weight", "noise"), ("stem.1.bias", "none"), ("images", "none")]
)
def test_one_gradient_that_is_off_by_a_percent_is_caught_and_named(regular, gradient, fault):
    options = ("--set", f"opt.skews=grad.{gradient}", "--set", f"opt.fault={fault}")
    result = regular.run(*CONVNET, "-b", "sabotage", *options, env=sabotage.install(regular)).result()
    assert (result["status"], result["blame"]) == ("wrong", "compiler")
    assert result["reason"].startswith(f"the gradient of {gradient} has a relative error of 1.0e-02")


@pytest.mark.parametrize("backend", [INDUCTOR])
def test_a_wrong_backward_pass_behind_a_right_forward_one_is_caught(regular, backend):
    result = regular.run(*CONVNET, "-b", backend, "--set", "param.error=0.01").result()
    assert (result["status"], result["autodiff"]) == ("wrong", "backward")
    assert [output["name"] for output in result["accuracy"]["outputs"] if not output["passed"]] == [
        "grad.middle.weight"
    ]


def test_no_unit_is_left_on_a_kink(regular):
    """With 260,000 units, a few lie within rounding of one, and each would widen the limits to a few percent."""
    done = regular.run(*CONVNET, "--set", "param.batch=32", "-b", "onnxruntime")
    assert "to take units off their kinks" in done.out
    assert max(output["limit"] for output in done.ok()["accuracy"]["outputs"]) <= 5e-3


@pytest.mark.parametrize("backend", [INDUCTOR])
def test_a_unit_that_a_rounding_flips_makes_no_compiler_wrong(regular, backend):
    result = regular.run("-w", "trainable.py:on_a_kink", *TRAIN, "-b", backend).result()
    assert result["accuracy"]["error"] > 0.1
    assert result["status"] == "unchecked"


def test_at_half_precision_the_weights_and_their_gradients_stay_in_fp32(regular):
    import numpy as np

    result = regular.run("-w", "encoder", *TRAIN, "--set", "precision=bf16", "-b", "jax").ok()
    bundle, names = regular.bundle(result), [output["name"] for output in result["accuracy"]["outputs"]]
    assert np.load(bundle / "weights" / "0.npy").dtype == np.float32
    assert np.load(bundle / "eager" / f"0-{names.index('grad.layers.0.linear1.weight')}.npy").dtype == np.float32
    assert result["accuracy"]["error"] > 1e-3


def test_a_language_model_trains_on_its_own_loss(regular):
    result = regular.run("-w", "gpt2", "--set", "param.size=tiny", *TRAIN, "-b", "jax").ok()
    assert {"loss", "grad.transformer.wte.weight"} <= checked(result)


def test_a_model_with_no_parameters_gives_the_gradients_of_its_inputs(regular):
    sizes = (word for name in "mnk" for word in ("--set", f"param.{name}=16"))
    result = regular.run("-w", "gemm", *sizes, *TRAIN).ok()
    assert checked(result) == {"output", "grad.a", "grad.b"}
    assert "flops" not in result["metrics"]


def test_a_reference_is_trained_beside_the_model(regular):
    regular.write("other.py", "import trainable\ndef build():\n    return trainable.convnet(seed=1)\n")
    assert regular.run(*CONVNET, "--set", "reference=trainable.py:convnet").ok()
    assert regular.run(*CONVNET, "--set", "reference=other.py:build").result()["status"] == "wrong"


def test_a_model_in_jax_uses_its_own_autodiff(regular):
    results = regular.run("-w", "native.py:trainable_in_jax", *TRAIN, "-b", "jax,xla").results
    assert [(result["status"], result["autodiff"]) for result in results] == [("ok", "own"), ("ok", "joint graph")]
    assert checked(results[0]) == {"output", "grad.params.up", "grad.params.down"}


@pytest.mark.parametrize("backend", [TINYGRAD])
def test_a_model_in_tinygrad_uses_its_own_autodiff(regular, backend):
    result = regular.run("-w", "native.py:trainable_in_tinygrad", *TRAIN, "-b", backend).ok()
    assert result["autodiff"] == "own"
    assert {"grad.conv.weight", "grad.norm.bias", "written.norm.running_var"} <= checked(result)


def test_what_cannot_be_trained_says_why(regular):
    import onnx_files

    onnx_files.dense(regular.folder / "untrainable.onnx")
    for arguments, status, why in (
        (("-w", "untrainable.onnx"), "unsupported", "has no gradients"),
        (("-w", "trainable.py:detached"), "failed", "no output of the model depends on a parameter"),
        (("-w", "encoder", "--set", "precision=w8"), "unsupported", "is for inference"),
    ):
        result = regular.run(*arguments, *TRAIN).result()
        assert result["status"] == status and why in result["reason"]


@pytest.mark.parametrize("backend", [TINYGRAD])
def test_a_gradient_that_is_just_its_projection_follows_new_inputs(regular, backend):
    regular.write("row.py", "import torch\ndef build():\n    return torch.nn.Linear(4, 3), (torch.randn(1, 4),)\n")
    assert "grad.bias" in checked(regular.run("-w", "row.py:build", *TRAIN, "-b", backend).ok())
