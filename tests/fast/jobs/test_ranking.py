"""`run` has the cases of a workload take turns. They pause for milliseconds, so their true ratios are known."""

import json

import pytest
import tiny
from waiting import started


def suite(user, *cases, **shared):
    shared = {"workload": "dense.onnx", "backend": "numpy", "opt.log": f"{user.folder}/compiles", **shared}
    options = [{f"opt.{key}": value for key, value in case.items()} for case in cases]
    return user.write("suite.yaml", json.dumps({"cases": [shared | case for case in options]}))


def groups(result):
    return [turns["group"] for turns in result["turns"]]


def test_an_axis_is_ranked_with_intervals_and_ties_in_every_format(user):
    cases = suite(user, {"pause": 0.016}, {"pause": 0.004}, {"pause": 0.004, "twin": 1})
    done = user.jitlap("run", cases, "--budget", "0.4s", "--markdown", "out.md", "--html", "out.html")
    base, *rivals = done.results
    assert base["speed_up"] == {"value": 1, "low": 1, "high": 1} and not base["fastest"]
    for rival in rivals:
        assert (rival["baseline"], rival["fastest"], groups(rival)) == (base["case"], True, groups(base))
        assert 1 < rival["speed_up"]["low"] < rival["speed_up"]["value"] < rival["speed_up"]["high"]
        assert rival["speed_up"]["value"] == pytest.approx(4, rel=0.25)
    for text in (done.out, (user.folder / "out.md").read_text(), (user.folder / "out.html").read_text()):
        assert text.count("tied fastest") == 2


def test_more_processes_give_more_groups_and_other_work_is_ranked_apart(user):
    results = user.run(*tiny.DENSE, "--set", "param.batch=1,2", "--set", "opt.tile=1,2", "--processes", "2").results
    assert all(len(result["metrics"]["latency"]["samples"]) == len(set(groups(result))) == 2 for result in results)
    assert len({result["baseline"] for result in results}) == len({tuple(groups(result)) for result in results}) == 2


@pytest.mark.parametrize("when", ["start", "compile", "run"])
@pytest.mark.parametrize("place", [0, 1])
def test_a_crash_costs_one_case_even_if_it_is_the_baseline(user, when, place):
    cases = [{"tile": 1}, {"tile": 2}]
    cases.insert(place, {"fault": "segfault", "when": when})
    results = user.run(suite(user, *cases)).results
    crashed = results.pop(place)
    assert (crashed["status"], crashed["speed_up"], crashed["fastest"]) == ("failed", None, False)
    assert [result["baseline"] for result in results] == [results[0]["case"]] * 2
    assert groups(results[0]) == groups(results[1]) != []


def test_a_case_that_goes_wrong_during_its_turns_has_no_speed(user):
    late, right = user.run(suite(user, {"fault": "late"}, {"pause": 0.002})).results
    assert (late["status"], late["speed_up"], late["turns"]) == ("wrong", None, [])
    assert right["fastest"] and right["baseline"] == right["case"]


def test_cases_that_do_not_fit_together_go_in_groups_that_share_the_baseline(user):
    base, *rivals = user.run(
        *tiny.DENSE, "--set", "opt.fault=hoard", "--set", "opt.tile=1,2,3", "--max-memory", "400MB"
    ).results
    assert [groups(rival) for rival in rivals] == [[group] for group in groups(base)]
    assert len(base["metrics"]["latency"]["samples"]) == 1
    assert all(rival["baseline"] == base["case"] for rival in rivals)


def test_a_case_that_fits_only_alone_is_timed_apart_and_ranked_loosely(user):
    flags = ("--set", "opt.fault=hoard", "--set", "opt.pause=0.05,0.06", "--max-memory", "200MB")
    base, rival = user.run(*tiny.DENSE, *flags).results
    assert (base["status"], rival["status"], rival["turns"]) == ("ok", "ok", [])
    assert "timed apart" in " ".join(rival["notes"])
    assert rival["speed_up"]["high"] == pytest.approx(2 * rival["speed_up"]["value"]) and rival["fastest"]


def test_nothing_runs_while_another_case_compiles_and_a_killed_ranking_resumes_whole(user):
    cases = suite(user, {"tile": 1}, {"gate": f"{user.folder}/second"})
    with user.fork("run", cases, "--budget", "50ms") as process:
        started(user.folder, "second")
        first = json.loads((user.folder / "compiles").read_text().splitlines()[0])["pid"]
        with open(f"/proc/{first}/stat") as stat:
            assert stat.read().rpartition(") ")[2][0] == "T"
        process.kill()
    user.write("second.go", "")
    base, rival = user.jitlap("run", "--resume").results
    assert groups(base) == groups(rival) != [] and rival["baseline"] == base["case"]
