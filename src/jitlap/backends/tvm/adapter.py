"""Apache TVM."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import Any

import tvm
from tvm import relax
from tvm.relax.frontend.torch import from_exported_program

from jitlap.backends.pytorch.pt2_backend import Pt2Backend
from jitlap.worker import arrays
from jitlap.worker.arrays import Array
from jitlap.worker.backend import as_flag
from jitlap.worker.bundle import StageSpec
from jitlap.worker.errors import Failed, Unsupported, suggest
from jitlap.worker.kernels import Call, Event, Flow, Launch, short_type, signature, tensor


class Tvm(Pt2Backend):
    """Relax's virtual machine, with ops fused and LLVM's code for this CPU. It tunes only if `opt.trials` says so."""

    graph = "pt2"
    package = "tvm"
    oldest = "0.27"
    sets_threads = True
    aliases = ("apache-tvm", "relax")
    distributions = {"tvm": "apache-tvm", "xgboost": "xgboost"}
    needs = ("torch",)
    source_folders = ("python",)
    tuning_variables = ("TVM_*",)
    switches = {"fusion": ("fuse", False)}
    reproducer = "reproducer.txt"

    def start(self) -> None:
        self.settle_tf32()
        defaults = {"mcpu": tvm.target.codegen.llvm_get_system_cpu(), "fuse": True, "trials": 0}
        for name in self.native_options.keys() - defaults.keys():
            raise Failed(f"unknown option opt.{name}. {suggest(name, defaults)}")
        self.options = defaults | self.options
        self.options["fuse"] = as_flag("fuse", self.options["fuse"])
        if not str(self.options["trials"]).isdigit():
            raise Failed(f"opt.trials is {self.options['trials']!r}. Set it to how many schedules to try, such as 2000")
        os.environ["TVM_NUM_THREADS"] = str(self.setup.threads)
        os.environ.setdefault("TVM_BIND_THREADS", "0")  # or it would leave the cores that the case was given
        self._target = tvm.target.Target(
            {"kind": "llvm", "mcpu": self.options["mcpu"], "num-cores": self.setup.threads}
        )
        self._compiled: dict[str, tuple[Any, Any]] = {}

    def compile(self, stage: StageSpec) -> Callable[..., Any]:
        program = self.program(stage)
        with self.phase("importing"):
            module = self._imported(program)
        with self._target, self.phase("fusing and scheduling"):
            # dlight's schedules for the CPU are left out: they slow convolutions, and gain nothing on products.
            passes = relax.get_pipeline("zero") if self.options["fuse"] else relax.transform.LegalizeOps()
            module = passes(relax.transform.DecomposeOpsForInference()(module))
            if self.autotunes():
                module = self._tuned(module, stage)
        with self.phase("generating code"):
            self._compiled[stage.name] = module, (executable := tvm.compile(module, self._target))
            return relax.VirtualMachine(executable, tvm.cpu())["main"]  # type: ignore[no-any-return]

    def _imported(self, program: Any) -> Any:
        if self.bundle.quantised:
            from jitlap.backends.pytorch.quantised_ops import PLAIN

            program = program.run_decompositions(PLAIN)
        try:
            return from_exported_program(program)
        except AssertionError as error:
            if "Unsupported function types" in str(error):
                raise Unsupported(f"TVM's importer lacks an op: {error}") from error
            raise

    def _tuned(self, module: Any, stage: StageSpec) -> Any:
        """The records stay in the cache, so that each process of a case gets the same schedules."""
        from tvm.s_tir.meta_schedule import builder, relax_integration

        def build(candidate: Any, target: Any, _: Any) -> Any:
            """TVM's own would first import all its intrinsics, which takes longer than it allows a build."""
            import tvm  # in the process that builds

            plain = tvm.s_tir.transform.RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(candidate)
            return tvm.driver.build(plain, target=target)

        if not (folder := self.setup.cache / f"tuning-{stage.name}").exists():
            trials, tasks = int(self.options["trials"]), len(relax_integration.extract_tasks(module, self._target))
            each = max(1, min(64, trials // max(tasks, 1)))
            builders = builder.LocalBuilder(max_workers=self.setup.threads, f_build=build)
            relax_integration.tune_relax(
                module, {}, self._target, str(folder), trials, num_trials_per_iter=each, seed=1, builder=builders
            )
        return relax.transform.MetaScheduleApplyDatabase(str(folder))(module)

    def autotunes(self) -> bool:
        return int(self.options["trials"]) > 0

    def launches(self, stage: StageSpec, call: Call) -> Sequence[Launch]:
        """A launch's key is its function's name."""
        module, flow = self._compiled[stage.name][0], Flow()
        main, texts = module["main"], dict[str, str]()
        for index, value in enumerate(main.params):
            flow.add(Launch(f"input {index}", kind="input", shapes="".join(_types(value))), [], [value])
        for binding in (binding for block in main.body.blocks for binding in block.bindings):
            value = binding.value
            if getattr(getattr(value, "op", None), "name", "") != "relax.call_tir":
                flow.alias(binding.var, relax.analysis.free_vars(value))
                continue
            name, given = value.args[0].name_hint, list(value.args[1].fields)
            if name not in texts:
                texts[name] = re.sub(r"^#.*\n", "", module[name].script(), flags=re.MULTILINE)
            shapes = signature((kind for own in given for kind in _types(own)), _types(binding.var))
            launch = Launch(
                re.sub(r"(?<=[a-z])\d+(?=_|$)", "", name), texts[name], language="python", shapes=shapes, key=name
            )
            flow.add(launch, relax.analysis.free_vars(value), [binding.var])
        return flow.returning(relax.analysis.free_vars(main.body.body))

    def profile(self, stage: StageSpec, call: Call, count: int) -> list[Event]:
        machine, events = relax.VirtualMachine(self._compiled[stage.name][1], tvm.cpu()), list[Event]()

        def note(_: Any, name: str, is_before: bool, *__: Any) -> None:
            if is_before:
                events.append(Event(name, 0, perf_counter()))
            elif events[-1].key == name:
                events[-1].seconds = perf_counter() - (events[-1].start or 0)

        machine["main"](*call.inputs)
        machine.set_instrument(note)
        for _ in range(count):
            machine["main"](*call.inputs)
        return events

    def upload(self, array: Array) -> Any:
        return tvm.runtime.tensor(arrays.untag(array))

    def download(self, tensor: Any) -> Array:
        return arrays.tag(tensor.numpy())


def _types(value: Any) -> Iterator[str]:
    for kind in getattr(value.ty, "fields", [value.ty]):
        if isinstance(kind, relax.TensorType) and kind.shape is not None:
            yield tensor(short_type(str(kind.dtype)), (getattr(size, "value", "?") for size in kind.shape.values))
