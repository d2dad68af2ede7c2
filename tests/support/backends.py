"""The backends as test parameters, each marked with the system program that it needs."""

import pytest

INDUCTOR = pytest.param("inductor", marks=pytest.mark.needs("g++"))
TINYGRAD = pytest.param("tinygrad", marks=pytest.mark.needs("clang", *(f"clang-{major}" for major in range(14, 31))))
EXPORTED = ["onnxruntime", "openvino", "jax", "iree", TINYGRAD]
QUICK = ["eager", *EXPORTED]  # a cold compile on Inductor takes 15 s, however small the model
ALL = [*QUICK, INDUCTOR]
