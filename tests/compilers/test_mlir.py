"""Workloads from .mlir and .hlo files."""

import codecs

import numpy as np
import pytest

from jitlap.bundle.mlir_files import mlir_file
from jitlap.worker.errors import Failed, Unsupported

STABLEHLO = """\
// für Tests
func.func @dense(%x: tensor<4x8xf32>, %w: tensor<8x2xf32>) -> tensor<4x2xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0]
    : (tensor<4x8xf32>, tensor<8x2xf32>) -> tensor<4x2xf32>
  %1 = stablehlo.tanh %0 : tensor<4x2xf32>
  return %1 : tensor<4x2xf32>
}
"""
HLO = """\
HloModule dense

ENTRY main {
  x = f32[4,8] parameter(0)
  w = f32[8,2] parameter(1)
  d = f32[4,2] dot(x, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  t = f32[4,2] tanh(d)
  ROOT both = (f32[4,2], f32[4,2]) tuple(t, d)
}
"""
LINALG = """\
func.func @dense(%x: tensor<4x8xf32>, %w: tensor<8x2xf32>) -> tensor<4x2xf32> {
  %zero = arith.constant dense<0.0> : tensor<4x2xf32>
  %0 = linalg.matmul ins(%x, %w : tensor<4x8xf32>, tensor<8x2xf32>) outs(%zero : tensor<4x2xf32>) -> tensor<4x2xf32>
  %1 = math.tanh %0 : tensor<4x2xf32>
  return %1 : tensor<4x2xf32>
}
"""


@pytest.mark.parametrize(
    ("name", "text", "statuses"),
    [
        ("dense.mlir", STABLEHLO, {"xla": "ok", "iree": "ok", "onnxruntime": "unsupported"}),
        ("dense.hlo", HLO, {"xla": "ok", "iree": "ok"}),
        ("linalg.mlir", LINALG, {"xla": "unsupported", "iree": "ok"}),
    ],
    ids=["stablehlo", "hlo", "linalg"],
)
def test_a_file_runs_on_the_compilers_that_read_it(user, name, text, statuses):
    user.write(name, text)
    done = user.run("-w", name, "-b", ",".join(statuses))
    assert {result["settings"]["backend"]: result["status"] for result in done.results} == statuses, done.out
    folder = user.bundle(result := done.ok("iree"))
    x, w = (np.load(folder / "inputs" / f"main-{index}.npy") for index in range(2))
    np.testing.assert_allclose(np.load(folder / "reference" / "0-0.npy"), np.tanh(x @ w), atol=1e-5)
    assert "with optimisation off" in result["notes"][0]


@pytest.mark.parametrize("backend", ["xla", "iree"])
def test_replay_compares_two_files_and_profile_reads_one(user, backend):
    user.write("before.hlo", HLO)
    user.write("after.hlo", HLO.replace("tanh", "sine"))
    case = user.jitlap("replay", "-w", "after.hlo", "-b", backend, "--base", "workload=before.hlo").case
    assert case["verdict"] == "changed"
    assert any(
        "f32[4,2]" in op["shapes"] for op in user.jitlap("profile", "-w", "after.hlo", "-b", backend).case["ops"]
    )


def test_donated_arguments_and_a_reference_with_nans_are_told_of(user):
    alias = "HloModule step, input_output_alias={ {}: (0, {}, may-alias) }"
    user.write("step.hlo", f"{alias}\nENTRY main {{\n x = f32[64] parameter(0)\n ROOT y = f32[64] sqrt(x)\n}}")
    result = user.run("-w", "step.hlo").ok("xla")
    assert "not donated" in result["notes"][1]
    assert any("of 64 elements, so its check says little" in warning for warning in result["warnings"])


@pytest.mark.parametrize("name", ["a.mlir", "a.HLO"])
@pytest.mark.parametrize(("mark", "encoding"), [(codecs.BOM_UTF8, "utf-8"), (b"", "utf-16"), (b"", "cp1252")])
def test_a_file_is_read_however_it_was_saved(tmp_path, name, mark, encoding):
    text = STABLEHLO if name.endswith("mlir") else HLO
    (path := tmp_path / name).write_bytes(mark + text.replace("\n", "\r\n").encode(encoding))
    assert mlir_file.read(path).inputs == [((4, 8), np.float32), ((8, 2), np.float32)]


@pytest.mark.parametrize(
    ("name", "text", "kind", "said"),
    [
        ("a.mlir", STABLEHLO.replace("%0 :", "%9 :"), Failed, "at line 5, column 23"),
        ("a.mlir", STABLEHLO + STABLEHLO.replace("@dense", "@other"), Failed, "Name the one to run @main"),
        ("a.mlir", "", Failed, "no public function"),
        ("a.mlir", STABLEHLO.replace("4x", "?x"), Unsupported, "argument 0 of a.mlir .* fixed shapes"),
        ("a.mlir", "version https://git-lfs.github.com/spec/v1\n", Failed, "git lfs pull"),
        ("a.hlo", HLO.replace("tanh(d)", "tanh(e)"), Failed, "cannot be read as HLO text.* 7:"),
        ("a.hlo", HLO.replace("parameter(1)", "constant({...})"), Failed, "line 5 of a.hlo leaves out a constant"),
        ("a.hlo", HLO.replace("dense", "dense, is_scheduled=true"), Unsupported, "before_optimizations"),
    ],
    ids=["undefined", "two functions", "empty", "dynamic", "pointer", "hlo", "elided", "optimised"],
)
def test_a_file_that_cannot_run_says_where_and_why(tmp_path, name, text, kind, said):
    (path := tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(kind, match=said):
        mlir_file.read(path)
