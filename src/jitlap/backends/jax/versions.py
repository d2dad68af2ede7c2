"""All that differs among the versions of JAX and jaxlib."""

import dataclasses
import importlib
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.export  # `jax` itself imports it from 0.8
import numpy as np
from jaxlib import _jax as native

from jitlap.backends.common.stablehlo import Export
from jitlap.worker import arrays
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.versions import number


def enable_x64() -> Any:
    home: Any = jax if hasattr(jax, "enable_x64") else importlib.import_module("jax.experimental")  # before 0.8
    return home.enable_x64(True)


def shape_of(array: Any) -> Any:
    dtype = arrays.untag(array).dtype if isinstance(array, np.ndarray) else array.dtype
    return jax.ShapeDtypeStruct(array.shape, jax.dtypes.canonicalize_dtype(dtype))


def exported(export: Export, bundle: Bundle, stage: StageSpec, platform: str) -> Any:
    """No JAX reads the exports of a later one. There, the module is put into an export of its own."""
    if number(jax.__version__) >= number(export.exporter):
        return jax.export.deserialize(bytearray(export.serialized(stage).read_bytes()))
    inputs = [*export.weights(stage), *bundle.inputs(stage)]
    return wrapped(export.bytecode(stage).read_bytes(), inputs, export.results(stage), platform)


def wrapped(code: bytes, inputs: Sequence[Any], results: Sequence[tuple[Any, Sequence[int]]], platform: str) -> Any:
    """A StableHLO module as an export of this JAX. Each result is a type and a shape."""

    def alike(*_: Any) -> tuple[Any, ...]:
        return tuple(jax.numpy.zeros(shape, dtype) for dtype, shape in results)

    own = jax.export.export(jax.jit(alike, keep_unused=True), platforms=[platform])(*map(shape_of, inputs))
    return dataclasses.replace(own, mlir_module_serialized=code)


def compile_options(device: Any, flags: Mapping[str, Any]) -> tuple[Any, Any]:
    """The devices and the options, as the client takes them."""
    options = native.CompileOptions()
    options.env_option_overrides = list(flags.items())
    if device.platform != "cpu":  # the default is the GPU numbered 0
        options.device_assignment = native.DeviceAssignment.create(np.array([[device.id]]))
    return native.DeviceList((device,)), options


def compile_module(device: Any, code: bytes, flags: Mapping[str, Any]) -> Any:
    if b"lapack_" in code:  # JAX would do this as it lowers such a call
        importlib.import_module("jaxlib.lapack")._lapack.initialize()
    return device.client.compile_and_load(code, *compile_options(device, flags))


def serialized(device: Any, executable: Any) -> bytes:
    stored: bytes = (
        executable.serialize() if hasattr(executable, "serialize") else device.client.serialize_executable(executable)
    )
    return stored


def as_hlo(code: bytes) -> Any:
    return native.mlir.mlir_module_to_xla_computation(code).as_hlo_module()
