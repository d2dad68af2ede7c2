"""Command cases."""

import pytest
import tiny

SUITE = """
cases:
  - name: train
    command: >-
      echo {label}; printf 'step in %s ms\\\\n' 900 $(cat speed) $(cat speed) >&2;
      printf 'accuracy: %s%%\\\\n' 10 {accuracy}; mkdir -p out; echo $MODE > out/a.txt
    param.label: "it's $(touch pwned); fine"
    param.accuracy: [97.3, 97.2]
    env.MODE: mode-{accuracy}
    cwd: scripts
    setup: echo 12.5 > speed
    metric: {latency: "step in {} ms", accuracy: "accuracy: {}%"}
    skip.latency: 1
    last.accuracy: 1
    min.accuracy: 97.3
    max.latency: 20
    expect: ["it's $(touch pwned); fine", step in]
    artifacts: out/*.txt
"""
TOOK = ("--metric", "latency=took {} ms")


def test_a_suites_command_is_set_up_read_checked_and_kept(user):
    (user.folder / "scripts").mkdir()
    done = user.run(user.write("suite.yaml", SUITE), "--processes", "2")
    result = done.ok("accuracy=97.3")
    latency, accuracy = result["metrics"]["latency"], result["metrics"]["accuracy"]
    assert (latency["samples"], latency["unit"]) == ([[0.0125, 0.0125]] * 2, "s")
    assert (accuracy["value"], accuracy["unit"], accuracy["better"]) == (97.3, "%", "higher")
    assert [(user.folder / path).read_text() for path in result["artifacts"]] == ["mode-97.3\n"]
    assert not list(user.folder.rglob("pwned"))
    assert "97.3%" in done.out
    low = done.result("accuracy=97.2")
    assert (done.status, low["status"], low["metrics"]) == (1, "wrong", {})
    assert "accuracy is 97.2%, expected at least 97.3%" in low["reason"]


def test_a_number_with_no_unit_takes_the_one_that_is_given(user):
    case = ("--command", "echo took 12.5; echo took 2 s", "--metric", "latency=took {}", "--set")
    latency = user.run(*case, "unit.latency=ms").result()["metrics"]["latency"]
    assert (latency["samples"], latency["unit"]) == ([[0.0125, 2]], "s")


def test_an_unknown_unit_is_refused(user):
    case = ("--command", "true", "--metric", "latency=took {}", "--set")
    assert "takes a unit of time or size" in user.run(*case, "unit.latency=furlongs").err


def test_with_no_pattern_the_wall_time_is_the_latency_and_the_set_up_is_not_in_it(user):
    done = user.run("--command", "sleep 0.2", "--set", "setup=sleep 3")
    result = done.result()
    assert (done.status, result["case"], result["status"]) == (0, "sleep 0.2", "unchecked")
    assert 0.2 <= result["metrics"]["latency"]["value"] < 3


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        (["echo nothing", *TOOK], "failed", "never matched"),
        (["echo took 1 ms; echo oops; exit 4", *TOOK], "failed", "exited with status 4: oops"),
        (["false | cat"], "failed", "exited with status 1"),
        (["false | cat", "--set", "pipefail=false"], "unchecked", "nothing is expected"),
        (["no-such-program"], "failed", "command not found"),
        (["true", "--set", "setup=false"], "failed", "while running the set-up"),
        (["sleep 100", "--set", "timeout=0.5"], "timeout", "while running the command"),
        (["echo took nan ms", *TOOK], "wrong", "latency is nan"),
        (["echo took 1 ms", *TOOK, "--set", "skip.latency=1"], "failed", "matched only 1 times"),
        (["echo took 1 ms", *TOOK, "--set", "max.latency=500us"], "wrong", "expected at most 500 µs"),
        (["echo goodbye", "--expect", "hello"], "wrong", "lacks the expected text 'hello'"),
        (["true", "--set", "artifacts=zoo.py"], "failed", "wrote no file zoo.py"),
        (["true", "--set", "cwd=nowhere"], "failed", "there is no folder"),
    ],
)
def test_each_way_to_fail_has_its_reason(user, arguments, status, reason):
    result = user.run("--command", *arguments).result()
    assert result["status"] == status
    assert reason in result["reason"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--command", "true", "--metric", "latency=took"], "one {} where the number stands"),
        (["--command", "echo {param.bach}", "--set", "param.batch=1"], "Did you mean 'param.batch'?"),
        (["--command", "true", "--set", "param.batch=1,2"], "is not used by the command"),
        (["--command", "true", *TOOK, "--set", "min.latncy=1"], "Did you mean 'latency'?"),
        (["--command", "echo $(({n} + 1))", "--set", "param.n=x[$(date)]"], "bash would run part of the value"),
        (["--command", "cat <<'EOF'\n{n}\nEOF", "--set", "param.n=1"], "in a quoted here-document"),
        (["--command", "true", "--expect", "caf\udce9"], "not text in this locale"),
        (["-w", "probe", *TOOK], "only for a case with a command"),
    ],
)
def test_bad_input_runs_nothing(user, arguments, message):
    done = user.run(*arguments)
    assert done.status == 2
    assert message in done.err


def test_a_missing_launcher_is_unavailable(user):
    done = user.run("--command", "true", "--set", "launcher=no-such-launcher -x")
    assert (done.status, done.result()["status"]) == (3, "unavailable")


def test_a_launcher_goes_before_a_command_or_a_worker(user):
    script = user.write("my launcher", '#!/bin/sh\necho "launched $1"; shift; exec env -i PATH="$PATH" "$@"\n')
    script.chmod(0o755)
    launcher = ("--set", "launcher='./my launcher' here", "--set", "env.MODE=fast")
    assert user.run("--command", "echo $MODE", "--expect", "launched here", "--expect", "fast", *launcher).ok()
    assert "launched here" in user.log(user.run(*tiny.DENSE, *launcher).ok())
