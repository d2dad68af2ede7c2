"""Pretrained image models from timm."""

from __future__ import annotations

import contextlib
import importlib
import importlib.util
import os
import sys
from typing import Any
from unittest import mock

import torch

from jitlap.worker.errors import Failed, suggest
from jitlap.worker.workload import Stage, Workload
from jitlap.workloads import pretrained

_USED_OF_TORCHVISION = ("", ".datasets", ".ops", ".ops.misc", ".transforms", ".transforms.functional")


def timm(name: str, /, batch: int = 1, resolution: int | None = None) -> Workload:
    """An image model from timm, by its name there, its id on the hub or its folder."""
    library = import_timm()
    known = name.removeprefix("timm/")
    on_hub = (
        name.removeprefix("hf-hub:").removeprefix("hf_hub:") if "/" in name or os.path.isdir(name) else f"timm/{name}"
    )
    if os.path.isdir(name):
        source = f"local-dir:{name}"
    elif "/" in known or "@" in known:
        source = f"hf-hub:{on_hub}"
    elif known in (names := library.list_pretrained()) or (library.is_model(known) and "." not in known):
        source = known
    else:
        raise Failed(f"timm has no model {known!r}. {suggest(known, names)}")
    is_trained = source != known or library.is_model_pretrained(known)
    with pretrained.explained(name):
        model = pretrained.offline_first(
            lambda: library.create_model(source, pretrained=is_trained, exportable=True), on_hub
        )
    channels, height, width = model.pretrained_cfg.get("input_size", (3, 224, 224))
    if resolution and model.pretrained_cfg.get("fixed_input_size") and (resolution, resolution) != (height, width):
        raise Failed(f"{name} takes only images of {height} × {width}. Remove param.resolution")
    images = torch.randn(batch, channels, resolution or height, resolution or width)
    notes = [] if is_trained else [f"timm has no weights for {name}, so they are seeded"]
    return Workload({"main": Stage(model, (images,))}, notes=notes)


def import_timm() -> Any:
    """timm imports torchvision, but only to load and augment pictures. Where that is missing, it gets a stand-in."""
    pretrained.hide_broken_torchvision()
    with contextlib.ExitStack() as undo:
        if "timm" not in sys.modules and importlib.util.find_spec("torchvision") is None:
            stand_in = _StandIn("torchvision")
            for name in (f"torchvision{part}" for part in _USED_OF_TORCHVISION):
                sys.modules[name] = stand_in
                undo.callback(sys.modules.__setitem__, name, None)  # type: ignore[arg-type]
        return importlib.import_module("timm")


def lend_to_transformers(config: Any) -> None:
    """transformers 5 takes timm for missing unless torchvision is there, and models like DETR are built on it."""
    if config.model_type == "timm_backbone":
        user = importlib.import_module("transformers.models.timm_backbone.modeling_timm_backbone")
        vars(user).update(timm=import_timm(), requires_backends=lambda *_: None)


class _StandIn(type(sys)):  # type: ignore[misc]
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "InterpolationMode":
            return mock.Mock()
        return self if name.islower() else type(name, (torch.nn.Module,), {})
