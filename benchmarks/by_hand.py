"""What an engineer would write without jitlap: one compiler, one thread, one loop.

    python by_hand.py BACKEND WORKLOAD BUNDLE

It takes only the exported graph, the weights and the input from the bundle. It prints its compile time. Then, for
each count on stdin, it makes that many calls and prints their times.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "CI": "true"}

import numpy as np

backend, workload, bundle = sys.argv[1], sys.argv[2], Path(sys.argv[3])
graph, x = str(bundle / "onnx" / "main.onnx"), np.load(bundle / "inputs" / "main-0.npy")
scratch = tempfile.TemporaryDirectory()


def eager():
    import torch

    if workload == "resnet50":
        from transformers import AutoModelForImageClassification

        model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50", local_files_only=True)
    else:
        layer = torch.nn.TransformerEncoderLayer(128, 4, 512, batch_first=True)
        model = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False).eval()
    tensor = torch.tensor(x)
    with torch.inference_mode():
        yield
        if backend == "inductor":
            model = torch.compile(model, dynamic=False)
        yield lambda: model(tensor)


def inductor():
    os.environ |= {"TORCHINDUCTOR_FREEZING": "1", "TORCHINDUCTOR_CACHE_DIR": scratch.name, "TMPDIR": scratch.name}
    tempfile.tempdir = None
    import torch._inductor.config  # noqa: F401

    return eager()


def onnxruntime():
    import onnxruntime

    yield
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    feed = {session.get_inputs()[0].name: x}
    yield lambda: session.run(None, feed)


def openvino():
    import openvino

    core = openvino.Core()
    yield
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    request = core.compile_model(graph, "CPU", config).create_infer_request()
    request.set_input_tensor(openvino.Tensor(x))
    yield lambda: request.infer(share_outputs=True)


def jax():
    os.environ |= {"PJRT_NPROC": "1", "JAX_PLATFORMS": "cpu"}
    import jax

    jax.devices()
    yield
    used = json.loads((bundle / "stablehlo" / "export.json").read_text())["weights"]["main"]
    arguments = jax.device_put([*(np.load(bundle / "weights" / f"{index}.npy") for index in used), x])
    function = jax.jit(jax.export.deserialize(bytearray((bundle / "stablehlo" / "main.stablehlo").read_bytes())).call)
    yield lambda: function(*arguments)[0].block_until_ready()


def iree():
    import iree.compiler
    import iree.runtime as runtime

    yield
    source, binary = f"{scratch.name}/m.mlir", f"{scratch.name}/m.vmfb"
    subprocess.run([sys.executable, "-m", "iree.compiler.tools.import_onnx", graph, "-o", source], check=True)
    flags = "llvmcpu-target-cpu=host opt-level=O2 opt-data-tiling global-opt-use-im2col-for-convs"
    flags = [f"--iree-{flag}" for flag in (*flags.split(), "llvmcpu-stack-allocation-limit=1048576")]
    iree.compiler.compile_file(source, output_file=binary, target_backends=["llvm-cpu"], extra_args=flags)
    runtime.flags.parse_flags("--task_topology_max_group_count=1", "--task_worker_stack_size=2097152")
    config = runtime.Config("local-task")
    function = runtime.load_vm_module(runtime.VmModule.mmap(config.vm_instance, binary), config).main_graph
    tensor = runtime.asdevicearray(config.device, x)
    yield lambda: function(tensor)


def tinygrad():
    clang = next(name for name in (*(f"clang-{major}" for major in range(30, 13, -1)), "clang") if shutil.which(name))
    os.environ |= {"DEV": "CPU", "CC": clang, "NUM_CPU_THREADS": "1", "CACHEDB": f"{scratch.name}/cache.db"}
    from tinygrad import Device, Tensor, TinyJit
    from tinygrad.nn.onnx import OnnxRunner

    Device["CPU"]  # which compiles tinygrad's own runtime. jitlap's compile_time leaves that out too
    yield
    runner = OnnxRunner(graph).to("CPU")
    for value in runner.graph_values.values():
        if isinstance(value, Tensor):
            value.realize()
    (name,) = runner.graph_inputs
    function = TinyJit(lambda tensor: [output.contiguous().realize() for output in runner({name: tensor}).values()])
    tensor = Tensor(x).clone().realize()
    yield lambda: (function(tensor), Device["CPU"].synchronize())


steps = globals()[backend]()  # each yields once when it has imported, and then the call
next(steps)
start = time.perf_counter()
call = next(steps)
call()
print(time.perf_counter() - start, flush=True)
for line in sys.stdin:
    times = []
    for _ in range(int(line)):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    print(json.dumps(times), flush=True)
