"""What a model writes, the numbers that it returns, and the layouts and types of its tensors."""

import in_process
import numpy as np
import pytest
from backends import INDUCTOR

WRITES = {
    "fills": ["output", "written.b"],
    "spreads": ["written.b"],
    "adds_up": ["output", "written.total"],
    "rebinds": ["output", "written.total"],
    "numbers": ["0", "1", "2"],
}


def run(user, traps, backend):
    return user.run("-w", "traps.py:build", "--set", f"param.trap={traps}", "-b", backend)


@pytest.mark.parametrize("trap", WRITES)
def test_each_is_an_output_whose_error_is_found(regular, trap):
    built = in_process.bundle(regular.folder, "traps.py:build", trap=trap)
    assert built.stages[0].outputs == WRITES[trap]
    *others, last = (np.load(built.output(built.folder / "eager", 0, name)) for name in WRITES[trap])
    assert in_process.verdict(built, *others, last)[0] == "ok"
    assert in_process.verdict(built, *others, last + 1)[0] == "wrong"


@pytest.mark.parametrize(
    ("backend", "traps"),
    [
        ("eager", "adds_up,rebinds"),
        ("onnxruntime", "spreads,rebinds,numbers"),
        ("jax", "fills,adds_up,numbers"),
        pytest.param("inductor", "fills,adds_up", marks=INDUCTOR.marks),
    ],
)
def test_every_route_keeps_that_work_and_has_it_checked(regular, backend, traps):
    done = run(regular, traps, backend)
    for trap in traps.split(","):
        result = done.ok(trap)
        assert [output["name"] for output in result["accuracy"]["outputs"]] == WRITES[trap]
        assert result["processes"][0]["recompiles"] == 0


def test_a_graph_that_would_do_other_work_is_not_timed(regular):
    done = run(regular, "writes_through,stashes", "onnxruntime")
    assert [(result["status"], result["metrics"]) for result in done.results] == [("unsupported", {})] * 2
    assert "share memory" in done.result("writes_through")["reason"]


def test_a_module_gets_its_inputs_as_the_views_that_they_were(regular):
    done = run(regular, "strides,writes_through", "eager")
    for trap, formula in {"strides": lambda a, b: 3 * a, "writes_through": lambda a, b: (a + 1) ** 2}.items():
        folder = regular.bundle(done.ok(trap))
        inputs = (np.load(folder / "inputs" / f"main-{index}.npy") for index in range(2))
        np.testing.assert_allclose(np.load(folder / "reference" / "0-0.npy"), formula(*inputs), rtol=1e-5)


def test_float64_that_the_model_asks_for_is_judged_as_float64(regular):
    built = in_process.bundle(regular.folder, "traps.py:build", trap="double")
    right = in_process.reference(built, "output")
    for narrowed in (right.astype(np.float32), right.astype(np.float32).astype(np.float64)):
        assert in_process.verdict(built, narrowed)[0] == "wrong"
    assert run(regular, "double", "jax").ok()["accuracy"]["error"] < 1e-14


def test_complex_and_unsigned_tensors_pass_through_onnx(regular):
    done = run(regular, "complex,bytes", "iree")
    assert done.ok("complex")["accuracy"]["error"] < 1e-6 and done.ok("bytes")
