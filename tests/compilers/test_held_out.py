"""The second set of inputs, and references that could not fail."""

import in_process
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from jitlap.bundle import variation


@pytest.fixture
def build(regular):
    return lambda trap, precision="fp32": in_process.bundle(regular.folder, "traps.py:build", precision, trap=trap)


@pytest.mark.parametrize("trap", ["reseeded", "masked", "bags", "definite", "positive", "counted", "least"])
def test_every_input_differs_and_the_outputs_move_and_stay_finite(build, trap):
    first = build(trap)
    second = first.on_held_out()
    assert (first.not_varied, first.reference.doubt) == ([], None)
    for was, now in zip(in_process.inputs(first), in_process.inputs(second), strict=True):
        assert (was.shape, was.dtype) == (now.shape, now.dtype) and (was != now).any()
    was, now = (in_process.reference(one, "output") for one in (first, second))
    assert np.isfinite(now).all() and not np.allclose(was, now)


def test_masks_offsets_and_symmetry_keep_their_form(build):
    _, mask = in_process.inputs(build("masked").on_held_out())
    assert set(mask.flat) == {0, 1} and mask[:, 0].all()
    _, starts = in_process.inputs(build("bags").on_held_out())
    assert starts[0] == 0 and (np.diff(starts) > 0).all()
    (matrix,) = in_process.inputs(build("definite").on_held_out())
    np.testing.assert_allclose(matrix, matrix.T, rtol=1e-6)


def test_the_record_names_an_input_that_has_no_other_valid_value(regular):
    done = regular.run("-w", "traps.py:build", "--set", "param.trap=sized")
    assert done.ok()["accuracy"]["not_varied"] == ["b"]
    assert "no second valid value was found for b" in done.out


@given(
    arrays(st.sampled_from([bool, np.uint8, np.int64, np.float16, np.float32]), array_shapes(min_dims=0)), st.booleans()
)
def test_a_candidate_has_the_shape_and_type_of_its_input_and_other_values(array, is_mask):
    for number in range(3):
        turn = variation.Draw(np.random.default_rng(0), narrows=number > 0, reorders=number > 1)
        for other in variation.candidates(array, is_mask, turn):
            assert (other.shape, other.dtype) == (array.shape, array.dtype) and other.tobytes() != array.tobytes()


@pytest.mark.parametrize(
    ("trap", "precision", "said"),
    [
        ("zeroed", "fp32", "the output is the same for other inputs"),
        ("only_bias", "fp32", "the output is the same for other inputs"),
        ("empty", "fp32", "the output is empty"),
        ("saturated", "fp32", "the output is saturated"),
        ("hidden_branch", "fp32", "output 1 is the same for other inputs"),
        ("stashes", "fp32", "leaves work in main.kept"),
        ("lists", "fp32", "leaves work in main.kept"),
        ("keeps", "fp32", "leaves work in an argument"),
        ("seconds", "fp32", "casting input a from float64 to float32 destroys it"),
        ("large", "fp16", "casting input a from float32 to float16 destroys it"),
    ],
)
def test_passing_proves_nothing(build, trap, precision, said):
    assert said in build(trap, precision).reference.doubt


def test_failing_still_does(build):
    built = build("zeroed")
    assert in_process.verdict(built, np.zeros((4, 8), np.float32))[0] == "unchecked"
    assert in_process.verdict(built, np.ones((4, 8), np.float32))[0] == "wrong"


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("trap", ["zero_beside", "flags", "from_numpy"])
def test_a_sound_reference_is_not_doubted(build, trap, precision):
    assert build(trap, precision).reference.doubt is None
