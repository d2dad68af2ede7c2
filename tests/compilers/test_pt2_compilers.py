"""The compilers that take torch.export's programs."""

import re

import pytest

CLASSIFIER = ("-w", "quantisable.py:classifier", "--set", "threads=1")
AOTINDUCTOR = pytest.param("aotinductor", marks=pytest.mark.needs("g++"))


@pytest.mark.parametrize("backend", ["executorch", "tvm"])
def test_state_passes_between_stages_and_steps(regular, backend):
    result = regular.run("-w", "zoo.py:recurrent", "-b", backend).ok()
    assert {output["stage"] for output in result["accuracy"]["outputs"]} == {"encode", "step"}
    assert result["compiler"]["version"] and 0 < result["accuracy"]["error"] < 1e-5


def test_executorch_tells_how_much_it_delegated(regular):
    done = regular.jitlap("run", *CLASSIFIER, "--budget", "50ms", "-b", "executorch", "--set", "opt.xnnpack=true,false")
    on, off = (done.ok(word)["metrics"] for word in ("true", "false"))
    assert on["delegated_share"]["value"] > 0.8 and off["delegated_share"]["value"] == 0
    assert on["kernel_count"]["value"] < 4 < off["kernel_count"]["value"] and "of its ops were delegated" in done.out


def test_executorch_names_a_kernel_that_it_lacks(regular):
    result = regular.run("-w", "mnist", "-b", "executorch", "--set", "param.steps=2").result()
    assert result["status"] == "unsupported" and "no kernel for aten::empty_permuted.out" in result["reason"]


@pytest.mark.parametrize("backend", [AOTINDUCTOR, "tvm"])
def test_a_profile_times_each_kernel(regular, backend):
    case = regular.jitlap("profile", *CLASSIFIER, "-b", backend).case
    assert case["result"]["status"] == "ok", case["result"]["reason"]
    assert any("conv" in op["name"] and op["seconds"] > 0 for op in case["ops"])


def test_tvm_tunes_on_request(regular):
    result = regular.run("-w", "zoo.py:mlp", "-b", "tvm", "--set", "opt.trials=2", "--set", "threads=1").ok()
    assert result["compiler"]["options"]["trials"] == 2 and re.search(
        r"\| +\d+ \| +\d+\.\d+ \| +\d+\.\d+ \|", regular.log(result)
    )  # a speed


@pytest.mark.needs("g++")
def test_aotinductors_package_runs_from_a_pack_with_no_compiler(regular, user):
    assert regular.jitlap("pack", *CLASSIFIER, "-b", "aotinductor", "-o", user.folder / "model.pack").status == 0
    result = user.run("model.pack", "--set", "env.CXX=no-such-compiler").ok()
    assert result["compiled_on"] and result["accuracy"]["error"] < 1e-5


def test_a_language_model_generates_on_tvm(regular):
    result = regular.run("-w", "gpt2", "-b", "tvm", "--set", "param.size=tiny", "--set", "param.tokens=3").ok()
    assert {output["stage"] for output in result["accuracy"]["outputs"]} == {"prefill", "decode"}
