"""One bad optimisation in a repository that holds tinygrad."""

import planted
import pytest
from backends import TINYGRAD

pytestmark = [pytest.mark.needs("git"), *TINYGRAD.marks]

CASE = ("-w", "products.onnx", "-b", "tinygrad", "--set", "threads=1")


@pytest.fixture(scope="module")
def developer(new_user):
    return new_user()


@pytest.fixture(scope="module")
def commits(developer):
    """The first renames a variable of every kernel, and the second is the bad one."""
    planted.write_model(developer.folder / "products.onnx")
    planted.copy_tinygrad(developer.folder)
    developer.commit("empty")
    developer.git("add", "tinygrad")
    start = developer.commit("add tinygrad")
    renderer = "tinygrad/renderer/cstyle.py"
    renaming = developer.commit(
        "rename", {renderer: (developer.folder / renderer).read_text().replace('"val"', '"loaded"')}
    )
    planted.plant(developer.folder)
    developer.git("add", "tinygrad")
    return start, renaming, developer.commit("skip some upcasts"), developer.commit("notes", {"notes.txt": ""})


def assert_only_the_sums_over_384_changed(found):
    assert (len(found["changed"]), found["added"], found["removed"]) == (2, [], [])
    assert {change["head"] for change in found["changed"]} == {"r_32_512_384", "r_32_16_384"}
    assert all(change["base"] != change["head"] for change in found["changed"])


def test_replay_shows_the_kernels_that_it_touches_and_no_others(developer, commits):
    done = developer.jitlap("replay", *CASE, "--base", f"git={commits[0]}")
    assert_only_the_sums_over_384_changed(done.case)
    assert (done.status, done.case["same"], done.case["cosmetic"]) == (1, 0, 3)
    assert done.case["changed"][0]["head"] == "r_32_512_384"


def test_bisect_finds_it_by_kernels_alone_and_steps_over_the_renaming(developer, commits):
    done = developer.jitlap("bisect", *CASE, "--kernels", "--good", commits[0])
    assert (done.status, done.json["culprit"]) == (1, commits[2])
    assert not any(step["comparison"] for step in done.json["steps"])
    assert_only_the_sums_over_384_changed(done.json["kernels"])
    assert "+++ head/r_32_512_384" in done.out


def test_ab_compares_a_checkout_with_the_working_tree_and_times_each_changed_kernel(developer, commits):
    before = developer.snapshot()
    done = developer.jitlap("ab", *CASE, "--base", "git=main~2", "--margin", "20%", "--explain")
    base, head = done.sides["base"], done.sides["head"]
    assert done.comparison()["verdict"] == "slower"
    assert f"git={commits[1][:12]}" in done.comparison()["reproduce"]
    assert base["build"]["commit"] == commits[1]
    assert head["compiler"]["location"] == str(developer.folder / "tinygrad") != base["compiler"]["location"]
    assert base["bundle"] == head["bundle"]
    assert developer.snapshot() == before

    assert_only_the_sums_over_384_changed(found := done.case["kernels"])
    assert all(change["base_seconds"] > 0 and change["head_seconds"] > 0 for change in found["changed"])
    assert found["base_unchanged_seconds"] > 0
    assert developer.jitlap("show").out == done.out
