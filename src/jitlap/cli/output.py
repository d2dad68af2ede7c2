"""Where a command's answer goes."""

import sys
from pathlib import Path

import pydantic_core
from rich.console import Console


class Output:
    def __init__(self, json_file: str | None) -> None:
        self._json_file = json_file
        self.progress = Console(stderr=True, highlight=False)
        self.console = self.progress if json_file == "-" else Console(highlight=False)

    def json(self, answer: object) -> None:
        if self._json_file is None:
            return
        data = pydantic_core.to_json(answer) + b"\n"
        if self._json_file == "-":
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()
        else:
            Path(self._json_file).parent.mkdir(parents=True, exist_ok=True)
            Path(self._json_file).write_bytes(data)
