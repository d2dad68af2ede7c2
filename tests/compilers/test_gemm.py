"""Matrix products, the sweep over their shapes, and single ops."""

import pytest
import sabotage
from backends import ALL, QUICK

SWEEP = ("-w", "gemm_sweep", "--set", "param.m=3..5", "--set", "param.n=2..6:4", "--set", "param.k=7")
SHAPES = [(m, n, 7) for m in (3, 4, 5) for n in (2, 6)]


def figures(result):
    return {name: metric["value"] for name, metric in result["metrics"].items()}


def work(result, rate, stage=""):
    """What a rate says was done in one call."""
    metrics = result["metrics"]
    return metrics[stage + rate]["samples"][0][0] * metrics[f"{stage}latency"]["samples"][0][0]


def test_gemm_is_given_in_flops(regular):
    done = regular.run("-w", "gemm", "--set", "param.m=8", "--set", "param.n=16", "--set", "param.k=32")
    assert work(done.ok(), "flops") == pytest.approx(2 * 8 * 16 * 32)
    assert done.ok()["metrics"]["flops"] | {"unit": "FLOP/s", "better": "higher"} == done.ok()["metrics"]["flops"]
    assert "FLOP/s" in done.out


@pytest.mark.parametrize("backend", ALL)
def test_a_sweep_runs_every_shape_in_one_worker(regular, backend):
    result = regular.run(*SWEEP, "-b", backend).ok()
    assert work(result, "flops") == pytest.approx(sum(2 * m * n * k for m, n, k in SHAPES))
    assert [process["recompiles"] for process in result["processes"]] == [0]
    assert result["failing_shapes"] == []


def test_a_sweep_lists_each_failing_shape_and_goes_on_after_a_crash(regular):
    faults = ("opt.refuses=m3_n6_k7", "opt.dies_of=m4_n2_k7", "opt.skips_a_row_of=m5_n6_k7")
    flags = [word for fault in faults for word in ("--set", fault)]
    done = regular.run(*SWEEP, "-b", "sabotage", *flags, env=sabotage.install(regular))
    result = done.result()
    assert (done.status, result["status"], result["metrics"]) == (1, "failed", {})
    refused, died, wrong = result["failing_shapes"]
    assert (refused["shape"], refused["status"]) == ("m3_n6_k7", "failed") and "no kernel" in refused["reason"]
    assert (died["shape"], died["status"]) == ("m4_n2_k7", "failed") and "SIGABRT" in died["reason"]
    assert (wrong["shape"], wrong["status"]) == ("m5_n6_k7", "wrong") and "at [4, " in wrong["reason"]
    assert "3 of 6 shapes fail" in result["reason"]
    assert all(shape["shape"] in done.out for shape in result["failing_shapes"])


def test_the_usual_sweep_has_475_shapes():
    from jitlap.workloads.gemm import gemm_sweep

    assert len(gemm_sweep().stages) == 475


@pytest.mark.parametrize("value", ["9..3", "0..4", "a..b"])
def test_a_bad_range_is_bad_input_and_nothing_runs(user, value):
    done = user.run("-w", "gemm_sweep", "--set", f"param.m={value}")
    assert (done.status, done.json) == (2, None)
    assert f"param.m is {value!r}, but it takes a size from 1 up" in done.err
    assert not (user.folder / ".jitlap").exists()


def test_a_sweep_with_too_many_shapes_fails_as_it_is_built(regular):
    done = regular.run("-w", "gemm_sweep", "--set", "param.m=1..99999999")
    result = done.result()
    assert (done.status, result["status"], result["phase"]) == (1, "failed", "build")
    assert "the sweep has 2,499,999,975 shapes, and the limit is 10,000" in result["reason"]


@pytest.mark.parametrize("backend", QUICK)
def test_each_op_has_its_own_rates(regular, backend):
    result = regular.run("-w", "ops", "--set", "param.side=64", "-b", backend).ok()
    assert work(result, "bandwidth", "add.") == pytest.approx(3 * 4 * 64**2)
    assert work(result, "bandwidth", "row_sum.") == pytest.approx(4 * (64**2 + 64))
    assert work(result, "flops", "conv.") == pytest.approx(2 * 64 * 64 * 9 * 2**2)
    assert work(result, "flops", "attention.") == pytest.approx(4 * 8 * 64 * 16**2)
    assert {"softmax.flops", "softmax.bandwidth"} <= figures(result).keys()


def test_half_precision_moves_half_the_bytes(regular):
    flags = ("--set", "param.op=relu", "--set", "param.side=64", "--set", "precision=bf16")
    assert work(regular.run("-w", "ops", *flags).ok(), "bandwidth") == pytest.approx(2 * 2 * 64**2)


def test_an_honest_long_sum_is_right_though_it_errs_far_more_than_eager(regular):
    (output,) = regular.run("-w", "ops", "--set", "param.op=sum", "-b", "iree").ok()["accuracy"]["outputs"]
    assert output["error"] > 20 * output["eager_error"]


def test_a_sweep_can_be_compared_replayed_and_profiled(regular):
    case = (*SWEEP, "-b", "onnxruntime")
    compared = regular.jitlap("ab", *case, "--budget", "100ms")
    assert compared.comparison()["pairs"] > 0 and compared.comparison()["verdict"] != "broken"
    assert regular.jitlap("replay", *case, "--head", "threads=1").case["same"] == len(SHAPES)
    ops = regular.jitlap("profile", *case).case["ops"]
    assert {op["stage"] for op in ops} == {"m{}_n{}_k{}".format(*shape) for shape in SHAPES}
