"""The greedy decode loop that an engineer would write without jitlap, on one thread.

    BY_HAND_CACHE=FOLDER python decode_by_hand.py BACKEND MODEL BUNDLE

PyTorch runs transformers' own model and caches. The others take the bundle's graph of one step, at fixed shapes and
with the settings that are fastest for a single graph. It prints the tokens of one text. Then, for each count on stdin,
it generates that many tokens and prints their times.
"""

import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

os.environ |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "CI": "true"}

import numpy as np

backend, name, bundle = sys.argv[1], sys.argv[2], Path(sys.argv[3])
manifest = json.loads((bundle / "bundle.json").read_text())
graph, prompt = str(bundle / "onnx" / "decode.onnx"), np.load(bundle / "inputs" / "prefill-0.npy")
_, *empty = (np.load(bundle / "inputs" / f"decode-{i}.npy") for i in range(len(manifest["stages"][1]["inputs"])))
kept = os.environ["BY_HAND_CACHE"]


def eager():
    import torch
    import transformers

    model = transformers.AutoModelForCausalLM.from_pretrained(name, local_files_only=True, dtype=torch.float32)
    decode = torch.compile(model, dynamic=False) if backend == "inductor" else model
    static = transformers.StaticCache(model.config, empty[1].shape[2])
    torch.set_grad_enabled(False)

    def generate():
        static.reset()
        cache = static if backend == "inductor" else transformers.DynamicCache()
        token = model(torch.tensor(prompt), past_key_values=cache).logits[:, -1:].argmax(-1)
        while True:
            yield token.item()
            token = decode(token, past_key_values=cache).logits.argmax(-1)

    if backend == "eager":
        return torch.inference_mode()(generate)
    return generate


def inductor():
    os.environ |= {"TORCHINDUCTOR_FREEZING": "1", "TORCHINDUCTOR_CACHE_DIR": f"{kept}/inductor"}
    return eager()


def stepping(step, upload=lambda array: array, download=np.asarray):
    """`step` takes the token, the position and the cache, and returns the logits and then all those."""

    def generate():
        state = list(map(upload, empty))
        for word in prompt.T:
            _, token, *state = step(upload(word[None]), *state)
        while True:
            yield download(token).item()
            _, token, *state = step(token, *state)

    return generate


def onnxruntime():
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options)
    names = [value.name for value in session.get_inputs()]
    return stepping(lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True))))


def openvino():
    import openvino

    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    model = openvino.Core().compile_model(graph, "CPU", config)
    requests = itertools.cycle([model.create_infer_request() for _ in range(2)])
    return stepping(lambda *inputs: next(requests).infer(inputs, share_inputs=True, share_outputs=True).to_tuple())


def jax():
    os.environ |= {"PJRT_NPROC": "1", "JAX_PLATFORMS": "cpu"}
    import jax

    used = json.loads((bundle / "stablehlo" / "export.json").read_text())["weights"]["decode"]
    weights = [jax.device_put(np.load(bundle / "weights" / f"{index}.npy")) for index in used]
    exported = jax.export.deserialize(bytearray((bundle / "stablehlo" / "decode.stablehlo").read_bytes()))
    step = jax.jit(exported.call, donate_argnums=range(len(weights) + 2, len(exported.in_avals)))
    return stepping(lambda *inputs: step(*weights, *inputs), jax.numpy.array)


def iree():
    import iree.compiler
    import iree.runtime as runtime

    source, binary = f"{kept}/m.mlir", f"{kept}/m.vmfb"
    if not os.path.exists(binary):
        subprocess.run([sys.executable, "-m", "iree.compiler.tools.import_onnx", graph, "-o", source], check=True)
        flags = "llvmcpu-target-cpu=host opt-level=O2 global-opt-data-tiling llvmcpu-stack-allocation-limit=1048576"
        flags = [f"--iree-{flag}" for flag in flags.split()]
        iree.compiler.compile_file(source, output_file=binary, target_backends=["llvm-cpu"], extra_args=flags)
    runtime.flags.parse_flags("--task_topology_max_group_count=1", "--task_worker_stack_size=2097152")
    config = runtime.Config("local-task")
    step = runtime.load_vm_module(runtime.VmModule.mmap(config.vm_instance, binary), config).main_graph
    return stepping(step, lambda array: runtime.asdevicearray(config.device, array), lambda token: token.to_host())


def tinygrad():
    clang = next(name for name in (*(f"clang-{major}" for major in range(30, 13, -1)), "clang") if shutil.which(name))
    os.environ |= {"DEV": "CPU", "CC": clang, "NUM_CPU_THREADS": "1", "CACHEDB": f"{kept}/cache.db"}
    from tinygrad import Tensor, TinyJit
    from tinygrad.nn.onnx import OnnxRunner

    runner = OnnxRunner(graph).to("CPU")
    for value in runner.graph_values.values():
        if isinstance(value, Tensor):
            value.realize()

    @TinyJit
    def in_place(*inputs):
        _, *state = runner(dict(zip(runner.graph_inputs, inputs, strict=True))).values()
        Tensor.realize(*(state := [new.contiguous() for new in state]))
        Tensor.realize(*(old.assign(new) for old, new in zip(inputs, state, strict=True)))

    return stepping(lambda *inputs: (in_place(*inputs), *inputs), lambda x: Tensor(x).clone().realize(), lambda x: x)


def timed_tokens():
    while True:
        text = generate()
        next(text)
        for _ in range(length - 1):
            start = time.perf_counter()
            next(text)
            yield time.perf_counter() - start


generate, length = globals()[backend](), manifest["driver_options"]["tokens"]
print(json.dumps(list(itertools.islice(generate(), length))), flush=True)
times = timed_tokens()
for line in sys.stdin:
    print(json.dumps(list(itertools.islice(times, int(line)))), flush=True)
