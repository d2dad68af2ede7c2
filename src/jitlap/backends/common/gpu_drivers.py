"""Asks CUDA's or HIP's driver which GPU an index means, for the compilers that do not tell."""

import contextlib
import ctypes
import os
import re
import subprocess
import sys
import uuid
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from jitlap.worker.backend import Setup
from jitlap.worker.devices import Device, absent
from jitlap.worker.errors import Unavailable

MEND = {
    "cuda": "Check that nvidia-smi lists the GPU, and that CUDA_VISIBLE_DEVICES does not hide it",
    "rocm": "Check that rocminfo lists the GPU, and that ROCR_VISIBLE_DEVICES does not hide it",
    "metal": "Use a Mac with Apple silicon",
    "vulkan": "Install the GPU's Vulkan driver, or a software one: sudo apt-get install libvulkan1 mesa-vulkan-drivers",
    "opencl": "Install the GPU's OpenCL driver, or a software one: sudo apt-get install pocl-opencl-icd",
}

_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
_TEXT = 256
_PROPERTIES = 8192  # several times the size of hipDeviceProp_t


class DriverGpu(NamedTuple):
    device: Device
    chip: str | None  # such as sm_80 or gfx90a


def missing(kind: str, compiler: str, cause: object = None) -> Unavailable:
    detail = f" ({' '.join(str(cause).split())[:160]})" if cause else ""
    return Unavailable(f"{compiler} finds no {kind} device{detail}. {MEND[kind]}")


def installed_cuda() -> int | None:
    """The release of CUDA for which this environment has NVIDIA's wheels."""
    return next((own for own in (12, 13) if any(metadata.distributions(name=f"nvidia-cudnn-cu{own}"))), None)


def how_to_install(package: str, cuda: int | None) -> str:
    """`cuda` is the release that it brings. The wheels of two releases overwrite each other's cuDNN and NCCL."""
    if cuda and (here := installed_cuda()) not in (None, cuda):
        return f"Give it an environment of its own with --set 'pip={package}', since this one is for CUDA {here}"
    return f"Install {package} in its place, or set python to an environment that has it"


def find(setup: Setup, compiler: str) -> DriverGpu:
    """The first of the case's GPUs, if all are there."""
    gpus = {"cuda": cuda, "rocm": hip, "metal": metal}[setup.kind]()
    if not gpus:
        raise missing(setup.kind, compiler)
    if setup.indices.stop > len(gpus):
        raise absent(setup.device, setup.shard, len(gpus), compiler)
    return gpus[setup.indices.start]


def cuda() -> list[DriverGpu]:
    driver, count = _library("libcuda.so.1"), ctypes.c_int()
    if driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    gpus = []
    for index in range(count.value):
        handle, major, minor, identity = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(16)
        driver.cuDeviceGet(ctypes.byref(handle), index)
        driver.cuDeviceGetAttribute(ctypes.byref(major), _MAJOR, handle)
        driver.cuDeviceGetAttribute(ctypes.byref(minor), _MINOR, handle)
        is_known = driver.cuDeviceGetUuid(identity, handle) == 0
        device = Device(
            _text(driver.cuDeviceGetName, handle) or "NVIDIA GPU",
            nvidia_uuid(identity.raw) if is_known else None,
            _text(driver.cuDeviceGetPCIBusId, handle),
        )
        gpus.append(DriverGpu(device, f"sm_{major.value}{minor.value}"))
    return gpus


def hip() -> list[DriverGpu]:
    name, count = "libamdhip64.so", ctypes.c_int()
    driver = _library(*loaded(name), name, f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/lib/{name}")
    if driver is None or driver.hipGetDeviceCount(ctypes.byref(count)):
        return []
    gpus = []
    for index in range(count.value):
        # The structure's layout differs between releases, so its gcnArchName is found by what it holds.
        driver.hipGetDeviceProperties(properties := ctypes.create_string_buffer(_PROPERTIES), index)
        chip = re.search(rb"gfx[0-9a-f]{3,4}", properties.raw)
        device = Device(
            _text(driver.hipDeviceGetName, index) or "AMD GPU", None, _text(driver.hipDeviceGetPCIBusId, index)
        )
        gpus.append(DriverGpu(device, chip[0].decode() if chip else None))
    return gpus


def metal() -> list[DriverGpu]:
    """Apple's GPU is part of its CPU's chip, and has its name."""
    if sys.platform != "darwin":
        return []
    name = subprocess.run(["sysctl", "-n", "machdep.cpu.brand_string"], capture_output=True, text=True).stdout.strip()
    return [DriverGpu(Device(name), None)] if name.startswith("Apple") else []


def nvidia_uuid(raw: bytes) -> str:
    """As NVML spells it."""
    return f"GPU-{uuid.UUID(bytes=raw)}"


def _library(*names: str) -> Any:
    for name in names:
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name)
    return None


def loaded(name: str) -> list[str]:
    """A compiler may bring its own copy of a library, and two copies in one process clash."""
    maps = Path("/proc/self/maps")
    return re.findall(rf"/\S*/{re.escape(name)}\S*", maps.read_text())[:1] if maps.exists() else []


def _text(function: Any, device: object) -> str | None:
    text = ctypes.create_string_buffer(_TEXT)
    return None if function(text, _TEXT, device) else text.value.decode(errors="replace")
