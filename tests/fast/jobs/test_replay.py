"""Replays and references."""

import gzip
import json

import pytest
import tiny

from jitlap import replay


@pytest.fixture
def jitlap(user):
    return lambda job, *more, **how: user.jitlap(job, *tiny.DENSE, *more, **how)


def test_a_change_is_a_coloured_diff_and_its_text_stays_text(user, jitlap):
    sides = ("--base", "opt.banner=plain", "--head", "opt.banner=[red]\x1b[2J")
    done = jitlap("replay", *sides, env={"FORCE_COLOR": "1", "TERM": "xterm"})
    (change,) = done.case["changed"]
    assert (done.status, change["base"], change["head"]) == (1, "matmul", "matmul")
    assert "\x1b[31m-    'plain'" in done.out
    assert "\x1b[32m+    '[red]\\x1b[2J'" in done.out
    assert (user.folder / done.case["patch"]).read_text() == change["diff"]


def test_a_long_diff_is_folded_until_it_is_asked_for(user, jitlap):
    done = jitlap("replay", "--head", "opt.banner=" + "".join(f"{'x' * number}line{number}\n" for number in range(100)))
    assert "more lines" in done.out
    assert "line99" not in done.out.partition("+++")[2]
    assert "xline99'" in user.jitlap("show", "--full").out


def test_no_kernels_is_a_failure(user, jitlap):
    for done in (jitlap("replay", "--set", "opt.fault=mute"), user.jitlap("replay", "--command", "true")):
        assert (done.status, done.case["verdict"], done.case["head"]["status"]) == (1, "broken", "failed")
        assert "no kernel was captured" in done.out


def test_a_wrong_side_is_a_finding_and_still_shows_its_kernels(jitlap):
    done = jitlap("replay", "--head", "opt.fault=scale")
    assert (done.status, done.case["same"], done.case["head"]["status"]) == (1, 2, "wrong")
    assert "head is wrong" in done.out


def test_a_side_that_differs_from_itself_blames_nothing(jitlap):
    assert jitlap("replay", "--head", "opt.fault=tunes", "--save", "tuned").status == 0
    for base in (("--base", "opt.fault=tunes"), ("--against", "tuned")):
        done = jitlap("replay", *base)
        assert (done.status, done.case["verdict"], done.case["changed"]) == (0, "unsure", [])
        assert len(done.case["unstable"]) == 1
        assert "two compiles of the base differ from each other" in done.out
    assert jitlap("replay", "--against", "tuned", "--strict").status == 1


@pytest.mark.needs("git")
def test_a_branch_is_compared_with_the_reference_at_its_nearest_ancestor(user, jitlap):
    def tile(*against):
        done = jitlap("replay", "--head", "opt.tile=1", "--against", *against)
        return done.case["base"]["settings"]["opt.tile"], done.json["notes"]

    old = user.commit("old")
    assert jitlap("replay", "--head", "opt.tile=2", "--save", "main").json["saved"] == f"main@{old[:12]}"
    new = user.commit("new")
    jitlap("replay", "--head", "opt.tile=3", "--save", "main")
    user.git("checkout", "-q", "-b", "feature", old)
    user.commit("work")
    assert tile("main") == (2, [])
    assert tile(f"main@{new[:7]}") == (3, [])
    user.git("checkout", "-q", "--orphan", "shallow")
    user.commit("alone")
    assert tile("main")[0] == 3
    assert "the last one saved was used" in tile("main")[1][0]


def test_a_failed_save_leaves_the_old_reference_whole_and_a_later_one_adds_to_it(user, jitlap):
    jitlap("replay", "--save", "main")
    (path,) = user.folder.glob(".jitlap/references/main/*.json.gz")
    before = path.read_bytes()
    done = jitlap("replay", "--set", "opt.fault=none,mute", "--save", "main")
    assert (done.status, done.json["saved"], path.read_bytes()) == (1, None, before)
    assert "nothing was saved" in done.out

    jitlap("replay", "--set", "param.batch=2", "--save", "main")
    done = jitlap("replay", "--set", "param.batch=2,3", "--against", "main")
    assert (done.status, [case["verdict"] for case in done.json["cases"]]) == (3, ["same", "broken"])
    assert jitlap("replay", "--against", "main").status == 0


def test_a_missing_or_damaged_reference_is_refused_before_anything_runs(user, jitlap):
    def refusal(*arguments):
        done = jitlap("replay", *arguments)
        assert (done.status, len(list(user.folder.glob(".jitlap/runs/*")))) == (2, 1)
        return done.err

    jitlap("replay", "--save", "main")
    assert "Did you mean 'main'?" in refusal("--against", "mian")
    assert "has none of these cases" in refusal("--against", "main", "--set", "threads=1")
    assert "was not saved at one commit" in refusal("--against", "main@abc")
    assert "is not a name" in refusal("--save", "../up")
    assert "Keep one" in refusal("--against", "main", "--base", "threads=1")
    assert "not a regular expression" in refusal("--set", "expect_kernel=mma(")
    (path,) = user.folder.glob(".jitlap/references/main/*.json.gz")
    whole = path.read_bytes()
    path.write_bytes(gzip.compress(json.dumps(json.loads(gzip.decompress(whole)) | {"format": 2}).encode()))
    assert "Upgrade jitlap" in refusal("--against", "main")
    path.write_bytes(whole[:100])
    assert "Save it again" in refusal("--against", "main")


def test_a_run_checks_the_kernels_of_the_program_that_it_times(jitlap):
    done = jitlap("run", "--budget", "50ms", "--set", "opt.tile=8,9", "--set", "expect_kernel=i . 8,tanh")
    assert done.ok("tile=8")["metrics"]["latency"]["value"] > 0
    assert (done.status, done.result("tile=9")["metrics"]) == (1, {})
    assert "matches 'i . 8'" in done.result("tile=9")["reason"]


def test_the_python_function_compares_two_sides(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    record = replay(workloads="dense.onnx", backends="numpy", head={"opt.tile": 4})
    (case,) = record.cases
    assert (record.exit_status(), case.verdict, [change.head for change in case.changed]) == (1, "changed", ["matmul"])
    assert "np.concatenate" in case.changed[0].diff
