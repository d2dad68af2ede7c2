"""The parts of running on a GPU that need none: its export, its way of calling, and reading its profilers."""

import json
from types import SimpleNamespace

import in_process
import numpy as np
import pytest
from backends import INDUCTOR

from jitlap.backends.common import stablehlo
from jitlap.backends.onnxruntime import capture
from jitlap.backends.tensorflow import protos
from jitlap.worker.arrays import BFLOAT16
from jitlap.worker.backend import Setup
from jitlap.worker.errors import Failed, Unavailable, Unsupported


def test_a_gpus_stablehlo_forbids_tf32_unless_it_is_asked_for(user):
    import jax

    built = in_process.bundle(user.folder, "gemm", m=4, n=4, k=4)
    variants = [stablehlo.variant(Setup("cuda:1", "fp32", 1, {"tf32": tf32}, user.folder)) for tf32 in (True, False)]
    user.python(f"""
import os
from jitlap.bundle.builder import Builder
builder = Builder(lambda *_: None)
builder.watch("cache", 2**40)
for variant in {variants}:
    os.mkdir(folder := f"{built.folder}/stablehlo-{{variant}}")
    builder.export("{built.folder}", f"stablehlo-{{variant}}", folder)
""")
    paths = [stablehlo.Export(built, variant, np.asarray).serialized(built.stages[0]) for variant in variants]
    rounded, exact = (jax.export.deserialize(bytearray(path.read_bytes())) for path in paths)
    assert rounded.platforms == exact.platforms == ("cuda",)
    assert ("HIGHEST" in rounded.mlir_module(), "HIGHEST" in exact.mlir_module()) == (False, True)


@pytest.fixture
def pretender(monkeypatch, tmp_path):
    """ONNX Runtime's adapter for cuda:1, with the CPU's memory for the GPU's, and a session that the CPU took."""
    import onnx
    import onnxruntime as ort

    from jitlap.backends.common import gpu_drivers
    from jitlap.backends.onnxruntime.gpu import ASSIGNMENTS, GpuProvider

    monkeypatch.setattr(ort, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(ort, "preload_dlls", lambda: None)
    monkeypatch.setattr(
        gpu_drivers, "cuda", lambda: [gpu_drivers.DriverGpu(name, None) for name in ("first", "second")]
    )
    gpu = GpuProvider(Setup("cuda:1", "fp32", 1, {}, tmp_path), tf32=False)
    assert (gpu.described, gpu.provider[1], gpu.place) == ("second", {"device_id": 1, "use_tf32": 0}, ("cuda", 1))
    gpu.place = ("cpu", 0)
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 20]> g (float[2] x) => (float[2] y) {y = Neg(x)}'
    )
    options = ort.SessionOptions()
    options.add_session_config_entry(ASSIGNMENTS, "1")
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    session.get_input_memory_infos = lambda: [SimpleNamespace(name="Cuda")]
    return gpu, session


def test_onnx_runtime_feeds_state_back_with_no_new_binding(pretender):
    gpu, session = pretender
    run, made = gpu.runner(session, has_state=True), [gpu.upload(np.array([1, 2], np.float32))]
    for step in range(1, 6):
        made += run(["y"], {"x": made[-1]})
        assert [own.numpy().tolist() for own in made[-2:]] == [[1, 2], [-1, -2]][:: 1 if step % 2 else -1]
    assert made[1] is made[3] is made[5]


def test_onnx_runtime_reads_state_afresh_where_binding_copies_it_to_the_cpu(pretender, monkeypatch):
    import onnxruntime as ort

    (gpu, session), bind = pretender, ort.IOBinding.bind_ortvalue_input
    del session.get_input_memory_infos
    monkeypatch.setattr(
        ort.IOBinding, "bind_ortvalue_input", lambda own, name, value: bind(own, name, gpu.upload(copies(value)))
    )
    kept = []

    def copies(value):
        kept.append(value.numpy().copy())
        return kept[-1]

    run, state = gpu.runner(session, has_state=True), gpu.upload(np.float32([0, 0]))
    for step in range(5):
        state.update_inplace(np.float32([step, 1]))
        assert run(["y"], {"x": state})[0].numpy().tolist() == [-step, -1]


@pytest.mark.parametrize("options", [{}, {"provider.enable_cuda_graph": "true"}])
def test_onnx_runtime_sees_new_inputs_also_where_their_addresses_are_fixed(pretender, tmp_path, options):
    gpu = type(pretender[0])(Setup("cuda", "fp32", 1, options, tmp_path), tf32=False)
    gpu.place = ("cpu", 0)
    run = gpu.runner(pretender[1], has_state=False)
    for values in ([1, 2], [3, 4], [1, 2]):
        assert (-run(["y"], {"x": gpu.upload(np.float32(values))})[0].numpy()).tolist() == values


def test_onnx_runtimes_provider_and_its_options_can_be_chosen(pretender, tmp_path, monkeypatch):
    tensorrt, cuda = "TensorrtExecutionProvider", "CUDAExecutionProvider"
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: [tensorrt, cuda])

    def providers(options):
        return type(pretender[0])(Setup("cuda", "fp16", 1, options, tmp_path), tf32=False).providers

    assert providers({"provider.prefer_nhwc": True}) == [(cuda, {"device_id": 0, "use_tf32": 0, "prefer_nhwc": "1"})]
    assert providers({"provider": "tensorrt"})[0] == (tensorrt, {"device_id": 0, "trt_fp16_enable": True})
    with pytest.raises(Failed, match="Did you mean 'tensorrt'"):
        providers({"provider": "tensorrtt"})


def test_an_exported_program_makes_its_tensors_on_the_cases_device():
    import torch

    from jitlap.backends.pytorch import exported, torch_model

    class Counts(torch.nn.Module):
        def forward(self, x):
            return x + torch.arange(3, device=x.device)

    module = exported.Flat(torch.export.export(Counts(), (torch.ones(3),)), [torch.ones(3)])
    torch_model.retarget(module, torch.device("meta"))
    assert module(torch.ones(3, device="meta"))[0].is_meta


@pytest.mark.parametrize("backend", [INDUCTOR])
def test_a_language_models_state_survives_the_calls_that_cuda_graphs_need(regular, backend):
    settings = ("param.size=tiny", "param.tokens=4", "opt.mode=reduce-overhead", "opt.disable=lowerings")
    flags = (word for setting in settings for word in ("--set", setting))
    assert regular.run("-w", "gpt2", "-b", backend, *flags, "--only-time").ok()


def test_a_kernel_counts_once_though_the_profiler_gives_it_to_its_own_events_too():
    from jitlap.backends.pytorch import kernel_clock

    def event(number, durations, *children):
        kernels = [SimpleNamespace(duration=own) for own in durations]
        return SimpleNamespace(id=number, kernels=kernels, cpu_children=children)

    product = event(2, [8, 1], event(2, [8, 1]), event(3, []))
    assert sum(kernel_clock._kernel_times(event(1, [], product, event(3, [4]))).values()) == 13


COUNTED_GPU = """
import torch
import torch._dynamo

allocations = []
torch.cuda.is_initialized = lambda: True
torch.cuda.memory_stats = lambda: {"allocation.all.allocated": len(allocations)}
torch._dynamo.callback_handler.register_start_callback(lambda *_: allocations.append("as Inductor's passes do"))


def build(strays=False):
    model = torch.nn.Linear(8, 8)
    if strays:
        model.register_forward_hook(lambda *_: allocations.append("in forward"))
    return model, (torch.randn(4, 8),)
"""


@pytest.mark.parametrize("backend", [INDUCTOR])
def test_a_case_for_the_cpu_may_touch_a_gpu_as_it_compiles_but_not_as_it_runs(regular, backend):
    regular.write("counted_gpu.py", COUNTED_GPU)
    assert regular.run("-w", "counted_gpu.py:build", "-b", backend, "--only-time").ok()
    result = regular.run("-w", "counted_gpu.py:build", "-b", "eager", "--set", "param.strays=true").result()
    assert result["status"] == "failed" and "moves its work to cuda" in result["reason"]


def test_the_builder_leaves_no_large_half_product_to_pytorchs_plain_loop(user):
    import torch

    built = in_process.bundle(user.folder, "gemm", "fp16", m=1024, n=64, k=1024)
    left, right = (torch.from_numpy(own).float() for own in in_process.inputs(built))
    eager = np.load(built.output(built.tensors / "eager", 0, built.stages[0].outputs[0]))
    assert eager.dtype == np.float16 and np.array_equal(eager, (left @ right).half().numpy())


def test_onnx_runtime_moves_bf16_unchanged(pretender):
    import ctypes

    gpu, words = pretender[0], np.array([0x3F80, 0xC000], np.uint16)
    back = gpu.to_host(gpu.upload(words.view(BFLOAT16)))
    assert ctypes.string_at(back.data_ptr(), back.tensor_size_in_bytes()) == words.tobytes()


def test_onnx_runtimes_fall_back_to_the_cpu_is_refused(pretender):
    gpu, session = pretender
    with pytest.raises(Unavailable, match="could not start its CUDAExecutionProvider"):
        gpu.check(session, [])
    session.get_providers = lambda: ["CUDAExecutionProvider"]
    with pytest.raises(Unsupported, match="whole model on the CPU, not on cuda: Neg"):
        gpu.check(session, [])


def test_onnx_runtimes_device_time_is_that_of_the_warm_kernels(user):
    told = [("Session", "model_run", 0, 50), ("Kernel", "sgemm", 10, 30), ("Session", "model_run", 60, 20)]
    told += [("Node", "mm_kernel_time", 61, 2), ("Kernel", "sgemm", 65, 9)]
    rows = [dict(zip(("cat", "name", "ts", "dur"), row, strict=True), args={"parent_name": "mm"}) for row in told]
    (event,) = capture.gpu_events(user.write("trace.json", json.dumps(rows)))
    assert (event.key, event.seconds) == ("mm", 9e-6)


def test_tensorflows_device_time_is_that_of_the_gpus_streams():
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    space = xplane_pb2.XSpace()
    for place, line, picoseconds in [("/host:CPU", "python", 1), ("/device:GPU:0", "Stream #7(Compute)", 5 * 10**6)]:
        plane = space.planes.add(name=place)
        plane.stat_metadata[1].name, plane.stat_metadata[2].name = "hlo_op", "dot.1"
        plane.lines.add(name=line).events.add(duration_ps=picoseconds).stats.add(metadata_id=1, ref_value=2)
    (event,) = protos.events(space.SerializeToString(), on_gpu=True)
    assert (event.key, event.seconds) == ("dot.1", 5e-6)


ROUGH_GPU = '''
import os, sys, types


class TorchGpu:
    """Computes on the CPU. It errs by $ERROR, and by more with opt.channels_last."""

    device = types.SimpleNamespace(type="cpu")
    upload = staticmethod(lambda tensor: tensor)
    wait = check = seconds = memory = synchronize = staticmethod(lambda *_: None)

    def __init__(self, setup):
        self.error = float(os.environ["ERROR"]) + (5e-5 if setup.options.get("channels_last") else 0)

    def take(self, workload, tf32):
        for stage in workload.stages.values():
            stage.module.register_forward_hook(lambda _, __, output: output * (1 + self.error))

    def describe(self):
        return sys.modules["jitlap.worker.devices"].Device("a rough GPU", is_emulated=True)


sys.modules["jitlap.backends.pytorch.torch_gpu"] = sys.modules[__name__]
'''


@pytest.mark.parametrize(
    ("error", "channels_last", "status"),
    [(5e-5, False, "ok"), (0, True, "wrong"), (3e-4, False, "wrong")],
    ids=["as rough as eager there", "rougher than eager there", "eager is faulty there"],
)
def test_a_gpus_limits_follow_from_eager_on_it_as_far_as_that_is_credible(user, error, channels_last, status):
    site = user.write("site/sitecustomize.py", ROUGH_GPU).parent
    user.write("net.py", "import torch\ndef build(): return torch.nn.Linear(32, 32), (torch.randn(8, 32),)")
    settings = ("device=cuda", f"env.PYTHONPATH={site}", f"env.ERROR={error}", f"opt.channels_last={channels_last}")
    flags = (word for setting in settings for word in ("--set", setting))
    result = user.cold.run("-w", "net.py:build", "-b", "eager", *flags, "--only-time").result()
    assert result["status"] == status, result["reason"]
    (output,) = result["accuracy"]["outputs"]
    assert output["eager_error"] == (pytest.approx(error, rel=0.01) if status == "ok" else pytest.approx(0, abs=1e-6))
    assert any("eager's error on this GPU" in note for note in result["notes"]) == (status == "ok")


@pytest.mark.parametrize(("here", "is_apart"), [(None, False), (12, False), (13, True)])
def test_a_build_for_another_cuda_is_not_advised_into_this_environment(tmp_path, monkeypatch, here, is_apart):
    from jitlap.backends.common import gpu_drivers

    if here:
        (tmp_path / f"nvidia_cudnn_cu{here}-9.dist-info").mkdir()
    monkeypatch.setattr("sys.path", [str(tmp_path)])
    assert gpu_drivers.installed_cuda() == here
    assert ("--set 'pip=tensorflow[and-cuda]'" in gpu_drivers.how_to_install("tensorflow[and-cuda]", 12)) == is_apart
