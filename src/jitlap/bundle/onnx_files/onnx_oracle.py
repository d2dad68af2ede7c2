"""The right outputs of an ONNX file. `onnx.reference` decides, and unoptimised ONNX Runtime is its witness."""

import contextlib
import functools
import re
import shutil
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from jitlap.analysis.correctness.accuracy import ceiling_of, distance, judge
from jitlap.analysis.correctness.vacuity import Lineage
from jitlap.bundle import file_reference, given, references, selections
from jitlap.bundle.given import TensorKey
from jitlap.bundle.onnx_files.onnx_evaluator import Evaluated, Evaluator, as_declared
from jitlap.bundle.quantised import flips
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import Setup
from jitlap.worker.bundle import Bundle, output_path
from jitlap.worker.errors import Failed, Unsupported, describe
from jitlap.worker.protocol import Announce

WIDE, PLAIN, RUNTIME = "wide", "plain", "runtime"
"""`onnx.reference` in fp64, the same at the file's own precision, and ONNX Runtime."""

_CANNOT = re.compile(r"not.?implemented|not supported|unsupported|support.* only|only support", re.IGNORECASE)


class OnnxOracle:
    """Finds out on the first set of inputs which evaluators can be trusted with this file."""

    def __init__(self, model: Any, bundle: Bundle, announce: Announce, fits: bool) -> None:
        self._model, self._bundle, self._announce = model, bundle, announce
        self._known: dict[tuple[str, int], Evaluated] = {}
        self._errors: dict[str, Exception] = {}
        self._yardstick: str | None = None
        runtime = self._try(RUNTIME)
        is_refused = runtime is None and self._has_loaded and not _CANNOT.search(str(self._errors[RUNTIME]))
        if is_refused and len(given.inputs(bundle.recipe).tensors) < len(bundle.stages[0].inputs):
            raise file_reference.invalid_inputs(bundle, self._errors[RUNTIME])
        is_judged = not bundle.reference.unchecked
        self._truth = self._choose(runtime, fits) if (is_judged and fits) or runtime is None else RUNTIME
        self._is_witnessed = runtime is not None and self._truth != RUNTIME and self._agrees(bundle, RUNTIME)
        if runtime and self._truth != RUNTIME and not self._is_witnessed:
            self._settle_dispute(runtime)
        if self._truth == RUNTIME and not bundle.reference.unchecked:
            bundle.notes.append("the reference is ONNX Runtime with optimisation off")
        source = "onnxruntime with optimisation off" if self._truth == RUNTIME else "onnx.reference"
        bundle.reference = replace(
            bundle.reference, source=source, quantises=self._truth == RUNTIME and bundle.rule == "int8"
        )

    def attempt(self, bundle: Bundle, folder: Path) -> list[str]:
        _save(folder, self._run(self._yardstick or self._truth, bundle).outputs)
        is_exact = bundle.rule != "int8"
        if (
            is_exact
            and bundle.is_held_out
            and self._is_witnessed
            and not bundle.spare
            and not self._agrees(bundle, RUNTIME)
        ):
            raise Failed("ONNX Runtime and onnx.reference disagree, as they may where ONNX leaves a result open")
        return [bundle.stages[0].name]

    def refer(self, bundle: Bundle) -> dict[TensorKey, Lineage]:
        (stage,), seen = bundle.stages, self._run(self._truth, bundle)
        lineages = [seen.lineages.get(name, Lineage(is_squashed=self._truth == RUNTIME)) for name in stage.outputs]
        bundle.reference = replace(bundle.reference, reductions=[[lineage.reduction for lineage in lineages]])
        if self._yardstick:
            _save(bundle.tensors / "reference", seen.outputs)
            bundle.reference = replace(bundle.reference, precision="fp64", has_eager=True)
        else:
            references.adopt(bundle)
        for nudges, folder in flips.passes(bundle) if bundle.rule == "int8" and self._truth != RUNTIME else ():
            _save(folder, Evaluator(self._model, False, nudges).run(bundle.inputs(stage)).outputs)
        for index, name in enumerate(stage.outputs):
            if name in seen.links and seen.outputs[index].size:
                selections.save(bundle, 0, index, *seen.links[name])
        if seen.has_consequences:
            evaluator = self._evaluator(self._truth)
            selections.save_consequences(
                bundle, lambda order, folder: _save(folder, evaluator.run(bundle.inputs(stage), order).outputs)
            )
        return {(stage.name, name): lineage for name, lineage in zip(stage.outputs, lineages, strict=True)}

    def _choose(self, runtime: Evaluated | None, fits: bool) -> str:
        """Also sets the yardstick, which stands for eager: ONNX Runtime only where it has next to no error."""
        self._announce("reference", "building the fp64 reference")
        wide = self._try(WIDE) if fits else None
        self._announce("build", "running the file to build its reference")
        is_fp32 = runtime and all(array.dtype.kind != "f" or array.dtype.name == "float32" for array in runtime.outputs)
        if wide and runtime and is_fp32 and not wide.has_halves:
            rounded = as_declared(self._model, wide.outputs)
            if not self._problems(runtime.outputs, wide, rounded):
                self._yardstick = RUNTIME
                return WIDE
        if (plain := self._try(PLAIN)) is None:
            if runtime is None:
                raise self._failure()
            return RUNTIME
        pairs = zip(plain.outputs, wide.outputs, strict=True) if wide else ()
        if wide is None or any(distance(*pair) == float("inf") for pair in pairs):  # as where fp32 overflows on purpose
            return PLAIN
        self._yardstick = PLAIN
        return WIDE

    def _settle_dispute(self, runtime: Evaluated) -> None:
        """Only the user's expected outputs can overrule `onnx.reference`."""
        expected, (stage,) = given.expected(self._bundle.recipe), self._bundle.stages
        wanted = expected.assign([(stage.name, name) for name in stage.outputs], "output")

        def fit(outputs: list[Array]) -> bool:
            pairs = ((outputs[stage.outputs.index(name)], tensor) for (_, name), tensor in wanted.items())
            return all(distance(*pair) <= ceiling_of(self._bundle.recipe.precision) for pair in pairs)

        if fit(runtime.outputs) and not fit(self._run(self._truth, self._bundle).outputs):
            self._truth, self._yardstick = RUNTIME, None
        elif self._bundle.rule != "int8":  # where they differ by flipped roundings
            self._bundle.notes.append("ONNX Runtime with optimisation off disagrees with onnx.reference, which decides")

    def _agrees(self, bundle: Bundle, other: str) -> bool:
        yardstick = self._yardstick and self._run(self._yardstick, bundle).outputs
        truth = self._run(self._truth, bundle)
        if self._yardstick == other:
            yardstick = as_declared(self._model, truth.outputs)
            if self._problems(self._run(other, bundle).outputs, truth, yardstick):
                yardstick = self._run(PLAIN, bundle).outputs
        return not self._problems(self._run(other, bundle).outputs, truth, yardstick or None)

    def _problems(self, outputs: list[Array], truth: Evaluated, yardstick: list[Array] | None) -> bool:
        """Indices are left out, since ties may order them in any way."""
        for index, name in enumerate(self._bundle.stages[0].outputs):
            reduction = truth.lineages.get(name, Lineage()).reduction
            given = outputs[index], truth.outputs[index], yardstick and yardstick[index]
            if name not in truth.links and judge(*given, self._bundle.recipe.precision, reduction).problem:  # type: ignore[arg-type]
                return True
        return False

    def _try(self, evaluator: str) -> Evaluated | None:
        try:
            return self._run(evaluator, self._bundle)
        except Exception as error:
            traceback.print_exc()
            self._errors[evaluator] = error
            return None

    def _run(self, evaluator: str, bundle: Bundle) -> Evaluated:
        inputs = bundle.inputs(bundle.stages[0])
        key = evaluator, hash(tuple(array.tobytes() for array in inputs))
        if key not in self._known:
            if len(self._known) > 8:
                del self._known[next(iter(self._known))]
            if evaluator == RUNTIME:
                self._known[key] = Evaluated(self._runtime(inputs))
            else:
                self._known[key] = self._evaluator(evaluator).run(inputs)
        return self._known[key]

    def _evaluator(self, kind: str) -> Evaluator:
        return Evaluator(self._model, is_wide=kind == WIDE)

    @property
    def _has_loaded(self) -> bool:
        return "_runtime" in vars(self)

    @functools.cached_property
    def _runtime(self) -> Callable[[list[Array]], list[Array]]:
        from jitlap.backends.onnxruntime.adapter import OnnxRuntime

        options = {"graph_optimization_level": "ORT_DISABLE_ALL"}
        backend = OnnxRuntime(Setup("cpu", self._bundle.recipe.precision, 0, options, self._bundle.folder))
        backend.load(self._bundle)
        function = backend.compile(self._bundle.stages[0])
        return lambda inputs: [
            backend.download(tensor) for tensor in backend.unpack(function(*map(backend.upload, inputs)))
        ]

    def _failure(self) -> Exception:
        error = self._errors[PLAIN]
        with contextlib.suppress(Exception):
            self._evaluator(PLAIN)
            if not isinstance(error, NotImplementedError):
                return file_reference.invalid_inputs(self._bundle, error)
        said = "; ".join(describe(self._errors[kind])["message"] for kind in (RUNTIME, PLAIN))
        return Unsupported(f"neither ONNX Runtime nor onnx.reference can run this file, so it has no reference: {said}")


def _save(folder: Path, outputs: list[Array]) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    for index, output in enumerate(outputs):
        arrays.save(output_path(folder, 0, index), output)
