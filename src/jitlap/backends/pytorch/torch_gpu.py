"""The GPU under PyTorch, which calls both NVIDIA's and AMD's `cuda`, and Apple's `mps`."""

from typing import Any

import torch

from jitlap.backends.common import gpu_drivers
from jitlap.backends.common.device_time import DeviceTimes
from jitlap.backends.pytorch import torch_model
from jitlap.worker.backend import Setup
from jitlap.worker.bundle import StageSpec
from jitlap.worker.devices import Device, absent
from jitlap.worker.errors import Failed, Unavailable
from jitlap.worker.kernels import Call
from jitlap.worker.workload import Workload


class TorchGpu:
    def __init__(self, setup: Setup) -> None:
        self._setup, self._times = setup, DeviceTimes()
        if (built := _built_for()) != setup.kind:
            raise Unavailable(
                f"PyTorch {torch.__version__} was built for {built}, not for {setup.kind}. "
                f"Install its build for {setup.kind} from pytorch.org, or set python to an environment that has it"
            )
        self._is_metal = setup.kind == "metal"
        api = torch.mps if self._is_metal else torch.cuda
        if not api.is_available():
            raise gpu_drivers.missing(setup.kind, "PyTorch")
        if setup.indices.stop > api.device_count():
            raise absent(setup.device, setup.shard, api.device_count(), "PyTorch")
        self.device = torch.device("mps" if self._is_metal else "cuda", setup.indices.start)
        if not self._is_metal:
            torch.cuda.set_device(self.device)
        self.synchronize = api.synchronize  # of the current device

    def take(self, workload: Workload, tf32: bool) -> None:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = tf32
        torch_model.move(workload, self.device)
        self.synchronize()

    def upload(self, tensor: Any) -> Any:
        moved = tensor.to(self.device)
        self.synchronize()
        return moved

    def wait(self, result: Any) -> None:
        self.synchronize()

    def check(self, output: Any) -> None:
        """PyTorch leaves a scalar on the CPU where it can."""
        if output.ndim and output.device != self.device:
            raise Failed(
                f"the model moves its work to {output.device}, in a case for {self._setup.device}. "
                "Take that move out of forward"
            )

    def describe(self) -> Device:
        if self._is_metal:
            return gpu_drivers.find(self._setup, "PyTorch").device
        properties = torch.cuda.get_device_properties(self.device)
        bus = None
        if hasattr(properties, "pci_bus_id"):
            bus = f"{properties.pci_domain_id:04x}:{properties.pci_bus_id:02x}:{properties.pci_device_id:02x}.0"
        is_nvidia = self._setup.kind == "cuda" and hasattr(properties, "uuid")
        return Device(properties.name, f"GPU-{properties.uuid}" if is_nvidia else None, bus)

    def seconds(self, stage: StageSpec, call: Call) -> float | None:
        """PyTorch's profiler does not see Metal's kernels. A copy from the host is an upload between the calls."""

        def profile(count: int) -> list[float]:
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
                call(count)
            kernels = [event for event in profiler.events() if event.device_type == torch.autograd.DeviceType.CUDA]
            return [event.time_range.elapsed_us() / 1e6 for event in kernels if "HtoD" not in event.name]

        return None if self._is_metal else self._times.next(stage, profile)

    def memory(self) -> int:
        """Metal keeps no peak, but its allocator holds on to what it once needed."""
        return int(torch.mps.driver_allocated_memory() if self._is_metal else torch.cuda.max_memory_allocated())


def _built_for() -> str:
    if torch.version.hip:
        return "rocm"
    return "cuda" if torch.version.cuda else "metal" if torch.backends.mps.is_built() else "cpu"
