"""Takes every job through each backend that works on a device, and writes what it saw to one file.

It needs no network. It goes on past a failure, and the checks that do not fit in its time are `not run`.
The checks that time nothing come first, side by side. Each of the others then has the machine to itself.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
PRECISIONS = ("fp32", "fp16", "bf16")
UNTUNED = {
    "inductor": {"opt_triton.autotune_pointwise": "false", "opt_shape_padding": "false"},
    "onnxruntime": {"opt_provider.cudnn_conv_algo_search": "HEURISTIC"},
} | {name: {"opt_xla_gpu_autotune_level": 0} for name in ("jax", "xla", "tensorflow")}
PLANTED = '''
from {module} import {name}
from jitlap.worker import arrays


class Planted({name}):
    """Its float outputs are off by 0.5% in fp32, and by 25% at half precision."""

    graph = {graph!r}
    package = {package!r}
    devices = {devices!r}
    is_compiler = True  # or eager's twin would have its fault blamed on the workload

    def download(self, tensor):
        array = arrays.tag(super().download(tensor))
        error = 0.005 if self.setup.precision == "fp32" else 0.25
        return arrays.narrow(arrays.widen(array) * (1 + error), array.dtype) if arrays.is_float(array.dtype) else array
'''


class Lacking(Exception):
    """The backend says that it cannot do this here."""


@dataclass
class Checks:
    """Each raises AssertionError unless jitlap gives the known answer. `records` has all that it wrote."""

    device: str
    precisions: str
    deadline: float
    folder: Path
    side: int = 2048
    is_timed: bool = True
    records: list = field(default_factory=list)

    def jitlap(self, command, *arguments):
        words = [sys.executable, "-m", "jitlap", command, *arguments, "--json", "-"]
        env = os.environ | ({} if self.is_timed else {"JITLAP_LOCKS": f"{self.folder}-locks"})
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(words, cwd=self.folder, env=env, **pipes) as process:
            try:
                out, err = process.communicate(timeout=self.deadline - time.monotonic())
            except subprocess.TimeoutExpired:
                process.kill()
                raise
        self.records.append({"command": words[3:], "status": process.returncode, "printed": err[-3000:]})
        assert out.startswith("{"), err[-1000:]
        self.records[-1]["record"] = record = json.loads(out)
        return record

    def job(self, command, backend, workload, *arguments, **settings):
        workload = f"models.py:{workload}" if workload in ("tower", "mixed") else workload
        given = {"device": self.device} | {key.replace("_", ".", 1): value for key, value in settings.items()}
        given |= {} if self.is_timed else {"threads": 1}
        flags = [word for key, value in given.items() for word in ("--set", f"{key}={value}")]
        return self.jitlap(command, "-w", workload, "-b", backend, *flags, *arguments)

    def results(self, backend, workload, **settings):
        return self.job("run", backend, workload, "--only-time", "--budget", "50ms", **settings)["results"]

    def require(self, results, status):
        """A precision that the backend refuses is no failure."""
        if not (able := [own for own in results if own["status"] != "unsupported"]):
            raise Lacking(results[0]["reason"])
        for own in able:
            assert own["status"] == status, f"{own['case']} is {own['status']}: {own['reason']}"
        return ", ".join(f"{own['settings']['precision']} {own['status']}" for own in results)

    def honest(self, backend):
        return self.require(self.results(backend, "mixed", precision=self.precisions), "ok")

    def planted(self, backend):
        return self.require(self.results(f"planted-{backend}", "mixed", precision=self.precisions), "wrong")

    def profile(self, backend):
        (case,) = self.job("profile", backend, "tower", param_side=self.side)["cases"]
        self.require([case["result"]], "ok")
        assert case["peaks"] and any(op["least_seconds"] for op in case["ops"]), "no op has a roofline"
        assert not any(op["is_impossible"] for op in case["ops"]), "an op is quicker than the device"

    def replay(self, backend):
        verdicts = [
            self.job("replay", backend, "tower", "--head", head)["cases"][0]["verdict"]
            for head in ("env.UNUSED=1", "param.depth=3")
        ]
        assert verdicts[0] in ("same", "unsure") and verdicts[1] != "same", f"identical and deeper are {verdicts}"
        return f"identical is {verdicts[0]}, and deeper {verdicts[1]}"

    def untuned(self, backend):
        """Spares a check that is not about autotuning the compiles which that would cost."""
        return UNTUNED.get(backend, {}) if self.device.startswith(("cuda", "rocm")) else {}

    def _ab(self, backend, head, expected, **settings):
        """Software devices share the CPU's noise, so there only a wrong verdict fails."""
        sides = ("--base", "param.depth=20", "--head", "env.UNUSED=1", "--head", f"param.depth={head}")
        budget, excused = (["--budget", "20s"], ["unsure"]) if self.side < 2048 else ([], [])
        record = self.job("ab", backend, "tower", *sides, *budget, param_side=self.side, **settings)
        row = next(row for row in record["comparisons"] if row["metric"] == "latency")
        assert row["verdict"] in (expected, *excused), f"{row['verdict']}: {row['reason']}"
        return f"{row['verdict']}, at a ratio of {row['ratio']:.3f}"

    def identical(self, backend):
        return self._ab(backend, 20, "same")

    def more_work(self, backend):
        return self._ab(backend, 21, "slower", **self.untuned(backend))

    def timers(self, backend):
        if backend != "eager" or not self.device.startswith("cuda"):
            raise Lacking("CUDA's own timers are compared with eager's")
        (result,) = self.results(backend, "gemm", precision="fp16", param_m=4096, param_n=4096, param_k=4096)
        self.require([result], "ok")
        others = json.loads(subprocess.check_output([sys.executable, HERE / "timers.py", self.device, "4096"]))
        ratios = {name: round(result["metrics"]["device_time"]["value"] / own, 3) for name, own in others.items()}
        assert all(0.85 < ratio < 1.15 for ratio in ratios.values()), f"device_time over the other timers: {ratios}"
        return str(ratios)

    def state(self, backend):
        has_graphs = backend == "inductor" and self.device.startswith(("cuda", "rocm"))
        options = {"opt_mode": "reduce-overhead"} if has_graphs else {}
        results = self.results(backend, "gpt2", param_size="tiny", param_tokens=6, **options)
        assert not any("CUDA graphs" in said for said in results[0]["warnings"]), "CUDA graphs were skipped"
        return self.require(results, "ok")

    def gradients(self, backend):
        return self.require(self.results(backend, "mixed", mode="train"), "ok")

    def shapes(self, backend):
        return self.require(self.results(backend, "mixed", vary_batch="1+3"), "ok")

    def reduce(self, backend):
        (case,) = self.job("reduce", f"planted-{backend}", "tower", "--budget", "90s")["cases"]
        if len(case["ops"]) != 1 and "budget was spent" in (case["reason"] or ""):
            raise subprocess.TimeoutExpired("reduce", 90)
        assert case["status"] == "wrong" and len(case["ops"]) == 1, f"{case['status']}, {len(case['ops'])} ops"

    def bisect(self, backend):
        record = self.job("bisect", backend, "tower", "--good", "HEAD~2", "--kernels", **self.untuned(backend))
        deeper = subprocess.check_output(["git", "rev-parse", "HEAD~1"], cwd=self.folder, text=True).strip()
        assert record["culprit"] == deeper, f"it blames {record['culprit']}: {record['reason']}"


UNTIMED = ("honest", "planted", "replay", "state", "gradients", "shapes", "reduce", "bisect")
TIMED = ("timers", "profile", "more_work", "identical")  # the longest last


def prepare(folder):
    """A repository whose middle commit deepens the tower, and a twin with a fault for each backend."""
    from jitlap.suite import registry

    source = (HERE / "models.py").read_text()
    git = ["git", "-c", "user.name=jitlap", "-c", "user.email=jitlap@localhost"]
    (repository := folder / "repository").mkdir()
    git += ["-C", repository]
    subprocess.run([*git, "init", "--quiet"], check=True)
    for depth, text in ((1, "shallow"), (2, "deeper"), (2, "idle")):
        (repository / "models.py").write_text(source.replace("DEPTH = 2", f"DEPTH = {depth}"))
        subprocess.run([*git, "add", "models.py"], check=True)
        subprocess.run([*git, "commit", "--quiet", "--allow-empty", "-m", text], check=True)
    (listing := folder / "site" / "planted-1.dist-info").mkdir(parents=True)
    (listing / "METADATA").write_text("Metadata-Version: 2.1\nName: planted\nVersion: 1\n")
    lines = ["[jitlap.backends]"]
    for backend, own in registry.declarations().items():
        module, name = registry.backends()[backend].target.split(":")
        attributes = {
            "graph": own.graph,
            "package": own.package,
            "devices": ("cpu", "cuda", "rocm", "metal", "vulkan", "opencl"),
        }
        (folder / "site" / f"planted_{backend}.py").write_text(PLANTED.format(module=module, name=name, **attributes))
        lines.append(f"planted-{backend} = planted_{backend}:Planted")
    (listing / "entry_points.txt").write_text("\n".join(lines))
    paths = [str(folder / "site"), *filter(None, [os.environ.get("PYTHONPATH")])]
    os.environ.update(PYTHONPATH=os.pathsep.join(paths), HF_HUB_OFFLINE="1")
    return list(registry.declarations())


def outcome(shared, name, backend):
    """Of one check, in a copy of the repository."""
    folder = shutil.copytree(shared.folder, shared.folder.with_name(f"{name}-{backend}"))
    start, checks = time.monotonic(), replace(shared, folder=folder, is_timed=name in TIMED, records=[])
    try:
        status, said = "passed", getattr(checks, name)(backend)
    except Lacking as why:
        status, said = "unsupported", str(why)
    except subprocess.TimeoutExpired:
        status, said = "not run", "the time ran out"
    except Exception as error:
        status, said = "failed", f"{type(error).__name__}: {error}"
    print(f"{status:12}{backend:12}{name:10}{time.monotonic() - start:4.0f} s  {said or ''}", flush=True)
    logs = sorted(folder.glob(".jitlap/runs/*/logs/*.log"))
    tails = {path.name: path.read_text(errors="replace")[-6000:] for path in logs if status == "failed"}
    return {"check": name, "backend": backend, "status": status, "said": said, "jobs": checks.records, "logs": tails}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--backends", nargs="*", help="by default, all that work on the device")
    parser.add_argument("--checks", nargs="*", choices=UNTIMED + TIMED, default=UNTIMED + TIMED)
    parser.add_argument("--precisions", nargs="*", default=PRECISIONS)
    parser.add_argument("--seconds", type=float, default=465)
    parser.add_argument("--jobs", type=int, default=max(1, min(8, os.cpu_count() // 2)), help="for the untimed checks")
    parser.add_argument("--out", type=Path, default=Path(os.environ.get("OUT", "."), "gpu-results.json"))
    options = parser.parse_args()
    deadline, out = time.monotonic() + options.seconds, options.out.resolve()
    with tempfile.TemporaryDirectory() as folder:
        checks = Checks(options.device, ",".join(options.precisions), deadline, Path(folder, "repository"))
        known = prepare(Path(folder))
        health = checks.jitlap("doctor", "-b", ",".join(options.backends or known), "--set", f"device={options.device}")
        report = {"device": options.device, **health, "checks": []}
        out.write_text(json.dumps(report))
        if not (working := [own["backend"] for own in health["backends"] if own["status"] != "unavailable"]):
            reasons = "".join(f"\n  {own['backend']}: {own['reason']}" for own in health["backends"])
            sys.exit(f"No backend finds a GPU as {options.device}:{reasons}")
        if not health["machine"]["gpus"]:
            checks.side = 64  # for a device in software
        for names, jobs in ((UNTIMED, options.jobs), (TIMED, 1)):
            pairs = [(name, backend) for name in names if name in options.checks for backend in working]
            with ThreadPoolExecutor(jobs) as pool:
                for done in pool.map(lambda pair: outcome(checks, *pair), pairs):
                    report["checks"].append(done)
                    out.write_text(json.dumps(report))
    statuses = [own["status"] for own in report["checks"]]
    print(", ".join(f"{statuses.count(own)} {own}" for own in dict.fromkeys(statuses)) + f". Send back {out}")
    if left := dict.fromkeys(own["check"] for own in report["checks"] if own["status"] == "not run"):
        print(f"For the rest: python {sys.argv[0]} --device {options.device} --seconds 3600 --checks", *left)
    sys.exit(1 if "failed" in statuses else 3 if "not run" in statuses else 0)


if __name__ == "__main__":
    main()
