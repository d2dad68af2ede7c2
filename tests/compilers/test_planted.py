"""One bad optimisation in a repository that holds tinygrad."""

import planted
import pytest
from backends import TINYGRAD

pytestmark = [pytest.mark.needs("git"), *TINYGRAD.marks]

CASE = ("-w", "products.onnx", "-b", "tinygrad", "--set", "threads=1")


@pytest.fixture(scope="module")
def commits(regular):
    """The first renames a variable of every kernel, and the second is the bad one."""
    planted.write_model(regular.folder / "products.onnx")
    planted.copy_tinygrad(regular.folder)
    regular.commit("empty")
    regular.git("add", "tinygrad")
    start = regular.commit("add tinygrad")
    renderer = "tinygrad/renderer/cstyle.py"
    renaming = regular.commit(
        "rename", {renderer: (regular.folder / renderer).read_text().replace('"val"', '"loaded"')}
    )
    planted.plant(regular.folder)
    regular.git("add", "tinygrad")
    return start, renaming, regular.commit("skip some upcasts"), regular.commit("notes", {"notes.txt": ""})


def assert_only_the_sums_over_384_changed(found):
    assert (len(found["changed"]), found["added"], found["removed"]) == (2, [], [])
    assert {change["head"] for change in found["changed"]} == {"r_32_512_384", "r_32_16_384"}
    assert all(change["base"] != change["head"] for change in found["changed"])


def test_replay_shows_the_kernels_that_it_touches_and_no_others(regular, commits):
    done = regular.jitlap("replay", *CASE, "--base", f"git={commits[0]}")
    assert_only_the_sums_over_384_changed(done.case)
    assert (done.status, done.case["same"], done.case["cosmetic"]) == (1, 0, 3)
    assert done.case["changed"][0]["head"] == "r_32_512_384"


def test_bisect_finds_it_by_kernels_alone_and_steps_over_the_renaming(regular, commits):
    done = regular.jitlap("bisect", *CASE, "--kernels", "--good", commits[0])
    assert (done.status, done.json["culprit"]) == (1, commits[2])
    assert not any(step["comparison"] for step in done.json["steps"])
    assert_only_the_sums_over_384_changed(done.json["kernels"])
    assert "+++ head/r_32_512_384" in done.out


def test_ab_compares_a_checkout_with_the_working_tree_and_times_each_changed_kernel(regular, commits):
    before = regular.snapshot()
    done = regular.jitlap("ab", *CASE, "--base", "git=main~2", "--margin", "20%", "--explain")
    base, head = done.sides["base"], done.sides["head"]
    assert done.comparison()["verdict"] == "slower"
    assert f"git={commits[1][:12]}" in done.comparison()["reproduce"]
    assert base["build"]["commit"] == commits[1]
    assert head["compiler"]["location"] == str(regular.folder / "tinygrad") != base["compiler"]["location"]
    assert base["bundle"] == head["bundle"]
    assert regular.snapshot() == before

    assert_only_the_sums_over_384_changed(found := done.case["kernels"])
    assert all(change["base_seconds"] > 0 and change["head_seconds"] > 0 for change in found["changed"])
    assert found["base_unchanged_seconds"] > 0
    assert regular.jitlap("show").out == done.out
