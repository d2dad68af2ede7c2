"""Generates text greedily with a language model: the prompt once, and then one token for each call."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle
from jitlap.worker.driver import Driver, Options, Stages, Traits
from jitlap.worker.workload import Workload

PREFILL, DECODE, LOGITS, TOKEN, CACHE = "prefill", "decode", "logits", "token", "cache"
FIRST_TOKEN = "time_to_first_token"

_HELD_OUT_TOKENS = 8  # enough to use both stages, and the state that each leaves


@dataclass(frozen=True, kw_only=True)
class LanguageModel(Workload):
    driver: str = "generate"
    own_tokens: Callable[[Any], list[list[int]]]  # for a prompt, by step and sequence, from the library's own loop
    predict: Callable[[list[int]], Array]  # the logits after each of these tokens
    text: str | None  # the path of the user's own text to predict
    tokenizer: Any
    ends: Sequence[int]  # the tokens that end a text


class GenerateDriver(Driver):
    program = "jitlap.drivers.generate.program:GenerateProgram"
    preparer = "jitlap.drivers.generate.preparer:GeneratePreparer"
    supervisor = "jitlap.drivers.generate.supervisor:GenerateSupervisor"
    options = ("tokens", "along")
    traits = Traits(
        stages_are_lengths=True,
        allows_ties=False,  # the token has a judge of its own
        counters=("position", CACHE),
        in_place=(CACHE,),
        timed_apart=FIRST_TOKEN,
    )

    def loop(self, stages: Stages, options: Options) -> None:
        """Goes on from the tokens in `along` wherever the model chose others, so that its logits stay comparable."""
        for chosen, expected in zip(stream(stages, options["tokens"]), options["along"], strict=True):
            if chosen.ravel().tolist() != expected:
                stages.write(TOKEN, np.array(expected, chosen.dtype).reshape(chosen.shape))

    def held_out_options(self, options: Options) -> Options:
        along = np.array(options["along"][:_HELD_OUT_TOKENS])
        return {"tokens": len(along), "along": ((along + 1) % (along.max() + 1)).tolist()}

    def checks(self, bundle: Bundle, call: int, output: str) -> bool:
        """A KV cache is checked at the end, when it holds what every call wrote."""
        return output in (LOGITS, TOKEN) or call == bundle.driver_options["tokens"] - 1


def stream(stages: Stages, tokens: int) -> Iterator[Array]:
    """Each token of a greedy generation, once it has reached the host. Nothing else leaves the device."""
    for name in [PREFILL, *[DECODE] * (tokens - 1)]:
        stages.call(name)
        yield stages.read(TOKEN)


DRIVER = GenerateDriver()
