"""One machine: who holds a device, and slots."""

import functools
import json
import os
import signal
import sys

import psutil
import pytest
import tiny
from waiting import gate, started, until

from jitlap import InputError
from jitlap.host import slots
from jitlap.host.limits import usable_cores
from jitlap.record.case import Case

two_cores = pytest.mark.skipif(usable_cores() < 2 or sys.platform != "linux", reason="needs two cores and Linux")
CPUS = "grep Cpus_allowed_list /proc/self/status"


def test_a_waiter_names_the_holder_and_goes_on_when_that_is_killed(user):
    with user.fork("run", "--command", gate(user.folder, "a"), "--set", "name=the first") as holder:
        started(user.folder, "a")
        with user.fork("run", "--command", "touch ran") as waiter:
            said = until(lambda: waiter.err)
            assert "waiting for the first, of " in said and f"process {holder.pid}" in said
            assert not (user.folder / "ran").exists()
            holder.kill()
            assert waiter.wait(60) == 0 and (user.folder / "ran").exists()


def test_an_export_or_a_compile_that_is_not_timed_waits_too(user):
    with user.fork("run", "--command", gate(user.folder, "a")):
        started(user.folder, "a")
        with user.fork("replay", *tiny.DENSE, "--save", "x") as waiter:
            assert "waiting for" in until(lambda: waiter.err)
            waiter.kill()
        user.write("a.go", "")


def test_claims_are_open_to_every_user_whatever_the_umask(user):
    locks = user.folder / "locks"
    with user.cold.fork(
        "run",
        "--command",
        gate(user.folder, "a"),
        prepare=functools.partial(os.umask, 0o077),
        env={"JITLAP_LOCKS": str(locks)},
    ):
        started(user.folder, "a")
        modes = [path.stat().st_mode & 0o7777 for path in (locks, *locks.iterdir())]
        user.write("a.go", "")
    assert modes == [0o777, 0o666]


@pytest.mark.parametrize("prefix", ["", "env -i JITLAP_LOCKS=$JITLAP_LOCKS JITLAP_CACHE=$JITLAP_CACHE PATH=$PATH "])
def test_a_command_that_starts_jitlap_does_not_wait_for_itself_or_for_those_behind_it(user, prefix):
    inner = f"{gate(user.folder, 'a')}; {prefix}{{python}} -m jitlap run --command true"
    with user.fork("run", "--command", inner, "--expect", "1 unchecked", "--set", "timeout=60") as outer:
        started(user.folder, "a")
        with user.fork("run", "--command", "true") as behind:
            assert "waiting for" in until(lambda: behind.err)
            user.write("a.go", "")
            assert (outer.wait(), behind.wait()) == (0, 0)


@two_cores
def test_slots_run_cases_at_once_on_cores_of_their_own_and_say_so(user):
    line = f"{CPUS}; touch {{param.me}}; until [ -e a ] && [ -e b ]; do sleep 0.05; done"
    done = user.run(
        "--command", line, "--set", "name=x", "--set", "param.me=a,b", "--set", "timeout=60", "--slots", "2"
    )
    first, second = done.results
    assert (first["beside"], second["beside"]) == ([second["case"]], [first["case"]])
    assert {first["slot"], second["slot"]} == {slot.name for slot in slots.parse(2)}
    assert len({user.log(one).rpartition("Cpus_allowed_list:")[2] for one in done.results}) == 2


@two_cores
def test_each_gpu_slot_shows_its_cases_one_of_the_cards_that_we_see(user):
    line = "echo card $CUDA_VISIBLE_DEVICES; touch {param.me}; until [ -e a ] && [ -e b ]; do sleep 0.05; done"
    flags = ("--command", line, "--metric", "card=card {}", "--set", "param.me=a,b", "--set", "timeout=60")
    done = user.run(*flags, "--slots", "cuda", env={"CUDA_VISIBLE_DEVICES": "3,5"})
    assert sorted(one["metrics"]["card"]["value"] for one in done.results) == [3, 5]


@two_cores
def test_a_card_is_one_device_under_any_index_and_a_wide_case_takes_every_slot(monkeypatch):
    monkeypatch.setenv("ROCR_VISIBLE_DEVICES", "2,3")
    first, second = every = slots.parse("rocm")

    def need(slot, **settings):
        cases = [Case({"workload": "x", "device": "rocm"} | settings)]
        return slots.need(cases, slots.widened(slot, every, cases), timed=True)

    assert second.variables == {"ROCR_VISIBLE_DEVICES": "3", "HIP_VISIBLE_DEVICES": "0"}
    assert not need(first).conflicts(need(second))
    assert need(first, **{"env.ROCR_VISIBLE_DEVICES": "3"}).conflicts(need(second))
    assert need(first, shard=2).gpus == {"rocm:2", "rocm:3"}
    assert need(second, threads=4096).gpus == {"rocm:3"}
    assert need(first, device="cpu", threads=4096).conflicts(need(second, device="cpu"))


@two_cores
def test_a_model_on_all_slots_at_once_has_each_copys_samples_and_their_joint_throughput(user):
    done = user.run(*tiny.DENSE, "--set", "opt.pause=0.002", "--set", "copies=1,all", "--slots", "2")
    alone, crowd = done.ok("copies=1"), done.ok("copies=all")
    assert [len(one["metrics"]["latency"]["samples"]) for one in (alone, crowd)] == [1, 2]
    assert crowd["metrics"]["joint_throughput"]["value"] == pytest.approx(
        2 / crowd["metrics"]["latency"]["value"], rel=0.6
    )
    assert crowd["settings"]["threads"] == slots.parse(2)[0].cores and crowd["beside"] == [crowd["case"]]


def test_copies_need_slots(user):
    done = user.run(*tiny.DENSE, "--set", "copies=all")
    assert done.status == 2 and "--slots" in done.err


@two_cores
def test_a_copy_that_fails_fails_the_case_and_leaves_no_other_waiting(user):
    done = user.run("--command", "true", "--set", "setup=mkdir once", "--set", "copies=all", "--slots", "2")
    assert done.status == 1 and "beside its copies" in done.result()["reason"]


@two_cores
def test_ctrl_c_stops_every_slot_and_the_run_resumes_on_them(user):
    user.write(
        "suite.yaml", json.dumps({"cases": [{"name": name, "command": gate(user.folder, name)} for name in "ab"]})
    )
    with user.fork("run", "suite.yaml", "--slots", "2") as process:
        pids = [started(user.folder, name) for name in "ab"]
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130 and not any(map(psutil.pid_exists, pids))
    for name in "ab":
        user.write(f"{name}.go", "")
    assert all(one["slot"] for one in user.jitlap("run", "--resume").results)


@pytest.mark.parametrize("text", ["0", "9999", "0,0", "4000-4001", "gpu", "cuda:0@", "", "1-0"])
def test_bad_slots_are_refused(text):
    with pytest.raises(InputError, match="--slots"):
        slots.parse(text)
