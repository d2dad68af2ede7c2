"""Each compiler's bare matrix product, in its own words, with one thread and nothing from jitlap.

    python gemm_by_hand.py BACKEND M,N,K [M,N,K ...]

For each shape it prints the seconds of compiling with the first call, and those of the second call. Then, for each
count on stdin, it makes that many calls of the last shape and prints their times.
"""

import json
import os
import shutil
import sys
import tempfile
import time

scratch = tempfile.TemporaryDirectory()
os.environ |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "PJRT_NPROC": "1"}
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "CI": "true", "JAX_PLATFORMS": "cpu", "TMPDIR": scratch.name}
tempfile.tempdir = None

import numpy as np  # noqa: E402


def onnx_model(a, b):
    import onnx

    (m, k), n = a.shape, b.shape[1]
    text = f"main (float[{m},{k}] a, float[{k},{n}] b) => (float[{m},{n}] c) {{c = MatMul(a, b)}}"
    return onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 20]> {text}')


def eager(wrap=lambda function: function):
    import torch

    torch.set_grad_enabled(False)

    def make(a, b):
        function, a, b = wrap(eval("lambda a, b: a @ b")), torch.tensor(a), torch.tensor(b)  # Dynamo keys on the code
        return lambda: function(a, b)

    return make


def inductor():
    import torch._inductor.config

    return eager(lambda function: torch.compile(function, dynamic=False))


def onnxruntime():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1

    def make(a, b):
        session = onnxruntime.InferenceSession(onnx_model(a, b).SerializeToString(), options)
        return lambda: session.run(None, {"a": a, "b": b})

    return make


def openvino():
    import openvino

    core = openvino.Core()
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}

    def make(a, b):
        model = core.read_model(onnx_model(a, b).SerializeToString())
        request = core.compile_model(model, "CPU", config).create_infer_request()
        for index, array in enumerate((a, b)):
            request.set_input_tensor(index, openvino.Tensor(array))
        return lambda: request.infer(share_outputs=True)

    return make


def jax():
    import jax

    jax.devices()

    def make(a, b):
        function, a, b = jax.jit(jax.numpy.matmul), jax.device_put(a), jax.device_put(b)
        return lambda: function(a, b).block_until_ready()

    return make


def tensorflow():
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    tf.config.threading.set_inter_op_parallelism_threads(1)

    def make(a, b):
        function = tf.function(lambda a, b: a @ b, jit_compile=True, autograph=False)
        a, b = tf.constant(a), tf.constant(b)
        return lambda: function(a, b)

    return make


def xla():
    import jax
    from jaxlib import _jax as native

    (device,) = jax.devices()

    def make(a, b):
        left, right, out = (f"tensor<{m}x{n}xf32>" for m, n in (a.shape, b.shape, (len(a), b.shape[1])))
        code = f"""func.func @main(%a: {left}, %b: {right}) -> {out} {{
            %c = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0] : ({left}, {right}) -> {out}
            return %c : {out} }}"""
        executable = device.client.compile_and_load(code, native.DeviceList((device,)), native.CompileOptions())
        inputs = jax.device_put([a, b])
        return lambda: executable.execute(inputs)[0].block_until_ready()

    return make


def iree():
    import iree.compiler
    import iree.runtime as runtime
    from iree.compiler.extras.onnx_importer import ModelInfo, NodeImporter
    from iree.compiler.ir import Context

    flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O2", "--iree-opt-data-tiling"]
    runtime.flags.parse_flags("--task_topology_max_group_count=1")
    config = runtime.Config("local-task")

    def make(a, b):
        info = ModelInfo(onnx_model(a, b))
        module = info.create_module(context=Context()).operation
        NodeImporter.define_function(info.main_graph, module).import_all()
        binary = iree.compiler.compile_str(str(module), target_backends=["llvm-cpu"], extra_args=flags)
        function = runtime.load_vm_module(runtime.VmModule.copy_buffer(config.vm_instance, binary), config).main
        a, b = runtime.asdevicearray(config.device, a), runtime.asdevicearray(config.device, b)
        return lambda: function(a, b)

    return make


def tinygrad():
    clang = next(name for name in (*(f"clang-{major}" for major in range(30, 13, -1)), "clang") if shutil.which(name))
    os.environ |= {"DEV": "CPU", "CC": clang, "NUM_CPU_THREADS": "1", "CACHEDB": f"{scratch.name}/cache.db"}
    from tinygrad import Device, Tensor, TinyJit

    Device["CPU"]  # which compiles tinygrad's own runtime

    def make(a, b):
        function = TinyJit(lambda a, b: (a @ b).realize())
        a, b = Tensor(a).clone().realize(), Tensor(b).clone().realize()
        return lambda: (function(a, b), Device["CPU"].synchronize())

    return make


make, random, compile_times = globals()[sys.argv[1]](), np.random.default_rng(0), []
for m, n, k in (map(int, shape.split(",")) for shape in sys.argv[2:]):
    matrices = random.standard_normal((m, k), np.float32), random.standard_normal((k, n), np.float32)
    start = time.perf_counter()
    (call := make(*matrices))()
    first = time.perf_counter()
    call()
    compile_times.append([first - start, time.perf_counter() - first])
print(json.dumps(compile_times), flush=True)
for line in sys.stdin:
    times = []
    for _ in range(int(line)):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    print(json.dumps(times), flush=True)
