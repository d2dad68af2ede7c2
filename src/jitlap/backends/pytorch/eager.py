"""PyTorch without a compiler: the module as its author wrote it."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch

from jitlap.backends.pytorch import aten_ops, torch_model, training_step
from jitlap.backends.pytorch.kernel_clock import KernelClock
from jitlap.backends.pytorch.torch_gpu import TorchGpu
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend, as_flag
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.devices import Device
from jitlap.worker.errors import Failed
from jitlap.worker.kernels import Call, Event, Launch


class Eager(Backend):
    """PyTorch eager mode, the baseline for speed-ups."""

    graph = "module"
    package = "torch"
    forks = True
    devices = ("cpu", "cuda", "rocm", "metal")
    sets_threads = True
    is_compiler = False
    oldest = "2.9"
    generates_code = False
    aliases = ("torch", "pytorch")
    distributions = {"torch": "torch"}
    tuning_variables: ClassVar[Sequence[str]] = (
        "ATEN_*",
        "TORCH_LOGS",
        "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
        "PYTORCH_ENABLE_MPS_FALLBACK",
    )

    def start(self) -> None:
        self.options = {"inference_mode": True, "channels_last": False, **self.options}
        self._open_device()

    def _open_device(self) -> None:
        self._gpu = None if self.setup.kind == "cpu" else TorchGpu(self.setup)
        self._tf32 = self.settle_tf32()
        if self._gpu:
            self.wait = self._gpu.wait  # type: ignore[method-assign]
        self._seen: tuple[int, int] | None = None

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        if bundle.traits.takes_gradients:
            self.options["inference_mode"] = False
        self.workload = torch_model.rebuild(bundle)
        # Applied after the build, because a workload's file may change these settings too.
        torch.set_num_threads(self.setup.threads)
        torch.set_grad_enabled(False)
        if self._gpu:
            self._gpu.take(self.workload, self._tf32)
        for name, value in self.native_options.items():
            self.apply(name, value)
        written = {id(self.weight(name)) for name in bundle.written}
        self._originals = [place for place in torch_model.places(self.workload) if id(place[2]) in written]

    def apply(self, name: str, value: Any) -> None:
        if name == "inference_mode":
            self._mode = torch.inference_mode() if as_flag(name, value) else torch.no_grad()
            self._mode.__enter__()
        elif name == "channels_last":
            for weight in torch_model.weights(self.workload).values():
                if as_flag(name, value) and weight.ndim == 4:
                    weight.data = weight.data.contiguous(memory_format=torch.channels_last)
        else:
            *path, attribute = name.split(".")
            owner = functools.reduce(lambda owner, part: getattr(owner, part, None), path, torch)
            if path[:1] != ["backends"] or not hasattr(owner, attribute):
                raise Failed(
                    f"unknown option opt.{name}. PyTorch takes channels_last, inference_mode, "
                    "and settings under torch.backends, such as opt.backends.mkldnn.enabled"
                )
            setattr(owner, attribute, as_flag(name, value) if isinstance(getattr(owner, attribute), bool) else value)

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        return self._flat_call(stage, self.workload.stages[stage.name].module)

    def _flat_call(self, stage: StageSpec, function: Callable[..., Any]) -> Callable[..., Any]:
        device = self._gpu.device.type if self._gpu else "cpu"
        return training_step.flat_call(self.workload.stages[stage.name], function, self.setup.precision, device)

    def upload(self, array: Array) -> Any:
        tensor = torch_model.from_numpy(array)
        return self._gpu.upload(tensor) if self._gpu else tensor

    def download(self, tensor: Any) -> Array:
        if self._gpu:
            self._gpu.check(tensor)
        elif not tensor.is_cpu or self._has_used_a_gpu():
            used = "cuda" if tensor.is_cpu else tensor.device.type
            raise Failed(f"the model moves its work to {used}, in a case for the cpu. Take that move out of forward")
        return torch_model.to_numpy(tensor)

    def _has_used_a_gpu(self) -> bool:
        """Since the last download, with no compile between: Inductor's passes touch any GPU that they find."""
        before, self._seen = self._seen, (self.compilations(), _gpu_allocations())
        return before is not None and before[0] == self._seen[0] and before[1] < self._seen[1]

    def unpack(self, result: Any) -> Sequence[Any]:
        tensors = [tensor for _, tensor in torch_model.outputs(result)]
        if self._gpu and len(own := torch_model.tensors(result)) < len(tensors):  # numbers are made on the host
            return [
                given if any(given is tensor for _, tensor in own) else self._gpu.upload(given) for given in tensors
            ]
        return tensors

    def describe_device(self) -> Device | None:
        return self._gpu.describe() if self._gpu else None

    def device_seconds(self, stage: StageSpec, call: Call) -> float | None:
        return self._gpu.seconds(stage, call) if self._gpu else None

    def device_memory(self) -> int | None:
        return self._gpu.memory() if self._gpu else None

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        return self._record(stage, call)[0]

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        return [event for _ in range(count) for event in self._record(stage, call)[1]]

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]]:
        uncompiled = Eager.compile(self, stage)
        return "", self._record(stage, Call(lambda: uncompiled(*call.inputs), call.inputs))[0]

    def _record(self, stage: StageSpec, call: Call) -> tuple[list[Launch], list[Event]]:
        return aten_ops.record(self.workload.stages[stage.name].module, call, call.inputs, self._clock())

    def _clock(self) -> KernelClock:
        return KernelClock(self._gpu.device.type, self._gpu.synchronize) if self._gpu else KernelClock()

    def reset(self) -> None:
        torch_model.put_back(self._originals)
        for name in self.bundle.written:
            first = arrays.load(self.bundle.weight_path(self.bundle.weights.index(name)))
            self.weight(name).copy_(torch_model.from_numpy(first))

    def weight(self, name: str) -> Any:
        stage, *path = name.split(".")
        return functools.reduce(getattr, path, self.workload.stages[stage].module)

    def view(self, storage: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        return storage.as_strided(shape, strides, offset)

    def compilations(self) -> int:
        # Even here the count can grow, since a module may call torch.compile itself.
        dynamo = sys.modules.get("torch._dynamo.utils")
        return int(dynamo.counters["stats"]["unique_graphs"]) if dynamo else 0


def _gpu_allocations() -> int:
    """A count of all so far. Asking does not start CUDA."""
    return int(torch.cuda.memory_stats().get("allocation.all.allocated", 0)) if torch.cuda.is_initialized() else 0
