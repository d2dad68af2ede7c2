"""The C++ in an AOTInductor package: its kernels, and the calls that its wrapper makes."""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from jitlap.worker.kernels import Event, Flow, Launch

_KERNEL = re.compile(r'^extern "C"\s+void\s+(cpp_\w+)\(([^)]*)\).*?^}', re.MULTILINE | re.DOTALL)
_CALL = re.compile(
    r"\s*(?:AOTI_TORCH_ERROR_CODE_CHECK\()?(cpp_\w+|aoti_torch_cpu_\w+|aoti_torch_proxy_executor_call_function)\((.*)\);"
)
_ALIAS = re.compile(r"\s*auto (buf\d+|arg\d+_\d+) = (.*);.*")
_VALUE = re.compile(r"(&?)\b(buf\d+|arg\d+_\d+|inputs\[\d+\])(?:_handle)?")
_NUMBERED = re.compile(r"\b(buf|arg|int_array_|var_|_frozen_param|constant_)\w*")


def launches(package: Path) -> list[Launch]:
    """A launch's key is its function's name. The C++ has no shapes."""
    with zipfile.ZipFile(package) as archive:
        source = "\n".join(archive.read(name).decode() for name in archive.namelist() if name.endswith(".cpp"))
    kernels, flow = {found[1]: found for found in _KERNEL.finditer(source)}, Flow()
    body = source.partition("::run_impl(")[2].partition("} // AOTInductorModel::run_impl")[0]
    for name in sorted(set(re.findall(r"inputs\[(\d+)\]", body)), key=int):
        flow.add(Launch(f"input {name}", kind="input"), [], [f"inputs[{name}]"])
    for line in body.splitlines():
        if alias := _ALIAS.fullmatch(line):
            flow.alias(alias[1], _values(alias[2]))
        elif call := _CALL.fullmatch(line):
            name, values = call[1], _values(call[2])
            if kernel := kernels.get(name):
                short, arguments = re.sub(r"_\d+$", "", name), re.split(r", (?=\()", call[2])
                writes = _values(" ".join(own for own in arguments if not own.startswith("(const")))
                launch = Launch(short, kernel[0].replace(name, short), language="c", key=name)
                reads = _values(
                    " ".join(
                        own for own, formal in zip(arguments, kernel[2].split(","), strict=False) if "in_" in formal
                    )
                )
            else:
                writes = [value for is_result, value in _VALUE.findall(call[2]) if is_result] or values[:1]
                short, reads = name.removeprefix("aoti_torch_cpu_"), [own for own in values if own not in writes]
                launch = Launch(short, f"{short}({_NUMBERED.sub('_', call[2])}", "library", key=name)
            flow.add(launch, reads, writes)
    return flow.returning(_values(" ".join(re.findall(r"output_handles\[\d+\] = (.*);", body))))


def _values(text: str) -> list[str]:
    return [name for _, name in _VALUE.findall(text)]


def events(profiled: Iterable[Any]) -> list[Event]:
    return [
        Event(re.sub(r"^graph_\d+_", "", event.name), event.time_range.elapsed_us() / 1e6, event.time_range.start / 1e6)
        for event in profiled
        if event.cpu_parent is None
    ]
