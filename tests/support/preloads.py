"""What each server of warm.py does once for all its forks.

Only those of the NumPy backend import jitlap. None may start a pool of threads, which a fork would lack.
"""

import functools
import importlib
import os
import sys

_OF_TRANSFORMERS = ("hf", "bert", "resnet50", "gpt2", "llama", "timm")
_WORKERS = {"eager": "torch", "xla": "jax", "sabotage": "onnxruntime"}
_WORKERS |= {name: name for name in ("inductor", "jax", "tensorflow", "onnxruntime", "openvino", "iree", "tinygrad")}


def choose(service, settings):
    """The name of the function that suits this child. With none, it starts as it does for any user."""
    workload, backend = str(settings["workload"]).partition(":")[0], settings["backend"]
    if backend == "numpy":
        return "stored_bundles" if "builder" in service.lower() else "numpy"
    if "builder" in service.lower():
        if workload.endswith((".onnx", ".mlir", ".hlo")):
            return "onnx" if workload.endswith(".onnx") else "jax"
        return "transformers" if workload in _OF_TRANSFORMERS else "exporters"
    return "transformers" if backend == "eager" and workload in _OF_TRANSFORMERS else _WORKERS.get(backend)


def _import(*modules):
    for module in ("importlib.metadata", *modules):
        importlib.import_module(module)


def numpy():
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    _import("numpy", "jitlap.worker.session", "jitlap.worker.protocol")


def stored_bundles():
    """Does what numpy_site/sitecustomize.py does for a new interpreter."""
    numpy()
    _import("jitlap.bundle.builder")
    sys.path.append(os.path.join(os.path.dirname(__file__), "numpy_site"))
    importlib.import_module("stored_bundles").stand_in()


def onnx():
    _import("onnx.reference.ops", "onnxruntime")


def jax():
    _import("jax", "scipy.linalg")


def torch():
    # OpenMP's idle threads would spin on the core that another test needs.
    os.environ["OMP_WAIT_POLICY"] = "passive"
    _import("torch", "torch._dynamo")


def exporters():
    torch()
    _import("jax")
    from torch import nn, ones
    from torch.onnx import export
    from torch.onnx._internal._lazy_import import onnxscript_apis

    # Each export would parse the source of all 500 of the exporter's functions again.
    tables = importlib.import_module(onnxscript_apis.__name__)
    tables.get_torchlib_ops = functools.cache(tables.get_torchlib_ops)
    export(nn.Tanh().eval(), (ones(2),), dynamo=True, verbose=False)


def transformers():
    exporters()
    _import("transformers.models.auto.tokenization_auto", "transformers.models.auto.modeling_auto")
    _import(*(f"transformers.models.{name}.modeling_{name}" for name in ("bert", "gpt2", "llama")))


def inductor():
    """The first compile probes the C++ compiler, precompiles a header, and traces the patterns that it looks for."""
    torch()
    from torch import _dynamo, _inductor, compile, nn, no_grad, ones

    _import("torch._inductor.compile_fx")
    _inductor.config.compile_threads = 1
    with no_grad(), _inductor.config.patch(freezing=True):
        compile(nn.Sequential(nn.Tanh()).eval())(ones(64))
    _dynamo.reset()
    _dynamo.utils.counters.clear()


def tensorflow():
    _import("tensorflow")


def onnxruntime():
    _import("onnxruntime", "onnx")


def openvino():
    _import("openvino", "onnx")


def iree():
    _import("iree.runtime", "onnx")


def tinygrad():
    """tinygrad itself reads a case's options as it is imported."""
    _import("numpy", "onnx")
