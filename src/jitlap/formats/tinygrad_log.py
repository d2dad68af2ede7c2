"""What tinygrad's examples and speed tests print, and its kernels at DEBUG=2."""

import itertools
import re
from array import array
from typing import Any, NamedTuple

from jitlap.formats.common.draft import DraftCase
from jitlap.formats.common.format import Format, Hints
from jitlap.formats.common.lines import NUMBER as X
from jitlap.formats.common.lines import Unread, columns, numbers
from jitlap.worker.clock import LATENCY

_STEP = 0.01  # it prints two decimals


class _Line(NamedTuple):
    model: str
    mark: str  # which every such line has
    pattern: re.Pattern[str]
    figures: list[tuple[str, str]]  # each group's metric and unit


_WORK = rf"(?:, ++{X} ms on [^,\n]+)?(?:, ++{X} GOPS)?(?:, ++{X} GB(?!/))?(?:, ++{X} GB/s)?"
_WORK_FIGURES = [("device_time", "ms"), ("operations", "GFLOP"), ("traffic", "GB"), ("kernel_bandwidth", "GB/s")]
_LINES = [
    _Line("gpt2", "ran model in ", re.compile(rf"ran model in ++{X} ms{_WORK}"), [(LATENCY, "ms"), *_WORK_FIGURES]),
    _Line(
        "llama",
        " tok/s",
        re.compile(rf"total ++{X} ms, ++{X} tok/s(?:ec)?(?:, ++{X} GB/s, param ++{X} GB/s)?"),
        [(LATENCY, "ms"), ("tokens_per_second", "tokens/s"), ("bandwidth", "GB/s"), ("weight_bandwidth", "GB/s")],
    ),
    _Line("llama", "enqueue in ", re.compile(rf"enqueue in ++{X} ms{_WORK}"), [("enqueue_time", "ms"), *_WORK_FIGURES]),
    _Line(
        "stable_diffusion",
        "step in ",
        re.compile(rf"step in ++{X} ms(?:, using ++{X} GB)?"),
        [(LATENCY, "ms"), ("device_memory", "GB")],
    ),
    _Line(
        "cifar",
        " ms run, ",
        re.compile(
            rf"\n *\d+ ++{X} ms run, ++{X} ms python,(?: +[\d.]+ ms fetch data,)? ++{X} ms [^,\n]+, ++{X} loss,"
            rf"(?: +[\d.]+ acc,)?(?: +[\d.]+ LR,)? ++{X} GB used, ++{X} GFLOPS(?:, ++{X} GOPS)?"
        ),
        [
            *[(LATENCY, "ms"), ("python_time", "ms"), ("device_time", "ms"), ("loss", "")],
            *[("device_memory", "GB"), ("flops", "GFLOPS"), ("operations", "GFLOP")],
        ],
    ),
]
# LLaMA once had GPT-2's line shortly before its own, for the time that it now calls "enqueue".
_SHORTLY = r"[^\n]*+\n++(?:(?![^\n]*?(?:ran model|enqueue) in )[^\n]++\n++){0,3}?"
_OLD_ENQUEUE = re.compile(rf"ran model in (?={_SHORTLY}total +[\d.]+ ms, )")
_UNDECIDED = re.compile(rf"ran model in {_SHORTLY}\Z")
_NAME = r"(\S++(?: ++(?!{})\S++)*+)"
_KERNEL = re.compile(
    rf"\*\*\* ((?:[A-Za-z]\S*)?) *+\d++ ++{_NAME.format('arg ')} ++arg [^\n]*? tm ++{X}([mu]?s) */ *[\d.]+ms "
    rf"\( *{X} ([GT])FLOPS,? ++{X}(?:\|[\d.]+)? +([GT])B/s"
)
_RATES = rf"{X} ms \( *{X} GFLOPS ++{X} GB/s\)"
_AGAINST_TORCH = re.compile(rf"^[ .]*+(\S[^\n]{{0,200}}?) ++{_RATES} in torch, +{_RATES} in tinygrad", re.MULTILINE)
_ACCURACY = re.compile(rf"(test_acc|eval_acc_pct)=(?:np\.float\d+\()?{X}\)? (>=|<) {X}")
_MNIST_BAR = re.compile(rf"test_accuracy: ++{X}%: 100%[^\n]*? {X} ?(it/s|s/it)\]")
_TRACEBACK = re.compile(r"^(Exception ignored.*\n)?Traceback \(most recent call last\):\n(?:[ \t].*\n)*+(.*)", re.M)
_CI_STEP = re.compile(r"##\[group\]Run (.*(?:\n(?:(?!##\[).*\n){0,100}?##\[endgroup\])?)")
_LABEL = re.compile(r"(?:\btee (?:-a )?|\bBENCHMARK_LOG=)(\S+).*")
_MODELS = {
    "llama": r"llama[23]?|mixtral",
    "gpt2": r"gpt2|llama[23]?",
    "stable_diffusion": "sdxl",
    "cifar": "resnet|bert",
}
# Other models print these models' lines too, and then show it elsewhere.
_LOOKALIKES = {"\nsync in ": ("gpt2", "llama"), " ms fetch data, ": ("cifar", "training")}
_VARIANTS = r"unjitted|jitted|nojit|beam|half|bf16|wino|int8|nf4|no_fp16|fp16|\d{1,3}b|(?:one|two|four|six|eight)_gpu"


class TinygradLog(Format):
    """tinygrad's logs: GPT-2, LLaMA, Stable Diffusion, CIFAR, MNIST, DEBUG=2 and speed against torch."""

    def __init__(self, file: str, hints: Hints) -> None:
        super().__init__(file, hints)
        self._labels, self._held, self._unread = [file], "", Unread()  # a label for each command that is left in a step
        self._step, self._steps = "", dict[DraftCase, str]()
        self._actual_models: dict[str, str] = {}
        self._seen: dict[str, DraftCase] = {}  # by model, in this step of a CI job
        self._kernels: dict[tuple[str, ...], list[array[float]]] = {}
        self._bars: dict[DraftCase, tuple[str, ...]] = {}
        self._accurate: set[DraftCase] = set()

    def read_text(self, text: str) -> None:
        text, self._held = self._held + text, ""
        if " tok/s" in text:
            text = _OLD_ENQUEUE.sub("enqueue in ", text)
        if (last := text.rfind("ran model in ")) >= 0 and _UNDECIDED.match(text, last):  # the next block tells whose
            cut = text.rfind("\n", 0, last) + 1
            text, self._held = text[:cut], re.sub("\n+", "\n", text[cut:])
        self._read_steps(text)

    def _read_steps(self, text: str) -> None:
        for index, part in enumerate(_CI_STEP.split(text)):
            if index % 2:
                self._labels = list(dict.fromkeys(_LABEL.findall(part))) or [self.file]
                self._step, self._seen, self._actual_models = part, {}, {}
                continue
            for piece in re.split(r"\n(?=using )", f"\n{part}") if len(self._labels) > 1 else [part]:
                if piece.startswith("using ") and self._seen and len(self._labels) > 1:  # the next command's first line
                    self._labels, self._seen, self._actual_models = self._labels[1:], {}, {}
                self._read(f"\n{piece}")

    def finish(self) -> None:
        self._read_steps(self._held)
        for case, (accuracy, rate, unit) in self._bars.items():
            self.add_summary(case, LATENCY, float(rate) if unit == "s/it" else 1 / (float(rate) or -1), "s")
            self.add(case, "test_accuracy", None if case in self._accurate else float(accuracy), "%")
        self.run.notes += self._unread.notes()

    def _model(self, model: str) -> DraftCase:
        """The lines do not say how a model was run, but the names of tinygrad's own logs do."""
        named = self.words_of_name(_MODELS.get(model, model), self._labels[0])
        variant = "+".join(self.words_of_name(_VARIANTS, self._labels[0]))
        case = self.case(
            named[0] if named else self._actual_models.get(model, model), backend="tinygrad", variant=variant
        )
        if self._steps.setdefault(case, self._step) != self._step:
            self.run.notes.append(
                f"{case.name} has the lines of several steps of the job. If they differ, split the log"
            )
        return self._seen.setdefault(model, case)

    def _read(self, text: str) -> None:
        self._actual_models |= dict(pair for mark, pair in _LOOKALIKES.items() if mark in text)
        for line in _LINES:
            if line.mark in text:
                count = self._add_rows(line, columns(line.pattern, text))
                self._unread.check(text, line.mark, line.pattern, count)
        if "*** " in text and " GB tm " in text:
            self._read_kernels(text)
        if ") in torch, " in text:
            self._read_against_torch(text)
        if "test_accuracy: " in text and (bars := _MNIST_BAR.findall(text)):
            self._bars[self._model("mnist")] = bars[-1]
        self._read_verdicts(text)

    def _add_rows(self, line: _Line, groups: list[list[str]]) -> int:
        for column, (metric, unit) in zip(groups, line.figures, strict=True):
            if printed := numbers(column):
                self.run.samples(self.series(self._model(line.model), metric, unit, step=_STEP)).extend(printed)
        return len(groups[0])

    def _read_kernels(self, text: str) -> None:
        rows = _KERNEL.findall(text)
        for device, name, time, unit, flops, flops_prefix, bandwidth, bandwidth_prefix in rows:
            if (kept := self._kernels.get(key := (device, name, unit, flops_prefix, bandwidth_prefix))) is None:
                variant = "+".join(self.words_of_name(_VARIANTS))
                case = self.case(" ".join(name.split()), backend="tinygrad", device=device, variant=variant)
                figures: list[Any] = [(LATENCY, unit, _STEP), ("flops", f"{flops_prefix}FLOPS", 1)]
                figures.append(("bandwidth", f"{bandwidth_prefix}B/s", 1))
                kept = self._kernels[key] = [self.run.samples(self.series(case, m, u, step=s)) for m, u, s in figures]
            kept[0].append(float(time))
            kept[1].append(float(flops))
            kept[2].append(float(bandwidth))
        self._unread.check(text, " GB tm ", _KERNEL, len(rows))

    def _read_against_torch(self, text: str) -> None:
        rows = _AGAINST_TORCH.findall(text)
        for name, *figures in rows:
            for backend, (time, flops, bandwidth) in (("torch", figures[:3]), ("tinygrad", figures[3:])):
                case = self.case(" ".join(name.split()), backend=backend)
                if float(time):  # 0.00 ms is too quick to print, and the rates still hold
                    self.add(case, LATENCY, float(time), "ms", step=_STEP)
                self.add(case, "flops", float(flops), "GFLOPS", step=_STEP)
                self.add(case, "bandwidth", float(bandwidth), "GB/s", step=_STEP)
        self._unread.check(text, ") in torch, ", _AGAINST_TORCH, len(rows))

    def _read_verdicts(self, text: str) -> None:
        if "_acc" in text:
            for name, accuracy, sign, target in _ACCURACY.findall(text):
                self._accurate.add(case := self._model("mnist" if name == "test_acc" else "cifar"))
                self.add(case, "test_accuracy", float(accuracy), "%")
                missed = f"its accuracy is {float(accuracy):.4g}%, and the target is {target}%"
                self.mark(case, "ok" if sign == ">=" else "wrong", None if sign == ">=" else missed)
        if "\noutput validated" in text or "]output validated" in text:
            for case in self._seen.values():
                self.mark(case, "ok")
        if "Traceback (" in text:
            errors = [error for is_ignored, error in _TRACEBACK.findall(text) if not is_ignored]
            for error, case in itertools.product(errors, self._seen.values()):
                self.mark(case, "failed", f"the log has a traceback: {error[:300]}".removesuffix(": "))
