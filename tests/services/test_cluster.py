"""A real scheduler and two agents, on loopback with mutual TLS. Each agent has a folder and a cache of its own."""

import json
import os
import signal
import ssl

import numpy as np
import onnx_files
import psutil
import pytest
import tiny
from onnx import TensorProto, helper
from users import User
from waiting import gate, started, until

import jitlap
from jitlap.pipeline.cluster.network import endpoint


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes, self.address = folder, {}, "127.0.0.1:0"
        User(folder).jitlap("certificates", "keys")
        self.schedule()

    def tls(self, role):
        return "--tls", self.folder / "keys" / f"{role}.pem"

    @property
    def flags(self):
        return "--cluster", self.address, *self.tls("client")

    def schedule(self):
        process = User(self.folder).start("scheduler", self.address, *self.tls("scheduler"), "--json", "-")
        self.processes["scheduler"], self.address = process, json.loads(process.stdout.readline())["address"]

    def mend(self):
        """Starts the agents that are not running, and waits until both have joined."""
        for name, label in (("one", "small"), ("two", "big")):
            if name not in self.processes or self.processes[name].poll() is not None:
                (home := self.folder / name).mkdir(exist_ok=True)
                own = {"JITLAP_CACHE": str(home / "cache"), "JITLAP_LOCKS": str(home / "locks"), "OMP_NUM_THREADS": "7"}
                flags = ("--name", name, "--label", label, "-b", "numpy,onnxruntime", *self.tls("agent"))
                self.processes[name] = User(home).start("agent", self.address, *flags, env=own)
                for model in [*home.glob("*.py"), home / "dense.onnx"]:
                    model.unlink()
        until(
            lambda: [one.name for one in jitlap.list_agents(self.address, tls=self.tls("client")[1])] == ["one", "two"]
        )

    def agent_of(self, pid):
        ancestors = {parent.pid for parent in psutil.Process(pid).parents()}
        return next(name for name, process in self.processes.items() if process.pid in ancestors)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("cluster"))
    yield cluster
    for process in reversed(cluster.processes.values()):
        process.terminate()
        assert "Traceback" not in process.communicate(timeout=60)[1]


@pytest.fixture
def cluster(running):
    running.mend()
    return running


def suite(user, *cases):
    user.write("suite.yaml", json.dumps({"cases": cases}))
    return "suite.yaml"


def test_cases_go_by_label_and_one_that_nobody_can_run_is_unavailable(user, cluster):
    user.write(
        "bench.sh", "echo took 5 ms with ${OMP_NUM_THREADS:-none} $MALLOC_TRIM_THRESHOLD_ in $PWD; echo made > out.txt"
    )
    script = {"name": "s", "command": "sh bench.sh", "expect": "with none in", "artifacts": "out.txt"}
    cases = [script | {"label": ["small", "big+two", "small+big", "mac"]}, {"workload": "probe", "backend": "iree"}]
    done = user.run(
        suite(user, *cases, {"workload": "probe", "backend": "onnxruntime", "device": "rocm"}), *cluster.flags
    )
    small, big, *rest = done.results
    assert [(one["status"], one["machine"]["host"]) for one in (small, big)] == [("ok", "one"), ("ok", "two")]
    assert str(cluster.folder / "two") in user.log(big) and not (user.folder / "out.txt").exists()
    assert (user.folder / big["artifacts"][0]).read_text() == "made\n"
    lacks = ["all of: label big, label small", "label mac", "backend iree", "device rocm:0"]
    assert [(one["status"], one["reason"].partition(". ")[0]) for one in rest] == [
        ("unavailable", f"no agent has {what}") for what in lacks
    ]
    rows = jitlap.rows(db=user.folder / ".jitlap/history.db", metrics="latency")
    assert done.status == 3 and [row["machine"] for row in rows if row["value"]] == ["one", "two"]
    assert len(jitlap.history("s label", db=user.folder / ".jitlap/history.db").series) == 2


@pytest.mark.needs("git")
def test_an_agent_has_the_project_as_it_was_when_the_run_began_and_nothing_from_an_earlier_run(user, cluster):
    user.commit("start", {".gitignore": "build\n*.json\n", "real/a.txt": "a"})
    (user.folder / "link").symlink_to("real")
    user.write("build/bench.sh", "cat ../link/a.txt ../vendor/b.txt; test ! -e left; touch left; test ! -e ../.env")
    user.write(".env", "secret")
    user.git("init", "-q", user.write("vendor/b.txt", "b").parent)
    flags = (
        "--command",
        "sh -e bench.sh",
        "--set",
        "cwd=build",
        "--set",
        "label=big",
        "--expect",
        "ab",
        *cluster.flags,
    )
    for _ in range(2):
        with (user.folder / "run.log").open("w") as log, user.start("run", *flags, stdout=log, stderr=log) as process:
            assert process.wait(60) == 0, (user.folder / "run.log").read_text()


def test_a_workloads_files_travel_with_it(user, cluster):
    user.write("my lib/name.txt", "zoo-mlp-fp32")
    user.write("my lib/helper.py", "import pathlib\nNAME = pathlib.Path('my lib/name.txt').read_text()")
    user.write("my lib/é.py", "import helper\ndef build(): return helper.NAME")
    result = user.run("-w", f"{user.folder}/my lib/é.py:build", "-b", "numpy", *cluster.flags).ok()
    assert result["case"].startswith(f"{user.folder}/my lib/é.py:build ") and "building the model" in user.log(result)
    assert (cluster.folder / result["machine"]["host"] / "cache/bundles" / result["bundle"]).is_dir()


def test_the_users_own_data_travels_when_it_is_named_by_an_absolute_path(user, cluster):
    ends = ([(name, TensorProto.FLOAT, [2, 8])] for name in "xy")
    onnx_files.save(user.folder / "relu.onnx", [helper.make_node("Relu", ["x"], ["y"])], *ends, {})
    values = np.linspace(-1, 1, 16, dtype=np.float32).reshape(2, 8)
    np.savez(user.folder / "in.npz", values)
    np.savez(user.folder / "out.npz", values.clip(0))
    data = ("--set", f"inputs={user.folder}/in.npz", "--set", f"expected={user.folder}/out.npz")
    real_builder = ("--set", f"env.PYTHONPATH={os.devnull}")
    result = user.run("-w", "relu.onnx", "-b", "onnxruntime", *data, *real_builder, *cluster.flags).ok()
    assert "out.npz" in result["accuracy"]["reference"]


@pytest.mark.needs("git")
def test_in_a_compilers_own_repository_an_agents_copy_is_not_filed_under_its_commit(user, cluster):
    user.commit("start", {"onnxruntime/__init__.py": ""})
    done = user.run("-w", "probe", "-b", "onnxruntime", *cluster.flags)
    assert done.status == 2 and "git=." in done.err and not (user.folder / ".jitlap/runs").exists()


@pytest.mark.needs("git")
def test_both_sides_of_an_ab_stay_on_one_machine_and_its_commits_travel(user, cluster):
    base = user.commit("start", {"bench.sh": "echo took 10.000 ms"})
    user.commit("later")
    user.write("bench.sh", "echo took 20.000 ms")
    flags = ("--command", "sh bench.sh; true {param.n}", "--set", "param.n=1,2,3", "--metric", "latency=took {} ms")
    done = user.jitlap("ab", *flags, "--base", "git=HEAD~1", *cluster.flags)
    assert [row["ratio"] for row in done.json["comparisons"]] == [pytest.approx(2)] * 3
    for sides in done.json["cases"]:
        assert sides["base"]["machine"] == sides["head"]["machine"] and sides["base"]["build"]["commit"] == base
        assert "took 10" in user.log(sides["base"])


def test_replay_saves_and_compares_the_kernels_that_an_agent_captured(user, cluster):
    flags = (*tiny.DENSE, "--set", "label=big", *cluster.flags)
    assert user.jitlap("replay", *flags, "--save", "main").json["saved"] == "main"
    same = user.jitlap("replay", *flags, "--against", "main")
    assert (same.status, same.case["verdict"], same.case["head"]["machine"]["host"]) == (0, "same", "two")
    changed = user.jitlap("replay", *flags, "--against", "main", "--head", "opt.tile=4")
    assert (changed.status, changed.case["verdict"]) == (1, "changed") and "np.concatenate" in changed.out


def test_an_agents_profile_comes_back_with_its_trace(user, cluster):
    done = user.jitlap("profile", *tiny.DENSE, "--set", "label=small", "--set", "opt.pause=0.002", *cluster.flags)
    assert (done.status, done.case["result"]["machine"]["host"]) == (0, "one")
    events = json.loads((user.folder / done.case["trace"]).read_bytes())["traceEvents"]
    assert {"matmul", "tanh"} <= {event["name"] for event in events}


def test_the_case_of_a_killed_agent_runs_on_the_other_and_is_stored_once(user, cluster):
    with user.fork("run", "--command", gate(user.folder, "a"), *cluster.flags, "--json", "run.out") as process:
        pid = started(user.folder, "a")
        cluster.processes[victim := cluster.agent_of(pid)].kill()
        cluster.processes[victim].communicate()
        until(lambda: started(user.folder, "a") != pid and not psutil.pid_exists(pid))
        user.write("a.go", "")
        assert process.wait(60) == 0
    (result,) = json.loads((user.folder / "run.out").read_text())["results"]
    assert result["machine"]["host"] != victim and len(list(jitlap.rows(db=user.folder / ".jitlap/history.db"))) == 1


def test_when_the_only_fitting_agent_dies_its_case_is_unavailable(user, cluster):
    with user.fork("run", "--command", gate(user.folder, "a"), "--set", "label=big", *cluster.flags) as process:
        started(user.folder, "a")
        cluster.processes["two"].kill()
        cluster.processes["two"].communicate()
        assert "no agent has label big" in process.communicate(timeout=60)[0] and process.returncode == 3


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_remote_work_ends_with_the_client(user, cluster, how):
    with user.fork("run", "--command", gate(user.folder, "a"), *cluster.flags) as process:
        pid = started(user.folder, "a")
        process.send_signal(how)
        assert process.wait(30) == (130 if how == signal.SIGINT else -how)
    until(lambda: not psutil.pid_exists(pid), 30)


def test_after_the_scheduler_is_killed_the_agents_come_back_and_the_run_resumes(user, cluster):
    first = {"name": "first", "command": f"echo ran >> '{user.folder}/count.out'", "label": "big"}
    with user.fork(
        "run", suite(user, first, {"name": "second", "command": gate(user.folder, "a"), "label": "big"}), *cluster.flags
    ) as process:
        pid = started(user.folder, "a")
        cluster.processes["scheduler"].kill()
        cluster.processes["scheduler"].communicate()
        said = process.communicate(timeout=60)[1]
    assert process.returncode == 3 and "jitlap run --resume" in said and "Traceback" not in said
    until(lambda: not psutil.pid_exists(pid), 30)
    user.write("a.go", "")
    cluster.schedule()
    cluster.mend()
    done = user.jitlap("run", "--resume")
    assert [one["case"] for one in done.results] == ["first label=big", "second label=big"] and done.status == 0
    assert (user.folder / "count.out").read_text() == "ran\n"


def test_a_client_without_our_certificate_is_refused(user, cluster):
    user.jitlap("certificates", "other")
    bare = cluster.address.removeprefix("tls://")
    for flags in (("--cluster", bare), ("--cluster", bare, "--tls", "other/client.pem")):
        done = user.run("--command", f"touch '{user.folder}/ran'", *flags)
        assert done.status == 3 and "refuses this client" in done.err and not (user.folder / "ran").exists()
    trusting = ssl.create_default_context(cafile=cluster.tls("client")[1])
    trusting.check_hostname = False
    plain = ssl.create_connection(("127.0.0.1", int(bare.rpartition(":")[2])), 30)
    with pytest.raises((ssl.SSLError, ConnectionError)), trusting.wrap_socket(plain) as anonymous:
        assert anonymous.recv(1)


def test_nothing_listens_or_connects_beyond_loopback(cluster):
    for process in cluster.processes.values():
        sockets = psutil.Process(process.pid).net_connections()
        assert {end.ip for one in sockets for end in (one.laddr, one.raddr) if end} == {"127.0.0.1"}


def test_loopback_needs_no_tls():
    assert str(endpoint("localhost", None, "--cluster")) == "tcp://localhost:8786"
