"""Seeded inputs for a transformers model, made from its config."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from jitlap.worker.errors import Failed, Unsupported

_DEFAULT_SEQ = 128
_DEFAULT_PIXELS = 224
_SECONDS = 5
_SAMPLES_A_SECOND = 16_000
_FRAMES_A_SECOND = 100


def make(model: Any, batch: int, seq: int | None, notes: list[str]) -> dict[str, torch.Tensor]:
    config, accepted = model.config, inspect.signature(model.forward).parameters
    main = model.main_input_name if isinstance(model.main_input_name, str) else model.main_input_name[0]
    # A model like CLIP scores texts against images, and needs both.
    wanted = {"input_ids", "pixel_values"} if hasattr(model, "logit_scale") and "pixel_values" in accepted else {main}
    inputs: dict[str, torch.Tensor] = {}
    if "input_ids" in wanted:
        tokens = _tokens(model, _part(config, "text_config", "encoder"), batch, seq)
        inputs |= {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
        if "token_type_ids" in accepted and getattr(config, "type_vocab_size", 0) > 0:
            inputs["token_type_ids"] = torch.zeros_like(tokens)
    if "pixel_values" in wanted:
        inputs["pixel_values"] = torch.randn(batch, *_image(_part(config, "vision_config", "encoder")))
    elif main in ("input_values", "input_features") and (shape := _sound(main, _part(config, "encoder"))):
        inputs[main] = torch.randn(batch, *shape)
    if not inputs:
        raise Unsupported(
            f"jitlap cannot make the {main} of {type(model).__name__}. "
            "Write a FILE.py:FUNCTION workload that returns the model and its inputs"
        )
    if "decoder_input_ids" in accepted:
        inputs["decoder_input_ids"] = _tokens(model, _part(config, "decoder"), batch, seq)
    elif "input_ids" not in inputs and seq is not None:
        notes.append("param.seq has no effect on a model that reads and writes no text")
    return {name: tensor for name, tensor in inputs.items() if name in accepted}


def _part(config: Any, *names: str) -> Any:
    """The config of one side of a composite model, or else the model's own."""
    return next((getattr(config, name) for name in names if name in config.sub_configs), config)


def _tokens(model: Any, config: Any, batch: int, seq: int | None) -> torch.Tensor:
    longest = getattr(config, "max_target_positions", None) or getattr(config, "max_position_embeddings", None)
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    if longest and (padding := getattr(table, "padding_idx", None)) is not None:  # RoBERTa counts from there
        longest -= padding + 1
    longest = max(longest or 0, 0)
    if longest and seq and seq > longest:
        raise Failed(f"param.seq is {seq}, but this model takes at most {longest} tokens. Lower param.seq")
    # The lowest ids are padding and other special tokens in most vocabularies.
    shape = batch, seq or min(_DEFAULT_SEQ, longest or _DEFAULT_SEQ)
    tokens = torch.randint(config.vocab_size // 20, config.vocab_size - 1, shape)
    if isinstance(end := getattr(config, "eos_token_id", None), int) and 0 <= end < config.vocab_size:
        tokens[tokens == end] = (end + 1) % config.vocab_size
        tokens[:, -1] = end  # BART's classifier and CLIP read the text's meaning there
    return tokens


def _image(config: Any) -> list[int]:
    size = getattr(config, "image_size", None) or _DEFAULT_PIXELS
    frames = [config.num_frames] if hasattr(config, "num_frames") else []
    return [*frames, getattr(config, "num_channels", 3), *([size, size] if isinstance(size, int) else size)]


def _sound(name: str, config: Any) -> list[int] | None:
    """A spectrogram of the length that the model was built for, or else five seconds."""
    bins = getattr(config, "num_mel_bins", None)
    if name == "input_values":
        return [config.max_length, bins] if bins and hasattr(config, "max_length") else [_SECONDS * _SAMPLES_A_SECOND]
    if bins and hasattr(config, "max_source_positions"):  # Whisper halves the frames
        return [bins, 2 * config.max_source_positions]
    width = bins or getattr(config, "input_feat_per_channel", getattr(config, "feature_projection_input_dim", None))
    return [_SECONDS * _FRAMES_A_SECOND, width] if width else None
