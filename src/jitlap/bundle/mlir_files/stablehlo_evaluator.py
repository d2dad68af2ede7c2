"""StableHLO's own reference interpreter, which shares no code with XLA."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax._src.interpreters import mlir
from jaxlib.mlir.dialects import stablehlo as dialect

from jitlap.backends.common import stablehlo
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.precisions import BF16, PRECISIONS

_MOST_BYTES = 100_000  # of weights and inputs. It takes microseconds for each multiplication


class Interpreter(Backend):
    graph = "stablehlo"
    package = "jaxlib"

    @staticmethod
    def can_take(bundle: Bundle) -> bool:
        """It aborts on an op of another dialect, and NumPy cannot read its bf16."""
        size = bundle.weight_bytes + sum(path.stat().st_size for path in (bundle.folder / "inputs").glob("*"))
        codes = (path.read_bytes() for path in (bundle.folder / "stablehlo").glob(f"*{stablehlo.BYTECODE}"))
        is_small = (
            size * len(bundle.reference.calls) <= _MOST_BYTES
            and PRECISIONS[bundle.recipe.precision].activations != BF16
        )
        return is_small and not any(b"custom_call" in code or b"composite" in code for code in codes)

    def load(self, bundle: Bundle) -> None:
        super().load(bundle)
        self._export = stablehlo.Export(bundle, "", lambda array: array)
        jax.config.update("jax_enable_x64", self._export.x64)

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        context, weights = mlir.make_ir_context(), self._export.weights(stage)
        module = dialect.deserialize_portable_artifact(context, self._export.bytecode(stage).read_bytes())

        def call(*inputs: Array) -> list[Array]:
            with context, mlir.ir.Location.unknown():
                given = (
                    np.asarray(array, jax.dtypes.canonicalize_dtype(array.dtype), "C") for array in (*weights, *inputs)
                )
                results = dialect.eval_module(module, [mlir.ir.DenseElementsAttr.get(array) for array in given])
                return [np.array(mlir.ir.DenseElementsAttr(result)) for result in results]

        return call

    def upload(self, array: Array) -> Any:
        return arrays.untag(array)

    def download(self, tensor: Any) -> Array:
        return np.asarray(tensor)
