"""Pretrained transformers models, from the Hugging Face hub or a folder, for one forward pass."""

from __future__ import annotations

import inspect
from typing import Any

import torch

from jitlap.worker.errors import Failed, Unsupported
from jitlap.worker.workload import Stage, Workload
from jitlap.workloads import pretrained, timm_models

_DEFAULT_SEQ = 128
_DEFAULT_PIXELS = 224
_SECONDS = 5
_SAMPLES_A_SECOND = 16_000
_FRAMES_A_SECOND = 100


def resnet50(batch: int = 1, model: str = "microsoft/resnet-50") -> Workload:
    """ResNet-50 image classifier."""
    return _workload(model, "AutoModelForImageClassification", batch, None)


def bert(batch: int = 1, seq: int = 128, model: str = "google-bert/bert-base-uncased") -> Workload:
    """BERT text encoder."""
    return _workload(model, "AutoModel", batch, seq, stretches=True)


def vit(batch: int = 1, model: str = "google/vit-base-patch16-224") -> Workload:
    """Vision transformer image classifier."""
    return _workload(model, "AutoModelForImageClassification", batch, None)


def t5(batch: int = 1, seq: int = 128, model: str = "google-t5/t5-small") -> Workload:
    """T5's encoder, and then its decoder over a whole sequence."""
    whole = _workload(model, "AutoModelForSeq2SeqLM", batch, seq)
    network, inputs = whole.stages["main"].module, dict(whole.stages["main"].inputs)
    if "input_ids" not in inputs:
        raise Unsupported(f"{model} does not read text. Use hf:{model}")
    encoded = torch.zeros(batch, seq, network.config.hidden_size)
    read = {name: inputs[name] for name in ("input_ids", "attention_mask")}
    written = {"encoded": encoded, **{name: inputs[name] for name in ("decoder_input_ids", "attention_mask")}}
    stages = {
        "encoder": Stage(network.get_encoder(), read, state={"last_hidden_state": "encoded"}),
        "decoder": Stage(_Decoder(network), written),
    }
    return Workload(stages, notes=whole.notes, training=whole.stages["main"])


def hf(name: str, /, batch: int = 1, seq: int | None = None) -> Workload:
    """One forward pass of a text, vision or speech model from the hub or a folder."""
    return _workload(name, None, batch, seq)


class _Decoder(torch.nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    def forward(self, encoded: torch.Tensor, **given: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"logits": self.network(encoder_outputs=(encoded,), **given).logits}


def _workload(name: str, kind: str | None, batch: int, seq: int | None, stretches: bool = False) -> Workload:
    config, notes = pretrained.config(name), list[str]()
    import transformers

    model_class = getattr(transformers, kind or (config.architectures or [""])[0], transformers.AutoModel)
    for part in filter(None, (config, *(getattr(config, key, None) for key in config.sub_configs))):
        timm_models.lend_to_transformers(part)
        if hasattr(part, "use_cache"):
            part.use_cache = False
    model = pretrained.model(model_class, name, config, notes)
    if stretches and config.model_type == "bert" and seq and seq > (known := config.max_position_embeddings):
        _repeat_positions(model, seq)
        notes.append(f"the model has {known} positions, which are repeated to fill {seq}")
    return Workload({"main": Stage(model, _inputs(model, batch, seq, notes))}, notes=notes)


def _repeat_positions(model: Any, seq: int) -> None:
    embeddings, positions = model.embeddings, torch.arange(seq)
    table = embeddings.position_embeddings.weight.detach()
    embeddings.position_embeddings = torch.nn.Embedding.from_pretrained(table[positions % len(table)])
    embeddings.position_ids, embeddings.token_type_ids = positions[None], torch.zeros_like(positions[None])
    model.config.max_position_embeddings = seq


def _inputs(model: Any, batch: int, seq: int | None, notes: list[str]) -> dict[str, torch.Tensor]:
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
