"""A GPU's clocks, heat and other users, from a made-up sysfs folder and a stand-in for NVML."""

import struct
import threading
from types import SimpleNamespace

import pynvml
import pytest

from jitlap.host.gpu_meter import GpuMeter, identify
from jitlap.record.result import DeviceInfo

WORKER = 41


def amd_card(user, address, node, megahertz, status):
    card = f"bus/pci/devices/{address}"
    for name, value in {"freq1": megahertz * 10**6, "freq2": 16 * 10**8, "temp1": 55000, "temp2": 71500}.items():
        user.write(f"{card}/hwmon/hwmon{node}/{name}_input", f"{value}\n")
    (user.folder / card / "driver").symlink_to("../../drivers/amdgpu")
    (user.folder / card / "gpu_metrics").write_bytes(struct.pack("<HBB108xQ", 120, 1, 3, status))
    topology = f"class/kfd/kfd/topology/nodes/{node}"
    user.write(f"{topology}/properties", f"simd_count 416\ndomain 0\nlocation_id {int(address[5:7], 16) << 8}\n")
    user.write(f"{topology}/gpu_id", f"{node}00\n")


def test_an_amd_gpu_is_found_by_its_address(user):
    amd_card(user, "0000:03:00.0", 1, 800, 0)
    amd_card(user, "0000:c1:00.0", 2, 1700, 1 << 36 | 1)
    for pid, held in {WORKER: (0, 5000), 42: (0, 7), 43: (9, 0), 44: (9, 0)}.items():
        for node, size in enumerate(held, 1):
            user.write(f"class/kfd/kfd/proc/{pid}/vram_{node}00", f"{size}\n")
    meter = GpuMeter(DeviceInfo(name="MI210", pci_bus_id="00000000:C1:00.0"), WORKER, user.folder)
    assert meter.stop().model_dump() == {
        "core_clock": (1.7e9, 1.7e9),
        "memory_clock": (1.6e9, 1.6e9),
        "temperature": 71.5,
        "throttling": ["power", "temperature"],
        "other_processes": 1,
    }
    assert meter.memory == 5000


@pytest.mark.parametrize("table", [b"", struct.pack("<HBB108xQ", 120, 1, 5, 1), b"x\0\1\3" + b"\xff" * 116])
def test_throttling_that_amd_does_not_tell_is_unknown_and_not_absent(user, table):
    amd_card(user, "0000:03:00.0", 1, 800, 0)
    (user.folder / "bus/pci/devices/0000:03:00.0/gpu_metrics").write_bytes(table)
    found = GpuMeter(DeviceInfo(name="MI300", pci_bus_id="0000:03:00.0"), WORKER, user.folder).stop()
    assert (found.core_clock, found.throttling) == ((8e8, 8e8), None)


@pytest.fixture
def nvml(monkeypatch):
    """Two GPUs, of which the second slows down after its first reading."""
    state = SimpleNamespace(users=0, readings=0, slowed=threading.Event())

    def look_up(key):
        if key not in (handles := {"GPU-a": 0, "GPU-b": 1, "0000:02:00.0": 1}):
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_FOUND)
        return handles[key]

    def clock(handle, kind):
        return 2600 if kind == pynvml.NVML_CLOCK_MEM else [300, 1400 if state.readings else 1980][handle]

    def temperature(handle, sensor):
        state.readings += 1
        if state.readings > 1:
            state.slowed.set()
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    def reasons(handle):
        is_capped = handle and state.readings
        return pynvml.nvmlClocksThrottleReasonSwPowerCap if is_capped else pynvml.nvmlClocksThrottleReasonGpuIdle

    processes = [SimpleNamespace(pid=WORKER, usedGpuMemory=900), SimpleNamespace(pid=7, usedGpuMemory=None)]
    for name, function in {
        "Init": lambda: setattr(state, "users", state.users + 1),
        "Shutdown": lambda: setattr(state, "users", state.users - 1),
        "DeviceGetHandleByUUID": look_up,
        "DeviceGetHandleByPciBusId": look_up,
        "DeviceGetClockInfo": clock,
        "DeviceGetTemperatureV": temperature,
        "DeviceGetCurrentClocksEventReasons": reasons,
        "DeviceGetCount": lambda: 2,
        "DeviceGetHandleByIndex": int,
        "DeviceGetComputeRunningProcesses": lambda handle: processes[: handle + 1],
        "DeviceGetGraphicsRunningProcesses": lambda handle: processes[:1],
    }.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", function)
    for removed in ("GetTemperature", "GetCurrentClocksThrottleReasons"):
        monkeypatch.delattr(pynvml, f"nvmlDevice{removed}", raising=False)
    return state


@pytest.mark.parametrize("identity", [{"uuid": "GPU-b"}, {"uuid": "MIG-b", "pci_bus_id": "0000:02:00.0"}])
def test_an_nvidia_gpu_is_watched_until_the_meter_stops(nvml, tmp_path, identity):
    meter = GpuMeter(DeviceInfo(name="H100", **identity), WORKER, tmp_path)
    assert nvml.slowed.wait(60)
    assert meter.stop().model_dump() == {
        "core_clock": (1.4e9, 1.98e9),
        "memory_clock": (2.6e9, 2.6e9),
        "temperature": None,
        "throttling": ["power"],
        "other_processes": 1,
    }
    assert meter.stop() is not None
    assert (meter.memory, nvml.users) == (900, 0)


def test_an_idle_gpu_is_not_throttled_and_a_worker_in_a_container_is_no_other_process(nvml, tmp_path):
    meter = GpuMeter(DeviceInfo(name="H100", uuid="GPU-a"), None, tmp_path)
    found = meter.stop()
    assert (found.throttling, found.other_processes, meter.memory) == ([], 0, None)


@pytest.mark.parametrize("device", [None, DeviceInfo(name="x", uuid="GPU-c"), DeviceInfo(name="x", is_emulated=True)])
def test_no_other_gpu_stands_in_for_one_that_is_not_found(nvml, tmp_path, device):
    assert GpuMeter(device, WORKER, tmp_path).stop() is None
    assert nvml.users == 0


def test_a_worker_in_a_container_is_the_one_process_that_has_appeared(nvml):
    assert identify(None, frozenset({7})) == identify(3, frozenset({7})) == identify(WORKER, frozenset()) == WORKER
    assert identify(None, frozenset()) is None
    assert nvml.users == 0
