"""Talks to a child or waits for it, and turns each way in which it can fail into a `Fault`."""

import contextlib
import json
import os
import re
import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, ParamSpec, TypeVar, cast

from jitlap.children.process import MemoryUp, Process, TimeUp
from jitlap.record import secrets
from jitlap.record.result import Blame, Status
from jitlap.record.units import format_bytes
from jitlap.worker import boot
from jitlap.worker.errors import means_out_of_memory, summarise
from jitlap.worker.protocol import MARK, STACK_SIGNAL, Lengthy, Reply, Request

P = ParamSpec("P")
T = TypeVar("T")

_DISK_IS_FULL = re.compile(
    r"No space left on device|Disk quota exceeded|\d+ requested and \d+ written"
)  # the last is NumPy's
_PATHS_AND_FIGURES = re.compile(r"\S*/\S*|\b[0-9a-f]{7,}\b|(?<!status )(?<!\d)[-+]?\d[\w.,+-]*")


@dataclass
class Fault(Exception):
    """Why a case has no result. `doing` follows "while".

    `symptom` tells this kind of fault from the others of its status and phase, and holds no path or measured figure.
    """

    status: Status
    message: str
    phase: str | None = None
    doing: str | None = None
    blame: Blame | None = None
    symptom: str = ""
    advice: str | None = None  # the next step, where a caller may want the message without it
    is_logged: bool = False  # whether the reason points to the log even if the case is only unavailable


@dataclass
class Allowance:
    """A time limit that runs only while a child is being waited for."""

    seconds: float
    spent: float = 0


def command(python: str, service: str, packages: dict[str, str]) -> list[str]:
    return [python, boot.__file__, service, json.dumps(packages)]


@dataclass(frozen=True)
class _Remote:
    """Stands for a child's service, or for an attribute of that. Calling it makes a request and awaits the answer."""

    _child: "Child"
    _path: tuple[str, ...] = ()

    def __getattr__(self, name: str) -> "_Remote":
        return _Remote(self._child, (*self._path, name))

    def __call__(self, *positional: Any, **named: Any) -> Any:
        return self._child.begin(self, *positional, **named)()


class Child:
    """`explain` may reword the fault of a module that could not be imported."""

    def __init__(
        self,
        process: Process,
        allowance: Allowance,
        on_step: Callable[[str], None],
        explain: Callable[[Fault, str], Fault] = lambda fault, _: fault,
    ) -> None:
        self.process, self._allowance, self._on_step, self._explain = process, allowance, on_step, explain
        self._phase, self._doing = "start", "starting Python"
        self._has_spoken = False

    @property
    def service(self) -> Any:
        """Give it the type of the child's class, and mypy checks each request and its answer against the method."""
        return _Remote(self)

    def begin(self, method: Callable[P, T], *positional: P.args, **named: P.kwargs) -> Callable[[], T]:
        """Calls a method of `service` without waiting. Returns the function that waits for the answer."""
        path = ".".join(cast(_Remote, method)._path)
        request: Request = {"method": path, "positional": list(positional), "named": named}
        self.process.write(json.dumps(request).encode() + b"\n")
        return self.receive

    def receive(self) -> Any:
        with self._waiting() as deadline:
            return self._answer(deadline)

    def follow(self, phase: str, doing: str, on_line: Callable[[bytes], None]) -> None:
        """Waits for a program that takes no requests to succeed."""
        self.enter(phase, doing)
        self.process.close_input()
        with self._waiting() as deadline:
            while (line := self.process.read_line(deadline)) is not None:
                self.process.log.write(line)
                on_line(line)
        if self.process.status:
            raise self._death()

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[float]:
        start = time.monotonic()
        try:
            yield start + self._allowance.seconds - self._allowance.spent
        except TimeUp:
            if self._has_spoken:
                self.process.log.say("time is up. The Python stack follows")
                self.process.send_signal(STACK_SIGNAL)
                self.process.linger(0.3)
            limit = f"{self._allowance.seconds:g} s"
            raise self._fault("timeout", f"not done after {limit}. If it is only slow, raise timeout") from None
        except MemoryUp:
            limit = format_bytes(self.process.most_memory)
            raise self._fault("out_of_memory", f"it took more than the {limit} of memory that it may have") from None
        finally:
            self._allowance.spent += time.monotonic() - start

    def _answer(self, deadline: float) -> Any:
        while (line := self.process.read_line(deadline)) is not None:
            printed, mark, text = line.partition(MARK)
            self.process.log.write(printed)
            if not mark or not text.endswith(b"\n"):
                continue
            self._has_spoken = True
            message: Reply = json.loads(text)
            if "value" in message:
                return message["value"]
            if error := message.get("error"):
                self.process.linger(0.02)
                fault = self._fault(error["status"], error["message"], self._gist(error["message"]))
                raise self._explain(fault, error["module"]) if error["module"] else fault
            phase, doing, is_lengthy = message["entered"]
            self.enter(phase, Lengthy(doing) if is_lengthy else doing)
        raise self._death()

    def enter(self, phase: str, doing: str) -> None:
        self._phase, self._doing = phase, doing
        self.process.log.say(doing)
        self._on_step(doing)

    def _death(self) -> Fault:
        status, words = self.process.status, self.process.log.last_words()
        assert status is not None
        if self.process.was_killed_for_memory:
            return self._fault("out_of_memory", "the system killed the process for lack of memory")
        cause = (
            f"the process was killed by {_name(-status)}" if status < 0 else f"the process exited with status {status}"
        )
        symptom = f"exit status {status}"
        if status == -signal.SIGKILL:
            cause += ", which is also how a system that is out of memory ends one"
        elif status == 0 or (status > 0 and self._has_spoken):
            cause += " and gave no result"
        if not self._has_spoken and words.partition("\n")[2].strip():
            last_line = summarise(words.strip().rpartition("\n")[2])
            cause, symptom = f"{cause}: {last_line}", f"{symptom} {self._gist(last_line)}"
        return self._fault("out_of_memory" if means_out_of_memory(words) else "failed", cause, symptom)

    def _gist(self, said: str) -> str:
        """What a program or an exception said, less what differs from run to run. Secrets go first, while whole."""
        said = secrets.scrub(said, map(os.fsdecode, self.process.log.secrets))
        return " ".join(_PATHS_AND_FIGURES.sub("", said).split())

    def _fault(self, status: Status, message: str, symptom: str = "") -> Fault:
        if status == "failed" and _DISK_IS_FULL.search(message):  # which is no finding about the compiler
            advice = "Free some space, or set JITLAP_CACHE or TMPDIR to another disk"
            return Fault("unavailable", f"a disk filled up while {self._doing}. {advice}", self._phase)
        return Fault(status, message, self._phase, self._doing, symptom=symptom)


def _name(number: int) -> str:
    try:
        return f"{signal.Signals(number).name} ({signal.strsignal(number)})"
    except ValueError:
        return f"signal {number}"
