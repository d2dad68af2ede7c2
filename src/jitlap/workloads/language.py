"""Language models that generate greedily, with a KV cache of fixed size as their state."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
import torch

from jitlap.drivers.generate import CACHE, DECODE, LOGITS, PREFILL, TOKEN, LanguageModel
from jitlap.worker.arrays import Array
from jitlap.worker.errors import Failed, Unsupported
from jitlap.worker.workload import Stage
from jitlap.workloads import pretrained

_CACHE_STEP = 64
_MOST_PREDICTED = 512  # tokens of a text


def gpt2(
    prompt: str = "The capital of France is",
    tokens: int = 32,
    batch: int = 1,
    cache: int | None = None,
    model: str = "openai-community/gpt2",
    size: Literal["full", "tiny"] = "full",
    text: str | None = None,
) -> LanguageModel:
    """GPT-2, generating from a prompt."""
    return _generating(_tiny("gpt2") if size == "tiny" else _pretrained(model), prompt, tokens, batch, cache, text)


def llama(
    prompt: str = "The capital of France is",
    tokens: int = 32,
    batch: int = 1,
    cache: int | None = None,
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    size: Literal["full", "tiny"] = "full",
    text: str | None = None,
) -> LanguageModel:
    """A model of LLaMA's architecture, generating from a prompt."""
    return _generating(_tiny("llama") if size == "tiny" else _pretrained(model), prompt, tokens, batch, cache, text)


class _Source(NamedTuple):
    config: Any
    tokenizer: Any
    load: Callable[[list[str]], Any]  # is given the notes, and called once the text is known to fit


def _pretrained(name: str) -> _Source:
    config = pretrained.config(name)
    import transformers

    is_causal = not config.is_encoder_decoder and type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
    if not (is_causal and hasattr(config, "num_attention_heads")):
        raise Unsupported(f"{name} is a {config.model_type} model, not a decoder with a KV cache. Use hf:{name}")
    load = functools.partial(pretrained.model, transformers.AutoModelForCausalLM, name, config)
    return _Source(config, pretrained.fetch(_tokenizer, name), load)


def _tiny(family: str) -> _Source:
    """Its tokens are bytes."""
    pretrained.prepare()
    import tokenizers
    import transformers

    words = ["<|endoftext|>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())]
    sizes = {"vocab_size": len(words), "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 8}
    sizes |= {"intermediate_size": 128, "num_key_value_heads": 4} if family == "llama" else {}
    config = transformers.AutoConfig.for_model(family, bos_token_id=0, eos_token_id=0, initializer_range=0.1, **sizes)

    def load(notes: list[str]) -> Any:
        notes.append("this is a tiny model with seeded weights, in place of param.model")
        return transformers.AutoModelForCausalLM.from_config(config).eval()

    return _Source(config, transformers.GPT2Tokenizer({word: index for index, word in enumerate(words)}, []), load)


def _generating(
    source: _Source, prompt: str, tokens: int, batch: int, cache: int | None, text: str | None
) -> LanguageModel:
    import transformers

    config, tokenizer, load = source
    ids = tokenizer(prompt, return_tensors="pt").input_ids.long().repeat(batch, 1)
    size = _cache_size(ids.shape[1], tokens, cache, config)
    notes = [f"the prompt takes {ids.shape[1]} of the cache's {size} positions"]
    network = load(notes)
    for layer in network.modules():
        if getattr(layer, "rope_type", None) == "dynamic":  # it rescales only past the model's positions
            layer.rope_type = "default"

    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    width = getattr(config, "head_dim", None) or config.hidden_size // config.num_attention_heads
    empty = [torch.zeros(batch, heads, size, width) for _ in range(2 * config.num_hidden_layers)]
    step, start = _Step(network), {"position": torch.tensor([0]), CACHE: empty}
    state = {key: key for key in (TOKEN, *start)}
    stages = {
        PREFILL: Stage(step, {"prompt": ids, **start}, state=state),
        DECODE: Stage(step, {TOKEN: ids[:, :1].clone(), **start}, state=state),
    }

    def own_tokens(ids: torch.Tensor) -> list[list[int]]:
        """Without the penalties and the early end that the model's own settings may ask for."""
        if len(ids) != batch:
            raise Failed(f"the given prompt has {len(ids)} rows. Set param.batch to that")
        _cache_size(ids.shape[1], tokens, size, config)
        network.generation_config = transformers.GenerationConfig(do_sample=False, max_new_tokens=tokens)
        made: list[list[int]] = network.generate(ids, attention_mask=torch.ones_like(ids))[:, -tokens:].T.tolist()
        return made

    def predict(ids: list[int]) -> Array:
        ids = ids[: min(_MOST_PREDICTED, config.max_position_embeddings)]
        return np.asarray(network(torch.tensor([ids]), use_cache=False).logits[0])

    seeded = torch.randint(config.vocab_size, (batch, tokens), generator=torch.Generator().manual_seed(0))
    whole = torch.cat([ids, seeded], 1)[
        :, : ids.shape[1] + tokens - 1
    ].contiguous()  # as long as the text that it would read
    ends = network.generation_config.eos_token_id
    return LanguageModel(
        stages,
        options={"tokens": tokens, "along": []},
        notes=notes,
        training=Stage(network, {"input_ids": whole, "labels": whole.clone(), "use_cache": False}),
        own_tokens=own_tokens,
        predict=predict,
        text=text,
        tokenizer=tokenizer,
        ends=[ends] if isinstance(ends, int) else list(ends or []),
    )


def _tokenizer(name: str, **arguments: Any) -> Any:
    from transformers import AutoTokenizer

    with contextlib.suppress(ValueError):
        if pretrained.has_words(tokenizer := AutoTokenizer.from_pretrained(name, trust_remote_code=False, **arguments)):
            return tokenizer
    raise OSError("it has no tokenizer that transformers can read")


def _cache_size(prompt: int, tokens: int, cache: int | None, config: Any) -> int:
    """The last token is never fed back, so it takes no room."""
    needed, longest = prompt + tokens - 1, getattr(config, "max_position_embeddings", None)
    if not prompt:
        raise Failed("param.prompt has no token. Give it some text")
    if longest and cache and cache > longest:
        raise Failed(f"param.cache is {cache}, but this model has only {longest} positions. Lower param.cache")
    if (most := cache or longest) and needed > most:
        raise Failed(
            f"the prompt has {prompt} tokens, and with param.tokens={tokens} it needs a cache of {needed}, but the "
            + (f"cache holds {cache}. Raise param.cache, or" if cache else f"model's holds at most {longest}. Either")
            + " shorten param.prompt or lower param.tokens"
        )
    if (window := getattr(config, "sliding_window", None)) and needed > window:
        raise Unsupported(f"the text would have {needed} tokens, past this model's sliding window of {window}")
    rounded = -(-needed // _CACHE_STEP) * _CACHE_STEP
    return cache or min(rounded, longest or rounded)


class _Lacking(Unsupported, AttributeError):
    """A model may also ask with hasattr."""


class _Cache:
    """What an attention layer asks of a transformers cache."""

    def __init__(self, tensors: list[torch.Tensor], positions: torch.Tensor) -> None:
        self._old, self._positions = iter(tensors), positions
        self.tensors: list[torch.Tensor] = []

    def __getattr__(self, name: str) -> Any:
        raise _Lacking(f"unlike LLaMA, this model asks its cache for {name}. Use hf:NAME for one forward pass")

    def update(self, keys: torch.Tensor, values: torch.Tensor, *_: Any, **__: Any) -> tuple[torch.Tensor, torch.Tensor]:
        self.tensors += [self._written(next(self._old), new) for new in (keys, values)]
        return self.tensors[-2], self.tensors[-1]

    def _written(self, old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
        # An exported graph writes to no input. PyTorch 2.11 claims to be exporting in torch.compile too.
        if torch.compiler.is_exporting() and not torch.compiler.is_dynamo_compiling():
            return old.scatter(2, self._positions[None, None, :, None].expand_as(new), new)
        return old.index_copy_(2, self._positions, new)


class _Step(torch.nn.Module):
    """Reads the prompt or one token. Positions and the mask are explicit, so every token is the same graph."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.body, self.head = network.base_model, network.get_output_embeddings()
        # transformers 5 has renamed this argument.
        self._cache = "cache" if "cache" in inspect.signature(self.body.forward).parameters else "past_key_values"

    def forward(self, position: torch.Tensor, cache: list[torch.Tensor], **text: torch.Tensor) -> dict[str, Any]:
        (ids,) = text.values()
        positions = position + torch.arange(ids.shape[1], device=ids.device)
        is_ahead = torch.arange(cache[0].shape[2], device=ids.device)[None, :] > positions[:, None]
        mask, updated = is_ahead.to(cache[0].dtype) * torch.finfo(cache[0].dtype).min, _Cache(cache, positions)
        given = {"attention_mask": mask[None, None], "position_ids": positions[None], self._cache: updated}
        last = ids.shape[1] - 1 if isinstance(ids.shape[1], int) else -1  # TVM 0.27 reads out of bounds at -1
        logits = self.head(self.body(input_ids=ids, use_cache=False, **given).last_hidden_state[:, last])
        token = logits.argmax(-1, keepdim=True)
        return {LOGITS: logits, TOKEN: token, "position": position + ids.shape[1], CACHE: updated.tensors}
