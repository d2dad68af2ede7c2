"""A language model's reference tokens, and the text of any tokens."""

import itertools
from pathlib import Path
from typing import Any

import torch

from jitlap.analysis.correctness.tokens import is_best
from jitlap.worker import arrays
from jitlap.worker.bundle import Bundle
from jitlap.worker.drivers import LOGITS
from jitlap.worker.errors import Unsupported
from jitlap.worker.workload import LanguageModel

_TOKENIZER = "tokenizer"


def add_reference(workload: LanguageModel, bundle: Bundle) -> None:
    """The weights must be in fp32."""
    along = bundle.driver_options["along"] = workload.own_tokens(torch.from_numpy(bundle.input(bundle.stages[0], 0)))
    bundle.ends = list(workload.ends)
    bundle.text = _spell(workload.tokenizer, [step[0] for step in along], bundle.ends)
    workload.tokenizer.save_pretrained(bundle.folder / _TOKENIZER)


def check_reference(bundle: Bundle) -> None:
    """The stages drive the model's layers with a cache and a mask of their own, which a model may misread."""
    for call, step in enumerate(bundle.driver_options["along"]):
        logits = arrays.load(bundle.output(bundle.folder / "reference", call, LOGITS))
        if not all(map(is_best, step, logits)):
            raise Unsupported(
                f"with a cache of fixed size, this model's token {call + 1} is not the one that transformers "
                "generates. Use hf:NAME for one forward pass"
            )


def spell(folder: Path, tokens: list[int]) -> str:
    from transformers import AutoTokenizer

    return _spell(AutoTokenizer.from_pretrained(folder / _TOKENIZER), tokens, Bundle.read(folder).ends)


def _spell(tokenizer: Any, tokens: list[int], ends: list[int]) -> str:
    kept = list(itertools.takewhile(lambda token: token not in ends, tokens))
    return str(tokenizer.decode(kept, skip_special_tokens=True))
