"""A language model's reference tokens, and the text of any tokens."""

import itertools
from pathlib import Path
from typing import Any

import torch

from jitlap.bundle.preparer import Preparer
from jitlap.bundle.pytorch.reference import Modules
from jitlap.drivers.generate import LOGITS, LanguageModel
from jitlap.drivers.generate.tokens import is_best
from jitlap.errors import InputError
from jitlap.text.decode import read_text
from jitlap.worker import arrays
from jitlap.worker.bundle import Bundle
from jitlap.worker.errors import Failed, Unsupported
from jitlap.worker.workload import Workload

_TOKENIZER = "tokenizer"
_LONGEST_TEXT = 10_000_000  # bytes


class GeneratePreparer(Preparer):
    def prepare(self, modules: Modules, bundle: Bundle) -> None:
        if not isinstance(workload := modules.workload, LanguageModel):  # then its options give the tokens
            return
        self.announce("build", "generating the reference's tokens")
        modules.use("fp32")
        prompt = torch.from_numpy(bundle.input(bundle.stages[0], 0))
        along = bundle.driver_options["along"] = workload.own_tokens(prompt)
        bundle.ends = list(workload.ends)
        bundle.text = _spell(workload.tokenizer, [step[0] for step in along], bundle.ends)
        workload.tokenizer.save_pretrained(bundle.folder / _TOKENIZER)

    def predictions(self, workload: Workload, bundle: Bundle) -> arrays.Array | None:
        """Over the user's text, or else over the first prompt and what the float model made of it."""
        if not isinstance(workload, LanguageModel):
            return None
        if workload.text is not None:
            return workload.predict(workload.tokenizer(_read(workload.text)).input_ids)
        made = [step[0] for step in bundle.driver_options["along"]]
        return workload.predict([*bundle.input(bundle.stages[0], 0)[0].tolist(), *made[:-1]])

    def verify(self, workload: Workload, bundle: Bundle, outputs: Path) -> None:
        """The stages drive the model's layers with a cache and a mask of their own, which a model may misread."""
        if not isinstance(workload, LanguageModel) or bundle.recipe.reference or bundle.recipe.expected:
            return
        for call, step in enumerate(bundle.driver_options["along"]):
            logits = arrays.load(bundle.output(outputs, call, LOGITS))
            if not all(map(is_best, step, logits)):
                raise Unsupported(
                    f"with a cache of fixed size, this model's token {call + 1} is not the one that transformers "
                    "generates. Use hf:NAME for one forward pass"
                )

    def spell(self, bundle: str, tokens: list[int]) -> str:
        self.announce("build", "spelling the generated tokens")
        from transformers import AutoTokenizer

        return _spell(AutoTokenizer.from_pretrained(Path(bundle, _TOKENIZER)), tokens, Bundle.read(Path(bundle)).ends)


def _read(path: str) -> str:
    try:
        text = read_text(Path(path), _LONGEST_TEXT)
    except InputError as error:
        raise Failed(f"param.text: {error}") from None
    if not text.strip():
        raise Failed(f"param.text is {path}, which is empty. Put some text in it")
    return text


def _spell(tokenizer: Any, tokens: list[int], ends: list[int]) -> str:
    kept = list(itertools.takewhile(lambda token: token not in ends, tokens))
    return str(tokenizer.decode(kept, skip_special_tokens=True))
