"""Pretrained transformers models, from the Hugging Face hub or a folder."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from typing import Any

import torch
import transformers

from jitlap.worker.errors import Failed, Unsupported, summarise
from jitlap.worker.workload import Stage, Workload

_DEFAULT_SEQ = 128


def resnet50(batch: int = 1, model: str = "microsoft/resnet-50") -> Workload:
    """ResNet-50 image classifier."""
    return _workload(model, transformers.AutoModelForImageClassification, batch, None)


def bert(batch: int = 1, seq: int = 128, model: str = "google-bert/bert-base-uncased") -> Workload:
    """BERT text encoder."""
    return _workload(model, transformers.AutoModel, batch, seq)


def vit(batch: int = 1, model: str = "google/vit-base-patch16-224") -> Workload:
    """Vision transformer image classifier."""
    return _workload(model, transformers.AutoModelForImageClassification, batch, None)


def hf(name: str, /, batch: int = 1, seq: int | None = None) -> Workload:
    """One forward pass of a text or image model from the hub or a folder."""
    return _workload(name, None, batch, seq)


def _workload(name: str, model_class: Any, batch: int, seq: int | None) -> Workload:
    transformers.logging.disable_progress_bar()
    config = _fetch(transformers.AutoConfig.from_pretrained, name)
    if model_class is None:
        model_class = getattr(transformers, (config.architectures or [""])[0], transformers.AutoModel)
    if hasattr(config, "use_cache"):
        config.use_cache = False
    model, report = _fetch(
        model_class.from_pretrained, name, config=config, dtype=torch.float32, output_loading_info=True
    )
    notes = []
    if missing := sorted(report["missing_keys"]):
        notes.append(f"{len(missing)} weights are not in the checkpoint and are seeded, such as {missing[0]}")
    if model.main_input_name == "input_ids":
        inputs = _text(model, batch, seq)
    elif model.main_input_name == "pixel_values" and not config.is_encoder_decoder:
        inputs = _images(config, batch)
        if seq is not None:
            notes.append("param.seq has no effect on an image model")
    else:
        raise Unsupported(
            f"jitlap cannot make the inputs of {type(model).__name__}. "
            "Write a FILE.py:FUNCTION workload that returns the model and its inputs"
        )
    return Workload({"main": Stage(model, inputs)}, notes=notes)


def _fetch(load: Callable[..., Any], name: str, **arguments: Any) -> Any:
    """Uses the files on disk where there are some, so that a warm run waits for no network."""
    arguments["trust_remote_code"] = False
    try:
        return load(name, local_files_only=True, **arguments)
    except (OSError, ValueError):
        if os.path.isdir(name):
            raise
    try:
        return load(name, **arguments)
    except OSError as error:
        raise Failed(
            f"cannot load {name!r} from a folder or the hub. Check the name and the network, and set HF_TOKEN "
            f"if the model is private or gated. The hub's client says: {summarise(str(error))}"
        ) from error


def _text(model: Any, batch: int, seq: int | None) -> dict[str, torch.Tensor]:
    config = model.config.get_text_config()
    longest = getattr(config, "max_position_embeddings", None)
    if seq is None:
        seq = min(_DEFAULT_SEQ, longest or _DEFAULT_SEQ)
    if longest and seq > longest:
        raise Failed(f"param.seq is {seq}, but this model takes at most {longest} tokens. Lower param.seq")
    # The lowest ids are padding and other special tokens in most vocabularies.
    tokens = torch.randint(config.vocab_size // 20, config.vocab_size - 1, (batch, seq))
    inputs = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    accepted = inspect.signature(model.forward).parameters
    if "token_type_ids" in accepted and getattr(config, "type_vocab_size", 0) > 0:
        inputs["token_type_ids"] = torch.zeros_like(tokens)
    if "decoder_input_ids" in accepted:
        inputs["decoder_input_ids"] = tokens.flip(1)
    return inputs


def _images(config: Any, batch: int) -> dict[str, torch.Tensor]:
    size = config.image_size if hasattr(config, "image_size") else 224
    height, width = (size, size) if isinstance(size, int) else size
    return {"pixel_values": torch.randn(batch, getattr(config, "num_channels", 3), height, width)}
