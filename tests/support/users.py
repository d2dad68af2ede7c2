"""Someone who types commands."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import forked
import tiny

MODELS = Path(__file__).parents[1] / "models"


@dataclass
class Done:
    status: int
    out: str
    err: str
    json: dict | None

    @property
    def results(self):
        assert self.json is not None, self.err
        return self.json["results"]

    def result(self, *words):
        """The one result that has all these words in its name."""
        (found,) = (result for result in self.results if all(word in result["case"] for word in words))
        return found

    def ok(self, *words):
        found = self.result(*words)
        assert found["status"] == "ok", found["reason"]
        return found

    def comparison(self, metric="latency", case=""):
        assert self.json is not None, self.err
        (found,) = (row for row in self.json["comparisons"] if row["metric"] == metric and case in row["case"])
        return found

    @property
    def sides(self):
        assert self.json is not None, self.err
        (found,) = self.json["cases"]
        return found

    case = sides


class User:
    """Types commands in a folder that holds the test models."""

    def __init__(self, folder):
        self.folder = folder
        for model in MODELS.glob("*.py"):
            shutil.copy(model, folder)
        if str(tiny.SITE) in sys.path:
            shutil.copy(tiny.SITE / "dense.onnx", folder)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        # Python takes an edit within one second that keeps the file's size for no edit.
        Path(importlib.util.cache_from_source(path)).unlink(missing_ok=True)
        return path

    def start(self, *arguments, env=None, python=sys.executable, **streams):
        return subprocess.Popen(
            [python, "-m", "jitlap", *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        )

    def fork(self, *arguments, env=None, prepare=None):
        """As `start`, in a tenth of the time, but with no new interpreter and no choice of streams."""
        return forked.Command(list(map(str, arguments)), self.folder, env or {}, prepare)

    def jitlap(self, *arguments, env=None, **how):
        """With one of `start`'s options, such as `python`, the command gets a new interpreter and not a fork."""
        answer = self.folder / "answer.json"
        answer.unlink(missing_ok=True)
        words = [*map(str, arguments), *([] if "--json" in arguments else ["--json", str(answer)])]
        is_forked = how.keys() <= {"prepare"} and forked.can_take(env or {})
        with (self.fork if is_forked else self.start)(*words, env=env, **how) as process:
            out, err = process.communicate()
        assert "Traceback" not in err
        return Done(process.returncode, out, err, json.loads(answer.read_bytes()) if answer.exists() else None)

    def run(self, *arguments, **how):
        return self.jitlap("run", "--budget", "50ms", "--only-time", *arguments, **how)

    def git(self, *arguments):
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false")
        command = ["git", *identity, "-c", "protocol.file.allow=always", *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.folder, text=True).strip()

    def commit(self, subject, files=None):
        """Commits these files and those already added, and returns the commit's id."""
        if not (self.folder / ".git").exists():
            self.git("init", "-q", "-b", "main")
        for name, text in (files or {}).items():
            self.git("add", self.write(name, text))
        self.git("commit", "-q", "--allow-empty", "-m", subject)
        return self.git("rev-parse", "HEAD")

    def snapshot(self):
        """Everything in the folder but jitlap's own output."""
        files = (path for path in self.folder.rglob("*") if path.is_file())
        own = {".jitlap", "answer.json", "__pycache__"}
        return {path: path.read_bytes() for path in files if not own & set(path.parts)}

    def python(self, code):
        subprocess.run([sys.executable, "-c", code], cwd=self.folder, check=True)

    def bundle(self, result):
        return Path(os.environ["JITLAP_CACHE"]) / "bundles" / result["bundle"]

    def log(self, result):
        return (self.folder / result["log"]).read_text(errors="replace")
