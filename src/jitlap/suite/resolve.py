"""Makes cases from drafts: checks their names against what exists, and fills in the defaults."""

import math
import os
import shlex
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from jitlap.record.case import (
    BASELINE,
    BOUNDS,
    DATA_KEYS,
    WORKING_TREE,
    Case,
    Settings,
    Value,
    group,
    is_for_commands,
    is_other_work,
    spell,
)
from jitlap.record.metrics import METRICS
from jitlap.suite import commands, registry, requirements, workloads
from jitlap.suite.draft import Problems, UnresolvedCase, WrittenValue
from jitlap.suite.settings import DEFAULT_TIMEOUT, MODES, flag, number_or_text
from jitlap.suite.workloads import WorkloadSource
from jitlap.text.ranges import MOST_VARIED, parse_range, parse_sizes
from jitlap.vcs import git, source
from jitlap.worker.errors import suggest

_LEAST = {"batch": 1, "seq": 1, "tokens": 2, "cache": 2, "steps": 1, "seed": 0, "resolution": 8}
_LEAST |= dict.fromkeys(("m", "n", "k", "side", "width"), 1)
_IMPLIED = ("model", "prompt", "size")


def interpreter(text: str, folder: Path) -> str | None:
    """The program that a `python` setting names. Links stay, since a virtual environment is found through one."""
    path = os.path.abspath(folder / os.path.expanduser(text))
    if os.path.isdir(path):
        return shutil.which(os.path.join(path, "bin", "python"))
    return shutil.which(path if os.sep in text else text)


class Resolver:
    def __init__(self, threads: int, problems: Problems) -> None:
        self._threads, self._problems = threads, problems
        self._origins: dict[WrittenValue, WorkloadSource | None] = {}
        self._used: set[tuple[str, str]] = set()
        self._refused: dict[tuple[str, str], str] = {}
        self._refs: set[Value] = set()

    def settings(self, entries: dict[str, WrittenValue]) -> Settings:
        """The entries' values over the built-in defaults."""
        given = {key: entry.value for key, entry in entries.items()}
        if "command" in given:
            label = given.get("name", " ".join(spell(given["command"]).split()))
            return {"workload": label, "backend": "command", "timeout": DEFAULT_TIMEOUT} | given
        origin = self._origin(entries.get("workload"))
        defaults: Settings = {
            "workload": "",
            "backend": origin.default_backend if origin else BASELINE,
            "device": "cpu",
            "precision": "fp32",
            "threads": self._threads,
            "timeout": DEFAULT_TIMEOUT,
        }
        if "target" in given:
            del defaults["device"]
        if origin and origin.is_plugin:
            defaults |= {f"param.{key}": value for key, value in origin.signature.defaults.items() if value is not None}
        varied = {f"param.{name}" for name in group(given, "vary")}
        return {key: value for key, value in defaults.items() if key not in varied} | given

    def case(self, draft: UnresolvedCase) -> Case | None:
        """The case, or none after reporting its mistakes."""
        entries = dict(draft.entries)
        self._check_git(entries.get("git"))
        if "command" in entries:
            return self._command(entries, draft)
        self._keep_only(entries, lambda key: not is_for_commands(key), lambda _: "is only for a case with a command")
        self._keep_only(
            entries,
            lambda key: (
                key.partition(".")[0] not in BOUNDS
                or bool(METRICS.keys() & {key.partition(".")[2], key.rpartition(".")[2]})
            ),
            lambda key: f"names no metric of a model. {suggest(key.partition('.')[2], METRICS)}",
        )
        self._check_backend(entries.get("backend"))
        if "workload" not in entries:
            if not self._problems.lines:  # the mistake already reported may be a misspelling of this key
                self._problems.add(draft.place, "a case has no workload or command. Add one here, or under `defaults`")
            return None
        folder = entries["workload"].folder
        self._anchor(entries, folder)
        self._check_data(entries, folder)
        if (origin := self._origin(entries["workload"])) is None:
            # The workload that was meant may have these params.
            self._used |= {(entry.place, key) for key, entry in entries.items()}
            return None
        self._fit_params(entries, origin)
        self._fit_vary(entries)
        if (mode := entries.get("mode")) and (mode.value == MODES[0] or origin.trains_anyway):  # so its series go on
            self._used.add((entries.pop("mode").place, "mode"))
        settings = self.settings(entries)
        # The workload's name already stands for its default model, prompt and size.
        implied = {"threads"} - set(entries)
        if origin.is_plugin:
            defaults = origin.signature.defaults
            implied |= {f"param.{key}" for key in _IMPLIED if settings.get(f"param.{key}") == defaults.get(key)}
        return self._case(entries, folder, draft, implied)

    def finish(self) -> None:
        """A setting is left out of the cases that have no use for it, so one axis can serve all. Some case needs it."""
        for (place, key), complaint in self._refused.items():
            if (place, key) not in self._used:
                self._problems.add(place, f"{key} {complaint}")

    def _keep_only(
        self, entries: dict[str, WrittenValue], fits: Callable[[str], bool], why: Callable[[str], str]
    ) -> None:
        """Removes the settings that do not fit this case."""
        for key, entry in list(entries.items()):
            if entry.valid and not fits(key):
                if (entry.place, key) not in self._refused:
                    self._refused[entry.place, key] = why(key)
                del entries[key]

    def _case(self, entries: dict[str, WrittenValue], folder: Path, draft: UnresolvedCase, implied: set[str]) -> Case:
        self._used |= {(entry.place, key) for key, entry in entries.items()}
        return Case(self.settings(entries), folder, draft.known_failure, frozenset(implied))

    def _command(self, entries: dict[str, WrittenValue], draft: UnresolvedCase) -> Case:
        folder = entries["command"].folder
        self._anchor(entries, folder)
        self._keep_only(
            entries,
            lambda key: key not in DATA_KEYS and not is_other_work(key),
            lambda _: "is only for a case with a model",
        )
        used = commands.check(entries, self._problems)
        self._keep_only(
            entries,
            lambda key: key in used or not key.startswith(("param.", "opt.")),
            lambda key: f"is not used by the command. Write {{{key}}} where its value belongs",
        )
        if "name" in entries:
            self._keep_only(entries, lambda key: key != "workload", lambda _: "and name both name a command. Keep one")
        return self._case(entries, folder, draft, {"backend"} - set(entries))

    def _check_git(self, entry: WrittenValue | None) -> None:
        if entry and entry.valid and entry.value not in self._refs:
            try:
                git.top() if entry.value == WORKING_TREE else source.commit(str(entry.value))
            except ValueError as error:
                self._problems.add_value("git", entry, error)
            else:
                self._refs.add(entry.value)

    def _origin(self, entry: WrittenValue | None) -> WorkloadSource | None:
        if entry is None or not entry.valid:
            return None
        if entry not in self._origins:
            try:
                self._origins[entry] = workloads.resolve(str(entry.value), entry.folder)
            except ValueError as error:
                self._problems.add_value("workload", entry, error)
                self._origins[entry] = None
        return self._origins[entry]

    def _check_backend(self, entry: WrittenValue | None) -> None:
        if entry and entry.valid and entry.value not in registry.backends():
            text = str(entry.value).lower()
            meant = next((name for name in registry.backends() if text in registry.declared(name).aliases), text)
            advice = suggest(meant, registry.backends())
            self._problems.add_value("backend", entry, f"which is unknown. {advice}")

    def _anchor(self, entries: dict[str, WrittenValue], folder: Path) -> None:
        """Checks `python`. Makes paths absolute where they were written in another folder than the case's."""
        if (python := entries.get("python")) and python.valid and "launcher" not in entries:
            path = interpreter(str(python.value), python.folder)
            if path is None:
                self._problems.add_value("python", python, "which is not a program. Give a Python interpreter's path")
            elif python.folder != folder:
                entries["python"] = replace(python, value=path)
        if (pip := entries.get("pip")) and pip.valid and pip.folder != folder:
            anchored = requirements.anchored(str(pip.value), pip.folder)
            if anchored != requirements.split(str(pip.value)):
                entries["pip"] = replace(pip, value=shlex.join(anchored))

    def _check_data(self, entries: dict[str, WrittenValue], folder: Path) -> None:
        """A relative path that was written in another folder than the case's is made to start at the case's."""
        for key in DATA_KEYS:
            if (entry := entries.get(key)) and entry.valid:
                try:
                    path, function = workloads.data_file(key, str(entry.value), entry.folder)
                except ValueError as error:
                    self._problems.add_value(key, entry, error)
                    continue
                if entry.folder != folder and not os.path.isabs(os.path.expanduser(str(entry.value))):
                    entries[key] = replace(entry, value=os.path.relpath(path, folder) + function)

    def _fit_params(self, entries: dict[str, WrittenValue], origin: WorkloadSource) -> None:
        signature, workload = origin.signature, entries["workload"]
        self._keep_only(
            entries,
            lambda key: (
                not key.startswith(("param.", "vary."))
                or signature.takes_any
                or key.partition(".")[2] in signature.defaults
            ),
            lambda key: f"is not a param of {workload.value}. {suggest(key.partition('.')[2], signature.defaults)}",
        )
        for key, entry in list(entries.items()):
            if key.startswith("param.") and entry.valid:
                try:
                    entries[key] = replace(entry, value=_fit(key.removeprefix("param."), entry.value, origin))
                except ValueError as error:
                    self._problems.add_value(key, entry, error)
        for name in signature.required:
            if f"param.{name}" not in entries and f"vary.{name}" not in entries:
                self._problems.add_value("workload", workload, f"which has no default for {name}. Set param.{name}")

    def _fit_vary(self, entries: dict[str, WrittenValue]) -> None:
        varied = {key[5:]: entry for key, entry in entries.items() if key.startswith("vary.") and entry.valid}
        self._keep_only(
            entries,
            lambda key: not (key.startswith("param.") and key[6:] in varied),
            lambda key: f"and vary.{key[6:]} both set {key[6:]}. Keep one, or give each a case of its own",
        )
        if (count := math.prod(len(parse_sizes(str(entry.value))) for entry in varied.values())) > MOST_VARIED:
            name, entry = varied.popitem()
            self._problems.add_value(f"vary.{name}", entry, f"which makes {count:,} shapes. The limit is {MOST_VARIED}")


def _fit(name: str, value: Value, origin: WorkloadSource) -> Value:
    default = origin.signature.defaults.get(name)
    if isinstance(default, bool):  # the text "false" would count as true
        return flag(value)
    if origin.is_built_in and str(origin.function).endswith("_sweep"):
        parse_range(spell(value))
        return spell(value)
    if origin.is_built_in and name == "target":
        return _percentage(value)
    if origin.is_built_in and name in ("m", "n", "k") and ".." in spell(value):
        raise ValueError("but it takes one size. The workload gemm_sweep takes ranges")
    if origin.is_plugin and name in _LEAST and (name in ("batch", "seq") or origin.is_built_in):
        if not isinstance(value := number_or_text(spell(value)), int) or value < _LEAST[name]:
            raise ValueError(f"but it takes a whole number from {_LEAST[name]} up")
        return value
    if (choices := origin.signature.choices.get(name)) and value not in choices:
        raise ValueError(f"which is unknown. {suggest(spell(value), map(spell, choices))}")
    return spell(value) if origin.is_plugin and isinstance(default, str) else value


def _percentage(value: Value) -> Value:
    """94, 94% and 0.94 are one target."""
    number = number_or_text(spell(value).removesuffix("%").strip())
    if isinstance(number, str) or not 0 <= number <= 100:
        raise ValueError("but it takes the share of test images to get right, such as 94% or 0.94")
    number = round(number * (100 if number <= 1 and not spell(value).endswith("%") else 1), 6)
    return int(number) if number == int(number) else number
