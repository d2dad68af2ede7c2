"""The parts of tiny diffusion pipelines. They have the real ones' kinds of layers, and need no download."""

from __future__ import annotations

import string
from typing import Any

import diffusers
import transformers

_WIDTH = 32
_CLIP_LENGTH = 77
_LETTERS = string.ascii_lowercase + string.digits


def parts(family: str) -> dict[str, Any]:
    if family == "sd3":
        return {
            **_clip("", pools=True),
            **_clip("_2", pools=True),
            **_t5(),
            "transformer": _transformer(),
            "vae": _vae(latent_channels=16, shift_factor=0.0609, scaling_factor=1.5305, use_post_quant_conv=False),
            "scheduler": diffusers.FlowMatchEulerDiscreteScheduler(shift=3.0),
        }
    betas = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    scheduler = diffusers.EulerDiscreteScheduler(**betas, timestep_spacing="leading", steps_offset=1)
    shared = {**_clip("", pools=False), "vae": _vae(), "scheduler": scheduler}
    if family == "sd":
        unchecked = {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
        return {**shared, **unchecked, "unet": _unet(cross_attention_dim=_WIDTH)}
    unet = _unet(
        cross_attention_dim=2 * _WIDTH,
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=8,
        projection_class_embeddings_input_dim=6 * 8 + _WIDTH,
    )
    return {**shared, **_clip("_2", pools=True), "unet": unet}


def _clip(suffix: str, pools: bool) -> dict[str, Any]:
    words = [*_LETTERS, *(f"{letter}</w>" for letter in _LETTERS), "<|startoftext|>", "<|endoftext|>"]
    vocabulary = {word: index for index, word in enumerate(words)}
    config = transformers.CLIPTextConfig(
        vocab_size=len(words),
        hidden_size=_WIDTH,
        intermediate_size=2 * _WIDTH,
        projection_dim=_WIDTH,
        num_hidden_layers=2,
        num_attention_heads=2,
        bos_token_id=len(words) - 2,
        eos_token_id=len(words) - 1,
    )
    kind = transformers.CLIPTextModelWithProjection if pools else transformers.CLIPTextModel
    tokenizer = transformers.CLIPTokenizer(vocabulary, [], model_max_length=_CLIP_LENGTH)
    return {f"text_encoder{suffix}": kind(config), f"tokenizer{suffix}": tokenizer}


def _t5() -> dict[str, Any]:
    words = ["<pad>", "</s>", "<unk>", "▁", *_LETTERS]
    config = transformers.T5Config(
        vocab_size=len(words),
        d_model=3 * _WIDTH,
        d_kv=16,
        d_ff=2 * _WIDTH,
        num_layers=1,
        num_heads=2,
        feed_forward_proj="gated-gelu",
    )
    tokenizer = transformers.T5Tokenizer([(word, -1.0) for word in words], extra_ids=0)
    return {"text_encoder_3": transformers.T5EncoderModel(config), "tokenizer_3": tokenizer}


def _unet(**kind: Any) -> Any:
    return diffusers.UNet2DConditionModel(
        sample_size=16,
        block_out_channels=(_WIDTH, 2 * _WIDTH),
        layers_per_block=1,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "UpBlock2D"),
        attention_head_dim=2,
        norm_num_groups=8,
        **kind,
    )


def _transformer() -> Any:
    return diffusers.SD3Transformer2DModel(
        sample_size=16,
        num_layers=2,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=3 * _WIDTH,
        caption_projection_dim=_WIDTH,
        pooled_projection_dim=2 * _WIDTH,
        pos_embed_max_size=32,
    )


def _vae(**kind: Any) -> Any:
    return diffusers.AutoencoderKL(
        sample_size=32,
        block_out_channels=(_WIDTH // 2, _WIDTH),
        down_block_types=["DownEncoderBlock2D"] * 2,
        up_block_types=["UpDecoderBlock2D"] * 2,
        norm_num_groups=8,
        **kind,
    )
