"""The drivers on stages that are NumPy functions, from the worker's pass to the main process's check."""

import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import jitlap
import jitlap.drivers
from jitlap.drivers import train
from jitlap.measure.model import checks
from jitlap.worker import arrays
from jitlap.worker.backend import Setup
from jitlap.worker.bundle import Bundle, Recipe, Reference, StageSpec
from jitlap.worker.driver import driver_names, find_driver, validate_driver
from jitlap.worker.errors import Failed
from jitlap.worker.outputs import Saver
from jitlap.worker.program import program_for

VALUES = np.linspace(1, 2, 8, dtype=np.float32)


class Functions(jitlap.Backend):
    """Every stage is `function`, and each call is noted."""

    graph, package = "onnx", "numpy"

    def __init__(self, function):
        super().__init__(Setup("cpu", "fp32", 1, {}, Path()))
        self.function, self.calls = function, []

    def compile(self, stage):
        return lambda *inputs: self.calls.append(stage.name) or self.function(*inputs)

    def upload(self, array):
        return array

    def download(self, tensor):
        return tensor


def bundle_of(folder, driver, stages, inputs, **options):
    reference = Reference("numpy", "fp32", has_eager=False, calls=[])
    bundle = Bundle(folder, Recipe("test"), stages, reference, driver=driver, driver_options=options)
    for stage in stages:
        for index, name in enumerate(stage.inputs):
            arrays.save(bundle.input_path(stage, index), inputs[name])
    return bundle


def save_pass(bundle, function, folder):
    backend = Functions(function)
    program_for(bundle, backend).observe(saver := Saver(bundle, backend, folder), bundle)
    return backend.calls, saver.counts


def refer(bundle, function):
    calls, _ = save_pass(bundle, function, bundle.folder / "reference")
    bundle.reference = replace(bundle.reference, calls=calls)
    return bundle


def problem_of(bundle, function):
    _, counts = save_pass(bundle, function, folder := Path(tempfile.mkdtemp(dir=bundle.folder)))
    return checks.check(bundle, folder, counts, None).problem


def doubling(folder, driver, names, **options):
    stages = [StageSpec(name, ["values"], ["output"]) for name in names]
    return refer(bundle_of(folder, driver, stages, {"values": VALUES}, **options), lambda values: [2 * values])


@pytest.mark.parametrize(
    ("driver", "names", "options", "calls"),
    [
        ("call", "first second", {}, "first second"),
        ("sweep", "small large", {}, "small large"),
        ("steps", "first second", {"steps": 3}, "first second second second"),
        ("denoise", "text denoiser scheduler vae", {"steps": 2}, "text denoiser scheduler denoiser scheduler vae"),
    ],
)
def test_a_loop_makes_its_calls_and_each_is_checked(tmp_path, driver, names, options, calls):
    bundle = doubling(tmp_path, driver, names.split(), **options)
    assert bundle.reference.calls == calls.split()
    assert problem_of(bundle, lambda values: [values + values]) is None
    assert f"and {len(calls.split()) - 1} more" in problem_of(bundle, lambda values: [3 * values])


@pytest.mark.parametrize(
    ("names", "series"),
    [(["main"], {"latency": 3}), (["first", "second"], {"latency": 3, "first.latency": 3, "second.latency": 3})],
)
def test_a_stage_has_a_series_of_its_own_unless_it_is_the_whole_pass(tmp_path, names, series):
    bundle = doubling(tmp_path, "call", names)
    program = program_for(bundle, Functions(lambda values: [values]))
    program.feed(bundle)
    assert {name: len(times) for name, times in program.block(3).items()} == series


def next_token(token, cache):
    """Counts upwards, and notes in the cache each token that it has seen."""
    logits = np.roll(VALUES, int(token[0, 0]) + 2)[None]
    return [logits, logits.argmax(1)[:, None], cache + (np.arange(8) == token[0, 0])]


@pytest.fixture
def language_model(tmp_path):
    outputs, state = ["logits", "token", "cache.0"], {"token": "token", "cache.0": "cache.0"}
    stages = [
        StageSpec(name, [first, "cache.0"], outputs, state)
        for name, first in (("prefill", "prompt"), ("decode", "token"))
    ]
    inputs = {"prompt": np.array([[0]]), "token": np.array([[0]]), "cache.0": np.zeros(8, np.float32)}
    return refer(bundle_of(tmp_path, "generate", stages, inputs, tokens=3, along=[[1], [2], [3]]), next_token)


def test_generating_is_timed_by_the_token_and_the_prompt_apart(language_model):
    program = program_for(language_model, backend := Functions(next_token))
    program.feed(language_model)
    assert {name: len(times) for name, times in program.block(3).items()} == {"latency": 3, "decode.latency": 3}
    assert backend.calls == ["prefill", "decode", "decode", "prefill", "decode"]
    assert len(program.time_apart(2)[language_model.traits.timed_apart]) == 2
    assert program.text() == [1, 2, 3]


def test_a_wrong_token_is_found_and_the_text_goes_on_along_the_right_one(language_model):
    seen = []

    def stuck(token, cache):
        seen.append(token.item())
        logits, _, cache = next_token(token, cache)
        return [logits, np.array([[6]]), cache]

    assert problem_of(language_model, next_token) is None
    assert "is 6, but the largest logit is that of 1" in problem_of(language_model, stuck)
    assert seen == [0, 1, 2]


def test_the_cache_is_checked_once_it_is_full(language_model):
    problem = problem_of(language_model, lambda token, cache: [*next_token(token, cache)[:2], cache])
    assert problem.startswith("output cache.0 of stage decode in call 3 ")


def test_training_judges_the_update_and_not_the_weight(tmp_path):
    def step(rate):
        return lambda images, labels, weight: [images.mean(), weight - np.float32(rate) * images.mean()]

    stage = StageSpec("step", ["images", "labels", "weights.w"], ["loss", "weights.w"], {"weights.w": "weights.w"})
    inputs = {"images": VALUES[:2], "labels": np.arange(2), "weights.w": VALUES}
    bundle = bundle_of(tmp_path, "train", [stage], inputs, steps=4, target=None)
    arrays.save(train.data_path(bundle, "train-images"), VALUES)
    arrays.save(train.data_path(bundle, "train-labels"), np.arange(8))
    arrays.save(train.order_path(bundle), np.arange(8).reshape(4, 2))
    for call in range(len(train.RESTARTS)):
        arrays.save(train.start_path(bundle, call, "weights.w"), VALUES)
    refer(bundle, step(1e-5))
    assert bundle.pass_calls == ["step"]
    assert problem_of(bundle, step(1e-5)) is None
    assert problem_of(bundle, step(0)).startswith("the update of weights.w in call 1 ")


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"driver": "step"}, "unknown driver 'step'. Did you mean 'steps'"),
        ({"driver": "train"}, "unknown driver 'train'"),
        ({"driver": "steps"}, "missing a required .*argument: 'steps'"),
        ({"options": {"steps": 2}}, "unexpected keyword argument 'steps'"),
    ],
)
def test_a_workload_must_suit_its_driver(asked, said):
    with pytest.raises(Failed, match=said):
        validate_driver(jitlap.Workload({}, **asked), "build")


def test_a_new_driver_is_one_file(tmp_path, monkeypatch):
    (tmp_path / "backwards.py").write_text("""
from jitlap.worker.driver import Driver

class Backwards(Driver):
    def loop(self, stages, options):
        for name in reversed(stages.names):
            stages.call(name)

DRIVER = Backwards()
""")
    monkeypatch.setattr(jitlap.drivers, "__path__", [*jitlap.drivers.__path__, str(tmp_path)])
    validate_driver(jitlap.Workload({}, driver="backwards"), "build")
    bundle = doubling(tmp_path, "backwards", ["first", "second"])
    assert bundle.reference.calls == ["second", "first"]
    assert problem_of(bundle, lambda values: [values]).startswith("the output of stage second ")


@pytest.mark.parametrize(
    ("half", "is_foreign"),
    [
        ("program", "name not in (*sys.stdlib_module_names, 'jitlap', 'numpy')"),
        ("supervisor", "name in ('torch', 'transformers', 'onnx', 'jax')"),
    ],
)
def test_each_half_imports_only_what_its_process_has(half, is_foreign):
    targets = [getattr(find_driver(name), half) for name in driver_names()]
    code = f"""
import sys, numpy
before = set(sys.modules)
from jitlap.worker.sources import import_object
assert all(isinstance(import_object(target), type) for target in {targets})
names = {{module.partition('.')[0] for module in sys.modules.keys() - before}}
print([name for name in names if {is_foreign} and not name.startswith('_sysconfigdata')])
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
