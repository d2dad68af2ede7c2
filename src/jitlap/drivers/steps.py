"""Calls each stage once, in order, and the last one `steps` times."""

from __future__ import annotations

from jitlap.worker.driver import Driver, Options, Stages


class StepsDriver(Driver):
    options = ("steps",)

    def loop(self, stages: Stages, options: Options) -> None:
        *once, repeated = stages.names
        for name in once + [repeated] * options["steps"]:
            stages.call(name)


DRIVER = StepsDriver()
