"""Stable Diffusion pipelines, as stages: text encoders, the denoiser, a scheduler's step and the VAE."""

from __future__ import annotations

from typing import Any, Literal

import torch

from jitlap.drivers.denoise import DENOISER, IMAGE, SCHEDULER
from jitlap.worker.errors import Failed, Unsupported
from jitlap.worker.workload import Stage, Workload
from jitlap.workloads import pipelines

_T5_LENGTH = 256


def sd(
    prompt: str = "a lighthouse on a cliff at dawn",
    steps: int = 20,
    batch: int = 1,
    seed: int = 0,
    size: Literal["full", "tiny"] = "full",
    resolution: int | None = None,
    model: str | None = None,
    config: str | None = None,
    vae: str | None = None,
) -> Workload:
    """Stable Diffusion 1.x or 2.x, from a prompt to an image."""
    return _workload(pipelines.load("sd", size, model, config, vae), prompt, steps, batch, seed, resolution)


def sdxl(
    prompt: str = "a lighthouse on a cliff at dawn",
    steps: int = 20,
    batch: int = 1,
    seed: int = 0,
    size: Literal["full", "tiny"] = "full",
    resolution: int | None = None,
    model: str | None = None,
    config: str | None = None,
    vae: str | None = None,
) -> Workload:
    """Stable Diffusion XL, from a prompt to an image."""
    return _workload(pipelines.load("sdxl", size, model, config, vae), prompt, steps, batch, seed, resolution)


def sd3(
    prompt: str = "a lighthouse on a cliff at dawn",
    steps: int = 20,
    batch: int = 1,
    seed: int = 0,
    size: Literal["full", "tiny"] = "full",
    resolution: int | None = None,
    model: str | None = None,
    config: str | None = None,
    vae: str | None = None,
) -> Workload:
    """Stable Diffusion 3, from a prompt to an image."""
    return _workload(pipelines.load("sd3", size, model, config, vae), prompt, steps, batch, seed, resolution)


def _workload(loaded: pipelines.Loaded, prompt: str, steps: int, batch: int, seed: int, pixels: int | None) -> Workload:
    family, pipeline, notes = loaded
    network = pipeline.transformer if family == "sd3" else pipeline.unet
    cell = pipeline.vae_scale_factor * (network.config.patch_size if family == "sd3" else 1)
    pixels = pixels or network.config.sample_size * pipeline.vae_scale_factor
    if pixels % cell:
        raise Failed(f"param.resolution is {pixels}, but this pipeline takes a multiple of {cell}")
    if (channels := network.config.out_channels) != (decoded := pipeline.vae.config.latent_channels):
        raise Failed(f"the VAE takes latents of {decoded} channels, and this pipeline's have {channels}. Use another")
    if network.config.in_channels != channels:
        raise Unsupported("this pipeline also starts from an image, and jitlap runs those that start from text alone")
    side, schedule = pixels // pipeline.vae_scale_factor, _Schedule(pipeline.scheduler, steps, family == "sd3")
    noise = torch.randn(batch, network.config.in_channels, side, side, generator=torch.Generator().manual_seed(seed))
    moving = {"latents": noise * schedule.start, "step": torch.tensor([0])}

    stages, encoded = dict(_encoders(family, pipeline, prompt, notes)), dict[str, torch.Tensor]()
    for stage in stages.values():
        encoded |= {stage.state[name]: zeros for name, zeros in stage.module.zeros(*stage.inputs).items()}
    denoiser = {"sd": _Unet, "sdxl": _XlUnet, "sd3": _Transformer}[family](network, schedule, pixels)
    stages[DENOISER] = Stage(denoiser, moving | encoded, state={"prediction": "prediction"})
    stepping = moving | {"prediction": torch.zeros_like(noise)}
    stages[SCHEDULER] = Stage(_Step(schedule), stepping, state={name: name for name in moving})
    stages["vae"] = Stage(_Vae(pipeline.vae), {"latents": moving["latents"]})
    random = torch.Generator().manual_seed(seed)
    texts = {name: torch.randn(zeros.shape, generator=random) for name, zeros in encoded.items()}
    training = Stage(denoiser, moving | texts)
    return Workload(stages, driver="denoise", options={"steps": steps}, notes=notes, training=training)


def _encoders(family: str, pipeline: Any, prompt: str, notes: list[str]) -> list[tuple[str, Stage]]:
    """Each reads the empty prompt too, for guidance, unless the pipeline takes zeros for that."""
    texts = [prompt] if pipeline.config.get("force_zeros_for_empty_prompt") else ["", prompt]
    encoders = []
    for suffix in ("", "_2", "_3"):
        if (network := getattr(pipeline, name := f"text_encoder{suffix}", None)) is None:
            continue
        tokenizer = getattr(pipeline, f"tokenizer{suffix}")
        length = _T5_LENGTH if suffix == "_3" else tokenizer.model_max_length
        if (count := len(tokenizer(prompt).input_ids)) > length:
            notes.append(f"{name} reads the first {length} of the prompt's {count} tokens")
        ids = tokenizer(texts, padding="max_length", max_length=length, truncation=True, return_tensors="pt").input_ids
        encoder = _TextEncoder(network, is_last=family == "sd" or suffix == "_3")
        state = {output: f"{output}{suffix}" for output in encoder.zeros(ids)}
        encoders.append((name, Stage(encoder, (ids,), state=state)))
    return encoders


class _Schedule:
    """Euler's method, where each step is `keep * latents + add * prediction`. It draws no noise."""

    def __init__(self, given: Any, steps: int, is_flow: bool) -> None:
        import diffusers

        kind = diffusers.FlowMatchEulerDiscreteScheduler if is_flow else diffusers.EulerDiscreteScheduler
        if given.config.get("use_dynamic_shifting"):
            raise Unsupported("this pipeline's scheduler shifts its steps by the image's size, which jitlap does not")
        scheduler = kind.from_config(given.config)
        scheduler.set_timesteps(steps)
        sigmas, change = scheduler.sigmas[:-1].double(), scheduler.sigmas.double().diff()
        self.times, self.start = scheduler.timesteps.float(), 1.0 if is_flow else float(scheduler.init_noise_sigma)
        self.keep, self.add = torch.ones_like(change), change
        self.scale = self.keep if is_flow else (sigmas**2 + 1) ** -0.5
        if (predicts := scheduler.config.get("prediction_type", "epsilon")) == "v_prediction":
            self.keep, self.add = 1 + change * sigmas * self.scale**2, change * self.scale
        elif predicts != "epsilon":
            raise Unsupported(f"this pipeline predicts the {predicts}, and jitlap steps by noise or velocity")


class _TextEncoder(torch.nn.Module):
    def __init__(self, network: Any, is_last: bool) -> None:
        super().__init__()
        self.network, self._is_last = network, is_last
        self._pools = hasattr(network, "text_projection")

    def forward(self, ids: torch.Tensor) -> dict[str, torch.Tensor]:
        encoded = self.network(ids, output_hidden_states=not self._is_last)
        text = encoded.last_hidden_state if self._is_last else encoded.hidden_states[-2]
        return {"text": text} | ({"pooled": encoded.text_embeds} if self._pools else {})

    def zeros(self, ids: torch.Tensor) -> dict[str, torch.Tensor]:
        """In the shapes of its outputs."""
        config = self.network.config
        pooled = {"pooled": torch.zeros(len(ids), config.projection_dim)} if self._pools else {}
        return {"text": torch.zeros(*ids.shape, config.hidden_size)} | pooled


class _Denoiser(torch.nn.Module):
    """Runs the batch without the prompt and with it, and weighs the two as diffusers does by default."""

    guidance: float

    def __init__(self, network: Any, schedule: _Schedule, pixels: int) -> None:
        super().__init__()
        self.network = network
        self.register_buffer("times", schedule.times.clone())
        self.register_buffer("scale", schedule.scale.float())
        self.register_buffer("crop", torch.tensor([[pixels, pixels, 0, 0, pixels, pixels]]).float())

    def forward(self, latents: torch.Tensor, step: torch.Tensor, **encoded: torch.Tensor) -> dict[str, torch.Tensor]:
        def for_batch(rows: torch.Tensor) -> torch.Tensor:
            empty = rows[:1] if len(rows) == 2 else torch.zeros_like(rows)
            return torch.cat([empty] * len(latents) + [rows[-1:]] * len(latents))

        both, time = torch.cat([latents * self.scale[step]] * 2), self.times[step].expand(2 * len(latents))
        conditions = {key: for_batch(tensor) for key, tensor in encoded.items()}
        plain, prompted = self.predict(both, time, **conditions).chunk(2)
        return {"prediction": plain + self.guidance * (prompted - plain)}


class _Unet(_Denoiser):
    guidance = 7.5

    def predict(self, latents: Any, time: Any, text: Any) -> Any:
        return self.network(latents, time, text, return_dict=False)[0]


class _XlUnet(_Denoiser):
    guidance = 5.0

    def predict(self, latents: Any, time: Any, text: Any, text_2: Any, pooled_2: Any) -> Any:
        added = {"text_embeds": pooled_2, "time_ids": self.crop.expand(len(latents), -1)}
        return self.network(latents, time, torch.cat([text, text_2], -1), added_cond_kwargs=added, return_dict=False)[0]


class _Transformer(_Denoiser):
    guidance = 7.0

    def predict(self, latents: Any, time: Any, text: Any, pooled: Any, text_2: Any, pooled_2: Any, **t5: Any) -> Any:
        width, clip = self.network.config.joint_attention_dim, torch.cat([text, text_2], -1)
        rest = t5["text_3"] if t5 else clip.new_zeros(len(clip), _T5_LENGTH, width)
        return self.network(
            hidden_states=latents,
            timestep=time,
            encoder_hidden_states=torch.cat([torch.nn.functional.pad(clip, (0, width - clip.shape[-1])), rest], 1),
            pooled_projections=torch.cat([pooled, pooled_2], -1),
            return_dict=False,
        )[0]


class _Step(torch.nn.Module):
    def __init__(self, schedule: _Schedule) -> None:
        super().__init__()
        self.register_buffer("keep", schedule.keep.float())
        self.register_buffer("add", schedule.add.float())

    def forward(self, latents: torch.Tensor, step: torch.Tensor, prediction: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"latents": self.keep[step] * latents + self.add[step] * prediction, "step": step + 1}


class _Vae(torch.nn.Module):
    """Its decoder alone."""

    def __init__(self, vae: Any) -> None:
        super().__init__()
        self.first, self.decoder, config = vae.post_quant_conv or torch.nn.Identity(), vae.decoder, vae.config
        deviation, mean = config.get("latents_std") or [1.0], config.get("latents_mean") or [config.shift_factor or 0.0]
        self.register_buffer("scale", torch.tensor(deviation).view(-1, 1, 1) / config.scaling_factor)
        self.register_buffer("shift", torch.tensor(mean).view(-1, 1, 1))

    def forward(self, latents: torch.Tensor) -> dict[str, torch.Tensor]:
        return {IMAGE: self.decoder(self.first(latents * self.scale + self.shift))}
