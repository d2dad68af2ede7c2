"""What the pipeline gives to each job alike."""

import json
import signal
from xml.etree import ElementTree

import pytest
import tiny
from waiting import started, until

FLAGS = {
    "run": ("--budget", "10ms"),
    "ab": ("--budget", "10ms", "--head", "opt.tile=2"),
    "replay": ("--head", "opt.tile=2"),
    "profile": (),
}
each_job = pytest.mark.parametrize("job", FLAGS)


def results_of(record):
    cases = record.get("results") or record["cases"]
    return [case.get("head") or case.get("result") or case for case in cases]


def gated(user):
    """Two cases, of which the second waits in its compile until there is a file second.go."""
    user.write("first.go", "")
    gates = f"opt.gate={user.folder}/first,{user.folder}/second"
    return (*tiny.DENSE, "--set", gates, "--set", f"opt.log={user.folder}/compiles")


def two_workloads(user, *gates):
    """A suite whose cases each wait at a gate, and take no turns with each other."""
    shared = {"workload": "dense.onnx", "backend": "numpy", "opt.log": f"{user.folder}/compiles"}
    cases = [shared | {"param.batch": at, "opt.gate": f"{user.folder}/{gate}"} for at, gate in enumerate(gates, 1)]
    return user.write("two.yaml", json.dumps({"cases": cases}))


def compiles(user):
    return [json.loads(line)["options"] for line in (user.folder / "compiles").read_text().splitlines()]


def kill(user, name, *command, number=signal.SIGKILL):
    with user.fork(*command) as process:
        started(user.folder, name)
        process.send_signal(number)
        said = process.communicate()[1]
    (user.folder / f"{name}.pid").unlink()
    return said


@each_job
def test_a_killed_job_has_a_record_and_resumes_without_repeating_a_case(user, job):
    user.write("first.go", "")
    kill(user, "second", job, two_workloads(user, "first", "second"), *FLAGS[job])
    cut = user.jitlap("show").json
    assert (cut["kind"], cut["finished"], len(cut["pending"]), len(results_of(cut))) == (job, None, 1, 1)

    user.write("second.go", "")
    user.write("compiles", "")
    whole = user.jitlap(job, "--resume").json
    assert (whole["id"], whole["pending"]) == (cut["id"], []) and whole["finished"]
    assert results_of(whole)[0] == results_of(cut)[0]
    assert [result["status"] for result in results_of(whole)] == ["ok", "ok"]
    assert {options["gate"] for options in compiles(user)} == {f"{user.folder}/second"}
    assert f"no unfinished {job}" in user.jitlap(job, "--resume").err


def test_ctrl_c_in_the_first_case_names_the_command_that_goes_on_and_another_job_refuses_it(user):
    gate = ("--set", f"opt.gate={user.folder}/only")
    said = kill(user, "only", "ab", *tiny.DENSE, *gate, *FLAGS["ab"], number=signal.SIGINT)
    run_id = user.jitlap("show").json["id"]
    assert f"Go on with: jitlap ab --resume {run_id}" in said
    assert f"Run: jitlap ab --resume {run_id}" in user.jitlap("run", "--resume", run_id).err
    other_sides = user.jitlap("ab", *tiny.DENSE, *gate, "--head", "opt.tile=3", "--resume", run_id)
    assert other_sides.status == 2 and "other cases" in other_sides.err


def test_a_reference_has_the_cases_from_before_and_after_a_kill(user):
    cases = gated(user)
    kill(user, "second", "replay", *cases, "--save", "main")
    user.write("second.go", "")
    assert user.jitlap("replay", "--resume").json["saved"] == "main"
    assert not list(user.folder.glob(".jitlap/runs/*/work"))
    assert [case["verdict"] for case in user.jitlap("replay", *cases, "--against", "main").json["cases"]] == [
        "same"
    ] * 2


def test_a_job_that_was_killed_before_it_was_stored_is_stored_by_resuming(user):
    run_id = user.run("--command", "echo >> ran").json["id"]
    (user.folder / ".jitlap/history.db").unlink()
    (user.folder / ".jitlap/runs" / run_id / "work").mkdir()
    assert user.jitlap("run", "--resume").json["id"] == run_id
    assert [run["id"] for run in user.jitlap("history").json["runs"]] == [run_id]
    assert (user.folder / "ran").read_text() == "\n"


@pytest.mark.needs("git")
def test_a_resumed_job_keeps_the_commit_that_its_branch_was_at(user):
    before = user.commit("base", tiny.compiler())
    user.git("branch", "old")
    user.commit("head", tiny.compiler(tile=2))
    kill(user, "second", "replay", *gated(user), "--base", "git=old")
    user.git("branch", "--force", "old", "main")
    user.write("second.go", "")
    cases = user.jitlap("replay", "--resume").json["cases"]
    assert [(case["verdict"], case["base"]["build"]["commit"]) for case in cases] == [("changed", before)] * 2


@pytest.mark.needs("git")
def test_a_killed_bisection_repeats_no_step(user):
    log = {"log": f"{user.folder}/compiles"}
    good = user.commit("0", tiny.compiler(number=0, **log))
    user.commit("1", tiny.compiler(number=1, gate=f"{user.folder}/middle", **log))
    culprit = user.commit("2", tiny.compiler(number=2, tile=2, **log))
    kill(user, "middle", "bisect", *tiny.DENSE, "--good", good, "--kernels")
    user.jitlap("show", "--junit", "cut.xml")
    assert ElementTree.parse(user.folder / "cut.xml").find(".//error").get("message").endswith("it was interrupted")
    user.write("middle.go", "")
    user.write("compiles", "")
    done = user.jitlap("bisect", "--resume", "--markdown", "out.md", "--junit", "out.xml", "--html", "out.html")
    assert (done.status, done.json["culprit"]) == (1, culprit)
    assert [(step["subject"], step["outcome"]) for step in done.json["steps"]] == [
        ("2", "bad"),
        ("1", "good"),
        ("2", "bad"),
    ]
    assert {options["number"] for options in compiles(user)} == {1}

    assert (
        f"The culprit is {culprit[:10]}" in (markdown := (user.folder / "out.md").read_text()) and "```diff" in markdown
    )
    assert culprit[:10] in ElementTree.parse(user.folder / "out.xml").find(".//failure").get("message")
    assert "The culprit is" in (user.folder / "out.html").read_text()


@each_job
def test_parts_merge_into_one_record_that_has_every_format(user, job):
    for part in ("1/2", "2/2"):
        user.jitlap(job, *tiny.DENSE, "--set", "param.batch=1,2", *FLAGS[job], "--part", part)
    files = ("--markdown", "out.md", "--junit", "out.xml", "--html", "out.html")
    merged = user.jitlap("merge", ".jitlap/runs", *files).json
    assert (len(merged["parts"]), merged["pending"], merged["notes"]) == (2, [], [])
    assert merged["reproduce"].startswith(f"jitlap {job} -w dense.onnx") and "--part" not in merged["reproduce"]
    assert all((user.folder / result["log"]).exists() for result in results_of(merged))
    names = [case.get("name") for case in ElementTree.parse(user.folder / "out.xml").iter("testcase")]
    assert [name.partition(" ")[0] for name in names] == ["dense.onnx[batch=1]", "dense.onnx[batch=2]"]
    for page in ("out.md", "out.html"):
        assert all(name.partition(" ")[0] in (user.folder / page).read_text() for name in names)


@each_job
def test_two_slots_run_two_cases_at_once(user, job):
    with user.fork(job, two_workloads(user, "a", "b"), *FLAGS[job], "--slots", "2", "--json", "out.json") as process:
        until(lambda: (user.folder / "a.pid").exists() and (user.folder / "b.pid").exists())
        user.write("a.go", "")
        user.write("b.go", "")
        process.communicate()
    results = results_of(json.loads((user.folder / "out.json").read_bytes()))
    assert [(result["status"], result["settings"]["opt.gate"][-1]) for result in results] == [("ok", "a"), ("ok", "b")]


def test_a_job_resumes_in_a_moved_folder_and_into_the_history_that_it_began_with(user, tmp_path_factory):
    gates = tmp_path_factory.mktemp("gates")
    (gates / "first.go").touch()
    cases = (*tiny.DENSE, "--set", f"opt.gate={gates}/first,{gates}/second")
    with user.fork("replay", *cases, "--save", "main", "--db", "team.db") as process:
        started(gates, "second")
        process.kill()
    (gates / "second.go").touch()
    old, user.folder = user.folder, user.folder.rename(gates / "moved")
    assert "of these cases" in user.jitlap("replay", *cases, "--resume").err  # which would have a base
    done = user.jitlap("replay", "--resume")
    assert (done.status, done.json["saved"], old.exists()) == (0, "main", False)
    assert (user.folder / "team.db").exists() and not (user.folder / ".jitlap/history.db").exists()


def test_a_replay_is_not_resumed_against_a_reference_that_was_saved_again(user):
    cases = gated(user)
    user.write("second.go", "")
    user.jitlap("replay", *cases, "--save", "main")
    for name in ("second.go", "second.pid"):
        (user.folder / name).unlink()
    kill(user, "second", "replay", *cases, "--against", "main")
    user.write("second.go", "")
    user.jitlap("replay", *cases, "--save", "main")
    refused = user.jitlap("replay", "--resume")
    assert refused.status == 2 and "was saved again" in refused.err


def test_merged_replays_count_as_saved_only_if_all_were_and_must_share_their_tag(user):
    def part(number, *flags):
        cases = ("--set", "param.batch=1,2", "--part", f"{number}/2")
        return user.jitlap("replay", *tiny.DENSE, *cases, "--save", "main", *flags).json["id"]

    first = part(1)
    assert user.jitlap("merge", first, part(2)).json["saved"] == "main"
    assert user.jitlap("merge", first, part(2, "--set", "timeout=1ms")).json["saved"] is None
    assert "differ in their sides" in user.jitlap("merge", first, part(2, "--tag")).err


def test_a_replay_on_a_slot_has_the_threads_of_one_without(user):
    user.jitlap("replay", *tiny.DENSE, "--save", "main", "--slots", "2")
    case = user.jitlap("replay", *tiny.DENSE, "--against", "main").case
    assert case["base"]["settings"]["threads"] == case["head"]["settings"]["threads"] > 1
