"""Makes cases from drafts: checks their names against what exists, and fills in the defaults."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from jitlap.record.case import Case, Settings, Value, spell
from jitlap.suite import registry, workloads
from jitlap.suite.draft import Draft, Entry, Problems
from jitlap.suite.settings import DEFAULT_TIMEOUT, number_or_text
from jitlap.suite.workloads import Origin
from jitlap.worker.errors import suggest


def interpreter(text: str, folder: Path) -> str | None:
    """The program that a `python` setting names. Links stay, since a virtual environment is found through one."""
    path = os.path.abspath(folder / os.path.expanduser(text))
    if os.path.isdir(path):
        return shutil.which(os.path.join(path, "bin", "python"))
    return shutil.which(path if os.sep in text else text)


class Resolver:
    def __init__(self, threads: int, problems: Problems) -> None:
        self._threads, self._problems = threads, problems
        self._origins: dict[Entry, Origin | None] = {}
        self._taken: set[tuple[str, str]] = set()
        self._refused: dict[tuple[str, str], tuple[str, Origin]] = {}

    def settings(self, entries: dict[str, Entry]) -> Settings:
        """The entries' values over the built-in defaults."""
        origin = self._origin(entries.get("workload"))
        defaults: Settings = {
            "workload": "",
            "backend": "onnxruntime" if origin and origin.function is None else "eager",
            "device": "cpu",
            "precision": "fp32",
            "threads": self._threads,
            "timeout": DEFAULT_TIMEOUT,
        }
        if origin and origin.is_plugin:
            defaults |= {f"param.{key}": value for key, value in origin.signature.defaults.items() if value is not None}
        return defaults | {key: entry.value for key, entry in entries.items()}

    def case(self, draft: Draft) -> Case | None:
        """The case, or none after reporting its mistakes."""
        entries = dict(draft.entries)
        self._check_backend(entries.get("backend"))
        if "workload" not in entries:
            if not self._problems.found:  # the mistake already reported may be a misspelling of this key
                self._problems.add(draft.place, "a case has no workload. Add one here, or under `defaults`")
            return None
        folder = entries["workload"].folder
        if (python := entries.get("python")) and python.valid:
            entries["python"] = self._python(python, folder)
        if (origin := self._origin(entries["workload"])) is None:
            self._taken |= {(entry.place, key) for key, entry in entries.items()}  # the one meant may have the params
            return None
        self._fit_params(entries, origin)
        settings = self.settings(entries)
        # A model's id is long, and the workload's name already stands for the default one.
        implied = {"threads"} - set(entries)
        if origin.is_plugin and settings.get("param.model") == origin.signature.defaults.get("model"):
            implied.add("param.model")
        return Case(settings, folder, draft.known_failure, frozenset(implied))

    def finish(self) -> None:
        """A param is left out for the workloads that lack it, so one axis can serve several. Some workload needs it."""
        for (place, key), (workload, origin) in self._refused.items():
            if (place, key) not in self._taken:
                advice = suggest(key.removeprefix("param."), origin.signature.defaults)
                self._problems.add(place, f"{key} is not a param of {workload}. {advice}")

    def _origin(self, entry: Entry | None) -> Origin | None:
        if entry is None or not entry.valid:
            return None
        if entry not in self._origins:
            try:
                self._origins[entry] = workloads.resolve(str(entry.value), entry.folder)
            except ValueError as error:
                self._problems.add_value("workload", entry, error)
                self._origins[entry] = None
        return self._origins[entry]

    def _check_backend(self, entry: Entry | None) -> None:
        if entry and entry.valid and entry.value not in registry.backends():
            advice = suggest(str(entry.value), registry.backends())
            self._problems.add_value("backend", entry, f"which is unknown. {advice}")

    def _python(self, entry: Entry, folder: Path) -> Entry:
        path = interpreter(str(entry.value), entry.folder)
        if path is None:
            self._problems.add_value("python", entry, "which is not a program. Give the path of a Python interpreter")
        return entry if path is None or entry.folder == folder else replace(entry, value=path)

    def _fit_params(self, entries: dict[str, Entry], origin: Origin) -> None:
        signature, workload = origin.signature, entries["workload"]
        for key, entry in list(entries.items()):
            if not key.startswith("param.") or not entry.valid:
                continue
            name = key.removeprefix("param.")
            if name not in signature.defaults and not signature.takes_any:
                self._refused.setdefault((entry.place, key), (str(workload.value), origin))
                del entries[key]
                continue
            self._taken.add((entry.place, key))
            try:
                entries[key] = replace(entry, value=_fit(name, entry.value, origin))
            except ValueError as error:
                self._problems.add_value(key, entry, error)
        for name in signature.required:
            if f"param.{name}" not in entries:
                self._problems.add_value("workload", workload, f"which has no default for {name}. Set param.{name}")


def _fit(name: str, value: Value, origin: Origin) -> Value:
    default = origin.signature.defaults.get(name)
    if isinstance(default, bool):  # the text "false" would count as true
        if spell(value).lower() not in ("true", "false", "1", "0"):
            raise ValueError("but it takes true or false")
        return spell(value).lower() in ("true", "1")
    if origin.is_plugin and name in ("batch", "seq"):
        if not isinstance(value := number_or_text(spell(value)), int) or value < 1:
            raise ValueError("but it takes a whole number from 1 up")
        return value
    return spell(value) if origin.is_plugin and isinstance(default, str) else value
