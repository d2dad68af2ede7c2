"""What a backend tells of its device, from the worker to a verdict."""

import tiny


def test_ab_gives_the_devices_time_and_memory_a_verdict(user):
    sides = ("--base", "opt.cost=1", "--base", "opt.pause=0.001", "--head", "opt.cost=2", "--head", "opt.pause=0.005")
    done = user.jitlap("ab", *tiny.DENSE, *sides)
    assert (done.status, done.comparison()["verdict"]) == (1, "slower")
    for metric in ("device_time", "device_memory"):
        row = done.comparison(metric)
        assert (row["verdict"], round(row["ratio"], 6), row["primary"]) == ("slower", 2, False)


def test_sides_that_a_device_cannot_hold_together_take_turns_by_process(user):
    sides = ("--set", "opt.cost=1", "--set", f"opt.exclusive={user.folder / 'held'}", "--head", "opt.pause=0.005")
    done = user.jitlap("ab", *tiny.DENSE, *sides)
    assert done.comparison()["verdict"] == "slower"
    assert "took turns by process" in done.out
