"""Gets a diffusers pipeline: from the hub, a folder or one checkpoint file, or a tiny one with seeded weights."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from jitlap.worker.errors import Failed, Unsupported, summarise
from jitlap.worker.sources import READS
from jitlap.workloads import pretrained

_FILES = (".safetensors", ".ckpt")
_FAMILIES = {
    "sd": ("StableDiffusionPipeline", "stable-diffusion-v1-5/stable-diffusion-v1-5"),
    "sdxl": ("StableDiffusionXLPipeline", "stabilityai/stable-diffusion-xl-base-1.0"),
    "sd3": ("StableDiffusion3Pipeline", "stabilityai/stable-diffusion-3-medium-diffusers"),
}


class Loaded(NamedTuple):
    family: str
    pipeline: Any
    notes: list[str]


def load(family: str, size: str, model: str | None, config: str | None, vae: str | None) -> Loaded:
    pretrained.prepare()
    import diffusers

    diffusers.utils.logging.disable_progress_bar()
    kind, default = getattr(diffusers, _FAMILIES[family][0]), _FAMILIES[family][1]
    if size == "tiny":
        if model or config or vae:
            raise Failed("param.size=tiny has weights of its own. Remove it, or param.model, config and vae")
        from jitlap.workloads import tiny_pipelines

        note = "this is a tiny pipeline with seeded weights, so its image is noise and its times are not the real one's"
        return Loaded(family, kind(**tiny_pipelines.parts(family)), [note])
    name, notes = os.path.expanduser(str(model or default)), list[str]()
    parts = {"vae": _vae(str(vae))} if vae else {}
    if name.endswith(_FILES):
        pipeline = _from_file(family, kind, name, str(config) if config else None, parts, notes)
        return Loaded(family, _whole(pipeline, name), notes)
    if config:
        raise Failed(f"param.config is for a .safetensors or .ckpt file, and {name} has a config of its own. Remove it")
    index = pretrained.fetch(kind.load_config, name)
    for other, (title, _) in _FAMILIES.items():
        if title == index.get("_class_name") and other != family:
            raise Failed(f"{name} holds a {title}. Run it as the workload {other}")
    if family == "sd":
        parts |= {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
    files = [path.name for path in Path(name).glob("*/*.safetensors")]
    if files and all(".fp16" in file for file in files):
        parts["variant"] = "fp16"
    for title in (title for title, entry in index.items() if title.startswith("text_encoder") and entry[1]):
        parts[title] = _text_encoder(name, title, index[title][1], parts.get("variant"))
    return Loaded(family, _whole(pretrained.fetch(kind.from_pretrained, name, **parts), name), notes)


def _vae(name: str) -> Any:
    from diffusers import AutoencoderKL

    if name.endswith(_FILES):
        raise Failed(f"param.vae is {name}, but it takes a hub id or a folder with a config.json")
    if (kind := pretrained.fetch(AutoencoderKL.load_config, name).get("_class_name")) != "AutoencoderKL":
        raise Unsupported(f"param.vae is {name}, which holds a {kind}. jitlap takes an AutoencoderKL")
    return pretrained.fetch(AutoencoderKL.from_pretrained, name)


def _text_encoder(name: str, title: str, kind: str, variant: str | None) -> Any:
    """Inside a pipeline, transformers would seed a missing weight and tell nobody."""
    import transformers

    load = getattr(transformers, kind).from_pretrained
    encoder, report = pretrained.fetch(load, name, subfolder=title, variant=variant, output_loading_info=True)
    _refuse_missing(name, title, report["missing_keys"])
    return encoder.float()


def _whole(pipeline: Any, name: str) -> Any:
    """diffusers only warns of a weight that it did not find."""
    for title, part in pipeline.components.items():
        _refuse_missing(
            name, title, [key for key, weight in getattr(part, "named_parameters", tuple)() if weight.is_meta]
        )
        if title.startswith("tokenizer") and part is not None and not pretrained.has_words(part):
            raise Failed(f"the {title} of {name} has no vocabulary. Check that all its files are there")
    return pipeline


def _refuse_missing(name: str, title: str, keys: Collection[str]) -> None:
    if keys:
        raise Failed(f"{name} lacks the weight {min(keys)} of its {title}. Check that it is a whole pipeline")


def _from_file(family: str, kind: Any, name: str, config: str | None, parts: dict[str, Any], notes: list[str]) -> Any:
    """Such a file has only weights. diffusers guesses from them which model on the hub has the rest."""
    if not os.path.isfile(name):
        raise Failed(f"param.model is {name}, but there is no file {os.path.abspath(name)}. Check the path")
    sys.audit(READS, os.path.abspath(name))
    try:
        if family == "sd3" and name.endswith(".safetensors") and not _has_t5(name):
            parts = parts | {"text_encoder_3": None, "tokenizer_3": None}
            notes.append("the file has no T5 encoder, so the denoiser gets zeros in its place")
        return kind.from_single_file(name, config=config, **parts)
    except MemoryError:
        raise
    except Exception as error:
        said = summarise(str(error))
        pretrained.refuse_if_gated(error, config or f"the model whose config {name} needs")
        raise Failed(
            f"cannot load {name} as {family}. Check that it is whole and has the text encoders. Without the hub, set "
            f"param.config to a folder with the pipeline's config and tokenizers. diffusers says: {said}"
        ) from error


def _has_t5(name: str) -> bool:
    from safetensors import safe_open

    with safe_open(name, "pt") as file:
        return any(key.startswith("text_encoders.t5xxl.") for key in file.keys())  # noqa: SIM118
