"""A small file in each format that jitlap reads, and the results in it: by case, a status and a latency in seconds."""

import json

KERNEL = "*** METAL {:4} {:30} arg  3 mem   0.01 GB tm {}/     9.00ms ({} 40|90     GB/s)\n"
STATS = {"median": 0.002, "ops": 500.0}
SECTION = {"memory": None, "latency": None, "throughput": None}


def _bench(name, time, **more):
    return {"name": name, "iterations": 10, "real_time": time, "cpu_time": time, "time_unit": "us", **more}


def _entry(commit, date, value):
    benches = [{"name": "fib", "value": value, "unit": "ns/iter", "range": "± 3"}]
    return {"commit": {"id": commit}, "date": date, "tool": "cargo", "benches": benches}


def _model(name, metrics):
    told = {"benchmark_name": name, "framework": "ModelFrameworkType.JAX", "data_type": "fp32", "batch_size": 8}
    return {"definition": told | {"compiler": "xla", "device": "gpu", "tags": []}, "metrics": metrics}


def _json(data):
    return json.dumps(data, indent=1, ensure_ascii=False) + "\n"


FILES = {
    "gpt2.log": (
        "using METAL backend\nran model in 900.00 ms\n\nran model in  12.00 ms,  9.00 ms on GPU, 0.25 GOPS, 0.50 GB, "
        "55.00 GB/s\ntotal 13.00 ms\nran model in  10.00 ms\noutput validated\n",
        {"gpt2 tinygrad": ("ok", 0.012)},
    ),
    "llama.log": (
        "enqueue in   2.00 ms\ntotal  20.00 ms, 50.00 tok/s, 700.00 GB/s, param 670.00 GB/s\nCafé\n"
        "ran model in 3.00 ms\ntotal 40.00 ms, 25.00 tok/sec\n",
        {"llama tinygrad": ("unchecked", 0.03)},
    ),
    "sd.log": (
        "step in 400.00 ms, using 4.20 GB\nstep in 420.00 ms, using 4.20 GB\noutput validated with distance=0.0001\n",
        {"stable_diffusion tinygrad": ("ok", 0.41)},
    ),
    "training.log": (
        "  0   30.00 ms run,    2.00 ms python,   28.00 ms AMD * 6, 1190.50 loss, 0.000040 LR, 3.50 GB used,  "
        "9000.00 GFLOPS,    270.00 GOPS\nValueError: eval_acc_pct=80.5 < 93.3\n"
        "loss:   0.10 test_accuracy: 98.10%: 100%|####| 70/70 [00:07<00:00, 10.00it/s]\ntest_acc=98.1 >= 97.3\n",
        {"cifar tinygrad": ("wrong", None), "mnist tinygrad": ("ok", 0.1)},
    ),
    "kernels.log": (
        KERNEL.format(1, "r_4_8", "   500.00us", "     12 GFLOPS  ")
        + KERNEL.format(2, "copy    4.00 KB,   METAL <- NPY", "    20.00ms", "      0 GFLOPS  ")
        + KERNEL.format(3, "r_4_8", "    11.50ms", "    120 TFLOPS  "),
        {
            "r_4_8 tinygrad METAL": ("unchecked", 0.006),
            "copy 4.00 KB, METAL <- NPY tinygrad METAL": ("unchecked", 0.02),
        },
    ),
    "speed.log": (
        ".gemm     512x  512     2.00 ms (  134.22 GFLOPS    1.57 GB/s) in torch,    4.00 ms (   67.11 GFLOPS    0.79 "
        "GB/s) in tinygrad,    2.00x slower     268.44 MOPS     3.15 MB\n",
        {"gemm 512x 512 torch": ("unchecked", 0.002), "gemm 512x 512 tinygrad": ("unchecked", 0.004)},
    ),
    "onnx.csv": (
        "model,tinygrad_metal_jit,torch_cpu\nresnet50,8.25,\n",
        {"resnet50 tinygrad_metal_jit": ("unchecked", 0.00825), "resnet50 torch_cpu": ("failed", None)},
    ),
    "ait.log": (
        "hostname: rack-7\nGPU_arch:   Name:        gfx90a\n  Compute Unit:   64\n  Compute Unit:   104\n"
        "git_branch: main\ncommit 0123456789abcdef0123456789abcdef01234567\nInstalledDir: /opt/rocm-5.3.0/llvm/bin\n"
        "batch_size: 2, seq_length: 64, latency: 1.5\nbatch_size: 1, seq_length: 64, latency: 1.0\n"
        "batch_size: 2, seq_length: 64, latency: 2.5\nunet batch_size: 2, latency: 50.0 ms\nsd e2e: 2500.0 ms\n",
        {
            "bert[batch=2,seq=64] aitemplate": ("unchecked", 0.002),
            "bert[batch=1,seq=64] aitemplate": ("unchecked", 0.001),
            "unet[batch=2] aitemplate": ("unchecked", 0.05),
            "sd aitemplate": ("unchecked", 2.5),
        },
    ),
    "ops.json": (
        _json({"gemm_0": {"ms_per_iter": 0.5, "qps": 2000, "input_sizes": [[2, 8], [8, 4]], "output_sizes": [[2, 4]]}}),
        {"gemm_0[inputs=2x8+8x4] aitemplate": ("unchecked", 0.0005)},
    ),
    "comparative.json": (
        _json(
            {
                "trigger": {"timestamp": "1767225600"},
                "benchmarks": [
                    _model(
                        "BERT",
                        {
                            "framework_level": {
                                "median_latency_ms": 9,
                                "compile_time_s": 2,
                                "device_memory_peak_mb": None,
                            },
                            "compiler-level": {"mean_latency_ms": "7.5", "device_memory_peak_mb": 3},
                        },
                    ),
                    _model("T5", {"framework_level": {}, "compiler_level": {"error": "out of memory"}}),
                ],
            }
        ),
        {
            "BERT[batch=8,framework=jax,level=framework] xla gpu fp32": ("unchecked", 0.009),
            "BERT[batch=8,framework=jax,level=compiler] xla gpu fp32": ("unchecked", 0.0075),
            "T5[batch=8,framework=jax,level=framework] xla gpu fp32": ("failed", None),
            "T5[batch=8,framework=jax,level=compiler] xla gpu fp32": ("failed", None),
        },
    ),
    "google.json": (
        _json(
            {
                "context": {"date": "2026-01-01 10:00:00", "host_name": "büro", "num_cpus": 4},
                "benchmarks": [
                    *(_bench("BM_a", time) for time in (1, 2, 9)),
                    *(_bench(f"BM_{name}", 4) for name in ("a_mean", "a_stddev", "b_mean", "b_stddev", "reduce_mean")),
                    _bench("BM_c", 0, error_occurred=True, error_message="no device"),
                ],
            }
        ),
        {
            "BM_a": ("unchecked", 2e-6),
            "BM_b": ("unchecked", 4e-6),
            "BM_reduce_mean": ("unchecked", 4e-6),
            "BM_c": ("failed", None),
        },
    ),
    "google.csv": (
        "name,iterations,real_time,cpu_time,time_unit,bytes_per_second,items_per_second,label,error_occurred,"
        'error_message\n"BM_a<1, 2>",5,1.25,1.5,ms,,800.5,,,\n"BM_c",,,,,,,,true,"no device"\n',
        {"BM_a<1, 2>": ("unchecked", 0.00125), "BM_c": ("failed", None)},
    ),
    "google.log": (
        "2026-01-01T10:00:00+01:00\nRunning ./bench\nRun on (4 X 3000 MHz CPU s)\n"
        "Benchmark              Time             CPU   Iterations UserCounters...\n"
        "copy<a, b>_mean     12.0 ns         11.0 ns            3 bytes_per_second=2Gi/s\n"
        "copy<a, b>_median   11.5 ns         11.0 ns            3 bytes_per_second=2Gi/s\n"
        "copy<a, b>_cv       3.10 %          3.00 %             3 bytes_per_second=3.00%\n"
        "BM_c           ERROR OCCURRED: 'no device'\n",
        {"copy<a, b>": ("unchecked", 11.5e-9), "BM_c": ("failed", None)},
    ),
    "dynamo.csv": (
        "dev,name,batch_size,speedup,abs_latency,compilation_latency\ncuda,vgg,64,1.5,10.5,30.25\n\n"
        "cuda,vgg,64,1.5,11.5\ncuda,vgg,8,1.25,2.5,20\ncuda,yolo,16,0.000000,0.000000,0\n",
        {
            "vgg[batch=64] dynamo cuda": ("unchecked", 0.011),
            "vgg[batch=8] dynamo cuda": ("unchecked", 0.0025),
            "yolo[batch=16] dynamo cuda": ("failed", None),
        },
    ),
    "turbine.csv": (
        "model,avg_latency,avg_iter_per_sec,speedup_over_eager,numerics\na,0.25,4,1.5,True\nb,0.5,2,N/A,N/A\n"
        "c,0.5,2,1.5,False\n",
        {"a iree": ("ok", 0.25), "b iree": ("unchecked", 0.5), "c iree": ("wrong", None)},
    ),
    "optimum.json": (
        _json(
            {
                "config": {
                    "backend": {"name": "pytorch", "model": "gpt2", "device": "cpu"},
                    "scenario": {"input_shapes": {"batch_size": 2, "sequence_length": 16}},
                },
                "report": {
                    "load_model": SECTION | {"memory": {"unit": "MB", "max_ram": 800, "max_allocated": None}},
                    "prefill": SECTION | {"latency": {"unit": "s", "values": [0.1, 0.3]}},
                    "decode": SECTION | {"latency": {"unit": "s", "values": [1, 2, 6]}},
                },
            }
        ),
        {"gpt2[batch=2,seq=16] pytorch cpu": ("unchecked", 2)},
    ),
    "pytest.json": (
        _json(
            {
                "commit_info": {"id": "unversioned", "branch": "(unknown)"},
                "benchmarks": [{"name": "test_a[3]", "fullname": "t.py::test_a[3]", "stats": STATS}],
            }
        ),
        {"t.py::test_a[3]": ("unchecked", 0.002)},
    ),
    "hyperfine.json": (
        _json(
            {
                "results": [
                    {"command": "sleep 1", "mean": 2, "times": [1, 1.5, 3.5], "exit_codes": [0, 0, 0]},
                    {"command": "crash", "mean": 0.1, "times": [0.1, 0.1], "exit_codes": [0, None]},
                ]
            }
        ),
        {"sleep 1": ("unchecked", 1.5), "crash": ("failed", None)},
    ),
    "hyperfine.csv": (
        "command,mean,stddev,median,user,system,min,max,parameter_n\nmake,1.5,0.1,1.25,1,0.5,1,2,4\n",
        {"make[n=4]": ("unchecked", 1.25)},
    ),
    "custom.json": (
        _json([{"name": "parse", "unit": "ops/sec", "value": 4}, {"name": "größe", "unit": "Megabytes", "value": 2}]),
        {"parse": ("unchecked", 0.25), "größe": ("unchecked", None)},
    ),
    "data.js": (
        "window.BENCHMARK_DATA = "
        + _json({"entries": {"Rust": [_entry("aa", 1767225600000, 20), _entry("bb", 1767312000000, 30)]}}),
        {"fib[suite=Rust]": ("unchecked", 30e-9)},
    ),
    "bencher.json": (
        _json({"fib": {"latency": {"value": 88.0, "lower_value": 87.4}}}),
        {"fib": ("unchecked", 88e-9)},
    ),
    "table.csv": (
        "commit,time,case,metric,value,unit\nabc,2026-03-14,café,latency,1.5,ms\nabc,2026-03-14,café,latency,2500,µs\n"
        "abc,2026-03-14,café,throughput,1234.5,tok/s\nabc,2026-03-14,gone,latency,,ms\nabc,2026-03-14,zero,latency,0,s\n",
        {"café": ("unchecked", 0.002), "gone": ("failed", None), "zero": ("failed", None)},
    ),
}
