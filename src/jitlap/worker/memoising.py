"""Finds a program that is quick only because the timed calls repeat their inputs. docs/accuracy.md has an outline.

If the first call on the held-out inputs is slow, up to five more new sets follow, each between repeated calls. The
program memoises if every first call takes over 1.5 times as long as those and as the timed calls. The comparison allows
20 µs, plus the time to bind each input and to fetch it from memory.
"""

from __future__ import annotations

import traceback
from statistics import median
from time import perf_counter

from jitlap.worker.backend import Backend
from jitlap.worker.bundle import SPARES
from jitlap.worker.clock import LATENCY, Samples, extend, medians
from jitlap.worker.program import Program

_SLOWER = 1.5
_COLD_NS = 20_000  # for code that the upload has pushed out of the CPU's caches
_COLD_BYTES_PER_NS = 5  # new inputs come from memory, and repeated ones from the CPU's caches...
_MOST_COLD = 5  # ...which is no more than this many times slower
_LEAST_SHARE = 0.01  # of a pass. A stage that takes less is not worth more passes
_REPEATS_S = 0.02
_REWARMING = 8  # passes


def unremembered(program: Program, backend: Backend, timed: dict[str, float]) -> Samples | None:
    """The times of first passes on new inputs, if every one of them was far slower than the repeats around it.

    The pass just observed was the first on its inputs. Where that was as quick as the timed ones, nothing is run.
    """
    bundle = backend.bundle
    size = sum(path.stat().st_size for path in (bundle.folder / "inputs").glob("*"))
    bindings = sum(len(stage.inputs) for stage in bundle.stages)
    least_ns = _COLD_NS + 1e9 * backend.binding_seconds * bindings + _LEAST_SHARE * timed[LATENCY]

    def slower(first: Samples, repeated: dict[str, float]) -> set[str]:
        return {
            series
            for series, ns in repeated.items()
            if series in first
            and median(first[series]) > _SLOWER * ns + least_ns + min(size / _COLD_BYTES_PER_NS, _MOST_COLD * ns)
        }

    rewarming = _REWARMING if timed[LATENCY] < _REPEATS_S * 1e9 else 0
    suspects, firsts = slower(program.observed_times(), timed), Samples()
    for spare in range(1, SPARES + 1):
        if not suspects:
            return None
        try:
            # During an upload a brief model leaves the CPU's caches and its threads go to sleep, so it runs in between.
            with program.before_feeding(bundle.on_held_out(spare) if bundle.held_out else bundle):
                before = [program.whole_pass() for _ in range(rewarming)]
            first = program.whole_pass()
            for repeated in (timed, _repeated(program), *map(medians, before[-1:])):
                suspects &= slower(first, repeated)
        except Exception:  # scaling has made the inputs invalid, which is no fault of the program
            traceback.print_exc()
            break
        extend(firsts, first)
    return firsts if suspects and firsts else None


def _repeated(program: Program) -> dict[str, float]:
    """The median of each series, on the inputs of the pass before."""
    samples, deadline = Samples(), perf_counter() + _REPEATS_S
    while not samples or perf_counter() < deadline:
        extend(samples, program.whole_pass())
    return medians(samples)
