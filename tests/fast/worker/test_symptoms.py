"""What a result keeps of its fault beside the sentence."""

import tiny


def faults(user, *lines, expect=()):
    return [user.run("--command", line, *expect).result() for line in lines]


def test_the_cause_is_the_reason_without_the_log(user):
    result = user.run(*tiny.DENSE, "--set", "opt.fault=raise").result()
    assert result["cause"].startswith("while compiling: ValueError: the compiler gave up")
    assert result["reason"] == f"{result['cause']}. Log: {result['log']}"


def test_a_symptom_ignores_paths_and_figures_but_not_the_words_or_the_exit_status(user):
    said = [("no tile 16 in /a/b.c", 1), ("no tile 32 in /d/e.c", 1), ("no memory", 1), ("no tile 16 in /a/b.c", 2)]
    lines = [f"echo {words}; exit {status}" for words, status in said]
    first, again, reworded, other_status = (result["symptom"] for result in faults(user, *lines))
    assert first == again
    assert len({first, reworded, other_status}) == 3


def test_every_wrong_answer_of_a_model_has_one_symptom(user):
    scaled, not_finite = user.run(*tiny.DENSE, "--set", "opt.fault=scale,nan").results
    assert scaled["cause"] != not_finite["cause"]
    assert scaled["symptom"] == not_finite["symptom"] == "wrong: check"


def test_each_expectation_of_a_command_has_a_symptom_of_its_own(user):
    expect = ("--expect", "done", "--metric", "score=score {}", "--set", "min.score=9")
    low, lower, silent = faults(user, "echo done, score 5", "echo done, score 4", "echo score 9", expect=expect)
    assert low["symptom"] == lower["symptom"] != silent["symptom"]
