"""`ab` on commands and on models."""

import shlex

import pytest
import tiny

import jitlap

TOOK = ("--metric", "latency=took {} ms")


def test_commands_take_turns_by_process_each_after_its_own_set_up(user):
    line = "echo took $(cat figure) ms, 500.0 tok/s; cat figure >> order"
    sides = ("--base", "param.ms=10.00", "--head", "param.ms=11.01", "--set", "setup=printf '%.2f ' {ms} > figure")
    done = user.jitlap("ab", "--command", line, *TOOK, "--metric", "speed={} tok/s", *sides)
    row = done.comparison()
    assert (done.status, row["verdict"], row["pairs"], row["ratio"]) == (1, "slower", 5, pytest.approx(1.101))
    assert done.comparison("speed")["verdict"] == "same"
    order = (user.folder / "order").read_text().split()
    assert [sorted(order[index : index + 2]) for index in range(0, 12, 2)] == [["10.00", "11.01"]] * 6


def test_sides_that_print_unlike_units_are_broken(user):
    metrics = ("--metric", "latency=took {}", "--metric", "count=count {}")
    done = user.jitlap("ab", "--command", "echo took 10$UNIT, count 1", *metrics, "--base", "env.UNIT=ms")
    (row,) = done.json["comparisons"]
    assert (done.status, row["verdict"]) == (3, "broken")
    assert "latency is in s on base and in no unit on head" in row["reason"]


def test_a_count_that_leaves_zero_is_a_finding_and_coarse_figures_end_the_run(user):
    metrics = ("--metric", "spills=spills {}", "--metric", "latency=took {} s")
    done = user.jitlap("ab", "--command", "echo spills ${N-0}, took 2 s", *metrics, "--head", "env.N=50")
    assert (done.status, done.comparison("spills")["verdict"]) == (1, "slower")
    assert "too few digits" in done.comparison()["reason"]
    assert done.comparison()["pairs"] < 10


def test_the_direction_of_a_metric_follows_its_words_and_is_shown(user):
    metrics = ("--metric", "error_rate=wrong {}", "--metric", "tokens=tok/s: {}")
    done = user.jitlap("ab", "--command", "echo wrong ${N-100} tok/s: ${N-100}", *metrics, "--head", "env.N=50")
    assert [row["verdict"] for row in done.json["comparisons"]] == ["faster", "slower"]
    assert "tokens (higher is better)" in done.out


def test_the_printed_command_repeats_one_case_under_the_same_limit(user):
    suite = user.write(
        "s.yaml", "cases: [{name: train, command: 'exit 1'}, {name: train-big, command: 'true 1; false'}]"
    )
    command = user.jitlap("ab", suite, "--max-memory", "100MB").json["comparisons"][0]["reproduce"]
    assert "--max-memory 100000000B" in command
    assert [sides["case"] for sides in user.jitlap(*shlex.split(command)[1:]).json["cases"]] == ["train"]


def test_a_command_that_fails_in_a_later_pair_is_broken(user):
    done = user.jitlap("ab", "--command", "echo x >> count; test $(wc -l < count) -lt 6")
    assert (done.status, done.comparison()["verdict"]) == (1, "broken")


def test_a_model_that_is_wrong_on_the_head_has_no_ratio(user):
    done = user.jitlap("ab", *tiny.DENSE, "--head", "opt.fault=scale")
    assert (done.status, done.comparison()["verdict"], done.comparison()["ratio"]) == (1, "broken", None)
    assert (done.case["head"]["status"], done.case["head"]["blame"]) == ("wrong", "compiler")


def test_explain_says_when_no_kernel_changed(user):
    sides = ("--base", "opt.pause=0.004", "--head", "opt.pause=0.001", "--margin", "40%")
    done = user.jitlap("ab", *tiny.DENSE, *sides, "--explain", "--strict")
    assert (done.status, done.comparison()["verdict"], done.case["kernels"]["verdict"]) == (0, "faster", "same")
    assert "of that is in unchanged kernels" in done.out and "No kernel changed" in done.out


def test_the_python_function_compares_two_sides(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    suite = user.write("s.yaml", "cases: [{command: echo took $T ms, metric.latency: 'took {} ms'}]")
    record = jitlap.ab(suite, base={"env.T": "10.001"}, head={"env.T": "20.002"})
    assert [(row.verdict, row.ratio) for row in record.comparisons] == [("slower", pytest.approx(2))]
    assert record.exit_status() == 1 and jitlap.load_run(record.id) == record


def test_a_plain_change_gets_its_verdict_though_the_budget_is_spent(user):
    sides = ("--base", "opt.pause=0.004", "--head", "opt.pause=0.008")
    done = user.jitlap("ab", *tiny.DENSE, *sides, "--budget", "1ms")
    assert (done.status, done.comparison()["verdict"]) == (1, "slower")
