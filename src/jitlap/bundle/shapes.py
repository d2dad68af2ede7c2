"""The shapes of a `vary`, and one bundle for them all where the model is a file, or is written in JAX or tinygrad."""

import filecmp
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from jitlap.bundle import held_out
from jitlap.worker.arrays import ArrayFile
from jitlap.worker.bundle import Bundle, HeldOut, Recipe, Reference
from jitlap.worker.errors import Failed, Unsupported

OTHER_WEIGHTS = "at {}, the model has other weights, so it is another program. Use param. with a list of values"


def recipes(recipe: Recipe) -> dict[str, Recipe]:
    """Of each shape alone."""
    if recipe.inputs or recipe.expected:
        raise Unsupported("vary makes the inputs of each shape itself. Remove inputs and expected, or vary")
    if recipe.quantise == "int8":
        raise Unsupported("at int8, each shape would be calibrated by itself. Use param. with a list of values")
    return {name: replace(recipe, params=recipe.params | own, vary={}) for name, own in recipe.shapes.items()}


def require_several(recipe: Recipe, sizes: Sequence[object]) -> None:
    """`sizes` has the shapes of each stage's inputs."""
    if len(set(sizes)) == 1:
        raise Failed(f"no input's shape follows {' or '.join(recipe.vary)}. Vary a param that sizes the inputs")


def input_shapes(bundle: Bundle) -> list[tuple[tuple[int, ...], ...]]:
    """By stage and input."""
    return [
        tuple(ArrayFile(bundle.input_path(stage, index)).shape for index in range(len(stage.inputs)))
        for stage in bundle.stages
    ]


def build(recipe: Recipe, folder: Path, build_one: Callable[[Recipe, Path], None]) -> None:
    """Builds each shape as a workload of its own, and makes it a stage."""
    parts, scratch = dict[str, Bundle](), folder / "shape"
    for call, (name, own) in enumerate(recipes(recipe).items()):
        scratch.mkdir()
        build_one(own, scratch)
        parts[name] = Bundle.read(scratch)
        for path, target in _moves(scratch, folder, name, call):
            if target.exists() and not filecmp.cmp(path, target, shallow=False):
                raise Failed(OTHER_WEIGHTS.format(name))
            target.parent.mkdir(parents=True, exist_ok=True)
            path.rename(target)
        shutil.rmtree(scratch)
    first, stages = next(iter(parts.values())), [replace(part.stages[0], name=name) for name, part in parts.items()]
    reference = _joined({name: part.reference for name, part in parts.items()})
    bundle = replace(first, folder=folder, recipe=recipe, stages=stages, reference=reference, driver="sweep")
    if len(seconds := {name: part.held_out for name, part in parts.items() if part.held_out}) == len(parts):
        scaled = [file.replace("main", name, 1) for name, own in seconds.items() for file in own.scaled]
        bundle.held_out = HeldOut(_joined({name: own.reference for name, own in seconds.items()}), {}, scaled)
    else:
        held_out.drop(bundle)
    require_several(recipe, input_shapes(bundle))
    bundle.write()


def _moves(part: Path, whole: Path, name: str, call: int) -> Iterator[tuple[Path, Path]]:
    """A file is named after its stage or its call, or else is the same for all shapes."""
    for path in sorted(
        path for path in part.glob("*/**/*") if path.is_file() and "layers" not in path.relative_to(part).parts
    ):
        own = path.name
        if own.startswith(("main-", "main.")):
            own = name + own.removeprefix("main")
        elif own.startswith("0-"):
            own = f"{call}{own[1:]}"
        yield path, whole / path.parent.relative_to(part) / own


def _joined(references: dict[str, Reference]) -> Reference:
    first, parts = next(iter(references.values())), references.values()
    if len({(part.precision, part.has_eager) for part in parts}) > 1:
        raise Failed("the reference runs in fp64 at some shapes only. Use param. with a list of values")
    return replace(
        first,
        calls=list(references),
        reductions=[part.reductions[0] for part in parts] if all(part.reductions for part in parts) else [],
        unchecked=next(filter(None, (part.unchecked for part in parts)), None),
        doubt=next((f"at {name}, {part.doubt}" for name, part in references.items() if part.doubt), None),
        offsets={name: size for part in parts for name, size in part.offsets.items()},
    )
