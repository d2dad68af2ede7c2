"""What the main process learns of a backend from its source."""

import sys

import pytest

from jitlap.builds import venvs
from jitlap.children import environment, extras
from jitlap.children.child import Fault
from jitlap.record.case import Case
from jitlap.suite import registry

SOURCE = '''
import a_compiler_that_is_missing
import jitlap


class Told(
    jitlap.Backend,
):
    """It says all."""

    graph = "module"
    package: str = "acme.core"
    devices = tuple(a_compiler_that_is_missing.DEVICES)
# a comment in the margin
    distributions = {
        "acme": "acme-compiler acme-runtime",
    }
    needs = ("acme-tools",)
    default_for = "onnx"
    shards = True
    tuning_variables = ("ACME_*",)
    fixed_variables = {"ACME_TELEMETRY": "0"}

    def start(self):
        packs = True


class Silent(jitlap.Backend):
    pass
has_targets = True
'''


@pytest.fixture
def plugins(tmp_path, monkeypatch):
    (tmp_path / "acme_backend.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    targets = {"acme": "acme_backend:Told", "silent": "acme_backend:Silent", "gone": "no_such_module:Gone"}
    known = {name: registry.Plugin(name, target, "acme") for name, target in targets.items()} | registry.backends()
    monkeypatch.setattr(registry, "backends", lambda: known)
    yield
    registry.declared.cache_clear()


def test_literals_are_read_without_importing_the_plugin(plugins):
    acme = registry.declared("acme")
    assert (acme.package, acme.shards, acme.devices, acme.packs) == ("acme.core", True, ("cpu",), False)
    assert "acme_backend" not in sys.modules


@pytest.mark.parametrize("name", ["silent", "gone"])
def test_a_plugin_may_leave_everything_out(plugins, name):
    backend = registry.declared(name)
    assert (backend.package, backend.needs, backend.has_targets) == (name, (), False)


def test_a_plugin_changes_no_default_and_no_other_case(plugins):
    def variables(backend):
        return environment.of_case(Case({"workload": "probe", "backend": backend}), (), 1, True).variables

    assert [registry.default_backend(kind) for kind in (None, "onnx", "mlir")] == ["eager", "onnxruntime", "xla"]
    assert variables("acme")["ACME_TELEMETRY"] == "0"
    assert "ACME_TELEMETRY" not in variables("eager")
    assert variables("command")["ORT_DISABLE_TELEMETRY"] == "1"


def test_tuning_variables_of_any_backend_are_reported(plugins, monkeypatch):
    for name in ("ACME_LEVEL", "XLA_FLAGS", "BEAM", "BEAMS"):
        monkeypatch.setenv(name, "1")
    assert set(environment.withheld(["BEAM"])) & {"ACME_LEVEL", "XLA_FLAGS", "BEAM", "BEAMS"} == {
        "ACME_LEVEL",
        "XLA_FLAGS",
    }


@pytest.mark.parametrize(
    ("module", "backend", "packages"),
    [("acme", "acme", "acme-compiler acme-runtime"), ("jaxlib", "xla", "jax"), ("torch", "openvino", "torch")],
)
def test_a_missing_module_is_explained_by_its_backend(plugins, module, backend, packages):
    fault = extras.explain(Fault("failed", "", "compile"), module, backend, "/else/python", from_pip=False)
    assert fault.status == "unavailable"
    assert fault.message == f"{module} is not installed. Run: uv pip install --python /else/python {packages}"


@pytest.mark.parametrize(
    ("module", "backend", "advice"),
    [
        ("onnxruntime", "onnxruntime", "'onnxruntime-gpu[cuda,cudnn]>="),
        ("jax", "xla", "'jax[cuda13]'"),
        ("tensorflow", "tensorflow", "--set 'pip=tensorflow[and-cuda]'"),
    ],
)
def test_a_compiler_that_is_missing_on_cuda_is_named_by_its_gpu_build(module, backend, advice):
    fault = extras.explain(Fault("failed", "", "start"), module, backend, sys.executable, False, is_on_cuda=True)
    assert advice in fault.message and "-cpu" not in fault.message


@pytest.mark.parametrize(
    ("backend", "needs"),
    [("acme", ["acme-tools", "transformers"]), ("inductor", ["transformers"]), ("onnxruntime", ["onnx"])],
)
def test_a_pip_environment_gets_what_the_backend_needs(plugins, backend, needs):
    assert venvs.needs({"workload": "bert", "backend": backend}) == ["numpy", *needs]


def test_a_message_lists_the_backends_that_can(plugins):
    assert registry.backends_that(lambda backend: backend.shards) == "acme, jax and tinygrad"
