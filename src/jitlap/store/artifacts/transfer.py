"""Carries run folders, references and bundles to the artifact store and back."""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote

from jitlap.bundle.cache import Cache
from jitlap.record.job import JobRecord
from jitlap.record.kernel_reference import LABELLED, KernelReference
from jitlap.record.manifest import Manifest
from jitlap.store import references
from jitlap.store.artifacts.artifact_store import ArtifactStore, Damaged, files_in
from jitlap.store.artifacts.objects import each
from jitlap.store.run_folder import (
    OWED,
    PUSHED,
    RECORD,
    RunFolder,
    prepare_project_folder,
    project_folder,
    read_run,
    runs_folder,
)

_BUNDLE = re.compile(r"[0-9a-f]+-[0-9a-f]+")
_WHOLE = "all"  # the part of a bundle that is not an exported graph


def run_name(run_id: str) -> str:
    return f"runs/{quote(run_id, safe='')}"


def push_run(artifact_store: ArtifactStore, folder: RunFolder, record: JobRecord) -> None:
    needs = list(dict.fromkeys(f"bundles/{result.bundle}" for result in record.all_results() if result.bundle))
    needs += [_reference_folder(*label.split("@")) for label in record.kernel_references()]
    files = {name: path for name, path in files_in(folder.path).items() if name not in (PUSHED, OWED)}
    with tempfile.TemporaryDirectory(prefix="jitlap-") as scratch:
        if record.history_error or record.artifacts_error:
            files[RECORD] = Path(scratch, RECORD)
            files[RECORD].write_text(record.as_delivered().model_dump_json(), "utf-8")
        artifact_store.push(run_name(record.id), files, record.finished or datetime.now(UTC), needs)
    folder.mark_pushed(artifact_store.location)


def record(artifact_store: ArtifactStore, name: str) -> JobRecord | None:
    """Without the rest of its folder."""
    if (manifest := artifact_store.manifest(name)) is None:
        return None
    if RECORD not in manifest.files:
        raise Damaged(f"{artifact_store.location}/{name}.json lists no {RECORD}. Remove it")
    with tempfile.TemporaryDirectory(prefix="jitlap-") as scratch:
        artifact_store.fetch({RECORD: manifest.files[RECORD]}, Path(scratch))
        return read_run(Path(scratch, RECORD))


def fetch_run(artifact_store: ArtifactStore, run_id: str) -> RunFolder | None:
    if not re.fullmatch(r"\w[\w.-]*", run_id) or (manifest := artifact_store.manifest(run_name(run_id))) is None:
        return None
    prepare_project_folder()
    runs_folder().mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="partial-", dir=project_folder()) as scratch:
        artifact_store.fetch(manifest.files, partial := Path(scratch, run_id))
        os.utime(partial / RECORD, (manifest.time.timestamp(),) * 2)  # so that it does not pass for the latest run
        RunFolder(partial).mark_pushed(artifact_store.location)
        partial.rename(runs_folder() / run_id)
    return RunFolder(runs_folder() / run_id)


def push_reference(artifact_store: ArtifactStore, reference: KernelReference, run_id: str) -> None:
    """Each job's part has a manifest of its own, so none is overwritten."""
    with tempfile.TemporaryDirectory(prefix="jitlap-") as scratch:
        (path := Path(scratch, "reference.json")).write_text(reference.model_dump_json(), "utf-8")
        name = f"{_reference_folder(reference.name, reference.commit)}/{run_id}"
        artifact_store.push(name, {path.name: path}, reference.saved)


def references_for(artifact_store: ArtifactStore, text: str, ancestors: Iterable[str]) -> Iterator[KernelReference]:
    """The parts of the reference that `--against` means, the oldest first."""
    name, _, wanted = text.partition("@")
    by_commit: dict[str, list[str]] = {}
    for part in artifact_store.names(_reference_folder(name).rpartition("/")[0]):
        by_commit.setdefault(part.split("/")[2], []).append(part)
    if wanted:
        commits = [commit for commit in by_commit if commit.startswith(wanted[:LABELLED])]
    else:
        commits = [commit[:LABELLED] for commit in ancestors if commit[:LABELLED] in by_commit][:1]
        commits = (
            commits or sorted(by_commit, key=lambda commit: max(part.split("/")[3] for part in by_commit[commit]))[-1:]
        )
    manifests = filter(None, each(artifact_store.manifest, [part for commit in commits for part in by_commit[commit]]))
    for manifest in sorted(manifests, key=lambda manifest: manifest.time):
        with tempfile.TemporaryDirectory(prefix="jitlap-") as scratch:
            artifact_store.fetch(manifest.files, Path(scratch))
            yield references.read(Path(scratch, "reference.json"))


def carry_bundles(artifact_store: ArtifactStore, cache: Cache) -> tuple[list[str], list[str]]:
    """Of those that the store's runs used, pushes the parts that only the cache has, and fetches the rest."""
    manifests = filter(None, each(artifact_store.manifest, artifact_store.names("runs")))
    needed = dict.fromkeys(
        need.partition("/")[2] for manifest in manifests for need in manifest.needs if need.startswith("bundles/")
    )
    stored, pushed, fetched = artifact_store.names("bundles"), list[str](), list[str]()
    for name in filter(_BUNDLE.fullmatch, needed):
        there = {part.rpartition("/")[2]: part for part in stored if part.startswith(f"bundles/{name}/")}
        with contextlib.ExitStack() as holds:
            here = _parts(folder) if (folder := cache.hold(name, holds)) else {}
            for part in here.keys() - there.keys():
                artifact_store.push(f"bundles/{name}/{part}", here[part], datetime.now(UTC))
                pushed.append(name)
            lacking = sorted(there.keys() - here.keys(), key=lambda part: part != _WHOLE)
            for part in lacking if folder or _WHOLE in there else ():
                if re.fullmatch(r"\w[\w.-]*", part) and (manifest := artifact_store.manifest(there[part])):
                    _fetch_part(artifact_store, manifest, cache, cache.path(name) / ("" if part == _WHOLE else part))
                    fetched.append(name)
    cache.trim()
    return list(dict.fromkeys(pushed)), list(dict.fromkeys(fetched))


def _parts(bundle: Path) -> dict[str, dict[str, Path]]:
    """An exported graph is added later than the rest, and has fingerprints of its own."""
    graphs = {path.parent.name: files_in(path.parent) for path in bundle.glob("*/fingerprints.json")}
    return {
        _WHOLE: {name: path for name, path in files_in(bundle).items() if name.split("/")[0] not in graphs},
        **graphs,
    }


def _fetch_part(artifact_store: ArtifactStore, manifest: Manifest, cache: Cache, target: Path) -> None:
    with contextlib.ExitStack() as holds:
        artifact_store.fetch(manifest.files, partial := cache.start_partial(holds))
        cache.publish(partial, target)


def _reference_folder(name: str, commit: str | None = None) -> str:
    return f"references/{quote(name, safe='').replace('%', '=')}/{(commit or 'none')[:LABELLED]}"
