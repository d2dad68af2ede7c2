"""Devices other than the plain CPU: those that software provides, virtual ones, and those that are absent."""

import ctypes.util
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from backends import ALL, TINYGRAD

ONE = ("--set", "threads=1")
SMALL = ("-w", "gemm", "--set", "param.m=64", "--set", "param.n=24", "--set", "param.k=8", *ONE)
SPEC = Path(__file__).parents[2] / "examples" / "attention_spec.mlir"


def needs(library, drivers):
    is_here = ctypes.util.find_library(library) and any(Path("/").glob(drivers))
    return pytest.mark.skipif(not is_here, reason=f"needs lib{library} and a driver in /{drivers}")


VULKAN, OPENCL = needs("vulkan", "usr/share/vulkan/icd.d/*.json"), needs("OpenCL", "etc/OpenCL/vendors/*.icd")


@pytest.mark.parametrize(
    ("backend", "device"),
    [pytest.param("iree", "vulkan", marks=VULKAN), pytest.param("tinygrad", "opencl", marks=[OPENCL, *TINYGRAD.marks])],
)
def test_gemm_is_right_at_its_default_size_and_the_device_tells_its_time_and_memory(regular, backend, device):
    result = regular.run("-w", "gemm", "-b", backend, "--set", f"device={device}").ok()
    assert result["device"]["is_emulated"] == any("software on the CPU" in note for note in result["notes"])
    assert result["metrics"]["device_time"]["value"] > 0
    assert result["metrics"]["flops"]["value"] == pytest.approx(2 * 1024**3 / result["metrics"]["device_time"]["value"])
    assert result["metrics"]["device_memory"]["value"] >= 3 * 4 * 1024**2


@VULKAN
def test_vulkan_takes_state_and_64_bit_integers(regular):
    result = regular.run("-w", "zoo.py:recurrent", "-b", "iree", "--set", "device=vulkan", *ONE).ok()
    assert "count" in {output["name"] for output in result["accuracy"]["outputs"]}


@pytest.mark.parametrize("backend", ALL)
def test_an_absent_device_is_unavailable(regular, backend):
    # The others' CPU builds refuse every GPU in one line of code, and take seconds to import.
    kinds = ["cuda", "rocm", "metal", "vulkan", "opencl"] if backend in ("iree", "tinygrad") else ["cuda"]
    done = regular.run(*SMALL, "-b", backend, "--set", "device=" + ",".join(f"{kind}:63" for kind in kinds))
    assert done.status == 3
    for kind, result in zip(kinds, done.results, strict=True):
        assert (result["status"], result["metrics"], result["device"]) == ("unavailable", {}, None)
        assert kind in result["reason"]


@pytest.mark.parametrize(
    ("backend", "kernel"), [("jax", r"^f32\[16.24\]"), pytest.param("tinygrad", r"data0_384\b", marks=TINYGRAD.marks)]
)
def test_each_of_four_devices_computes_a_quarter_of_a_product(regular, backend, kernel):
    done = regular.run(*SMALL, "-b", backend, "--set", "shard=1,4", "--set", f"expect_kernel={kernel}")
    assert done.ok("shard=4")["device"]["name"] == "4 virtual CPU devices"
    assert f"kernels matches {kernel!r}" in done.results[0]["reason"]


def test_a_case_that_cannot_be_split_is_unsupported(regular):
    done = regular.run(*SMALL, "-b", "jax,xla,onnxruntime", "--set", "shard=7")
    assert [result["status"] for result in done.results] == ["unsupported"] * 3
    assert "splits evenly over 7 devices" in done.result("jax")["reason"]
    assert "runs on one device" in done.result("xla")["reason"]


def test_a_target_must_be_the_devices_kind(regular):
    result = regular.run(*SMALL, "-b", "iree", "--set", "device=cuda", "--set", "target=gfx90a").result()
    assert result["status"] == "unsupported"
    assert "runs on rocm, not on cuda" in result["reason"]


def test_a_tuning_spec_is_found_beside_its_suite_and_read_again_when_it_changes(user):
    user.write(
        "suites/tuned.yaml",
        """
cases:
  - workload: ops
    param: {op: attention, side: 256}
    backend: iree
    target: gfx90a
    precision: fp16
    opt: {iree-codegen-tuning-spec-path: attention_spec.mlir}
    expect_kernel: mfma.f32.32x32x8f16
""",
    )
    assert "suites/attention_spec.mlir is no file" in user.run("suites/tuned.yaml").result()["reason"]
    spec = Path(shutil.copy(SPEC, user.folder / "suites"))
    assert user.run("suites/tuned.yaml").result()["status"] == "compiled"
    spec.write_text(spec.read_text().replace("lhs_type = f16", "lhs_type = bf16"))
    assert "kernels matches 'mfma" in user.run("suites/tuned.yaml").result()["reason"]


def check_gpu(user, *arguments):
    script = Path(__file__).parents[1] / "gpu" / "check.py"
    done = subprocess.run([sys.executable, script, *arguments], cwd=user.folder, capture_output=True, text=True)
    return done, json.loads((user.folder / "gpu-results.json").read_text())


@pytest.mark.parametrize(
    ("backend", "device", "checks"),
    [
        *(pytest.param("iree", "vulkan", checks, marks=VULKAN) for checks in (["honest", "planted"], ["state"])),
        *(
            pytest.param("tinygrad", "opencl", checks, marks=[OPENCL, *TINYGRAD.marks])
            for checks in (
                ["profile", "replay", "reduce", "bisect"],
                ["more_work", "identical"],
                ["gradients", "shapes"],
            )
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_the_checks_for_a_gpu_pass_on_a_device_in_software(user, backend, device, checks):
    chosen = ("--backends", backend, "--precisions", "fp32", "fp16", "--checks", *checks)
    done, report = check_gpu(user, "--device", device, "--seconds", "560", "--jobs", "2", *chosen)
    assert {own["check"]: own["status"] for own in report["checks"]} == dict.fromkeys(checks, "passed"), done.stdout
    assert done.returncode == 0


def test_the_checks_for_a_gpu_fail_without_one(user):
    done, report = check_gpu(user, "--device", "cuda:63", "--backends", "onnxruntime")
    assert done.returncode == 1 and "No backend finds a GPU" in done.stderr and not report["checks"]
