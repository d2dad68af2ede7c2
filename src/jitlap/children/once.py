"""Does each piece of a run's shared work once, whichever case asks first."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, TypeVar

from jitlap.children.child import Fault
from jitlap.children.launch import Launcher

T = TypeVar("T")


class Once:
    def __init__(self) -> None:
        self._done: dict[Hashable, Any] = {}
        self._locks: dict[Hashable, threading.Lock] = {}

    def __call__(self, key: Hashable, launcher: Launcher, do: Callable[[], T]) -> T:
        """A failure is remembered too, so that a broken build is not tried for every case."""
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._done:
                try:
                    self._done[key] = do()
                except Fault as fault:
                    self._done[key] = replace(fault)
                    raise
        if isinstance(done := self._done[key], Fault):
            launcher.log.say("not tried again. See the log of the first case with this build")
            raise replace(done)
        value: T = done
        return value
