import pytest

from jitlap.worker.kernels import Launch
from jitlap.worker.products import integer_share

ROUNDS, MULTIPLIES = "  does Convert(_, destination_type=u8)", "  does MatMul(_, _, transpose_a=False)"


@pytest.mark.parametrize(
    ("steps", "weight", "share"),
    [([ROUNDS, MULTIPLIES], "i8", 1), ([ROUNDS, MULTIPLIES], "f32", 0), ([MULTIPLIES, ROUNDS], "i8", 0)],
)
def test_a_fused_kernel_that_rounds_its_own_input_multiplies_integers(steps, weight, share):
    launch = Launch("Subgraph", "\n".join(steps), shapes=f"f32[4,32], {weight}[32,64] -> f32[4,64]")
    assert integer_share([launch]) == share
