"""A model that is packed in one folder and run in another."""

import pytest


@pytest.fixture(scope="module")
def pack(regular):
    done = regular.jitlap("pack", "-w", "zoo.py:mlp", "-b", "numpy", "--set", "opt.fault=none,scale", "-o", "a.tar.zst")
    assert [case["status"] for case in done.json["cases"]] == ["ok", "ok"]
    return regular.folder / "a.tar.zst"


def test_it_is_checked_and_timed_with_no_builder(user, pack):
    (user.folder / "zoo.py").unlink()
    done = user.run(pack)
    assert done.ok("none")["metrics"]["latency"]["value"] > 0
    assert (done.status, done.result("scale")["status"]) == (1, "wrong")
    assert "[jitlap] building the model\n" not in user.log(done.ok("none"))


def test_what_was_fixed_in_it_cannot_be_set(user, pack):
    done = user.run(pack, "--set", "param.batch=8")
    assert done.status == 2 and "param.batch was fixed when the pack was made" in done.err


def test_one_that_was_cut_short_is_refused(user, pack):
    (user.folder / "cut.tar.zst").write_bytes(pack.read_bytes()[:-20])
    done = user.run("cut.tar.zst")
    assert done.status == 2 and "is damaged" in done.err
