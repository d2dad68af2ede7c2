"""Runs' files go to a store, come back verified, and are freed without harm to what stays."""

import json
import os
import shutil
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import zstandard
from every_store import EveryStore, elsewhere, files, run

import jitlap
from jitlap.record.manifest import Manifest
from jitlap.store.artifacts import collection, location
from jitlap.store.artifacts.artifact_store import ArtifactStore


@pytest.fixture
def folder(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    monkeypatch.setenv("JITLAP_ARTIFACTS", str(path := user.folder / "store"))
    monkeypatch.setenv("JITLAP_DB", ".jitlap/history.db")
    return path


def age(store, name, days):
    manifest = json.loads((path := store / f"{name}.json").read_text())
    path.write_text(json.dumps(manifest | {"time": (datetime.now(UTC) - timedelta(days)).isoformat()}))


def blobs(store):
    return {path: zstandard.open(path).read() for path in store.glob("blobs/*/*")}


class TestInAFolder(EveryStore):
    @pytest.fixture
    def store(self, tmp_path):
        return SimpleNamespace(env={"JITLAP_ARTIFACTS": str(tmp_path / "a [store]")})


def test_a_runner_with_no_database_in_reach_still_pushes(user, folder):
    (user.folder / "bad.db").write_text("not a database" * 100)
    done = run(user, 1, env={"JITLAP_DB": "bad.db"})
    assert (done.status, bool(done.json["history_error"])) == (3, True)
    assert elsewhere(user).jitlap("sync").json["stored"] == [done.json["id"]]


def test_equal_files_are_stored_once_and_no_link_is_followed(user, folder):
    ids = [run(user, name, env={"JITLAP_ARTIFACTS": ""}).json["id"] for name in (1, 2)]
    (user.folder / ".jitlap/runs" / ids[0] / "link").symlink_to(user.write("private", "private text"))
    jitlap.sync()
    contents = list(blobs(folder).values())
    assert sorted(contents) == sorted({data for name in ids for data in files(user, name).values()} - {b"private text"})
    assert contents.count((user.folder / "shared.txt").read_bytes()) == 1


@pytest.mark.parametrize("harm", ["other content", "cut off", "not zstd", "gone", "huge"])
def test_a_damaged_file_is_never_handed_out(user, folder, harm):
    bad, good = (run(user, name).json["id"] for name in (1, 2))
    (path,) = (path for path, data in blobs(folder).items() if data == files(user, bad)[Path("run.json")])
    other = zstandard.compress(files(user, bad)[Path("run.json")].replace(b'"ok"', b'"OK"'))
    path.write_bytes(
        {"other content": other, "cut off": other[:99], "huge": zstandard.compress(bytes(1 << 27))}.get(harm, b"x")
    )
    if harm == "gone":
        path.unlink()
    second = elsewhere(user)
    synced, shown = second.jitlap("sync"), second.jitlap("show", bad)
    assert (synced.status, synced.json["stored"], bad in synced.json["problems"][0]) == (3, [good], True)
    assert (shown.status, path.name in shown.err) == (3, True)
    assert list(second.folder.glob(".jitlap/*/*")) == []


def test_a_manifest_cannot_write_outside_its_folder_and_stops_gc(user, folder):
    name = run(user, 1).json["id"]
    (path := folder / f"runs/{name}.json").write_text(path.read_text().replace('"plan.json"', '"../../../escaped"'))
    before = blobs(folder)
    for arguments in (["show", name], ["gc", "--max-size", "1B"]):
        done = elsewhere(user, arguments[0]).jitlap(*arguments)
        assert (done.status, "is damaged" in done.err) == (3, True)
    assert (list(user.folder.rglob("escaped")), blobs(folder)) == ([], before)


def test_gc_goes_by_age_and_spares_what_the_history_lacks(user, folder):
    old, unsynced, new = run(user, 1).json["id"], run(elsewhere(user), 2).json["id"], run(user, 3).json["id"]
    for name in (old, unsynced):
        age(folder, f"runs/{name}", 40)
    (folder / "blobs/notes.txt").write_text("not jitlap's")
    before = blobs(folder)
    planned = user.jitlap("gc", "--older-than", "30d", "--dry-run").json
    assert blobs(folder) == before
    done = user.jitlap("gc", "--older-than", "30d").json
    assert done["artifacts"] == planned["artifacts"]
    assert (done["artifacts"]["removed"], done["folders"]["removed"]) == ([f"runs/{old}"], [])
    assert "lacks them: 1" in done["notes"][0]
    assert (folder / "blobs/notes.txt").exists()
    third = elsewhere(user, "third")
    assert [third.jitlap("show", name).status for name in (old, unsynced, new)] == [2, 0, 0]


def test_gc_frees_the_oldest_run_folders_and_the_history_keeps_their_records(user, monkeypatch):
    monkeypatch.chdir(user.folder)
    unstored = run(user, 0, env={"JITLAP_DB": "other.db"}).json["id"]
    records = [run(user, name).json for name in (1, 2, 3)]
    freed = jitlap.gc(max_size=int(2.5 * sum(map(len, files(user, unstored).values())))).folders
    assert freed.removed == [record["id"] for record in records[:2]]
    assert sorted(os.listdir(".jitlap/runs")) == sorted([unstored, records[2]["id"]])
    assert user.jitlap("show", records[0]["id"]).json == records[0]
    assert jitlap.gc(older_than=3600).folders.removed == []
    assert jitlap.gc(older_than=0.001).folders.removed == [records[2]["id"]]


def test_gc_never_takes_the_only_copy_and_sync_does_not_bring_back_what_it_took(user, folder):
    pushed, unpushed = run(user, 1).json["id"], run(user, 2, env={"JITLAP_ARTIFACTS": ""}).json["id"]
    refused = user.jitlap("gc", "--max-size", "1B", env={"JITLAP_DB": ""})
    assert (refused.status, "--db" in refused.err) == (2, True)
    age(folder, f"runs/{pushed}", 40)
    assert jitlap.gc(older_than=86_400).artifacts.removed == [f"runs/{pushed}"]
    assert jitlap.gc(max_size=1, dry_run=True).folders.removed == [pushed]
    assert jitlap.sync().pushed == [unpushed]


def test_a_push_and_a_sweep_at_once_lose_nothing(user, folder):
    """The file is garbage when each sweep starts, and the push wants it again."""
    artifacts, shared, now = (
        ArtifactStore(location.find(folder)),
        {"file": user.write("file", "shared")},
        datetime.now(UTC),
    )

    def sweep():
        return collection.sweep(
            ArtifactStore(artifacts.location), now - timedelta(1), None, {"runs/old", "runs/new"}, dry_run=False
        )

    artifacts.push("runs/old", shared, now - timedelta(2))
    write = artifacts.write
    artifacts.write = lambda name, manifest: (name == "runs/new" and sweep(), write(name, manifest))
    artifacts.push("runs/new", shared, now - timedelta(2))
    assert (artifacts.names("runs"), list(blobs(folder).values())) == (["runs/new"], [b"shared"])

    with artifacts.announced("sweeps", Manifest(time=now)):
        (late := threading.Thread(target=artifacts.push, args=("runs/late", shared, now))).start()
        late.join(1.5)
        assert late.is_alive()
        shutil.rmtree(folder / "blobs" / next(iter(blobs(folder))).parent.name)
    late.join()
    assert (sweep().removed, list(blobs(folder).values())) == (["runs/new"], [b"shared"])


@pytest.mark.needs("git")
def test_references_and_bundles_travel_and_stay_while_a_run_needs_them(user, folder):
    case = ("-w", "zoo.py:mlp", "-b", "numpy")
    user.commit("first")
    first = user.jitlap("replay", *case, "--save", "team/main").json
    bundle = first["cases"][0]["head"]["bundle"]
    assert user.jitlap("sync", "--bundles").json["pushed_bundles"] == [bundle]

    shutil.rmtree(user.folder / ".jitlap")
    fresh = {"JITLAP_CACHE": str(user.folder / "fresh")}
    assert user.jitlap("sync", "--bundles", env=fresh).json["fetched_bundles"] == [bundle]
    user.commit("second")
    done = user.jitlap("replay", *case, "--against", "team/main", "--save", "team/main", env=fresh)
    assert (done.case["verdict"], done.json["against"]) == ("same", first["saved"])
    assert "building the model" not in done.err and "exporting" not in done.err

    for path in folder.glob("[rb]*/**/*.json"):
        age(folder, str(path.relative_to(folder))[:-5], 60 if first["id"] in path.name else 50)
    assert jitlap.gc(older_than=1, keep=done.json["id"]).artifacts.removed == [f"runs/{first['id']}"]
    removed = jitlap.gc(older_than=1).artifacts.removed
    assert sorted(name.split("/")[0] for name in removed) == ["bundles", "bundles", "references", "runs"]
    assert [path.stem for path in folder.glob("references/*/*/*")] == [done.json["id"]]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["run", "--command", "true", "--artifacts", "ftp://host/x"], "not a kind of URL"),
        (["sync", "--artifacts", "s3://key:hunter22@bucket/x"], "The login comes from the environment"),
        (["sync", "--artifacts", "zoo.py"], "is a file"),
        (["sync", "--bundles"], "needs an artifact store"),
        (["gc"], "--older-than"),
        (["gc", "--max-size", "1GB", "--artifacts", "."], "holds no artifacts"),
        (["gc", "--max-size", "1GB", "--keep", "x"], "there is no run 'x'"),
    ],
)
def test_a_slip_is_refused(user, arguments, said):
    done = user.jitlap(*arguments)
    assert (done.status, said in done.err, "hunter22" in done.err) == (2, True, False)


def test_a_newer_store_is_refused_untouched(user, folder):
    user.write("store/jitlap.json", '{"format": 99}')
    assert "newer than this jitlap" in run(user, 1).json["artifacts_error"]
    assert os.listdir(folder) == ["jitlap.json"]
