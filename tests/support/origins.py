"""Fixtures of a GitHub server and of a repository with a pull request."""

import github as fake
import pytest
from users import User


@pytest.fixture
def github():
    with fake.serving() as server:
        yield server


@pytest.fixture
def origin(tmp_path):
    """A pull request that doubles a script's time, on a main that has moved on, with the merge that GitHub makes."""
    (tmp_path / "origin").mkdir()
    origin = User(tmp_path / "origin")
    suite = "cases:\n  - {name: bench, command: sh bench.sh, metric.latency: 'took {} ms', expect: took}\n"
    origin.commit("start", {"bench.sh": "echo took 10.000 ms\n", "suite.yaml": suite})
    origin.branch_point = origin.commit("second")
    origin.git("checkout", "-q", "-b", "topic")
    origin.commit("first try")
    origin.head = origin.commit("slow down [pure]", {"bench.sh": "echo took 20.000 ms\n"})
    origin.git("checkout", "-q", "main")
    origin.main = origin.commit("meanwhile", {"notes.txt": ""})
    origin.git("checkout", "-q", "--detach")
    origin.git("merge", "-q", "--no-ff", "-m", "merge", "topic")
    origin.merge = origin.git("rev-parse", "HEAD")
    origin.git("update-ref", "refs/pull/7/merge", origin.merge)
    origin.git("checkout", "-q", "main")

    def check_out(commit, name="job", depth=1):
        (tmp_path / name).mkdir()
        job = User(tmp_path / name)
        job.git("init", "-q")
        job.git("remote", "add", "origin", origin.folder.as_uri())
        job.git("fetch", "-q", f"--depth={depth}", "origin", commit)
        job.git("checkout", "-q", "--force", "--detach", commit)
        return job

    origin.check_out = check_out
    return origin
