import pytest

from jitlap.analysis.kernels import roofline
from jitlap.record.kernels import Capture, Kernel, Node, Op, Peaks

PEAKS = Peaks(flops={"f32": 1e9}, bandwidth=[(1000, 1e10), (100_000, 1e8)], is_physical=True)


def judged(name, shapes, seconds, calls=1):
    capture = Capture(kernels=[Kernel(name=name, text=name)], nodes=[Node(name=name, kernel=0, shapes=shapes)])
    roofline.add([op := Op(name=name, calls=calls, seconds=seconds, shapes=shapes)], capture, PEAKS)
    return op


@pytest.mark.parametrize("operands", ["f32[10,30], f32[30,20]", "f32[30,10], f32[30,20]", "f32[10,30], f32[20,30]"])
def test_a_products_work_follows_from_its_shapes_however_it_is_transposed(operands):
    op = judged("Gemm", f"{operands} -> f32[10,20]", 48e-6, calls=2)
    assert (op.flops, op.bytes, op.bound, op.is_impossible) == (24_000, 8800, "arithmetic", False)
    assert (op.of_roofline, op.gain) == pytest.approx((0.5, 24e-6))


def test_data_that_fits_in_a_cache_is_held_against_that_cache():
    small, large = (judged("Relu", f"f32[{size}] -> f32[{size}]", 1) for size in (1000, 100_000))
    assert (small.least_seconds, large.least_seconds, large.bound) == (8000 / 1e10, 800_000 / 1e8, "bandwidth")


def test_a_product_that_beats_the_device_is_flagged_and_a_convolution_is_not():
    assert judged("aten.mm", "f32[10,30], f32[30,20] -> f32[10,20]", 4e-6).is_impossible
    winograd = judged("Conv", "f32[1,8,8,8], f32[8,8,3,3] -> f32[1,8,8,8]", 30e-6)
    assert (winograd.flops, winograd.is_impossible, winograd.least_seconds) == (73_728, False, None)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("aten.view", "f32[8,8] -> f32[64]"),
        ("aten.mm", "bf16[10,30], bf16[30,20] -> bf16[10,20]"),
        ("aten._transformer_encoder_layer_fwd", "f32[1,8,8], f32[8,8] -> f32[1,8,8]"),
        ("kernel", None),
    ],
)
def test_an_op_whose_work_or_peak_is_not_known_has_no_roofline(name, shapes):
    assert judged(name, shapes, 1).least_seconds is None


def test_a_gather_reads_only_the_rows_that_it_gives():
    assert judged("Gather", "f32[1000,8], i64[2] -> f32[2,8]", 1).bytes == 16 + 64
