"""The base class of compiler adapters."""

import contextlib
import os
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, ClassVar

from jitlap.worker.arrays import Array
from jitlap.worker.bundle import Bundle, StageSpec
from jitlap.worker.devices import Device
from jitlap.worker.errors import Failed, Unsupported
from jitlap.worker.kernels import Call, Event, Launch
from jitlap.worker.precisions import PRECISIONS, Precision

TF32 = "tf32"


@dataclass(frozen=True)
class Setup:
    """The settings of a case that concern its backend."""

    device: str
    precision: str
    threads: int
    options: dict[str, Any]
    scratch: Path  # empty at the start and removed at the end, so compiler caches kept here are cold
    store: Path | None = None  # shared by the workers that may reuse one compile
    target: str | None = None  # the chip to compile for. `device` is empty in a case that is only compiled
    captures: bool = False  # whether `launches` will be asked for
    profiles: bool = False  # whether `profile` will be too
    shard: int = 1  # the number of devices
    packed_by: str | None = None  # if `store` holds a pack's programs, the version that compiled them, or ""

    @property
    def cache(self) -> Path:
        """Where compiled code belongs."""
        return self.store or self.scratch

    @property
    def types(self) -> Precision:
        """The element types of the weights, the activations and the arithmetic."""
        return PRECISIONS[self.precision]

    @property
    def kind(self) -> str:
        """The device without its index."""
        return self.device.partition(":")[0]

    @property
    def indices(self) -> range:
        """Those of the devices to use, in the compiler's own order."""
        first = int(self.device.partition(":")[2] or 0)
        return range(first, first + self.shard)


class Backend(ABC):
    """Compiles stages and moves tensors for one compiler. It owns no clock, loop or check.

    The main process reads the class attributes from the source, without importing the compiler. It sees those that
    the class itself sets to a literal, above its first method.

    `self.setup` has the case's `device`, `precision`, `threads`, `target` and `shard`, an empty folder as `scratch`,
    and as `cache` a folder for compiled code that `ab` may reuse. `captures` says whether `launches` will be asked
    for. `types.weights`, `.activations` and `.arithmetic` are the element types, each with its NumPy `name`, its
    `mlir` name and its `onnx` number. NumPy has no bf16, so such an array has one 16-bit field named `bfloat16`.
    """

    graph: ClassVar[str]
    """What it compiles: `onnx`, `stablehlo`, `pt2` from torch.export, or `module` for the PyTorch module itself."""
    files: ClassVar[Sequence[str]] = ()
    """`mlir`, if it also takes users' .mlir and .hlo files. `graph_path` then gives the file as MLIR text."""
    framework: ClassVar[str] = ""
    """`tinygrad` or `jax`, if it runs models that are written in that as they are."""
    fixed_build: ClassVar[str] = ""
    """The release of that framework which gives their reference, where none is installed."""
    package: ClassVar[str]
    """The module whose version and location identify the compiler."""
    oldest: ClassVar[str] = "0"
    """The oldest version that the adapter knows. With an older one, a case is `unavailable`."""
    generates_code: ClassVar[bool] = True
    """False if it only picks among ready-made kernels, which then have no `code_size`."""
    devices: ClassVar[Sequence[str]] = ("cpu",)
    """The kinds of device that it runs on, such as `cuda`."""
    sets_threads: ClassVar[bool] = False
    """Whether the adapter applies `setup.threads`. If not, the worker is confined to that many cores."""
    has_targets: ClassVar[bool] = False
    """Whether it can compile for `setup.target`. Its `compile` must then do all the work, as nothing is called."""
    shards: ClassVar[bool] = False
    """Whether it can spread a model over `setup.shard` devices."""
    is_compiler: ClassVar[bool] = True
    """False if it runs the workload as it is written, so that a fault can only be the workload's."""
    forks: ClassVar[bool] = False
    """Whether its workers may be forks of a process that has imported its module, which must then keep no path."""
    binding_seconds: ClassVar[float] = 5e-6
    """What a call may spend on each input tensor that the last call did not get. More looks like memoising."""
    packs: ClassVar[bool] = False
    """Whether what it leaves in `setup.store` runs on another machine, with no compiler and no graph.
    `setup.packed_by` is set there."""
    cpu_option: ClassVar[str] = ""
    """The option that names the CPU to compile for, so that a pack runs on other machines."""
    aliases: ClassVar[Sequence[str]] = ()
    """What users may call it by mistake."""
    default_for: ClassVar[str] = ""
    """`onnx` or `mlir`, if it is the built-in backend that runs such a file by default."""
    distributions: ClassVar[Mapping[str, str]] = {}
    """For each module that may be missing, what to give pip."""
    cuda_build: ClassVar[str] = ""
    """What to give pip in place of `package` for NVIDIA's GPUs, if that differs."""
    needs: ClassVar[Sequence[str]] = ()
    """The distributions that a `pip` environment gets beside the compiler."""
    source_folders: ClassVar[Sequence[str]] = ()
    """Where the compiler's own repository keeps `package`, if not at its top, in src/ or in python/."""
    tuning_variables: ClassVar[Sequence[str]] = ()
    """Patterns of the variables that change what the compiler does. Users are told when those are withheld."""
    fixed_variables: ClassVar[Mapping[str, str]] = {}
    """What children get whatever the shell has, as to turn telemetry off."""
    passes: ClassVar[Mapping[str, str]] = {}
    """For an option that turns off a comma list of passes, their names with spaces between. `reduce` tries them."""
    switches: ClassVar[Mapping[str, tuple[str, Any]]] = {}
    """By name, other parts that can be turned off, each as an option and its value. The narrowest come first."""
    passes_as: ClassVar[str] = ""
    """Another backend, if it has that one's passes and switches."""
    reproducer: ClassVar[str] = ""
    """A file beside the adapter, with the part of a `repro.py` that is in the compiler's own API. It defines
    `compile_piece()`, which returns a function between lists of arrays, and may use `HERE` and `OPTIONS`."""
    script_hooks: ClassVar[Mapping[str, str]] = {}
    """For a module of the compiler, the `MODULE:FUNCTION` that captures kernels when a command imports that.
    It gets the module, `keep` and a temporary folder. For each program it calls `keep(launches, autotunes)` with two
    functions, which return the launches and whether timing chose them."""

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.options = dict(setup.options)  # recorded with the result, so adapters add the defaults they apply
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.unchecked: str | None = None  # why no limit that jitlap derives holds with these options
        self.c_compiler: str | None = None
        self.phases: dict[str, float] = {}  # the seconds of each part of compiling
        self.variant = self.variant_for(setup)
        _prepare_drivers(setup)
        self.start()

    @classmethod
    def variant_for(cls, setup: Setup) -> str:
        """Of the export, for a graph that differs by device."""
        return ""

    def start(self) -> None:  # noqa: B027
        """Applies threads and options. Raises `Unavailable` or `Unsupported` if the case cannot run."""

    def load(self, bundle: Bundle) -> None:
        """Does the work that comes before compiling and is no part of the compile time."""
        self.bundle = bundle

    @abstractmethod
    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        """Returns the function to time. It takes the stage's inputs as device tensors, by position."""

    @abstractmethod
    def upload(self, array: Array) -> Any:
        """Makes a device tensor from a NumPy array."""

    @abstractmethod
    def download(self, tensor: Any) -> Array:
        """Makes a NumPy array from a device tensor."""

    def wait(self, result: Any) -> None:  # noqa: B027
        """Returns once the device has finished the call that gave `result`."""

    def unpack(self, result: Any) -> Sequence[Any]:
        """The output tensors in a call's result, in order."""
        return list(result)

    def consumed(self, stage: StageSpec) -> Sequence[int]:
        """The positions of the state that a call updates in place, so that its input cannot be passed again."""
        return ()

    def reset(self) -> None:  # noqa: B027
        """Undoes what calls have done to the weights of a module."""

    def weight(self, name: str) -> Any:
        """A module's weight or buffer as it is now, as a device tensor."""
        raise Unsupported(f"the model writes to {name}, and this backend cannot show it for checking")

    def view(self, storage: Any, shape: Sequence[int], strides: Sequence[int], offset: int) -> Any:
        """Part of a flat device tensor, with no copy. Asked of a backend that takes modules. Counts are in elements."""
        raise Unsupported("the inputs are views, and this backend cannot make them")

    def describe_device(self) -> Device | None:
        """None for the plain CPU."""
        return None

    def device_seconds(self, stage: StageSpec, call: Call) -> float | None:
        """How long the device works on one `call()`, by its own clock. Asked after the timed calls."""
        return None

    def device_memory(self) -> int | None:
        """The most bytes that the compiler has held on the device. It serves where the driver keeps no count."""
        return None

    def compilations(self) -> int:
        """A count that grows whenever the compiler compiles."""
        return 0

    def autotunes(self) -> bool:
        """Whether it picks kernels by timing them, so that two compiles can differ."""
        return False

    @contextlib.contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Counts the time in here as that part of compiling."""
        start = perf_counter()
        yield
        self.phases[name] = self.phases.get(name, 0) + perf_counter() - start

    def compile_phases(self) -> Mapping[str, float]:
        """Asked after the first call. No two may overlap."""
        return self.phases

    def fill_cache(self) -> None:  # noqa: B027
        """Asked after the timed calls, of a compiler that leaves nothing in `setup.cache` as it compiles."""

    def graph_breaks(self) -> int | None:
        return None

    def delegated_share(self) -> float | None:
        """For a runtime that hands parts of a graph to a library, the share of the ops that it did hand over."""
        return None

    def products(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        """Launches whose names and shapes show the products and convolutions. Asked even without `setup.captures`."""
        return self.launches(stage, call)

    def tally(self, stage: StageSpec, call: Call) -> tuple[int, int]:
        """The kernels that a call launches, and the bytes of their code. Asked even without `setup.captures`."""
        launches = [launch for launch in self.launches(stage, call) if launch.kind not in ("input", "output")]
        code = {launch.text: launch.size for launch in launches if launch.kind == "kernel"}
        return len(launches), sum(len(text.encode()) if size is None else size for text, size in code.items())

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        """What one call of the stage launches. `call()` makes one, for a compiler that tells only as it runs."""
        raise Unsupported("this backend does not tell its kernels")

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        """Runs `call(count)` under the compiler's profiler."""
        raise Unsupported("this backend has no profiler")

    def imported(self, stage: StageSpec, call: Call) -> tuple[str, Sequence[Launch]] | None:
        """The graph as the compiler received it: its text, which may be empty, and its ops."""
        return None

    def optimised(self, stage: StageSpec) -> str | None:
        """The compiler's own text of the whole program. Without it, the launches are listed."""
        return None

    def settle_tf32(self, is_possible: bool | None = None) -> bool:
        """Whether fp32 products may round to TF32. By default that is possible on cuda and rocm."""
        if is_possible is None:
            is_possible = self.setup.kind in ("cuda", "rocm")
        is_asked = as_flag(TF32, self.options.get(TF32, False))
        if is_possible:
            self.options[TF32] = is_asked
        elif is_asked:
            self.warnings.append("opt.tf32 had no effect, since this backend has no TF32 on this device")
        own = (f"{name}={value}".lower() for name, value in self.setup.options.items())
        if self.setup.kind == "cuda" and not any(
            "tf32" in word and not word.endswith(("=false", "=0")) for word in own
        ):
            os.environ["NVIDIA_TF32_OVERRIDE"] = "0"  # binds cuBLAS and cuDNN, unless an option names TF32
        return is_possible and is_asked

    def keep_float_activations(self, option: str, exact: Sequence[object]) -> None:
        """For a runtime that quantises activations on its own, unless `option` has one of those values."""
        if self.bundle.quantised and str(self.options.setdefault(option, exact[0])) not in map(str, exact):
            self.unchecked = (
                f"with opt.{option}, the runtime rounds activations in its own way. A tolerance sets a limit"
            )

    @property
    def native_options(self) -> dict[str, Any]:
        """Those that the compiler itself knows."""
        return {name: value for name, value in self.options.items() if name != TF32}

    def graph_path(self, stage: StageSpec) -> Path:
        return self.bundle.graph_path(self.bundle.kind_for(self.graph), stage)


def _prepare_drivers(setup: Setup) -> None:
    """Drivers compile too, and their caches must be as cold as the compiler's. Software ones have thread pools."""
    cache, threads = str(setup.cache / "driver"), str(setup.threads)
    variables = {
        "cuda": {"CUDA_CACHE_PATH": cache},
        "vulkan": {"MESA_SHADER_CACHE_DIR": cache, "__GL_SHADER_DISK_CACHE_PATH": cache, "LP_NUM_THREADS": threads},
        "opencl": {"POCL_CACHE_DIR": cache, "CUDA_CACHE_PATH": cache, "POCL_MAX_PTHREAD_COUNT": threads},
    }
    for name, value in variables.get(setup.kind, {}).items():
        os.environ.setdefault(name, value)


def as_flag(name: str, value: object) -> bool:
    """An option's value as a boolean. On the command line, `true` and `false` arrive as text."""
    text = str(value).lower()
    if text not in ("true", "false", "1", "0"):
        raise Failed(f"opt.{name} is {value!r}, but it takes true or false")
    return text in ("true", "1")


def as_word(value: object) -> str:
    """For a compiler's command line."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def as_number(value: object) -> str:
    """For a compiler whose switches are 1 and 0."""
    return {"true": "1", "false": "0"}.get(str(value).lower(), str(value))


def program_version(program: str) -> str | None:
    """The first line of `PROGRAM --version`, or none if the program does not run."""
    try:
        done = subprocess.run([program, "--version"], capture_output=True, text=True, errors="replace", check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return done.stdout.partition("\n")[0]
