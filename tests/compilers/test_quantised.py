"""Quantised models: what that cost, whether a compiler is right, and whether it ran in integers."""

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import misquantised
import numpy as np
import pytest
import quantised_files
from backends import INDUCTOR

CLASSIFIER, MLP = ("-w", "quantisable.py:classifier"), ("-w", "quantisable.py:mlp")
INT8, ONE = ("--set", "precision=int8"), ("--set", "threads=1")


@pytest.fixture(scope="module")
def planted(regular):
    return misquantised.install(regular.folder)


@pytest.mark.parametrize(
    ("backend", "share"),
    [("onnxruntime", 1), ("openvino", 1), ("eager", 0), ("jax", 0), ("executorch", pytest.approx(1, abs=0.01))],
)
def test_every_compiler_gets_the_same_int8_model(regular, backend, share):
    done = regular.run(*CLASSIFIER, *INT8, *ONE, "-b", backend)
    result = done.ok()
    quantisation = result["quantisation"]
    assert result["case"].endswith("cpu int8 threads=1") and "calibrated on the workload's inputs" in result["notes"]
    assert 1e-3 < quantisation["loss"] < 0.05 and quantisation["top_agreement"] == 1
    assert quantisation["integer_share"] == share
    assert ("dequantises and runs in float" in done.out) == (share == 0)
    assert "checking the model layer by layer" in regular.log(result)


@pytest.mark.parametrize("backend", [INDUCTOR, "iree"])
def test_a_compiler_that_generates_code_runs_int8_in_integers(regular, backend):
    assert regular.run(*MLP, *INT8, *ONE, "-b", backend).ok()["quantisation"]["integer_share"] == 1


def test_executorch_delegates_the_layers_that_xnnpack_cannot_run_in_integers(regular):
    done = regular.jitlap("run", *MLP, *ONE, "-b", "executorch", "--set", "precision=int8,w4", "--budget", "50ms")
    static, weights = done.ok("int8"), done.ok("w4")
    in_integers = 64 * 96 + 96 * 128  # the last layer's result is not rounded
    assert static["quantisation"]["integer_share"] == pytest.approx(in_integers / (in_integers + 128 * 32))
    assert (weights["quantisation"]["integer_share"], weights["metrics"]["delegated_share"]["value"]) == (0, 1)
    assert static["metrics"]["kernel_count"]["value"] <= 3
    assert not any("is checked only to" in warning for warning in static["warnings"])


def test_the_loss_is_that_of_the_same_rounding_by_hand(regular):
    done = regular.run(*MLP, *ONE, "-b", "onnxruntime,openvino", "--set", "precision=fp32,w8,w4", "--html", "run.html")
    bundle = regular.bundle(done.ok("openvino", "fp32"))
    weights = [np.load(bundle / "weights" / f"{index}.npy").astype(float) for index in range(6)]

    def output(steps=None, group=None):
        x = np.load(bundle / "inputs" / "main-0.npy")
        for layer, (weight, bias) in enumerate(zip(weights[::2], weights[1::2], strict=True)):
            if steps:
                runs = weight.reshape(-1, group or weight.shape[1])
                scales = np.abs(runs).max(1, keepdims=True) / (steps - 0.5)
                weight = (np.rint(runs / scales).clip(-steps, steps - 1) * scales).reshape(weight.shape)
            x = (x if layer == 0 else np.maximum(x, 0)) @ weight.T + bias
        return x

    for precision, rounded, bits in (("w8", output(128), 8), ("w4", output(8, 32), 5)):
        for backend in ("onnxruntime", "openvino"):
            result = done.ok(backend, precision)
            loss = np.linalg.norm(rounded - output()) / np.linalg.norm(output())
            assert result["quantisation"]["loss"] == pytest.approx(loss, rel=0.1)
            assert result["accuracy"]["error"] < 1e-6  # so no runtime rounded the activations
            assert result["weight_bytes"] == pytest.approx(
                done.ok(backend, "fp32")["weight_bytes"] * bits / 32, rel=0.15
            )
    assert done.ok("openvino", "fp32")["quantisation"] is None
    assert '"tradeoff"' in (regular.folder / "run.html").read_text()


def test_a_loss_is_no_compilers_fault_but_can_be_bounded(regular):
    result = regular.run(
        *MLP, *ONE, "-b", "onnxruntime", "--set", "precision=w4", "--set", "max.quantisation.loss=0.01"
    ).result()
    assert (result["status"], result["blame"]) == ("failed", None)
    assert "quantisation.loss is 0.1" in result["reason"] and "at most 0.01" in result["reason"]


def test_a_runtime_that_is_asked_to_round_activations_is_not_called_wrong(regular):
    asked = ("--set", "opt.session.qdq_matmulnbits_accuracy_level=4")
    result = regular.run(*MLP, *ONE, "-b", "onnxruntime", "--set", "precision=w4", *asked).result()
    assert result["status"] == "unchecked" and "rounds activations in its own way" in result["reason"]


def test_onnxruntime_packs_8_bit_weights_in_the_blocks_of_its_own_quantiser(regular):
    case = (*MLP, *ONE, "-b", "onnxruntime", "--set", "precision=w8")
    replayed = regular.jitlap("replay", *case, "--base", "opt.session.qdq_matmulnbits_block_size=32")
    assert "+  block_size = 128" in replayed.out


def test_calibration_data_sets_the_ranges(regular):
    given = (*CLASSIFIER, *INT8, *ONE, "-b", "eager")
    plain, wide = (regular.run(*given, *more).ok() for more in ((), ("--set", "param.samples=2")))
    assert wide["quantisation"]["loss"] > 1.5 * plain["quantisation"]["loss"]
    assert not any("calibrated" in note for note in wide["notes"])
    unlike = regular.run(*given, "--set", "param.samples=1", "--set", "param.size=8").result()
    assert "calibration sample 0 of stage main is unlike its inputs. Give it input [4, 3, 16, 16]" in unlike["reason"]


def test_a_language_model_gets_its_divergence_over_the_users_text(regular):
    regular.write("text.txt", "Quantising a model costs a little of its quality. " * 3)
    settings = ("--set", "param.size=tiny", "--set", "param.tokens=3", "--set", "param.text=text.txt")
    done = regular.run("-w", "llama", "-b", "onnxruntime,eager", *ONE, *settings, "--set", "precision=w4")
    ours, eager = (done.ok(backend)["quantisation"] for backend in ("onnxruntime", "eager"))
    assert ours == eager and 1e-4 < ours["kl_divergence"] < 0.2 and 0.3 < ours["top_agreement"] < 1
    assert (150 * ours["top_agreement"]) == pytest.approx(round(150 * ours["top_agreement"]))  # its tokens are bytes


def test_a_layer_that_stays_in_float_is_named_and_not_counted_as_integers(regular):
    result = regular.run("-w", "quantisable.py:recurrent", "-b", "onnxruntime", *INT8, *ONE).ok()
    assert "these layers stay in float: LSTM" in result["notes"] and result["quantisation"]["integer_share"] is None


@pytest.mark.parametrize("backend", [INDUCTOR, "executorch"])
def test_a_compiler_of_pytorchs_graphs_takes_quantised_weights_whole(regular, backend):
    done = regular.run(*MLP, *ONE, "-b", backend, "--set", "precision=w8,w4")
    assert all(done.ok(precision)["accuracy"]["error"] < 1e-6 for precision in ("w8", "w4"))
    assert "the graph has breaks" not in done.out


def test_a_compiler_without_four_bit_weights_says_what_it_lacks(regular):
    done = regular.run(*MLP, *ONE, "-b", "iree,tinygrad", "--set", "precision=w4")
    assert [result["status"] for result in done.results] == ["unsupported"] * 2
    assert "scales are in groups" in done.result("iree")["reason"]
    assert "no 4-bit integers" in done.result("tinygrad")["reason"]


def test_what_cannot_be_quantised_says_why(regular):
    quantised_files.write(regular.folder / "nbits.onnx", "MatMulNBits")
    done = regular.run("-w", "quantisable.py:weightless,nbits.onnx", "-b", "onnxruntime", "--set", "precision=w8")
    assert {result["status"] for result in done.results} == {"unsupported"}
    assert "no linear layer or convolution" in done.result("weightless")["reason"]
    assert "this one's is w4" in done.result("nbits")["reason"]


@pytest.mark.parametrize(
    ("form", "kind", "label"),
    [
        ("QDQ", "Conv", ("int8", "QDQ")),
        ("QOperator", "Conv", ("int8", "QOperator")),
        ("dynamic", "MatMul", ("int8", "dynamic")),
        ("MatMulNBits", "MatMul", ("w4", "MatMulNBits")),
        ("level4", "MatMul", ("w4", "MatMulNBits")),
    ],
)
def test_a_users_quantised_file_is_labelled_and_judged(regular, form, kind, label):
    name = quantised_files.write(regular.folder / f"{form}.onnx", form, kind, depth=8)
    done = regular.run("-w", name, "-b", "onnxruntime", *ONE)
    quantisation = done.ok()["quantisation"]
    assert (quantisation["scheme"], quantisation["form"], quantisation["loss"]) == (*label, None)
    assert (
        "quantised to {} ({})".format(*label) in done.out
        and done.ok()["accuracy"]["reference"] == "onnx.reference in fp64"
    )


@pytest.mark.parametrize(
    ("config", "scheme"), [("Int8WeightOnlyConfig", "w8"), ("Int8DynamicActivationInt8WeightConfig", "int8")]
)
def test_a_torchao_module_is_labelled_and_judged(regular, config, scheme):
    result = regular.run("-w", "quantisable.py:by_torchao", "--set", f"param.config={config}", *ONE).ok()
    assert (result["quantisation"]["scheme"], result["quantisation"]["form"]) == (scheme, "torchao")
    assert (result["accuracy"]["outputs"][0]["limit"] > 1e-3) == (scheme == "int8")


def test_a_misread_weight_is_caught_in_a_model_so_deep_that_flips_hide_it(regular, planted):
    name = quantised_files.write(regular.folder / "deep.onnx", "QDQ", "Conv", depth=24)
    done = regular.run("-w", name, "-b", "misquantised", "--set", "opt.fault=zero_point,scale,axis", env=planted)
    assert [(result["status"], result["blame"]) for result in done.results] == [("wrong", "compiler")] * 3
    assert "with each layer given the reference's activations" in done.result("scale")["reason"]


def test_a_misread_weight_is_caught_at_four_bits(regular, planted):
    faults = ("--set", "precision=w4", "--set", "opt.fault=zero_point,scale,nibbles")
    done = regular.run(*MLP, *ONE, "-b", "misquantised", *faults, env=planted)
    assert [(result["status"], result["blame"]) for result in done.results] == [("wrong", "compiler")] * 3


def test_a_fault_at_int8_is_reduced_to_its_layer(regular, planted):
    fault = ("--set", "opt.fault=scale", "--set", "opt.rows=128")
    case = regular.jitlap("reduce", *MLP, *INT8, *ONE, "-b", "misquantised", *fault, env=planted).case
    assert case["status"] == "wrong" and case["ops_before"] > 15
    assert "DequantizeLinear" in {op["name"] for op in case["ops"]} and len(case["ops"]) <= 3
    assert (
        subprocess.run([sys.executable, regular.folder / case["reproducer"]], env=os.environ | planted).returncode == 1
    )


def test_saturation_is_named_where_the_cpu_has_it(regular):
    name = quantised_files.write(regular.folder / "full.onnx", "QDQ", "Conv", reduce_range=False)
    result = regular.run("-w", name, "-b", "onnxruntime").result()
    if platform.machine() == "x86_64" and "vnni" not in Path("/proc/cpuinfo").read_text():
        assert result["status"] == "wrong" and "saturation" in result["reason"]
    else:
        assert result["status"] == "ok"


def test_int8_can_be_compared_replayed_and_profiled(regular):
    case = (*CLASSIFIER, *ONE, "-b", "onnxruntime")
    compared = regular.jitlap("ab", *case, "--base", "precision=fp32", "--head", "precision=int8", "--budget", "1s")
    assert [compared.sides[side]["status"] for side in ("base", "head")] == ["ok", "ok"] and compared.comparison()
    replayed = regular.jitlap("replay", *case, *INT8, "--base", "opt.graph_optimization_level=ORT_ENABLE_BASIC")
    assert replayed.status == 1 and "QLinearConv" in replayed.out
    assert re.search(r"QLinearConv +3\.first", regular.jitlap("profile", *case, *INT8).out)
