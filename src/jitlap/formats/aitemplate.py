"""AITemplate's benchmark logs, and its op profile."""

import re
from array import array
from typing import Any

from pydantic import RootModel

from jitlap.formats.common.draft import DraftCase
from jitlap.formats.common.format import Format, Hints
from jitlap.formats.common.lines import NUMBER, Unread
from jitlap.formats.common.loose import Loose
from jitlap.record.machine import Gpu
from jitlap.worker.clock import LATENCY

_RESULT_LINE = re.compile(
    r"(clip batch_size|unet batch_size|vae batch_size|batch_size): *(\d{1,9}), *(?:seq_length: *(\d{1,9}), *)?"
    rf"latency: *{NUMBER}(?![,.]\d)"
)
_WHOLE_PIPELINE = re.compile(rf"sd e2e: *{NUMBER}(?: ms|(?= *\n))")
_HEADER = re.compile(r"\n *(hostname:|GPU_arch:|Compute Unit:|git_branch:|commit |InstalledDir:) *(.*)")
_FILES = {"sdiff": "sd", "resnet": "resnet50"}


class _Op(Loose):
    ms_per_iter: float
    qps: float | None = None
    input_sizes: list[list[int]] = []


class AITemplate(Format):
    """AITemplate's logs and its op profile."""

    def __init__(self, file: str, hints: Hints) -> None:
        super().__init__(file, hints)
        self._unread, self._has_header = Unread(), False
        self._samples: dict[tuple[str, str, str], array[float]] = {}

    @classmethod
    def is_json(cls, data: Any) -> bool:
        return isinstance(data, dict) and any(isinstance(op, dict) and "ms_per_iter" in op for op in data.values())

    def read_json(self, data: Any) -> None:
        for name, op in RootModel[dict[str, _Op]].model_validate(data).root.items():
            shapes = "+".join("x".join(map(str, shape)) for shape in op.input_sizes)
            case = self.case(name, backend="aitemplate", inputs=shapes)
            self.add(case, LATENCY, op.ms_per_iter, "ms")
            self.add(case, "throughput", op.qps, "calls/s")

    def read_text(self, text: str) -> None:
        has_header = self._has_header or "hostname:" in text or "GPU_arch:" in text or "git_branch:" in text
        parts = _HEADER.split(f"\n{text}") if has_header else [text]
        for index in range(0, len(parts), 3):
            if index:
                self._read_header(parts[index - 2], parts[index - 1].strip())
            self._read_results(parts[index])

    def finish(self) -> None:
        if self.run.machine.gpus and not len(self.run):
            self.mark(self._case("", "", ""), "failed", "the log has a header and no latency")
        self.run.notes += self._unread.notes()

    def _read_results(self, text: str) -> None:
        if "batch_size:" in text:
            rows = _RESULT_LINE.findall(text)
            for part, batch, length, time in rows:
                if (samples := self._samples.get(key := (part, batch, length))) is None:
                    case = self._case(part.removesuffix("batch_size").strip(), batch, length)
                    samples = self._samples[key] = self.run.samples(self.series(case, LATENCY, "ms"))
                samples.append(float(time))
            self._unread.check(text, ", latency:", _RESULT_LINE, len(rows))
        for time in _WHOLE_PIPELINE.findall(text):
            self.add(self.case("sd", backend="aitemplate"), LATENCY, float(time), "ms")

    def _case(self, part: str, batch: str, length: str) -> DraftCase:
        labels = {"backend": "aitemplate", "batch": batch and int(batch), "seq": length and int(length)}
        if part:
            return self.case(part, **labels)
        model = self.hints.name or next(iter(self.words_of_name("resnet50|resnet|bert|vit|sdiff")), length and "bert")
        if not model:
            self.note_flag("neither the log nor its name says which model it is. Give --name")
        return self.case(_FILES.get(model, model) or "model", **labels)

    def _read_header(self, key: str, value: str) -> None:
        if key == "hostname:" and (len(self.run) or self.run.machine.gpus):  # another log begins
            self.finish()
            self.start_run()
            self._samples, self._unread = {}, Unread()
        machine, source, self._has_header = self.run.machine, self.run.source, True
        if key == "hostname:":
            machine.host = value or None
        elif key == "git_branch:":
            source.branch = value or None
        elif key == "commit " and (commit := re.match(r"[0-9a-f]{7,64}\b", value)):
            source.commit = source.commit or commit[0]
        elif key == "GPU_arch:" and (chip := re.search(r"gfx\w+", value)):
            machine.gpus = [Gpu(vendor="AMD", name=chip[0], architecture=chip[0])]
        elif key == "Compute Unit:" and machine.gpus and re.fullmatch(r"[0-9]{1,6}", value):
            machine.gpus[0].compute_units = int(value)  # rocminfo lists the CPUs first
        elif key == "InstalledDir:" and machine.gpus and (version := re.search(r"rocm-([\d.]+)", value)):
            machine.gpus[0].driver = f"ROCm {version[1]}"
