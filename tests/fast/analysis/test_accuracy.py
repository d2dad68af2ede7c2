import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jitlap.analysis.correctness.accuracy import judge
from jitlap.worker import arrays
from jitlap.worker.arrays import BFLOAT16, ArrayFile

seeds = st.integers(0, 2**32)
scales = st.integers(-25, 25).map(lambda power: 10.0**power)
eager_errors = st.floats(5e-8, 3e-6)


def rounded(values, precision):
    if precision == "bf16":
        bits = values.astype(np.float32).view(np.uint32)
        return ((bits + 0x8000) >> 16).astype(np.uint16).view(BFLOAT16)
    return values.astype({"fp32": np.float32, "fp16": np.float16}[precision])


class Model:
    """A reference, and outputs that err from it by a chosen relative amount."""

    def __init__(self, seed, scale=1.0, size=30_000, precision="fp32"):
        self.random, self.scale, self.precision = np.random.default_rng(seed), scale, precision
        self.reference = scale * self.random.standard_normal(size)

    def output(self, error, factor=1.0):
        noise = error * self.scale * self.random.standard_normal(self.reference.shape)
        return rounded(factor * self.reference + noise, self.precision)

    def judge(self, output, eager_error, **more):
        return judge(output, self.reference, self.output(eager_error), self.precision, **more)


@given(seeds, scales, eager_errors, st.floats(0, 6), st.sampled_from([1, 2, 10, 1000, 30_000]))
def test_an_honest_fp32_output_passes_at_any_scale(seed, scale, eager, multiple, size):
    model = Model(seed, scale, size)
    judgement = model.judge(model.output(multiple * eager), eager)
    assert (judgement.problem, judgement.doubt) == (None, None)


@given(seeds, scales, eager_errors, st.sampled_from([1, 1000]))
def test_a_scale_error_of_two_in_a_thousand_is_caught(seed, scale, eager, size):
    model = Model(seed, scale, size)
    assert "relative error of 2.0e-03" in model.judge(model.output(0, 1.002), eager).problem


@given(seeds, scales, eager_errors, st.integers(0, 29_999))
def test_one_element_in_30000_that_is_off_by_a_thousandth_is_caught_and_placed(seed, scale, eager, index):
    model = Model(seed, scale)
    output = model.output(eager)
    output[index] += 1e-3 * (scale + abs(output[index]))
    judgement = model.judge(output, eager)
    assert f"at [{index}]" in judgement.problem
    assert judgement.worst_index == (index,)


@given(seeds, st.floats(5e-8, 3e-5), st.sampled_from(["fp16", "bf16"]))
def test_half_precision_passed_off_as_fp32_is_caught(seed, eager, half):
    model = Model(seed)
    assert model.judge(arrays.widen(rounded(model.reference, half)).astype(np.float32), eager).problem


@given(seeds, st.sampled_from([("fp16", 1e-3), ("fp16", 5e-3), ("bf16", 5e-3), ("bf16", 3e-2)]), st.floats(0, 2))
def test_at_half_precision_honest_outputs_pass_and_a_tenth_is_caught(seed, kind, multiple):
    precision, eager = kind
    model = Model(seed, size=1000, precision=precision)
    assert model.judge(model.output(multiple * eager), eager).problem is None
    assert model.judge(model.output(eager, 1.1), eager).problem
    assert model.judge(model.output(0, 0.0), eager).problem


@pytest.mark.parametrize("fill", [-1e4, -1e9, 1e9, "lowest"])
@pytest.mark.parametrize("count", [2, 7500, 29_000])
def test_a_masks_fill_hides_no_error_and_is_checked_itself(fill, count):
    model = Model(0)
    eager, honest, scaled = model.output(1e-7), model.output(2e-7), model.output(0, 1.002)
    for values in (model.reference, eager, honest, scaled):
        values[:count] = np.finfo(values.dtype).min if fill == "lowest" else fill
    judgement = judge(honest, model.reference, eager, "fp32")
    assert (judgement.problem, judgement.doubt, judgement.warning) == (None, None, None)
    assert judge(scaled, model.reference, eager, "fp32").problem
    honest[1] = 0
    assert "at [1]" in judge(honest, model.reference, eager, "fp32").problem


def test_integers_that_hang_on_near_ties_are_in_doubt_but_not_beyond_it():
    reference = np.arange(100)
    eager, near, far = (
        np.where((reference >= a) & (reference < b), -1, reference) for a, b in [(0, 2), (5, 9), (5, 50)]
    )
    assert "near ties" in judge(near, reference, eager, "bf16").doubt
    assert judge(far, reference, eager, "bf16").problem


def test_a_huge_element_does_not_hide_errors_in_the_rest():
    model = Model(0)
    model.reference[0] = 1e6
    output = model.output(1e-7)
    output[1:] *= 2
    assert model.judge(output, 1e-7).problem


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_nan_or_infinity_is_wrong_unless_the_reference_has_it_too(value):
    model = Model(0)
    output = model.output(1e-7)
    output[7] = value
    assert "at [7]" in model.judge(output, 1e-7).problem
    model.reference[7] = value
    assert model.judge(output, 1e-7).problem is None


def test_a_reference_of_only_nan_proves_nothing():
    nans = np.full(4, np.nan, np.float32)
    assert judge(nans, nans.astype(float), nans, "fp32").doubt


def test_a_shape_or_a_type_that_differs_is_wrong():
    ones = np.ones((2, 3), np.float32)
    assert judge(ones[:1], ones.astype(float), ones, "fp32").problem == "has shape [1, 3], expected [2, 3]"
    assert judge(ones.astype(np.float16), ones.astype(float), ones, "fp32").problem.startswith("has type float16")


def test_where_eager_is_exact_a_rounding_error_still_passes():
    exact = np.arange(1, 100, dtype=np.float32)
    assert judge(np.nextafter(exact, np.float32(0)), exact.astype(float), exact, "fp32").problem is None


def test_a_reference_of_zeros_still_catches_an_error():
    zeros = np.zeros(10, np.float32)
    assert judge(zeros, zeros.astype(float), zeros, "fp32").error == 0
    assert judge(zeros + np.float32(0.01), zeros.astype(float), zeros, "fp32").problem


def test_a_long_sum_added_one_by_one_passes_only_as_a_long_sum():
    terms = np.random.default_rng(0).random((16, 2**20), np.float32) + np.float32(0.3)
    one_by_one, exact, pairwise = terms.cumsum(1)[:, -1], terms.sum(1, np.float64), terms.sum(1)
    assert judge(one_by_one, exact, pairwise, "fp32", reduction=2**20).problem is None
    assert judge(one_by_one * np.float32(1.002), exact, pairwise, "fp32", reduction=2**20).problem
    assert judge(pairwise * np.float32(1.00005), exact, pairwise, "fp32", reduction=2**20).problem is None
    assert judge(pairwise * np.float32(1.00005), exact, pairwise, "fp32").problem


def test_integers_match_exactly_even_beyond_the_reach_of_doubles():
    large = np.array([2**60, 5])
    assert judge(large, large, large, "fp32").problem is None
    assert "1 of 2 integers" in judge(large + np.array([1, 0]), large, large, "fp32", tolerance=1).problem


def test_an_output_that_is_mostly_rounding_noise_is_in_doubt():
    model = Model(0, precision="bf16")
    assert "rounding noise" in model.judge(model.output(0.4), 0.4).doubt


def test_files_are_judged_in_pieces_like_arrays(tmp_path):
    model = Model(0, size=(3, 200_000))
    output, eager = model.output(1e-7), model.output(1e-7)
    output[2, 150_000] += 1
    files = []
    for index, array in enumerate([output, model.reference, eager]):
        arrays.save(tmp_path / f"{index}.npy", array)
        files.append(ArrayFile(tmp_path / f"{index}.npy"))
    assert judge(*files, "fp32") == judge(output, model.reference, eager, "fp32")
    assert judge(*files, "fp32").worst_index == (2, 150_000)
