"""The backends as test parameters, each marked with the system program that it needs."""

import pytest

INDUCTOR = pytest.param("inductor", marks=pytest.mark.needs("g++"))
TINYGRAD = pytest.param("tinygrad", marks=pytest.mark.needs("clang", *(f"clang-{major}" for major in range(14, 31))))
EXPORTED = ["onnxruntime", "openvino", "jax", "tensorflow", "xla", "iree", TINYGRAD]
QUICK = ["eager", *EXPORTED]
ALL = [*QUICK, INDUCTOR]


def hurried(backend, flag="--set"):
    """Flags that spare Inductor the 10 s in which it probes the C++ compiler and precompiles its header."""
    settings = ["env.TORCHINDUCTOR_VEC_ISA_OK=1", "opt.cpp_cache_precompile_headers=false"]
    return [word for setting in settings for word in (flag, setting)] if backend == "inductor" else []
