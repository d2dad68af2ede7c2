"""Pretrained transformers models, from the Hugging Face hub or a folder, for one forward pass."""

from __future__ import annotations

from typing import Any

import torch

from jitlap.worker.errors import Unsupported
from jitlap.worker.workload import Stage, Workload
from jitlap.workloads import hub_inputs, pretrained, timm_models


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
    return Workload(stages, notes=whole.notes)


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
    return Workload({"main": Stage(model, hub_inputs.make(model, batch, seq, notes))}, notes=notes)


def _repeat_positions(model: Any, seq: int) -> None:
    embeddings, positions = model.embeddings, torch.arange(seq)
    table = embeddings.position_embeddings.weight.detach()
    embeddings.position_embeddings = torch.nn.Embedding.from_pretrained(table[positions % len(table)])
    embeddings.position_ids, embeddings.token_type_ids = positions[None], torch.zeros_like(positions[None])
    model.config.max_position_embeddings = seq
