"""Models that are written in tinygrad, in JAX, or as plain functions."""

import shutil
from pathlib import Path

import pytest
import tinygrad


def test_a_tinygrad_model_is_checked_counted_and_profiled_with_no_pytorch(regular):
    result = regular.cold.jitlap("run", "-w", "native.py:in_tinygrad", "--budget", "50ms").ok("tinygrad")
    assert result["accuracy"]["reference_precision"] == "fp64" and 0 < result["accuracy"]["error"] < 1e-6
    assert result["metrics"].keys() >= {"warm_start", "kernel_count", "code_size"}
    assert "scheduling" in [phase["name"] for phase in result["compile_phases"]]
    assert "/torch/" not in (regular.bundle(result) / "fingerprints.json").read_text()
    ops = regular.cold.jitlap("profile", "-w", "native.py:in_tinygrad").case["ops"]
    assert sum(op["calls"] for op in ops) == result["metrics"]["kernel_count"]["value"]


@pytest.mark.needs("git")
def test_the_reference_does_not_share_a_fault_of_the_build_under_test(user):
    shutil.copytree(Path(tinygrad.__file__).parent, user.folder / "tinygrad", ignore=lambda *_: ["__pycache__"])
    with (user.folder / "tinygrad/__init__.py").open("a") as file:
        file.write("\nTensor.sin = Tensor.tanh\n")
    user.commit("start")
    result = user.cold.run("-w", "native.py:sine_in_tinygrad", "--set", "git=.").result()
    assert (result["status"], result["blame"]) == ("wrong", "compiler")


@pytest.mark.parametrize(("reference", "blame"), [("sine", None), ("cosine", "workload")])
def test_a_numpy_function_can_be_the_reference(regular, reference, blame):
    case = ("-w", "native.py:sine_in_tinygrad", "--set", f"reference=native.py:{reference}_in_numpy")
    result = regular.cold.run(*case).result()
    assert (result["status"], result["blame"]) == ("wrong" if blame else "ok", blame)


def test_a_jax_function_runs_wherever_stablehlo_does(regular):
    backends = "jax,xla,tensorflow,iree,onnxruntime"
    *able, unable = regular.jitlap("run", "-w", "native.py:in_jax", "-b", backends, "--budget", "50ms").results
    assert [(result["status"], result["accuracy"]["reference_precision"]) for result in able] == [("ok", "fp64")] * 4
    assert all(result["metrics"]["kernel_count"]["value"] for result in able)
    assert ["warm_start" in result["metrics"] for result in able] == [True, True, False, True]
    assert unable["status"] == "unsupported" and "iree, jax, tensorflow and xla can" in unable["reason"]


def test_a_plain_function_of_pytorch_tensors_has_its_closure_as_weights(regular):
    case = ("-w", "native.py:in_torch", "-b", "eager,onnxruntime,openvino")
    results = regular.jitlap("run", *case, "--budget", "50ms").results
    assert [(result["status"], result["accuracy"]["reference_precision"]) for result in results] == [("ok", "fp64")] * 3
    assert all(result["metrics"]["kernel_count"]["value"] for result in results) and results[2]["metrics"]["warm_start"]


def test_inductor_tells_its_phases_and_its_breaks_and_whether_it_pays_off(regular):
    regular.write(
        "broken.py",
        "import torch\n"
        "def model(x):\n    y = x.sin()\n    torch._dynamo.graph_break()\n    return y.cos()\n"
        "def build():\n    return model, torch.randn(8)\n",
    )
    result = regular.jitlap("run", "-w", "broken.py:build", "-b", "inductor", "--budget", "50ms").ok()
    assert [result["metrics"][name]["value"] for name in ("graph_breaks", "kernel_count")] == [1, 2]
    assert {"Dynamo", "Inductor"} <= {phase["name"] for phase in result["compile_phases"]}
    done = regular.jitlap("profile", "-w", "native.py:in_torch", "-b", "onnxruntime")
    assert done.case["eager_latency"] and ("It has paid off after" in done.out) == bool(done.case["pays_off_after"])


def test_iree_counts_the_dispatches_that_a_replay_shows(regular):
    case = ("-w", "native.py:in_torch", "-b", "iree")
    counted = regular.jitlap("run", *case, "--budget", "50ms").ok()["metrics"]["kernel_count"]["value"]
    assert counted == sum(op["calls"] for op in regular.jitlap("profile", *case).case["ops"])


@pytest.mark.parametrize(
    ("backend", "pip"), [("tinygrad", "tinygrad==0.11.0"), ("tinygrad", "tinygrad==0.12.0"), ("jax", "jax==0.7.0")]
)
def test_the_oldest_releases_are_checked_and_tell_their_kernels(regular, backend, pip):
    case = regular.jitlap(
        "replay", "-w", "native.py:in_torch", "-b", backend, "--head", f"pip={pip}", "--save", "x"
    ).case
    assert (case["verdict"], case["head"]["status"]) == ("captured", "ok"), case["reason"]


def test_a_release_before_the_range_is_unavailable(regular):
    result = regular.run("-w", "native.py:in_torch", "-b", "tinygrad", "--set", "pip=tinygrad==0.10.3").result()
    assert result["status"] == "unavailable" and "knows tinygrad from version 0.11" in result["reason"]
