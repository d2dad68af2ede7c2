"""Small real models on every compiler."""

import pytest
from backends import ALL, EXPORTED


@pytest.fixture(scope="module")
def newcomer(new_user):
    """Has no bundle yet, and starts each builder and worker in a new interpreter."""
    return new_user().cold


@pytest.mark.parametrize("backend", ALL)
def test_nested_outputs_are_checked_and_timed(newcomer, backend):
    done = newcomer.run("-w", "zoo.py:mixed", "-b", backend)
    result = done.ok()
    assert done.status == 0
    assert result["case"] == f"zoo.py:mixed {backend} cpu fp32"
    accuracy, metrics = result["accuracy"], result["metrics"]
    assert [output["name"] for output in accuracy["outputs"]] == ["logits", "features.pooled", "features.best"]
    assert accuracy["reference_precision"] == "fp64"
    assert 0 < accuracy["error"] < 1e-5
    assert set(metrics) == {"latency", "latency_tail", "compile_time", "peak_memory"}
    assert len(metrics["latency"]["samples"][0]) >= 5
    assert metrics["latency_tail"]["value"] >= metrics["latency"]["value"] > 0
    assert metrics["peak_memory"]["value"] > 20e6
    assert result["compiler"]["version"]
    assert bool(result["compiler"]["c_compiler"]) == (backend in ("inductor", "tinygrad"))
    assert result["processes"][0]["recompiles"] == 0


@pytest.mark.parametrize("backend", ALL)
def test_state_passes_between_stages_and_steps(regular, backend):
    result = regular.run("-w", "zoo.py:recurrent", "-b", backend).ok()
    checked = {(output["stage"], output["name"]) for output in result["accuracy"]["outputs"]}
    assert checked == {("encode", "memory"), ("step", "memory"), ("step", "count"), ("step", "logits")}
    passes, encodes, steps = (
        len(result["metrics"][name]["samples"][0]) for name in ("latency", "encode.latency", "step.latency")
    )
    assert (encodes, steps) == (passes, 4 * passes)
    assert result["processes"][0]["recompiles"] == 0


@pytest.mark.parametrize("backend", EXPORTED)
def test_an_honest_long_sum_is_not_wrong(regular, backend):
    assert regular.run("-w", "zoo.py:long_sum", "-b", backend).ok()["accuracy"]["error"] < 1e-3


@pytest.mark.parametrize("backend", ["eager", "onnxruntime"])
def test_a_fork_has_the_peak_memory_of_a_new_process(user, backend):
    result = user.cold.run("-w", "zoo.py:mlp", "-b", backend, "--processes", "2").ok()
    (fork,), (new,) = result["metrics"]["peak_memory"]["samples"]
    assert user.log(result).count("starting the compiler") == 3  # once more, for the server
    assert fork == pytest.approx(new, rel=0.03)
