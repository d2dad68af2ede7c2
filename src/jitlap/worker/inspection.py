"""Asks a backend what it generated for each stage, and where the time goes."""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Callable, Iterator, Sequence

from jitlap.worker.backend import Backend
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.errors import describe
from jitlap.worker.kernels import Call, Collection, Event, Launch
from jitlap.worker.messages import Graphs


class Inspection:
    def __init__(self, backend: Backend, bundle: Bundle, call_of: Callable[[StageSpec], Call]) -> None:
        self._backend, self._bundle = backend, bundle
        self._calls = {stage.name: call_of(stage) for stage in bundle.stages}
        self.collection = Collection()
        for stage in bundle.stages:
            launches = backend.launches(stage, self._calls[stage.name])
            self.collection.add(launches, self._label(stage), self._count(stage))

    def events(self, passes: int) -> list[tuple[int, float | None, float, int]]:
        """Each stage is profiled by itself, for as many calls as it has in that many passes."""
        spans: list[tuple[int, float | None, float, int]] = []
        end = 0.0
        for stage in filter(self._count, self._bundle.stages):
            events = self._backend.profile(stage, self._calls[stage.name], passes * self._count(stage))
            origin = min((event.start for event in events if event.start is not None), default=0) - end
            for index, event in self._placed(stage, events):
                start = None if event.start is None else event.start - origin
                spans.append((index, start, event.seconds, event.thread))
                end = max(end, (start or 0) + event.seconds)
        return spans

    def graphs(self) -> Graphs:
        imported, texts, optimised = Collection(), [], []
        for stage in self._bundle.stages:
            heading = f"// stage {stage.name}\n" if self._label(stage) else ""
            graph_text, ops = self._imported(stage) or ("", [])
            imported.add(ops, self._label(stage))
            if graph_text:
                texts.append(heading + graph_text)
            if text := self._backend.optimised(stage):
                optimised.append(heading + text)
        return {
            "imported": {"text": "\n".join(texts), "nodes": imported.nodes, "kernels": imported.kernels},
            "optimised": "\n".join(optimised),
        }

    def _imported(self, stage: StageSpec) -> tuple[str, Sequence[Launch]] | None:
        """The times are worth having without it."""
        try:
            return self._backend.imported(stage, self._calls[stage.name])
        except Exception as error:
            traceback.print_exc()
            self._backend.warnings.append(f"the imported graph could not be read: {describe(error)['message']}")
            return None

    def _placed(self, stage: StageSpec, events: list[Event]) -> Iterator[tuple[int, Event]]:
        """Launches that share a key take its events in turn. An event of no launch is part of one, or no op."""
        known = self.collection.nodes_of.get(self._label(stage), {})
        turns = {key: itertools.cycle(indices) for key, indices in known.items()}
        return ((next(turns[event.key]), event) for event in events if event.key in turns)

    def _count(self, stage: StageSpec) -> int:
        return self._bundle.pass_calls.count(stage.name)

    def _label(self, stage: StageSpec) -> str | None:
        return stage.name if len(self._bundle.stages) > 1 else None
