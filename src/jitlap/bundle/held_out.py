"""Finds a second set of inputs that the model accepts, and on which it does the same amount of work.

Floats are shuffled, and scaled towards zero within their own range, and a square matrix stays symmetric and definite.
Integers become others of the same range, one to one. A mask has its edges moved, sorted values stay sorted, and one
whole number becomes its neighbour. A candidate counts only if the model runs on it, and gives outputs of the same
shapes with no new NaN. A language model is checked for 8 tokens of another prompt, a diffusion pipeline for 2 steps,
and training on other batches from other weights.
"""

import contextlib
import itertools
import shutil
import time
import traceback
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from jitlap.analysis.correctness import outputs, vacuity
from jitlap.bundle import variation
from jitlap.bundle.variation import Draw
from jitlap.worker import arrays, views
from jitlap.worker.arrays import Array, ArrayFile
from jitlap.worker.bundle import SPARES, Bundle, HeldOut, StageSpec
from jitlap.worker.driver import find_driver
from jitlap.worker.program import first_readers

Attempt = Callable[[Bundle, Path], list[str]]
"""Runs a pass at the case's precision, saves its outputs in the folder, and gives the stage of each call."""

_SPARES_S = 2.0


@dataclass(frozen=True, eq=False)
class _Input:
    stage: StageSpec
    index: int

    @property
    def name(self) -> str:
        return self.stage.inputs[self.index]


def add(bundle: Bundle, attempt: Attempt) -> None:
    """The first set's outputs must be in `eager/`. Leaves the second set's in its own `eager/`, if there is one."""
    search = _Search(bundle, attempt)
    # A coincidence, such as the same argmax, can leave the outputs where they were. Then bolder values are tried.
    for number in range(3):
        chosen = search.settle(Draw(np.random.default_rng(number), narrows=number > 0, reorders=number > 1))
        if not chosen or search.has_moved():
            break
    if chosen:
        bundle.not_varied = _names(bundle, (free for free in search.inputs if free not in chosen))
        search.add_spares(chosen)
    else:
        drop(bundle)


def drop(bundle: Bundle) -> None:
    """Leaves the bundle with one set of inputs."""
    shutil.rmtree(replace(bundle, is_held_out=True).tensors, ignore_errors=True)
    bundle.held_out, bundle.not_varied = None, _names(bundle, _free_inputs(bundle))


def _names(bundle: Bundle, inputs: Iterable[_Input]) -> list[str]:
    return [f"{free.stage.name}.{free.name}" if len(bundle.stages) > 1 else free.name for free in inputs]


def _free_inputs(bundle: Bundle) -> Iterator[_Input]:
    """Those whose stored values a pass reads."""
    state = bundle.state_names
    starts = {(stage.name, index) for _, (stage, index) in first_readers(bundle)}
    for stage in bundle.stages:
        for index, name in enumerate(stage.inputs):
            is_read = name not in state or (stage.name, index) in starts
            is_counter = name.partition(".")[0] in bundle.traits.counters
            if is_read and not is_counter and 0 not in ArrayFile(bundle.input_path(stage, index)).shape:
                yield _Input(stage, index)


class _Search:
    def __init__(self, bundle: Bundle, attempt: Attempt) -> None:
        self._bundle, self._attempt = bundle, attempt
        self.inputs = list(_free_inputs(bundle))
        self._first = outputs.saved(bundle, bundle.folder / "eager")
        options = find_driver(bundle.driver).held_out_options(bundle.driver_options)
        bundle.held_out = HeldOut(bundle.reference, dict(options), [])
        self._second = bundle.on_held_out()
        with contextlib.suppress(FileNotFoundError):  # there are no inputs
            shutil.copytree(bundle.folder / "inputs", self._second.tensors / "inputs")

    def settle(self, draw: Draw) -> dict[_Input, int]:
        """Gives each input the boldest values that are valid beside the others'. Returns their ranks."""
        self._draw, self._seed = draw, int(draw.random.integers(1 << 30))
        self._chosen, self._stored = dict[_Input, int](), dict[_Input, int | None]()
        self._is_current = False
        self._try(self.inputs)
        if self._chosen and not self._is_current and not self._holds(self._chosen):
            return {}
        return self._chosen

    def has_moved(self) -> bool:
        second = outputs.saved(self._second, self._second.tensors / "eager")
        return not all(all(map(vacuity.is_unmoved, files, second[key])) for key, files in self._first.items())

    def add_spares(self, chosen: dict[_Input, int]) -> None:
        """Of the inputs that cannot simply be scaled. A slow model gets fewer, as its times need no averaging."""
        scaled = [free for free in chosen if arrays.is_continuous(self._second.input(free.stage, free.index))]
        paths = [self._second.input_path(free.stage, free.index).name for free in scaled]
        self._bundle.held_out = HeldOut(self._second.reference, self._second.driver_options, paths)
        deadline = time.monotonic() + _SPARES_S
        for number in range(1, SPARES + 1) if len(scaled) < len(chosen) else ():
            spare, draw = self._bundle.on_held_out(number), replace(self._draw, number=number + 1)
            for free in chosen.keys() - set(scaled):
                if (values := self._candidate(free, chosen[free], draw)) is not None:
                    arrays.save(spare.spare_path(free.stage, free.index), values)
            if not self._is_valid(spare, scratch := spare.tensors / "scratch"):
                shutil.rmtree(spare.tensors / f"spare-{number}", ignore_errors=True)
            shutil.rmtree(scratch, ignore_errors=True)
            if time.monotonic() > deadline:
                break

    def _try(self, inputs: list[_Input]) -> None:
        """All at once, which is one pass for most models. Where that is not valid, by halves."""
        if len(inputs) > 1:
            boldest = {free: 0 for free in inputs if self._store(free, 0)}
            if boldest and self._holds(self._chosen | boldest):
                self._chosen |= boldest
            elif boldest:
                self._try(inputs[: len(inputs) // 2])
                self._try(inputs[len(inputs) // 2 :])
            return
        for free in inputs:
            for rank in itertools.takewhile(lambda rank: self._store(free, rank), itertools.count()):  # noqa: B023
                if self._holds(self._chosen | {free: rank}):
                    self._chosen[free] = rank
                    break

    def _candidate(self, free: _Input, rank: int, draw: Draw) -> Array | None:
        """Seeded by the input's name, so that stages which read the same values go on doing so."""
        draw = replace(draw, random=np.random.default_rng([self._seed, draw.number, zlib.crc32(free.name.encode())]))
        others = variation.candidates(self._bundle.input(free.stage, free.index), "mask" in free.name.lower(), draw)
        return next(itertools.islice(others, rank, None), None)

    def _store(self, free: _Input, rank: int | None) -> bool:
        """Whether the input has a candidate of that rank. With no rank, it gets its first values back."""
        if self._stored.get(free, -1) != rank:
            values = (
                self._bundle.input(free.stage, free.index) if rank is None else self._candidate(free, rank, self._draw)
            )
            if values is None:
                return False
            arrays.save(self._second.input_path(free.stage, free.index), values)
            self._stored[free], self._is_current = rank, False
        return True

    def _holds(self, ranks: dict[_Input, int]) -> bool:
        for free in self.inputs:
            self._store(free, ranks.get(free))
        for stage in self._bundle.stages:  # inputs that share memory must agree on it
            for _, inside in views.storages(self._second, stage):
                for index, values in inside.items():
                    arrays.save(self._second.input_path(stage, index), values)
                    self._stored.pop(
                        next(free for free in self.inputs if free.stage is stage and free.index == index), None
                    )
        self._is_current = self._is_valid(self._second, self._second.tensors / "eager")
        return self._is_current

    def _is_valid(self, bundle: Bundle, folder: Path) -> bool:
        try:
            bundle.reference = replace(bundle.reference, calls=self._attempt(bundle, folder))
        except Exception as error:
            print("these values will not do for held-out inputs:", *traceback.format_exception_only(error), end="")
            return False
        second = outputs.saved(bundle, folder)
        return second.keys() == self._first.keys() and all(
            files[-1].shape == second[key][-1].shape and (_is_finite(second[key]) or not _is_finite(files))
            for key, files in self._first.items()
        )


def _is_finite(files: list[ArrayFile]) -> bool:
    floats = (file for file in files if arrays.is_float(file.dtype))
    return all(np.isfinite(arrays.widen(chunk)).all() for file in floats for chunk in arrays.chunks(file))
