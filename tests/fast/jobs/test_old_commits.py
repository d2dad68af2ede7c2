"""Commits that lack the workload, and builds that an adapter does not know."""

import pytest
import tiny
from tiny import DENSE

pytestmark = pytest.mark.needs("git")

MODEL = "def {}():\n    return 'zoo-mlp-fp32'\n"


@pytest.mark.parametrize("earlier", [{}, {"mine.py": MODEL.format("another")}])
def test_the_pull_request_that_adds_a_workload_is_compared(user, earlier):
    base = user.commit("a compiler", tiny.compiler() | earlier)
    user.commit("a workload", {"mine.py": MODEL.format("build")})
    done = user.jitlap("replay", "-w", "mine.py:build", "-b", "numpy", "--base", f"git={base}")
    assert (done.status, done.case["verdict"]) == (0, "same")
    assert any("lacks this workload" in note for note in done.case["base"]["notes"])


def test_a_setting_takes_the_workload_and_its_neighbours_from_the_head(user):
    model = {"mine.py": "from neighbour import build\n", "neighbour.py": "def build(): raise ValueError('old')\n"}
    base = user.commit("before", tiny.compiler() | model)
    user.commit("after", {"neighbour.py": MODEL.format("build")})
    case = ("-w", "mine.py:build", "-b", "numpy", "--set", f"git={base}")
    assert "ValueError: old" in user.run(*case).result()["reason"]
    assert user.run(*case, "--set", "workload_from=head").ok()["build"]["commit"] == base


def test_a_private_name_that_is_gone_is_no_failure_and_no_culprit(user):
    states = [{}, {"fault": "renamed"}, {}, {"fault": "scale"}, {"fault": "renamed"}]
    commits = [user.commit(f"commit {index}", tiny.compiler(**state)) for index, state in enumerate(states)]
    result = user.run(*DENSE, "--set", "git=HEAD").result()
    assert (result["status"], result["blame"]) == ("unavailable", None)
    assert "adapter does not know this build of numpy_compiler" in result["reason"]
    assert user.jitlap("bisect", *DENSE, "--good", commits[0]).json["culprit"] is None
    assert user.jitlap("bisect", *DENSE, "--good", commits[0], "--bad", commits[3]).json["culprit"] == commits[3]


def test_a_name_that_only_the_capture_needs_costs_only_that(user):
    case = (*DENSE, "--set", "opt.fault=unreadable")
    result = user.jitlap("run", *case, "--budget", "50ms").ok()
    assert "kernel_count" not in result["metrics"] and "cannot read the kernels" in " ".join(result["warnings"])
    assert user.jitlap("replay", *case, "--head", "opt.tile=2").status == 3


def test_both_sides_sources_are_kept_and_any_tag_counts_in_any_case(user):
    user.commit("tidy up [PR]")
    replay = ("replay", *DENSE, "--head", "opt.tile=2")
    done = user.jitlap(*replay, "--tag")
    base, head = ((user.folder / done.case["changed"][0][f"{side}_source"]).read_text() for side in ("base", "head"))
    assert done.status == 1 and base != head and "@@" not in base
    assert user.jitlap(*replay, "--tag", "[pure]").status == 0
    assert user.jitlap(*replay, "--tag", "[pure]", "--tag", "TIDY UP").status == 1
