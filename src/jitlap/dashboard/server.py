"""Serves the dashboard and its JSON from the history. No address here names a path on the disk."""

import ipaddress
import socket
import threading
from collections.abc import Callable
from typing import NoReturn

import pydantic_core
import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from jitlap.api.history.board import Board, HistoryView, Track
from jitlap.dashboard import rendering
from jitlap.dashboard.record_page import file_key, is_text
from jitlap.dashboard.site import TOP_PAGES, Site, commit_page
from jitlap.errors import ArtifactError, HistoryError, InputError, check_positive
from jitlap.record.case import has_keyword
from jitlap.record.job import JobRecord
from jitlap.record.metrics import DEFAULT_MARGIN
from jitlap.store import storage
from jitlap.store.storage import Db

_HEADERS = {"X-Content-Type-Options": "nosniff", "X-Frame-Options": "DENY", "Cache-Control": "no-cache"}
_HTML, _SCRIPT = "text/html", "text/javascript"


def serve(
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    db: Db = None,
    artifacts: Db = None,
    branch: str | None = None,
    margin: float = DEFAULT_MARGIN,
    any_hardware: bool = False,
    commit_url: str | None = None,
    on_start: Callable[[str], None] | None = None,
) -> None:
    """Serves the pages of `write_dashboard` and a JSON API until it is interrupted. It only reads, and asks no login.

    `on_start` is told its URL. With `port` 0, the system picks a free one.
    """
    check_positive(margin=margin)
    live = _Live(HistoryView(storage.places(db, artifacts), branch, margin, any_hardware), commit_page(commit_url))
    live.site()
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family)
    except (OSError, OverflowError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (")[0]
        raise InputError(f"cannot listen on {host}:{port}: {cause}. Give another --port or --host") from None
    with listener:
        bound, port = listener.getsockname()[:2]
        app = _application(live, {host, "localhost"} if ipaddress.ip_address(bound).is_loopback else None)
        config = uvicorn.Config(app, log_config=None, log_level="critical", server_header=False, lifespan="off")
        server = uvicorn.Server(config)
        if on_start:
            on_start(f"http://{f'[{bound}]' if ':' in bound else bound}:{port}/")
        server.run([listener])


class _Live:
    """Reads the history anew whenever it has changed."""

    def __init__(self, view: HistoryView, commit_url: str | None) -> None:
        self._view, self._commit_url, self._lock = view, commit_url, threading.Lock()
        self._known: tuple[object, Site] | None = None

    def site(self) -> Site:
        with self._lock:
            stamp = self._view.stamp()
            if self._known is None or self._known[0] != stamp:
                self._known = stamp, Site(Board(self._view), self._commit_url, is_live=True)
            return self._known[1]

    def track(self, request: Request) -> tuple[Site, Track]:
        site = self.site()
        return site, site.board.tracks.get(request.path_params["id"]) or _missing("series")

    def record(self, request: Request) -> tuple[Site, JobRecord]:
        site, name = self.site(), request.path_params["id"]
        listed = site.jobs.get(name) or site.jobs.get(rendering.key(name)) or _missing("run")
        (record,) = site.board.records([listed.id])
        return site, record


def _application(live: _Live, hosts: set[str] | None) -> Starlette:
    def top(request: Request) -> Response:
        name = request.path_params.get("name", "index")
        return _text(live.site().top_page(name) if name in TOP_PAGES else _missing("page"), _HTML)

    def asset(request: Request) -> Response:
        name = request.path_params["name"] if request.path_params["name"] in rendering.ASSETS else _missing("file")
        return _text(rendering.asset(name), _SCRIPT if name.endswith(".js") else "text/css", max_age=3600)

    def series(request: Request) -> Response:
        site, track = live.track(request)
        return _text(site.series_page(track), _HTML)

    def run(request: Request) -> Response:
        site, record = live.record(request)
        return _text(site.record_page(record, site.files(record)), _HTML)

    def file(request: Request) -> Response:
        site, record = live.record(request)
        files = site.files(record)
        name = next((name for name in files.names if file_key(name) == request.path_params["name"]), None)
        if name is None or (data := files.read(name)) is None:
            _missing("file")
        kind = "text/plain" if is_text(name) else "application/octet-stream"
        return Response(data, headers=_HEADERS | {"Content-Security-Policy": "sandbox"}, media_type=kind)

    def cases(request: Request) -> Response:
        board, keywords = live.site().board, request.query_params.getlist("k")
        every = map(board.watched, board.tracks.values())
        return _json({"cases": [case for case in every if not keywords or has_keyword(case.case, keywords)]})

    def courses(request: Request) -> Response:
        site, track = live.track(request)
        return _json({"series": site.board.courses(track), "changes": [alert.change for alert in track.alerts]})

    routes: dict[str, Callable[[Request], Response]] = {
        "/": top,
        "/{name}.html": top,
        "/assets/{name}": asset,
        "/data/{name}.js": lambda ask: _text(live.site().data(ask.path_params["name"]) or _missing("data"), _SCRIPT),
        "/series/{id}.html": series,
        "/runs/{id}.html": run,
        "/files/{id}/{name}": file,
        "/api/overview": lambda _: _json(live.site().board.overview()),
        "/api/changes": lambda _: _json(live.site().board.changes),
        "/api/compilers": lambda _: _json({"tables": live.site().standings}),
        "/api/series": cases,
        "/api/series/{id}": courses,
        "/api/runs": lambda _: _json({"runs": live.site().board.jobs}),
        "/api/runs/{id:path}": lambda request: _json(live.record(request)[1]),
    }

    def guarded(answer: Callable[[Request], Response]) -> Callable[[Request], Response]:
        def endpoint(request: Request) -> Response:
            if hosts and not _is_local(request.url.hostname or "", hosts):
                raise HTTPException(400, "this server answers only as localhost. For other names, start it with --host")
            try:
                return answer(request)
            except (HistoryError, ArtifactError, InputError) as error:
                raise HTTPException(503, str(error)) from None

        return endpoint

    def failure(request: Request, error: Exception) -> Response:
        said = error.detail if isinstance(error, HTTPException) else f"jitlap has a fault: {type(error).__name__}"
        status = getattr(error, "status_code", 500)
        if request.url.path.startswith("/api/"):
            return _json({"error": said}, status)
        return _text(rendering.render("error", said=said, root="/", alone=None, built=None), _HTML, status=status)

    listed = [Route(path, guarded(answer)) for path, answer in routes.items()]
    return Starlette(routes=listed, exception_handlers={HTTPException: failure, Exception: failure})


def _is_local(name: str, hosts: set[str]) -> bool:
    """Any web page can point a name of its own at loopback, and then read what answers there."""
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name in hosts


def _missing(what: str) -> NoReturn:
    raise HTTPException(404, f"the history has no such {what}")


def _text(content: str, kind: str, max_age: int = 0, status: int = 200) -> Response:
    headers = _HEADERS | ({"Cache-Control": f"max-age={max_age}"} if max_age else {})
    return Response(content.encode(errors="replace"), status, headers, kind)


def _json(answer: object, status: int = 200) -> Response:
    return Response(pydantic_core.to_json(answer, inf_nan_mode="null"), status, _HEADERS, "application/json")
