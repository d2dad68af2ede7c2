"""IREE's devices: the driver that runs on each, and the flags that compile for it."""

import re
import struct
from typing import Any, NamedTuple

import iree.runtime as runtime
import numpy as np

from jitlap.backends.common import gpu_drivers
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Setup
from jitlap.worker.devices import Device, absent
from jitlap.worker.errors import Unsupported

DRIVERS = {"cpu": "local-task", "cuda": "cuda", "rocm": "hip", "metal": "metal", "vulkan": "vulkan"}

_TARGETS = {"rocm": r"gfx|mi\d", "cuda": r"sm_", "vulkan": r"rdna|valhall|adreno|ampere|turing|pascal"}
_NEWEST_CUDA = 89  # in 3.14. The driver compiles its PTX for any later chip
_NVIDIA = "0x10de"
_ARITHMETIC, _SHUFFLE = 0x4, 0x10  # VK_SUBGROUP_FEATURE_*_BIT


class OpenGpu(NamedTuple):
    device: Any
    uri: str  # as IREE's tools name it
    described: Device
    flags: dict[str, object]


def target_flags(target: str, kind: str = "") -> dict[str, object]:
    """A family of GPUs, such as rdna3, is a target of the Vulkan backend, which also takes the others' chips."""
    own = next((name for name, form in _TARGETS.items() if re.match(form, target)), None)
    if own is None and kind != "vulkan":
        raise Unsupported(
            f"IREE has no target {target}. It takes those like gfx90a (HIP), sm_80 (CUDA) and rdna3 (Vulkan)"
        )
    if kind not in ("", own, "vulkan"):
        raise Unsupported(f"code for {target} runs on {own}, not on {kind}. Change device or target")
    kind = kind or str(own)
    return {"iree-hal-target-device": DRIVERS[kind], f"iree-{kind}-target": target, "iree-opt-level": "O2"}


def open_gpu(setup: Setup, notes: list[str]) -> OpenGpu:
    name, flags = DRIVERS[setup.kind], target_flags(setup.target, setup.kind) if setup.target else None
    try:
        driver = runtime.get_driver(name)
        listed = driver.query_available_devices()
    except (RuntimeError, ValueError) as error:
        raise gpu_drivers.missing(setup.kind, "IREE", re.sub(r".*?[A-Z_]{5,}; ", "", str(error), count=1)) from error
    if not listed:
        raise gpu_drivers.missing(setup.kind, "IREE")
    if setup.indices.stop > len(listed):
        raise absent(setup.device, setup.shard, len(listed), "IREE")
    chosen = listed[setup.indices.start]
    if setup.kind == "vulkan":
        facts = dict(re.findall(r"^(\w+): (.*)", driver.dump_device_info(chosen["device_id"]), re.MULTILINE))
        described, flags = _describe_vulkan(chosen["name"], facts, notes), flags or _vulkan_flags(facts)
    else:
        described, chip = gpu_drivers.find(setup, "IREE")
        flags = flags or _chip_flags(setup.kind, chip)
    return OpenGpu(driver.create_device(chosen), f"{name}://{chosen['path']}", described, flags)


def read(device: Any, tensor: Any) -> Array:
    """In 3.14, `to_host` has Vulkan write to NumPy's memory, which lacks the alignment that the driver needs."""
    source = tensor._buffer_view.get_buffer()
    if not source.byte_length():
        return np.empty(tensor.shape, tensor.dtype)
    staging = device.allocator.allocate_buffer(
        memory_type=int(runtime.MemoryType.HOST_LOCAL | runtime.MemoryType.DEVICE_VISIBLE),
        allowed_usage=int(runtime.BufferUsage.TRANSFER_TARGET | runtime.BufferUsage.MAPPING_SCOPED),
        allocation_size=source.byte_length(),
    )
    progress = device.create_semaphore(0)
    before, after = (runtime.HalFence.create_at(progress, value) for value in (0, 1))
    device.queue_copy(source, staging, wait_semaphores=before, signal_semaphores=after)
    after.wait()
    stored = runtime.HalElementType.map_to_dtype(tensor._buffer_view.element_type)
    return np.array(staging.map().asarray(tensor.shape, stored), tensor.dtype)


def _chip_flags(kind: str, chip: str | None) -> dict[str, object]:
    if kind == "metal":  # the system compiles the source as it loads it, so Xcode is not needed
        return {"iree-hal-target-device": "metal", "iree-metal-compile-to-metallib": False, "iree-opt-level": "O2"}
    if chip is None:
        raise Unsupported("the driver does not tell which chip this GPU has. Set target, as in target=gfx90a")
    return target_flags(f"sm_{min(int(chip[3:]), _NEWEST_CUDA)}" if kind == "cuda" else chip, kind)


def _vulkan_flags(facts: dict[str, str]) -> dict[str, object]:
    """IREE's default is a phone with only 32-bit types. This one has the device's, and any desktop's limits."""
    has = {name for name, value in re.findall(r"(\w+)=(\w+)", facts.get("features", "")) if value == "yes"}
    group = {name: int(value, 0) for name, value in re.findall(r"(\w+)=(\d\w*)", facts.get("subgroup", ""))}
    if not has or "size" not in group:  # older runtimes do not tell
        return {"iree-hal-target-device": "vulkan", "iree-opt-level": "O2"}
    compute = ["fp32", "fp16"] if "shaderFloat16" in has else ["fp32"]
    compute += ["int64", "int32", "int16"]
    if "shaderInt8" in has:
        compute.append("int8")
    storage = ["b64", "b32", *(f"b{bits}" for bits in (16, 8) if f"storageBuffer{bits}BitAccess" in has)]
    is_fixed = group.get("minSubgroupSize") == group.get("maxSubgroupSize")
    shuffles = is_fixed and group.get("operations", 0) & (_ARITHMETIC | _SHUFFLE) == _ARITHMETIC | _SHUFFLE
    limits = (
        f"compute = {'|'.join(compute)}, storage = {'|'.join(storage)}, "
        f"subgroup = {'shuffle|arithmetic' if shuffles else 'none'}, subgroup_size_choices = [{group['size']}], "
        "max_workgroup_sizes = [512, 512, 64], max_thread_count_per_workgroup = 512, "
        "max_workgroup_memory_bytes = 32768, max_workgroup_counts = [65535, 65535, 65535]"
    )
    chip = f'#iree_gpu.target<arch = "generic", features = "spirv:v1.6,cap:Shader", wgp = <{limits}>>'
    code = f'#hal.executable.target<"vulkan-spirv", "vulkan-spirv-fb", {{iree_codegen.target_info = {chip}}}>'
    return {"iree-hal-target-device": f'#hal.device.target<"vulkan", [{code}]>', "iree-opt-level": "O2"}


def _describe_vulkan(listed_name: str, facts: dict[str, str], notes: list[str]) -> Device:
    """NVIDIA's UUID is the one that NVML has. Mesa's driver for AMD writes the PCI address into its own."""
    name, raw = facts.get("name", listed_name), bytes.fromhex(facts.get("device_uuid", ""))
    if facts.get("type") == "cpu" or re.search("llvmpipe|SwiftShader", name):
        notes.append("this Vulkan device is software on the CPU, so the times are not a GPU's")
        return Device(name, is_emulated=True)
    if raw and facts.get("vendor_id") == _NVIDIA:
        return Device(name, gpu_drivers.nvidia_uuid(raw))
    if raw and facts.get("driver") == "radv":
        return Device(name, pci_bus_id="{:04x}:{:02x}:{:02x}.{:x}".format(*struct.unpack("=4I", raw)))
    return Device(name)
