"""tinygrad's devices: which DEV a case means, and what is behind it."""

import contextlib
import ctypes
import importlib
import os
import re
from typing import Any

import numpy as np

from jitlap.backends.common import gpu_drivers, sharding
from jitlap.backends.tinygrad import versions
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Setup
from jitlap.worker.devices import Device, absent
from jitlap.worker.errors import Failed

EMULATOR = "PYTHON"

# Left to choose, AMD goes on from the kernel's driver to a userspace one, which takes the card from the system.
DEFAULTS = {"cpu": "CPU", "cuda": "CUDA", "rocm": "KFD+AMD", "metal": "METAL", "opencl": "CL"}

_RUNTIMES = {
    "cpu": ("CPU", EMULATOR),
    "cuda": ("CUDA", "NV"),
    "rocm": ("AMD", "HIP"),
    "metal": ("METAL",),
    "opencl": ("CL",),
}
_CL_DEVICE_PCI_BUS_INFO_KHR = 0x410F


def runtime_of(dev: str, setup: Setup) -> str:
    """DEV is [INTERFACE+]RUNTIME[:RENDERER[:CHIP]]."""
    interface, _, rest = dev.upper().rpartition("+")
    runtime, _, renderer = rest.partition(":")
    if runtime not in _RUNTIMES[setup.kind] or interface.startswith("MOCK") or renderer.isdigit():
        raise Failed(
            f"DEV={dev} is not the case's device, which is {setup.device}. "
            f"That takes DEV={' or '.join(_RUNTIMES[setup.kind])}, and an index belongs in device"
        )
    if runtime == EMULATOR and not re.fullmatch(r"(METAL|sm_\d+|gfx\w+)?", "".join(dev.split(":")[2:])):
        raise Failed(f"DEV={dev} emulates no chip. Use PYTHON::METAL, PYTHON::sm_80, PYTHON::gfx1100 or the like")
    return runtime


def narrowed(dev: str, runtime: str) -> dict[str, str]:
    """Its own drivers do not read the makers' variables, so DEV names the cards that those leave visible."""
    name = {"AMD": "ROCR_VISIBLE_DEVICES", "NV": "CUDA_VISIBLE_DEVICES"}.get(runtime)
    interface, _, rest = dev.rpartition("+")
    if not (visible := os.environ.get(name or "")) or ":" in interface:
        return {}
    if not re.fullmatch(r"\d+(,\d+)*", visible):
        raise Failed(f"{name} is {visible}, but tinygrad's {runtime} driver knows cards only by number. Give numbers")
    return {"DEV": f"{interface}:{visible}+{rest}"}


def open_all(tiny: Any, runtime: str, setup: Setup) -> list[Any]:
    """The first becomes the default, on which ONNX ops make their own tensors."""
    if setup.kind != "cpu":
        if runtime in ("CUDA", "HIP", "METAL"):
            gpu_drivers.find(setup, "tinygrad")
        try:
            first = tiny.Device[runtime]
        except Exception as error:  # each runtime has its own way to say that its library or its card is missing
            raise gpu_drivers.missing(setup.kind, "tinygrad", error) from error
        if setup.indices.stop > first.count():
            raise absent(setup.device, setup.shard, first.count(), "tinygrad")
    devices = [tiny.Device[f"{runtime}:{index}"] for index in setup.indices]
    if setup.indices.start:
        tiny.helpers.DEV.value = [tiny.helpers.Target(devices[0].device), *tiny.helpers.DEV.value]
    return devices


def describe(device: Any, setup: Setup, notes: list[str]) -> Device | None:
    runtime, chip = device.device.partition(":")[0], versions.chip_of(device)
    if runtime == EMULATOR:
        notes.append("the kernels run on tinygrad's emulator, so the times are the emulator's and not a chip's")
        return Device(f"tinygrad's emulator of {chip or 'a plain device'}", is_emulated=True)
    if runtime == "CPU":
        return sharding.virtual(setup, notes) if setup.shard > 1 else None
    if runtime == "CL":
        return _opencl(device, notes)
    if runtime not in ("NV", "AMD"):
        return gpu_drivers.find(setup, "tinygrad").device
    # These two bypass the makers' libraries, and so count the cards in an order of their own.
    link = device.iface
    if hasattr(link, "gpu_uuid"):
        return Device(f"NVIDIA {chip}", gpu_drivers.nvidia_uuid(bytes(link.gpu_uuid.uuid)))
    if hasattr(link, "dev_sysfs_path"):
        return Device(f"AMD {chip}", pci_bus_id=os.path.basename(os.path.realpath(link.dev_sysfs_path)))
    return Device(f"{'NVIDIA' if runtime == 'NV' else 'AMD'} {chip}")


def _opencl(device: Any, notes: list[str]) -> Device:
    cl = importlib.import_module("tinygrad.runtime.autogen.opencl")
    kind, place = ctypes.c_uint64(), (ctypes.c_uint32 * 4)()
    cl.clGetDeviceInfo(device.cl_dev, cl.CL_DEVICE_TYPE, ctypes.sizeof(kind), ctypes.byref(kind), None)
    if kind.value & cl.CL_DEVICE_TYPE_CPU:
        notes.append("this OpenCL device is software on the CPU, so the times are not a GPU's")
        return Device(device.device_name, is_emulated=True)
    status = cl.clGetDeviceInfo(device.cl_dev, _CL_DEVICE_PCI_BUS_INFO_KHR, ctypes.sizeof(place), place, None)
    return Device(device.device_name, pci_bus_id=None if status else "{:04x}:{:02x}:{:02x}.{:x}".format(*place))


def filled(tiny: Any, device: Any, array: Array) -> Any:
    """A realized tensor. On the CPU its buffer is written directly, since scheduling a copy takes milliseconds."""
    if device.device == "CPU":
        with contextlib.suppress(AttributeError, TypeError, AssertionError):  # these are the names in 0.13 and 0.14
            tensor = tiny.Tensor.empty(*array.shape, dtype=array.dtype.name)
            memory = tensor.uop.buffer.ensure_allocated().as_memoryview(force_zero_copy=True)
            np.frombuffer(memory, array.dtype.name).reshape(array.shape)[...] = array
            return tensor
    return tiny.Tensor(array).realize()
