"""IREE."""

from __future__ import annotations

import importlib.util
import re
import subprocess
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import iree.runtime as runtime
import numpy as np
from iree.compiler.tools.binaries import find_tool

from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import StageSpec
from jitlap.worker.errors import Failed, means_out_of_memory

# At O2, fused layer norms in BERT and ViT need more than the default 32 KiB of stack. The threads get room to match.
_STACK_LIMIT = 1 << 20

_FLAGS = {
    "iree-hal-target-device": "local",
    "iree-hal-local-target-device-backends": "llvm-cpu",
    "iree-llvmcpu-target-cpu": "host",
    "iree-opt-level": "O2",
    "iree-opt-data-tiling": True,
    "iree-global-opt-use-im2col-for-convs": True,  # lets convolutions use the data-tiled matmul
    "iree-llvmcpu-stack-allocation-limit": _STACK_LIMIT,
    "task_worker_stack_size": 2 * _STACK_LIMIT,
}


class Iree(Backend):
    """IREE's llvm-cpu target for the host CPU, on the local-task driver."""

    graph = "onnx"
    package = "iree.compiler"
    sets_threads = True

    def start(self) -> None:
        if importlib.util.find_spec("onnx") is None:
            raise ModuleNotFoundError("IREE's importer needs the module 'onnx'", name="onnx")
        given = {name.lstrip("-"): value for name, value in self.options.items()}
        self.options = {**_FLAGS, "task_topology_max_group_count": self.setup.threads, **given}
        # IREE spells the runtime's flags with underscores, and the compiler's with hyphens.
        flags = {name: f"--{name}={_spell(value)}" for name, value in self.options.items() if value != "default"}
        self._flags = [flag for name, flag in flags.items() if "_" not in name]
        runtime.flags.parse_flags(*(flag for name, flag in flags.items() if "_" in name))
        self._config = runtime.Config("local-task")

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        imported, compiled = (str(self.setup.cache / f"{stage.name}.{kind}") for kind in ("mlirbc", "vmfb"))
        if not Path(compiled).exists():
            _run([sys.executable, "-c", _IMPORTER, str(self.graph_path(stage)), imported])
            _run([find_tool("iree-compile"), imported, "-o", compiled, *self._flags])
            Path(imported).unlink()
        module = runtime.load_vm_module(runtime.VmModule.mmap(self._config.vm_instance, compiled), self._config)
        # The plain entry point returns when the device is done. Its twin, NAME$async, would not.
        (name,) = (name for name in module.vm_module.function_names if "$" not in name and not name.startswith("__"))
        function: Callable[..., Any] = module[name]
        return function

    def upload(self, array: Array) -> Any:
        return runtime.asdevicearray(self._config.device, arrays.untag(array))

    def download(self, tensor: Any) -> Array:
        return np.array(tensor.to_host())

    def unpack(self, result: Any) -> Sequence[Any]:
        return result if isinstance(result, tuple) else [result]


# iree-import-onnx, but writing bytecode: printing BERT's weights as text takes longer than compiling them.
# It runs in a process of its own, to keep the importer's copies of the weights out of the worker's peak memory.
_IMPORTER = """
import sys
from iree.compiler.extras.onnx_importer import ModelInfo, NodeImporter
from iree.compiler.ir import Context
import onnx

model = onnx.load(sys.argv[1], load_external_data=False)
if any(opset.domain in ("", "ai.onnx") and opset.version < 17 for opset in model.opset_import):
    model = onnx.version_converter.convert_version(model, 17)
model = onnx.shape_inference.infer_shapes(model, data_prop=True)
onnx.load_external_data_for_model(model, sys.argv[1].rpartition("/")[0])
model.graph.name = "main"
info = ModelInfo(model)
module = info.create_module(context=Context()).operation
NodeImporter.define_function(info.main_graph, module).import_all()
with open(sys.argv[2], "wb") as file:
    module.write_bytecode(file)
"""


def _spell(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _run(command: list[str]) -> None:
    done = subprocess.run(command, stderr=subprocess.PIPE, text=True, errors="replace")
    sys.stderr.write(done.stderr)
    if done.returncode == 0:
        return
    if means_out_of_memory(done.stderr):
        raise MemoryError("IREE's compiler ran out of memory")
    tool = "IREE's ONNX importer" if command[0] == sys.executable else "iree-compile"
    cause = re.search(r"(?:error: |^\S*Error: |Unknown command line).*", done.stderr, re.MULTILINE)
    last = done.stderr.strip().rpartition("\n")[2]
    raise Failed(f"{tool} exited with status {done.returncode}: {cause[0] if cause else last}")
