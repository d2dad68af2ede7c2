"""GPUs as their drivers describe them. No GPU is needed."""

import types

import pynvml

from jitlap.host import gpus


def test_an_amd_gpu_is_read_from_the_kernels_topology(user):
    nodes = "class/kfd/kfd/topology/nodes"
    user.write(f"{nodes}/0/properties", "cpu_cores_count 64\nsimd_count 0\n")
    user.write(f"{nodes}/1/properties", "simd_count 416\nsimd_per_cu 4\ngfx_target_version 90010\ndrm_render_minor 128")
    user.write("class/drm/renderD128/device/product_name", "Instinct MI210\n")
    user.write("module/amdgpu/version", "6.8.5\n")
    (gpu,) = gpus.amd(user.folder)
    assert (gpu.name, gpu.architecture, gpu.compute_units, gpu.driver) == ("Instinct MI210", "gfx90a", 104, "6.8.5")


def test_an_nvidia_gpu_is_read_from_nvml(monkeypatch):
    answers = {
        "nvmlInit": None,
        "nvmlShutdown": None,
        "nvmlDeviceGetCount": 1,
        "nvmlDeviceGetHandleByIndex": 0,
        "nvmlDeviceGetName": "A100",
        "nvmlSystemGetDriverVersion": "550.1",
        "nvmlDeviceGetCudaComputeCapability": (8, 0),
        "nvmlDeviceGetNumGpuCores": 6912,
        "nvmlDeviceGetMemoryInfo": types.SimpleNamespace(total=40 << 30),
    }
    for name, answer in answers.items():
        monkeypatch.setattr(pynvml, name, lambda *_, answer=answer: answer)
    (gpu,) = gpus.nvidia()
    assert (gpu.architecture, gpu.compute_units, gpu.driver, gpu.memory) == ("sm_80", 108, "550.1", 40 << 30)
