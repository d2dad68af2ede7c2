"""Makes an image by diffusion: the denoiser and the scheduler take `steps` turns."""

from __future__ import annotations

from jitlap.worker.driver import Driver, Options, Stages, Traits

DENOISER, SCHEDULER, IMAGE = "denoiser", "scheduler", "image"

_HELD_OUT_STEPS = 2  # enough to use every stage, and the state that each leaves


class DenoiseDriver(Driver):
    supervisor = "jitlap.drivers.denoise.supervisor:DenoiseSupervisor"
    options = ("steps",)
    traits = Traits(counters=("step",))

    def loop(self, stages: Stages, options: Options) -> None:
        """The stages before the denoiser encode the prompt, and those after the scheduler make the image."""
        names = list(stages.names)
        first, last = names.index(DENOISER), names.index(SCHEDULER) + 1
        for name in [*names[:first], *names[first:last] * options["steps"], *names[last:]]:
            stages.call(name)

    def held_out_options(self, options: Options) -> Options:
        return {"steps": min(options["steps"], _HELD_OUT_STEPS)}


DRIVER = DenoiseDriver()
