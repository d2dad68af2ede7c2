"""Requests to GitHub's REST API, which wait out rate limits and outlast server errors."""

import contextlib
import time
from collections.abc import Callable, Iterator
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from jitlap import __version__
from jitlap.errors import PublishError
from jitlap.vcs.ci import dig

_PAUSES_S = (0.5, 1, 3, 8)  # after each failure in a row
_LIMITED_S = 60  # what GitHub asks for when it names no time
_MOST_WAITING_S = 600
_MOST_PAGES = 300


class Refused(PublishError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Client:
    def __init__(self, http: httpx.Client, on_wait: Callable[[str], None]) -> None:
        self._http, self._on_wait, self._waited = http, on_wait, 0.0

    @classmethod
    @contextlib.contextmanager
    def open(cls, api_url: str, token: str, on_wait: Callable[[str], None]) -> Iterator["Client"]:
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"}
        headers |= {"X-GitHub-Api-Version": "2022-11-28", "User-Agent": f"jitlap/{__version__}"}
        with httpx.Client(base_url=api_url, headers=headers, timeout=30, follow_redirects=True) as http:
            yield cls(http, on_wait)

    def ask(self, method: str, path: str, body: object = None, recover: Callable[[], Any] = lambda: None) -> Any:
        """A request that failed may still have had its effect. `recover` looks for that, and spares a second one."""
        for pause in _PAUSES_S:
            try:
                return self._parsed(self._send(method, path, body))
            except _Unsure as error:
                self._wait(pause, str(error))
            if recovered := recover():
                return recovered
        try:
            return self._parsed(self._send(method, path, body))
        except _Unsure as error:
            raise PublishError(f"{error}, {len(_PAUSES_S) + 1} times in a row. Publish again later") from None

    def find(self, path: str) -> Any:
        """None for what is not there, or is not for this token to see."""
        try:
            return self.ask("GET", path)
        except Refused as error:
            if error.status not in (403, 404, 422):
                raise
        return None

    def pages(self, path: str) -> Iterator[Any]:
        url: str | None = f"{path}{'&' if '?' in path else '?'}per_page=100"
        for _ in range(_MOST_PAGES):
            if url is None:
                return
            items, url = self.ask("GET", url), self._next
            yield from items if isinstance(items, list) else ()
        raise PublishError(f"GitHub's list {path} has more than {_MOST_PAGES} pages")

    def _send(self, method: str, path: str, body: object) -> httpx.Response:
        while True:
            try:
                response = self._http.request(method, path, json=body)
            except httpx.RequestError as error:
                raise _Unsure(f"{self._http.base_url.host} does not answer ({type(error).__name__})") from None
            if (seconds := _limited_for(response)) is None:
                break
            self._wait(seconds, "GitHub's rate limit is reached")
        said = f"GitHub answered {method} {response.url.path} with {response.status_code}"
        if response.status_code >= 500:
            raise _Unsure(said)
        if not response.is_success:
            raise Refused(f"{said}: {_message(response)}", response.status_code)
        return response

    def _parsed(self, response: httpx.Response) -> Any:
        self._next = response.links.get("next", {}).get("url")
        ours = self._http.base_url
        if self._next and ((then := ours.join(self._next)).scheme, then.netloc) != (ours.scheme, ours.netloc):
            raise PublishError(f"the next page is on {then.host}, to which the token is not sent. Check --api-url")
        try:
            return response.json() if response.content else None
        except ValueError:
            raise PublishError(f"{ours} answers with no JSON, so it is not GitHub's API. Check --api-url") from None

    def _wait(self, seconds: float, why: str) -> None:
        self._waited += seconds
        if self._waited > _MOST_WAITING_S:
            raise PublishError(f"{why}, for {seconds:.0f} s more. Publish again after that")
        self._on_wait(f"{why}. Trying again in {seconds:.3g} s")
        time.sleep(seconds)


class _Unsure(Exception):
    """The server may or may not have acted."""


def _message(response: httpx.Response) -> str:
    with contextlib.suppress(ValueError):
        return str(dig(response.json(), "message") or response.reason_phrase)[:200].rstrip(".")
    return response.reason_phrase


def _limited_for(response: httpx.Response) -> float | None:
    """A 403 is a rate limit only if it says so."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    with contextlib.suppress(KeyError, ValueError):
        return max(int(headers["retry-after"]), 1)
    if headers.get("x-ratelimit-remaining") == "0":
        with contextlib.suppress(KeyError, ValueError):  # by the server's clock, since ours may be off
            now = parsedate_to_datetime(headers["date"]).timestamp() if "date" in headers else time.time()
            return max(int(headers["x-ratelimit-reset"]) - now, 0) + 1
    return _LIMITED_S if response.status_code == 429 or "rate limit" in _message(response).lower() else None
