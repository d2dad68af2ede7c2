"""Lists the machine's GPUs without importing a framework."""

import contextlib
import json
import platform
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pynvml

from jitlap.host.limits import read_or_empty
from jitlap.record.machine import Gpu

KINDS = {"nvidia": "cuda", "amd": "rocm", "apple": "metal"}
"""The device of each vendor's GPUs."""


def gpus() -> list[Gpu]:
    return _apple() if sys.platform == "darwin" else [*nvidia(), *amd(Path("/sys"))]


def nvidia() -> list[Gpu]:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return []
    cards = []
    with contextlib.suppress(pynvml.NVMLError):
        for index in range(pynvml.nvmlDeviceGetCount()):
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            gpu = Gpu(
                vendor="nvidia", name=pynvml.nvmlDeviceGetName(handle), driver=pynvml.nvmlSystemGetDriverVersion()
            )
            cards.append(gpu)
            with contextlib.suppress(pynvml.NVMLError):  # some cards and drivers do not tell
                major, minor = pynvml.nvmlDeviceGetCudaComputeCapability(handle)
                gpu.architecture = f"sm_{major}{minor}"
                # NVML counts CUDA cores. The CUDA programming guide gives their number per multiprocessor.
                per_unit = 64 if major == 7 or (major, minor) in ((6, 0), (8, 0)) else 128
                gpu.compute_units = pynvml.nvmlDeviceGetNumGpuCores(handle) // per_unit
            with contextlib.suppress(pynvml.NVMLError):
                gpu.memory = pynvml.nvmlDeviceGetMemoryInfo(handle).total
    pynvml.nvmlShutdown()
    return cards


def amd(sysfs: Path) -> list[Gpu]:
    """From the topology that the kernel's compute driver publishes."""
    cards = []
    for _, node in kfd_nodes(sysfs):
        if not node.get("simd_count"):  # a CPU
            continue
        version = node.get("gfx_target_version", 0)
        architecture = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}" if version else None
        device = sysfs / f"class/drm/renderD{node.get('drm_render_minor')}/device"
        memory = read_or_empty(device / "mem_info_vram_total")
        cards.append(
            Gpu(
                vendor="amd",
                name=read_or_empty(device / "product_name") or f"AMD {architecture or 'GPU'}",
                architecture=architecture,
                compute_units=node["simd_count"] // node["simd_per_cu"] if node.get("simd_per_cu") else None,
                memory=int(memory) if memory.isdigit() else None,
                driver=read_or_empty(sysfs / "module/amdgpu/version") or platform.release(),
            )
        )
    return cards


def kfd_nodes(sysfs: Path) -> Iterator[tuple[Path, dict[str, int]]]:
    """Each one's folder and properties."""
    for path in sorted(sysfs.glob("class/kfd/kfd/topology/nodes/*/properties"), key=lambda path: int(path.parent.name)):
        words = read_or_empty(path).split()
        pairs = zip(words[::2], words[1::2], strict=False)
        yield path.parent, {name: int(value) for name, value in pairs if value.isdigit()}


def _apple() -> list[Gpu]:
    try:
        done = subprocess.run(["system_profiler", "-json", "SPDisplaysDataType"], capture_output=True, timeout=20)
        cards = json.loads(done.stdout)["SPDisplaysDataType"]
    except (OSError, subprocess.TimeoutExpired, ValueError, KeyError):
        return []
    return [
        Gpu(
            vendor="apple",
            name=card.get("sppci_model", "GPU"),
            architecture=card.get("spdisplays_mtlgpufamilysupport", "").removeprefix("spdisplays_") or None,
            compute_units=int(cores) if (cores := str(card.get("sppci_cores"))).isdigit() else None,
            driver=f"macOS {platform.mac_ver()[0]}",
        )
        for card in cards
    ]
