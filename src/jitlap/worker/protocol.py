"""How a child process talks to the runner: one JSON object a line.

A request calls a method of the child's service, and the method's annotations are the types of both ends. The child
sends the phases as it enters them, and then the method's value or its error. It takes over the pipes that it was
given as stdin and stdout, so nothing that a model or a compiler reads or prints can touch them.
"""

from __future__ import annotations

import atexit
import faulthandler
import json
import operator
import os
import signal
import traceback
from collections.abc import Callable
from typing import Any, NoReturn, TypedDict

from jitlap.worker.errors import Described, describe
from jitlap.worker.sources import import_object, importing

MARK = b"\x1ejitlap "
"""Starts each message, to tell it from what an interpreter prints before jitlap's code runs."""

STACK_SIGNAL = signal.SIGUSR1
"""Makes the child write its Python stack to the log."""

Announce = Callable[[str, str], None]
"""Tells the runner the phase that starts now, and what is being done in words that follow "while"."""


class Lengthy(str):
    """Marks what is being done as something that may take long, so that a plain log gives it a line."""


def reworded(doing: str, text: str) -> str:
    return Lengthy(text) if isinstance(doing, Lengthy) else text


class Request(TypedDict):
    method: str  # dotted, for a method of one of the service's attributes
    positional: list[Any]
    named: dict[str, Any]


class Reply(TypedDict, total=False):
    """It has one of these."""

    entered: tuple[str, str, bool]  # what was announced, and whether it is lengthy
    value: Any
    error: Described


_pipes: list[int] = []  # of the requests and of the answers


def take_over_pipes() -> None:
    for stream, pipe in enumerate(_pipes):
        os.dup2(stream, pipe, inheritable=False)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)


def let_go_of_pipes() -> None:
    """Their numbers stay taken."""
    with open(os.devnull, "rb") as nothing:
        for pipe in _pipes:
            os.dup2(nothing.fileno(), pipe, inheritable=False)


def serve(service: str) -> NoReturn:
    """Answers requests with the methods of the class that `service` names, until the runner hangs up."""
    _pipes[:] = os.dup(0), os.dup(1)
    take_over_pipes()
    requests, answers = os.fdopen(_pipes[0], "rb"), os.fdopen(_pipes[1], "wb")
    faulthandler.enable()
    faulthandler.register(STACK_SIGNAL)

    def send(message: Reply) -> None:
        answers.write(MARK + json.dumps(message, default=str).encode() + b"\n")
        answers.flush()

    handler = None
    for line in requests:
        request: Request = json.loads(line)
        try:
            if handler is None:
                with importing():
                    make: Any = import_object(service)
                handler = make(lambda phase, doing: send({"entered": (phase, doing, isinstance(doing, Lengthy))}))
            method = operator.attrgetter(request["method"])(handler)
            send({"value": method(*request["positional"], **request["named"])})
        except BaseException as error:  # a model's sys.exit() is a failure like any other
            traceback.print_exc()
            send({"error": describe(handler.reword(error) if handler and hasattr(handler, "reword") else error)})
    # Compilers flush their dumps at exit. Tearing the interpreter down after that would only cost time.
    atexit._run_exitfuncs()
    os._exit(0)
