import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

MODELS = Path(__file__).parent / "models"

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "CI": "true", "HF_HUB_DISABLE_TELEMETRY": "1"}
# With no login, the clouds' clients would ask a metadata address for one. Their tests name a server on loopback.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "GCSFS_NO_TELEMETRY": "1"}
for name in [
    name for name in os.environ if name.startswith(("JITLAP_", "FSSPEC_", "GITHUB_", "GH_", "GITLAB_", "CI_"))
]:
    del os.environ[name]
# Without bytecode, each of the many processes that the tests start would compile jitlap again.
for name in ("FORCE_COLOR", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(name, None)
# A background job starts with SIGINT ignored, and would pass that on to the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--forbid-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--forbid-skips"):
        report.outcome, report.longrepr = "failed", f"skips are forbidden: {report.longrepr[2]}"
    return report


def pytest_runtest_setup(item):
    os.environ.pop("TORCHINDUCTOR_CACHE_DIR", None)  # which PyTorch sets in this process, once a test has imported it
    for mark in item.iter_markers("needs"):
        if not any(map(shutil.which, mark.args)):
            pytest.skip(f"needs the program {mark.args[0]}")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["JITLAP_CACHE"] = str(tmp_path_factory.mktemp("cache"))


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

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
        return path

    def start(self, *arguments, env=None, python=sys.executable, **streams):
        return subprocess.Popen(
            [python, "-m", "jitlap", *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        )

    def jitlap(self, *arguments, **how):
        answer = self.folder / "answer.json"
        answer.unlink(missing_ok=True)
        process = self.start(*arguments, *([] if "--json" in arguments else ["--json", answer]), **how)
        out, err = process.communicate()
        assert "Traceback" not in err
        return Done(process.returncode, out, err, json.loads(answer.read_bytes()) if answer.exists() else None)

    def run(self, *arguments, **how):
        return self.jitlap("run", "--budget", "50ms", *arguments, **how)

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


@pytest.fixture
def user(tmp_path):
    return User(tmp_path)


@pytest.fixture(scope="module")
def regular(tmp_path_factory):
    """A user whose folder, and so whose bundles, last through one test file."""
    return User(tmp_path_factory.mktemp("regular"))
