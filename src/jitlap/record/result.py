"""The result of one case.

- `case`, `settings`: its name, and every setting with the defaults filled in.
- `status`, `reason`: `ok`, `unchecked`, `compiled`, `wrong`, `failed`, `timeout`, `out_of_memory`, `unsupported` or
  `unavailable`. Every status but `ok` has a reason.
- `phase`: where it stopped: `install`, `checkout`, `setup`, `start`, `build`, `reference`, `export`, `compile`, `run`,
  `capture`, `check`, or `refused` for a checkout that supplied nothing.
- `cause`, `symptom`: for a fault: the reason without the path of the log, and a key that is equal for two results that
  failed in the same way, whatever their paths and figures.
- `blame`: for `wrong` and `failed`, whose fault it is: `compiler`, `export`, `workload`, or null if that is not known.
- `known_failure`: the suite's reason, if it lists this case.
- `warnings`, `notes`: what may make the figures misleading, and what else a reader should know.
- `compile_phases`, `memory_phases`: each has a `name`, and its `seconds` of `compile_time` or its `bytes` of
  `peak_memory`.
- `metrics`: by name: `value`, `unit`, `better`, and `samples` with one list for each process. `resolution` is the last
  digit of a printed time or rate. Empty unless the case is `ok`, `unchecked` or `compiled`.
- `accuracy`: `reference`, `reference_precision`, `tolerance` if overridden, the largest `error`, `outputs`, and in
  `not_varied` the inputs that have no held-out value.
- `accuracy.outputs[]`: `name`, `stage`, `call`, `passed`, and the figures: `error`, `limit`, `eager_error`, `worst`,
  `worst_limit`, `worst_index`.
- `compiler`: `name`, `version`, `location`, `c_compiler`, `python`, `interpreter`, and the `options` applied.
- `device`: null on the plain CPU. Otherwise its `name`, `uuid` and `pci_bus_id`, and `is_emulated` if the CPU does its
  work.
- `build`: the `commit` that `git` named, and the `packages` that `pip` installed.
- `machine`: in a cluster or a merged run, the one that measured it. Otherwise null.
- `compiled_on`: the machine whose `compile_time` it has, if it came compiled in a pack.
- `slot`, `beside`: its slot, and up to 50 cases that ran elsewhere on the machine meanwhile.
- `artifacts`: the paths of a generated image, or of a command's kept files.
- `environment`: the worker's variables that can affect a result.
- `processes[]`: `warm_up_calls`, `steady`, `busy_cores`, `other_busy_cores`, `load_average`, `recompiles`, and `cpus`
  if confined.
- `processes[].gpu`: the `gpu`'s `core_clock` and `memory_clock` as the lowest and highest Hz, the highest `temperature`
  in °C, the causes of `throttling`, and the number of `other_processes`. Null where the driver does not tell.
- `training`: the `losses` of each step, with null for one that is not finite, and `test_accuracy` and `target` in
  percent.
- `autodiff`: in a training step, who derived the gradients: `backward`, `own` or `joint graph`.
- `shapes[]`: under `vary`, each shape's `name` and `params` in the order met, and whether it was `compiled`.
- `quantisation`: for a quantised model: its `scheme`, the `form` in which its user quantised it, `loss`,
  `top_agreement`, `kl_divergence` and `integer_share`. Each is null if it is not known.
- `weight_bytes`: the size of the weights, or of an ONNX file.
- `failing_shapes[]`: in a sweep, each `shape` that is not right, with its `status` and `reason`.
- `output`: generated text; null for every workload that generates none.
- `revisions`: the commit of each hub model that it used.
- `workload_digest`: changes when the workload is edited.
- `bundle`, `log`, `seconds`: the bundle's name in the cache, the log's path from the working directory, and the wall
  time spent on this case.
- `speed_up`, `baseline`, `fastest`: the `value` and its 95% interval from `low` to `high`, the case that it is over,
  and whether it cannot be told from the fastest. Null, null and false for a case with no speed, and in records from
  0.1.0.
- `turns[]`: for each `group` of workers in which it took turns, the `medians` of its blocks in seconds, and the
  `crowding` of its CPU after each, as the logarithm of a slowdown.
"""

from typing import Any, Literal

from jitlap.record.base import Record
from jitlap.record.case import Settings, is_other_work, named_params
from jitlap.record.machine import Machine
from jitlap.record.rows import Row
from jitlap.worker.clock import LATENCY

Status = Literal[
    "ok", "unchecked", "compiled", "wrong", "failed", "timeout", "out_of_memory", "unsupported", "unavailable"
]
Blame = Literal["compiler", "export", "workload"]
Autodiff = Literal["backward", "joint graph", "own"]

FAILURES: tuple[Status, ...] = ("wrong", "failed", "timeout", "out_of_memory")
RAN: tuple[Status, ...] = ("ok", "unchecked", "compiled")


class Metric(Record):
    """One figure of a result. Times are in seconds and sizes in bytes. `samples` has a list for each process."""

    value: float
    unit: str
    better: Literal["lower", "higher"] = "lower"
    samples: list[list[float]] = []
    resolution: float | None = None

    def __repr_args__(self) -> list[tuple[str, Any]]:
        return [("value", self.value), ("unit", self.unit)]


class OutputAccuracy(Record):
    name: str
    stage: str
    call: int
    passed: bool
    error: float | None = None
    limit: float | None = None
    eager_error: float | None = None
    worst: float | None = None
    worst_limit: float | None = None
    worst_index: list[int] | None = None


class Accuracy(Record):
    reference: str
    reference_precision: str
    tolerance: float | None = None
    error: float | None = None
    outputs: list[OutputAccuracy] = []
    not_varied: list[str] | None = None


class Compiler(Record):
    name: str
    version: str | None = None
    location: str | None = None
    c_compiler: str | None = None
    python: str | None = None
    interpreter: str | None = None
    options: dict[str, Any] = {}


class Build(Record):
    """What `git` and `pip` came to."""

    commit: str | None = None
    packages: list[str] = []


class DeviceInfo(Record):
    """What a case ran on, unless that is the plain CPU."""

    name: str
    uuid: str | None = None
    pci_bus_id: str | None = None
    is_emulated: bool = False


class GpuConditions(Record):
    """Clocks are in Hz, each as its lowest and highest reading."""

    core_clock: tuple[float, float] | None = None
    memory_clock: tuple[float, float] | None = None
    temperature: float | None = None  # the highest, in °C
    throttling: list[str] | None = None  # none where the driver does not tell
    other_processes: int | None = None


class ProcessConditions(Record):
    """The conditions under which one worker was timed."""

    warm_up_calls: int
    steady: bool
    busy_cores: float
    other_busy_cores: float
    load_average: float
    cpus: list[int] | None = None
    recompiles: int = 0
    gpu: GpuConditions | None = None


class FailingShape(Record):
    shape: str
    status: Status
    reason: str


class Shape(Record):
    """One of a `vary`. Its metrics start with its name."""

    name: str
    params: dict[str, int]
    compiled: bool  # whether it needed a compile, when it was first met


class Training(Record):
    """Accuracies are percentages. A loss that was not finite is null."""

    losses: list[float | None]
    test_accuracy: float | None = None
    target: float | None = None


class Quantisation(Record):
    """What quantising cost, which is known if jitlap did it, and what the compiler made of it."""

    scheme: str
    form: str | None = None  # how the user quantised it
    loss: float | None = None
    top_agreement: float | None = None
    kl_divergence: float | None = None
    integer_share: float | None = None


class CompilePhase(Record):
    name: str
    seconds: float


class MemoryPhase(Record):
    """By how much the worker's peak rose in it."""

    name: str
    bytes: float


class SpeedUp(Record):
    """The baseline's latency over this case's, with its 95% interval."""

    value: float
    low: float
    high: float


class Turns(Record):
    """One process's median seconds in each round of the group in which it took turns."""

    group: str
    medians: list[float]
    crowding: list[float] = []  # for each block, the logarithm of how much other work on its core slowed it


class Result(Record):
    """One case: its `status` and the `reason` for it, its `metrics` by name, and its `speed_up`."""

    case: str
    settings: Settings
    status: Status
    reason: str | None = None
    cause: str | None = None  # of a fault: the reason without the path of the log
    symptom: str | None = None  # equal for faults of one kind, whatever their paths and figures
    phase: str | None = None
    blame: Blame | None = None
    known_failure: str | None = None
    warnings: list[str] = []
    notes: list[str] = []
    accuracy: Accuracy | None = None
    output: str | None = None
    training: Training | None = None
    autodiff: Autodiff | None = None
    quantisation: Quantisation | None = None
    weight_bytes: int | None = None
    shapes: list[Shape] = []
    failing_shapes: list[FailingShape] = []
    metrics: dict[str, Metric] = {}
    compile_phases: list[CompilePhase] = []
    memory_phases: list[MemoryPhase] = []
    baseline: str | None = None  # the case that `speed_up` is over
    speed_up: SpeedUp | None = None
    fastest: bool = False
    turns: list[Turns] = []
    compiler: Compiler | None = None
    device: DeviceInfo | None = None
    build: Build | None = None
    machine: Machine | None = None
    compiled_on: Machine | None = None
    slot: str | None = None
    beside: list[str] = []
    environment: dict[str, str] = {}
    processes: list[ProcessConditions] = []
    bundle: str | None = None
    revisions: dict[str, str] = {}
    workload_digest: str | None = None
    log: str | None = None
    artifacts: list[str] = []
    seconds: float | None = None

    def __repr_args__(self) -> list[tuple[str, Any]]:
        brief = {"case": self.case, "status": self.status, "reason": self.reason, LATENCY: self.metrics.get(LATENCY)}
        return [(name, value) for name, value in brief.items() if value is not None]

    def row(self) -> Row:
        """With a column for each setting and each metric."""
        gain = self.speed_up
        gains = {"speed_up": gain.value, "speed_up_low": gain.low, "speed_up_high": gain.high} if gain else {}
        outcome = {"status": self.status, "reason": self.reason, "blame": self.blame, "fastest": self.fastest}
        figures = {name: metric.value for name, metric in self.metrics.items()}
        return {"case": self.case, **self.settings, **outcome, **gains, **figures}

    @property
    def work(self) -> str:
        """As in the case's name, which leaves out the params that only restate a default."""
        shown = ",".join(param for param in named_params(self.settings) if param in self.case)
        others = "".join(f" {key}={value}" for key, value in sorted(self.settings.items()) if is_other_work(key))
        return f"{self.settings.get('workload', self.case)}{f'[{shown}]' if shown else ''}{others}"

    def is_finding(self, strict: bool = False) -> bool:
        if self.known_failure is not None and self.status != "ok":
            return False
        return self.status in FAILURES or (strict and self.status in ("unchecked", "unsupported"))
