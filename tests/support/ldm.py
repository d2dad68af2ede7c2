"""Saves the tiny sd pipeline as one checkpoint file, with the names that such files have."""

import re

_RESNET = {
    "norm1": "in_layers.0",
    "conv1": "in_layers.2",
    "norm2": "out_layers.0",
    "conv2": "out_layers.3",
    "time_emb_proj": "emb_layers.1",
    "conv_shortcut": "skip_connection",
}
_PLACE = {"resnets": 0, "attentions": 1}
_UNET = {
    r"(?<=resnets\.\d\.)\w+": lambda m: _RESNET[m[0]],
    r"^time_embedding.linear_(\d)": lambda m: f"time_embed.{2 * int(m[1]) - 2}",
    r"^conv_in": "input_blocks.0.0",
    r"^conv_norm_out": "out.0",
    r"^conv_out": "out.2",
    r"^down_blocks.0.downsamplers.0.conv": "input_blocks.2.0.op",
    r"^up_blocks.0.upsamplers.0": "output_blocks.1.2",
    r"^down_blocks.(\d).(\w+).0": lambda m: f"input_blocks.{2 * int(m[1]) + 1}.{_PLACE[m[2]]}",
    r"^mid_block.(\w+).(\d)": lambda m: f"middle_block.{2 * int(m[2]) + _PLACE[m[1]]}",
    r"^up_blocks.(\d).(\w+).(\d)": lambda m: f"output_blocks.{2 * int(m[1]) + int(m[3])}.{_PLACE[m[2]]}",
}
_VAE = {
    r"up_blocks.(\d)": lambda m: f"up.{1 - int(m[1])}",
    r"down_blocks": "down",
    r"samplers.0": "sample",
    r"mid_block.resnets.(\d)": lambda m: f"mid.block_{int(m[1]) + 1}",
    r"mid_block.attentions.0": "mid.attn_1",
    r"resnets": "block",
    r"conv_shortcut": "nin_shortcut",
    r"(conv|group)_norm": "norm",
    r"to_out.0": "proj_out",
    r"to_([qkv])": r"\1",
}


def weights(pipeline):
    parts = [
        ("model.diffusion_model.", pipeline.unet, _UNET),
        ("first_stage_model.", pipeline.vae, _VAE),
        ("cond_stage_model.transformer.text_model.", pipeline.text_encoder, {r"^text_model\.": ""}),
    ]
    found = {}
    for prefix, module, rules in parts:
        for name, weight in module.state_dict().items():
            for pattern, replacement in rules.items():
                name = re.sub(pattern, replacement, name)
            found[prefix + name] = weight
    return found
