"""Chooses how a bundle is run."""

from __future__ import annotations

from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle
from jitlap.worker.generation import Generation
from jitlap.worker.program import Program
from jitlap.worker.sweep import Sweep
from jitlap.worker.training import Trainer

_KINDS: dict[str, type[Program]] = {"generate": Generation, "sweep": Sweep, "train": Trainer}


def program_for(bundle: Bundle, backend: Backend) -> Program:
    return _KINDS.get(bundle.driver, Program)(bundle, backend)
