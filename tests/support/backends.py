"""The backends as test parameters, each marked with the system program that it needs."""

import pytest

INDUCTOR = pytest.param("inductor", marks=pytest.mark.needs("g++"))
TINYGRAD = pytest.param("tinygrad", marks=pytest.mark.needs("clang", *(f"clang-{major}" for major in range(14, 31))))
EXPORTED = ["onnxruntime", "openvino", "jax", "tensorflow", "xla", "iree", TINYGRAD]
QUICK = ["eager", *EXPORTED]
ALL = [*QUICK, INDUCTOR]
