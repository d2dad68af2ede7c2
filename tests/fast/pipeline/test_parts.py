"""A suite over the jobs of a CI matrix."""

import shutil

import pytest
from users import User

import jitlap
from jitlap.api import stored
from jitlap.record.case import Case
from jitlap.suite import parts

SUITE = (
    "matrix: {name: x, command: 'echo took {param.n}.000 ms', param.n: [1, 2, 3, 4, 5], metric.latency: 'took {} ms'}"
)


@pytest.fixture
def jobs(tmp_path):
    """Runs each part in a folder of its own, and puts the folders under `parts/` as a download would."""

    def run(command, *numbers, flags=(), total=3, suite=SUITE):
        for number in numbers:
            (tmp_path / f"job{number}").mkdir(exist_ok=True)
            (job := User(tmp_path / f"job{number}")).write("suite.yaml", suite)
            assert job.jitlap(command, "suite.yaml", "--part", f"{number}/{total}", *flags).status == 0
            shutil.copytree(job.folder / ".jitlap/runs", tmp_path / f"parts/{number}", dirs_exist_ok=True)

    return run


def test_every_case_is_in_one_part_with_the_rest_of_its_model_in_whatever_order_they_come():
    listed = jitlap.list_cases(
        workloads=["bert", "vit"], backends=["eager", "iree", "jax"], settings={"param.batch": [1, 2, 4]}
    )
    cases = {one.case: Case(one.settings) for one in listed}
    shares = parts.part("2/4", cases).shares
    assert sorted(name for share in shares for name in share) == sorted(cases)
    assert sorted(map(len, shares)) == [3, 3, 6, 6]
    assert all(3 * len({name.split()[0] for name in share}) == len(share) for share in shares)
    assert parts.part("1/4", dict(reversed(cases.items()))).shares == shares


def test_parts_merge_into_one_run_and_count_once_in_the_history(user, jobs):
    db = ("--db", user.folder / "shared.db")
    jobs("run", 1, 3, flags=db)
    short = user.jitlap("merge", "parts", *db)
    assert short.status == 3 and "part 2/3 is missing" in short.out and len(short.json["pending"]) == 2
    jobs("run", 2, flags=db)
    whole = user.jitlap("merge", "parts", *db)
    assert (whole.status, len(whole.results), whole.json["pending"]) == (0, 5, [])
    assert all("took" in user.log(one) and one["machine"]["cpu"] for one in whole.results)
    assert user.jitlap("merge", "parts", *db).json["id"] == whole.json["id"]
    user.jitlap("merge", "parts/1", *db)
    assert [row["run"] for row in jitlap.rows(db=db[1], metrics="latency")] == [whole.json["id"]] * 5


def test_of_two_merges_in_a_folder_the_later_counts(user, jobs):
    jobs("run", 1, 2, 3)
    user.jitlap("merge", "parts/1")
    whole = user.jitlap("merge", "parts").json["id"]
    runs = user.folder / ".jitlap/runs"
    (runs / whole).rename(runs / "0-first-by-name")
    assert stored.gather(runs)[-1].record.id == whole


def test_the_parts_of_an_ab_merge_and_those_of_other_jobs_do_not(user, jobs):
    jobs("ab", 1, 2, total=2, suite=SUITE.replace(", 3, 4, 5", ""))
    merged = user.jitlap("merge", "parts").json
    assert merged["summary"]["geometric_means"]["latency"]["cases"] == 2
    jobs("run", 3)
    refused = user.jitlap("merge", "parts")
    assert refused.status == 2 and "not parts of one job" in refused.err


def test_a_part_with_no_case_runs_nothing_and_is_no_failure(user):
    done = user.run("--command", "touch ran", "--part", "2/2")
    assert (done.status, done.results, done.json["pending"]) == (0, [], [])
    assert not (user.folder / "ran").exists()


@pytest.mark.parametrize("part", ["0/2", "3/2", "2"])
def test_a_bad_part_is_refused(user, part):
    done = user.run("--command", "touch ran", "--part", part)
    assert done.status == 2 and "--part" in done.err and part in done.err
    assert not (user.folder / "ran").exists() and not (user.folder / ".jitlap/runs").exists()
