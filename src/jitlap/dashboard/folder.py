"""Writes the dashboard as a folder of files."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

from jitlap.api.history.board import Board, HistoryView
from jitlap.dashboard import rendering
from jitlap.dashboard.record_page import file_key
from jitlap.dashboard.rendering import key
from jitlap.dashboard.site import TOP_PAGES, Site, commit_page
from jitlap.errors import InputError, check_positive
from jitlap.record.base import Record
from jitlap.record.metrics import DEFAULT_MARGIN
from jitlap.store import storage
from jitlap.store.files import named, write_whole
from jitlap.store.run_folder import prepare_project_folder, project_folder
from jitlap.store.storage import Db

_LISTING = ".jitlap-site.json"
_MOST_FILE_BYTES = 300 << 20  # a GitHub Pages site may have 1 GB


class Written(Record):
    index: str
    files: int
    series: int
    runs: int
    notes: list[str]


def write_dashboard(
    folder: str | os.PathLike[str] | None = None,
    *,
    db: Db = None,
    artifacts: Db = None,
    branch: str | None = None,
    margin: float = DEFAULT_MARGIN,
    any_hardware: bool = False,
    runs: int = 50,
    commit_url: str | None = None,
) -> Written:
    """Writes the history as a site that needs no server and no network, starting at `index.html`.

    The `folder` is by default `.jitlap/dashboard`.
    The newest `runs`, and as many of those at which a change is open, get whole pages with their logs.
    `commit_url` has {} for a commit's id, and by default follows from git's `origin`.
    What an earlier call wrote to the folder is replaced, and all else in it stays.
    """
    check_positive(margin=margin, runs=runs)
    top, url = Path(folder or project_folder() / "dashboard"), commit_page(commit_url)
    earlier = _earlier(top)
    site = Site(Board(HistoryView(storage.places(db, artifacts), branch, margin, any_hardware)), url, is_live=False)
    if not folder:
        prepare_project_folder()
    at_changes = dict.fromkeys(change.run for change in site.board.changes.changes if change.is_open)
    whole = dict.fromkeys([*(listed.id for listed in site.board.jobs[:runs]), *list(at_changes)[:runs]])
    written, notes = [], list[str]()
    try:
        for name, content in _files(site, list(whole), notes):
            (top / name).parent.mkdir(parents=True, exist_ok=True)
            written.append(name)
            with named(top / name):
                (top / name).write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
        for name in earlier - set(written):
            (top / name).unlink(missing_ok=True)
            with contextlib.suppress(OSError):
                (top / name).parent.rmdir()
        earlier = set()
    finally:
        with contextlib.suppress(OSError):
            write_whole(top / _LISTING, json.dumps(sorted({*earlier, *written})))
    series = site.board.changes.series
    return Written(index=str(top / "index.html"), files=len(written), series=series, runs=len(site.jobs), notes=notes)


def _earlier(top: Path) -> set[str]:
    """The files that are ours to replace."""
    if top.exists() and not top.is_dir():
        raise InputError(f"{top}: is a file. Give a folder")
    with contextlib.suppress(OSError, ValueError, TypeError):
        names = json.loads((top / _LISTING).read_bytes())
        return {name for name in names if (top / name).resolve().is_relative_to(top.resolve())}
    for path in (top / f"{name}.html" for name in TOP_PAGES):
        if path.exists() and b'<meta name="generator" content="jitlap' not in path.read_bytes():
            raise InputError(f"{path}: is there already, and jitlap did not write it. Give another folder")
    return set()


def _files(site: Site, whole: list[str], notes: list[str]) -> Iterator[tuple[str, str | bytes]]:
    """The first page comes last, so that it never leads to one that is not there."""
    yield ".nojekyll", ""  # or GitHub Pages would drop the names that start with _
    yield from ((f"assets/{name}", rendering.asset(name)) for name in rendering.ASSETS)
    yield from ((f"data/{name}.js", site.data(name) or "") for name in site.data_names())
    for track in site.board.tracks.values():
        yield f"series/{track.id}.html", site.series_page(track)
    room = _MOST_FILE_BYTES
    for record in site.board.records(whole):
        files = site.files(record)
        yield f"runs/{key(record.id)}.html", site.record_page(record, files, links=room > 0)
        if room <= 0:
            notes[:] = [f"older runs' files are left out, since the rest take {_MOST_FILE_BYTES >> 20} MB"]
            continue
        for name in files.names:
            if (data := files.read(name)) is not None:
                room -= len(data)
                yield f"files/{key(record.id)}/{file_key(name)}", data
    for name, listed in site.jobs.items():
        if listed.id not in whole:
            yield f"runs/{name}.html", site.brief_page(listed)
    yield from ((f"{name}.html", site.top_page(name)) for name in reversed(TOP_PAGES))
