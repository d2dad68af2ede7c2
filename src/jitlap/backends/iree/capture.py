"""IREE's dispatches: each one's MLIR source, and the LLVM IR or SPIR-V that it became."""

import json
import re
import zipfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from jitlap.worker.errors import Failed
from jitlap.worker.kernels import Event, Flow, Launch, signature, tensor

_SERIAL = re.compile(
    r"(?:\w+\$async_dispatch|\w+_async_dispatch|_?main_dispatch|_encoding|_initializer_\d+_dispatch)_\d+"
)
_VALUE = re.compile(r"%[\w$.-]+(?:#\d+)?")
_TENSOR = re.compile(r"subspan .*dispatch\.tensor<(\w+):tensor<((?:[\d?]+x)*)(\w+)")
_BOOKKEEPING = re.compile(r"util\.global\.load|hal\.|stream\.(timepoint|tensor\.export|async\.alloca)|\}?$")
_MOVES = re.compile(r"stream\.async\.(splat|fill|copy|clone|update)\b")


def flags(folder: Path) -> list[str]:
    """The dispatches are printed at the last point where each still names what it reads."""
    (folder / "program").mkdir(parents=True, exist_ok=True)
    return [
        *(f"--iree-hal-dump-executable-{what}-to={folder / what}" for what in ("sources", "intermediates", "binaries")),
        "--mlir-print-ir-before=iree-stream-schedule-execution",
        f"--mlir-print-ir-tree-dir={folder / 'program'}",
    ]


def program(folder: Path) -> str:
    """That of the entry point. What the compiler ran once on the weights is left out."""
    candidates = (sorted(folder.glob(f"program/*/util_func_{name}/*.mlir")) for name in ("main$async", "main"))
    if not (paths := next(filter(None, candidates), None)):
        raise Failed("this build of IREE printed no program before iree-stream-schedule-execution")
    return paths[-1].read_text("utf-8", "replace")


def launches(folder: Path) -> list[Launch]:
    """A dispatch's key is its function's name. Loops and the like, which the host runs, are the outputs' detail."""
    flow, code, inputs = Flow(), _generated(folder / "intermediates"), 0
    constants: dict[str, str] = {}
    host: list[str] = []
    for line in map(str.strip, program(folder).split("\n")[2:]):
        left, _, right = line.partition(" = ") if line.startswith("%") else ("", "", line)
        operands = re.sub(r" on\(#hal\S*\)", "", right.partition(" : ")[0])
        results, sources = _VALUE.findall(left), _VALUE.findall(operands)
        sources = [name if name in flow else name.partition("#")[0] for name in sources]
        detail = _VALUE.sub(lambda match: constants.get(match[0], "_" + "".join(match[0].partition("#")[1:])), operands)
        if called := re.match(r"stream\.async\.dispatch @([\w$]+)::(?:@[\w$]+::)?@([\w$]+)(.*)", detail):
            flow.add(replace(_dispatch(folder, called[1], called[2], code), detail=called[3]), sources, results)
        elif right.startswith("arith.constant"):
            constants[left] = operands.removeprefix("arith.constant ")
        elif right.startswith("stream.tensor.import") and (kind := re.search(r"tensor<((?:\d+x)*)(\w+)", right)):
            flow.add(Launch(f"input {inputs}", kind="input", shapes=_tensor(*kind.groups())), [], results)
            inputs += 1
        elif awaited := re.match(r"stream\.timepoint\.await .*=> (.*)", operands):
            for index, source in enumerate(waited := _VALUE.findall(awaited[1])):
                flow.alias(f"{results[0]}#{index}" if len(waited) > 1 else results[0], [source])
        elif move := _MOVES.match(right):
            size = min(map(int, re.findall(r"\{%c(\d+)\}", right)), default="?")
            flow.add(Launch(move[1], f"{move[1]} of {size} bytes", "library", detail=detail), sources, results)
        elif right.startswith("util.return"):
            flow.returning(sources, "\n".join(sorted(host)))
        else:
            for result in results:
                flow.alias(result, sources)
            host += [] if _BOOKKEEPING.match(right) else [detail]
    # One binary holds every kernel, so only their sum is known.
    if first := next((launch for launch in flow.launches if launch.kind == "kernel"), None):
        for launch in flow.launches:
            launch.size = 0
        first.size = sum(path.stat().st_size for path in folder.glob("binaries/*") if "jit" not in path.name)
    return flow.launches


def tally(module: Path, disassembly: str) -> tuple[int, int]:
    """The dispatches and the bytes of the executables. The last function packs the weights, once."""
    called = re.split(r"^vm\.func @__init\b(?!(?s:.*)^vm\.func @main)", disassembly, flags=re.MULTILINE)[0]
    with zipfile.ZipFile(module) as archive:
        size = sum(entry.file_size for entry in archive.infolist() if not entry.filename.endswith((".fb", "const.bin")))
    return len(re.findall(r"vm\.call\S* @hal\.command_buffer\.dispatch\b", called)), size


def named(module: Path) -> list[Launch]:
    """Each distinct dispatch once. Its name tells its main op, that one's sizes and its types."""
    names = re.findall(rb"main[\w$]*_dispatch_\d+_\w+", module.read_bytes())
    return [Launch(name.decode()) for name in dict.fromkeys(names)]


def events(lines: str, calls: int) -> list[Event]:
    """From what `iree-profile dispatch` prints, without the first call. Dispatches that overlap get a thread each."""
    timed: list[Event] = []
    ends: list[int] = []
    entries = list(map(json.loads, lines.splitlines()))
    rows = [row for row in entries if row["type"] == "host_dispatch_event"]
    rows = rows or [row for row in entries if row["type"] == "dispatch_event" and "duration_ns" in row]
    cold = {key: count // calls for key, count in Counter(row["key"] for row in rows).items()}
    for row in sorted(rows, key=lambda row: row.get("start_host_time_ns") or row["start_tick"]):
        cold[row["key"]] -= 1
        if cold[row["key"]] >= 0:
            continue
        if (start := row.get("start_host_time_ns")) is None:  # a device's clock counts in ticks of its own
            timed.append(Event(row["key"], row["duration_ns"] / 1e9))
            continue
        lane = next((lane for lane, end in enumerate(ends) if end <= start), len(ends))
        ends[lane : lane + 1] = [row["end_host_time_ns"]]
        timed.append(Event(row["key"], row["duration_ns"] / 1e9, start / 1e9, lane))
    return timed


def _dispatch(folder: Path, executable: str, function: str, code: dict[str, str]) -> Launch:
    (path,) = folder.glob(f"sources/*_{executable}.mlir")
    source = path.read_text("utf-8", "replace")
    if (generated := code.get(_symbol(function))) is None:
        raise Failed(f"this build of IREE dumped no LLVM IR or SPIR-V for {function}")
    name = _SERIAL.sub("", function).strip("_") or "dispatch"
    text = _SERIAL.sub("dispatch", f"{source.rstrip()}\n{generated}")
    bound = [(access, _tensor(dims, kind)) for access, dims, kind in _TENSOR.findall(source)]
    shapes = signature(
        *([described for access, described in bound if (access == "readonly") == reads] for reads in (True, False))
    )
    return Launch(name, text, language="ir", shapes=shapes, key=function)


def _tensor(dims: str, kind: str) -> str:
    return tensor(kind, dims.split("x")[:-1])


def _symbol(function: str) -> str:
    """As every target can spell it."""
    return function.replace("$", "_")


def _generated(folder: Path) -> dict[str, str]:
    texts: dict[str, str] = {}
    for path in folder.glob("*.spirv.mlir"):
        text = path.read_text("utf-8", "replace")
        texts |= {_symbol(name): text for name in re.findall(r"spirv\.func @([\w$]+)", text)}
    for path in folder.glob("*.optimized.ll"):
        text = path.read_text("utf-8", "replace")
        groups = dict(re.findall(r"^attributes (#\d+) = (.*)", text, re.MULTILINE))
        for match in re.finditer(r'^define [^@\n]*@"?([\w$]+)"?\(.*?^\}', text, re.MULTILINE | re.DOTALL):
            texts[_symbol(match[1])] = _llvm(match[0], groups)
    return texts


def _llvm(function: str, groups: dict[str, str]) -> str:
    """Without what is numbered across the module: metadata, groups of attributes, and globals."""
    heading, _, body = function.partition("\n")
    heading = re.sub(r"#\d+", lambda match: groups.get(match[0], ""), heading)
    text = re.sub(r",? ![\w.]+ !\d+| #\d+$| +; preds = .*", "", f"{heading}\n{body}", flags=re.MULTILINE)
    text = re.sub(r"^([\w.$-]+):", r"%\1:", re.sub(r" #\d+$|(?<=metadata )!\d+", "", text, flags=re.M), flags=re.M)
    names: dict[str, str] = {}
    shared = r"@(?:__constant|__dynamic_shared|__shared)[\w.]*|@\d+"
    return re.sub(shared, lambda match: names.setdefault(match[0], f"@global{len(names)}"), text)
