"""Nothing that a user has is deleted, overwritten or dropped by a slip or a fault."""

import json
import os

import pytest

import jitlap

STORE = ("--artifacts", "store", "--db", ".jitlap/history.db")


@pytest.mark.parametrize("folder", ["runs", "references", "pushes", "packs/deep"])
def test_gc_removes_nothing_if_a_folder_cannot_be_listed(user, monkeypatch, folder):
    monkeypatch.chdir(user.folder)
    user.run("--command", "echo one", *STORE)
    (user.folder / "store" / folder).mkdir(parents=True, exist_ok=True)
    before, scandir = {path for path in user.folder.rglob("*") if path.is_file()}, os.scandir

    def failing(path):  # root may list anything, so no file mode would do
        if str(path).rstrip("/").endswith(f"store/{folder}"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", failing)
    with pytest.raises(jitlap.ArtifactError, match="Permission denied"):
        jitlap.gc(older_than=0.001, artifacts="store", db=".jitlap/history.db")
    assert all(path.exists() for path in before)


def test_a_folder_that_is_a_broken_link_is_not_an_empty_one(user):
    user.run("--command", "echo one", *STORE)
    (user.folder / "store/runs").rename(user.folder / "unmounted")
    (user.folder / "store/runs").symlink_to("nowhere")
    assert user.jitlap("gc", "--older-than", "90d", *STORE).status == 3
    assert list(user.folder.glob("store/blobs/*/*"))


def test_a_run_that_was_not_delivered_says_so_and_stays_until_it_is(user):
    def on_disk():
        record = json.loads(next(user.folder.glob(".jitlap/runs/*/run.json")).read_bytes())
        return bool(record["history_error"]), bool(record["artifacts_error"])

    blocked = user.write("store/blobs", "in the way")
    user.run("--command", "true", "--artifacts", "store", "--db", user.write("not a database", "text " * 99))
    assert on_disk() == (True, True)
    user.jitlap("sync")
    assert on_disk() == (False, True)
    assert user.jitlap("gc", "--older-than", "1ms").json["folders"]["removed"] == []
    blocked.unlink()
    user.jitlap("sync", "--artifacts", "store")
    assert on_disk() == (False, False)
    (name,) = user.jitlap("gc", "--older-than", "1ms").json["folders"]["removed"]
    assert user.jitlap("show", name, "--artifacts", "store").json["artifacts_error"] is None


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("gc --older-than 2", "no clear unit"),
        ("gc --older-than 3m", "no clear unit"),
        ("gc --max-size 50", "has no unit"),
        ("run s.yaml --json s.yaml", "must not replace"),
        ("run s.json --json ./s.json", "named twice"),
        ("run s.yaml --html zoo.py", "must not replace"),
        ("run s.yaml --json out.txt --junit out.txt", "named twice"),
        ("import old.csv --json old.csv", "named twice"),
        ("import . --dry-run --json old.csv", "being imported"),
        ("export --format csv -o .jitlap/history.db", "a history"),
        ("export --format csv -o kept", "a history"),
        ("run s.yaml --db host:5432/name", "postgresql://"),
        ("run s.yaml --db me@host/name", "postgresql://"),
        ("run s.yaml --db db.example.com/name", "postgresql://"),
        ("run s.yaml --artifacts s3:/bucket", "s3://BUCKET"),
    ],
)
def test_a_slip_is_refused_and_changes_nothing(lab, user, line, said):
    for name in ("s.yaml", "s.json"):
        user.write(name, '{"cases": [{"command": "true"}]}')
    user.write("old.csv", "case,metric,value,unit\na,latency,1,s\n")
    for db in (None, "kept"):
        jitlap.import_files("old.csv", db=db)
    before = user.snapshot()
    done = user.jitlap(*line.split())
    assert (done.status, said in done.err, user.snapshot()) == (2, True, before), done.err
    assert len(jitlap.rows()) == 1


def test_sync_carries_an_acceptance_once_though_both_histories_have_the_runs(lab):
    lab.series([1] * 9 + [2] * 9)
    (change,) = lab.changes().changes
    jitlap.import_files("runs.json", db="team.db")
    lab.changes(accept=change.id, note="known")
    jitlap.sync(db="team.db")
    assert jitlap.changes(db="team.db").changes[0].note == "known"
    jitlap.changes(db="team.db", reopen=change.id)
    jitlap.sync(db="team.db")
    assert jitlap.changes(db="team.db").changes[0].state == "open"


def test_an_import_is_removed_by_its_file_and_sync_brings_nothing_back(user):
    for name in ("bad", "good"):
        user.write(f"{name}.csv", f"commit,case,metric,value,unit\n1,{name},latency,1,s\n2,{name},latency,1,s\n")
        user.jitlap("import", f"{name}.csv")
    run = user.run("--command", "true", *STORE).json["id"]
    assert "good.csv" in user.jitlap("remove", "--file", "bda.csv").err
    assert "3 runs would be removed" in user.jitlap("remove", run, "--file", "bad.csv", "--dry-run").out
    user.jitlap("remove", run, "--file", user.folder / "bad.csv")
    for db in ((), ("--db", "team.db")):
        user.jitlap("sync", *db, *STORE[:2])
        assert len(user.jitlap("history", *db).json["runs"]) == 2
