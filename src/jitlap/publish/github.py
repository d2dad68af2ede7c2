"""Posts records to GitHub: one comment for each suite, and a commit status for each job."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from jitlap.api.stored import RunName, gather
from jitlap.errors import InputError, PublishError
from jitlap.jobs.views import outline
from jitlap.pipeline.choice import Names
from jitlap.publish import actions, comment
from jitlap.publish.client import Client, Refused
from jitlap.publish.target import Target, complete, from_environment
from jitlap.record.base import Record
from jitlap.record.job import JobRecord
from jitlap.report.markdown import SIGNS, code, markdown
from jitlap.report.outline import Outline
from jitlap.text.printable import printable
from jitlap.vcs import source
from jitlap.vcs.ci import dig

_STATES = {0: "success", 1: "failure", 3: "error"}
_LONGEST_DESCRIPTION = 140
_MOST_SUITES = 20
_FORK = (
    "the token is read-only, as it is in a pull request from a fork, so there is no comment and no status. "
    "The workflow that `jitlap init --github` writes posts them from workflow_run"
)


class Posted(Record):
    suite: str
    comment: str | None = None
    statuses: dict[str, str] = {}


class Published(Record):
    repository: str
    commit: str
    pull_request: int | None
    suites: list[Posted] = []
    notes: list[str] = []


def publish_github(
    runs: RunName | Sequence[RunName] = (),
    *,
    name: str | None = None,
    repository: str | None = None,
    pull_request: int | None = None,
    commit: str | None = None,
    tag: Names | None = None,
    strict: bool = False,
    api_url: str | None = None,
    token: str | None = None,
    on_wait: Callable[[str], None] | None = None,
) -> Published:
    """Keeps one comment for each suite on a pull request, and sets a commit status for each record.

    `runs` are records of `run`, `ab` or `replay`: their ids, their files, or folders to search. The default is the
    latest. `name` stands in for the suite's. In GitHub Actions all else is known, and the token is `GITHUB_TOKEN`.
    Changed kernels fail their status only if the commit's message or the pull request's title has the `tag`.
    A fork's read-only token is no error, and `notes` say so. Raises `PublishError` if GitHub cannot be used.
    """
    records = _records(runs)
    if len(suites := _by_suite(records, name)) > _MOST_SUITES:
        raise InputError(f"these records are of {len(suites)} suites, over the limit of {_MOST_SUITES}. Give fewer")
    target = from_environment(records[-1].source, repository, pull_request, commit)
    token = (token or os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN") or "").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise InputError(
            "GITHUB_TOKEN holds no token. In a workflow, give the step `GITHUB_TOKEN: ${{ github.token }}`"
        )
    if not re.match(
        r"https?://[\w\[]", api_url := api_url or os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    ):
        raise InputError("--api-url is no URL. Write one such as https://github.example.com/api/v3")
    answer = Published(repository=target.repository, commit=target.commit, pull_request=target.pull)
    if others := {
        record.source.commit
        for record in records
        if record.source.commit and not record.source.commit.startswith(target.commit)
    } - {os.environ.get("GITHUB_SHA")}:
        answer.notes.append(f"a record is of commit {min(others)[:10]}, but the status is set on {target.commit[:10]}")
    try:
        with Client.open(api_url, token, on_wait or (lambda _: None)) as client:
            complete(target, client, any(record.under_tags(source.tags(tag), ()) for record in records))
            answer.pull_request = target.pull
            for suite in suites:
                _post(client, target, suite, [_judged(record, target, tag, strict) for record in suites[suite]], answer)
    except PublishError as error:
        is_denied = isinstance(error, Refused) and error.status == 403
        if is_denied and not target.may_write:
            answer.notes.append(_FORK)
            return answer
        advice = {
            401: ". Check GITHUB_TOKEN",
            403: ". Give the job the permissions `pull-requests: write` and `statuses: write`",
            404: f". Check that the token can see {target.repository}",
        }.get(getattr(error, "status", 0), "")
        answer.notes.append(f"nothing more was posted: {error}{advice}")
        raise PublishError(f"{error}{advice}") from None
    finally:
        _summarise([_judged(record, target, tag, strict) for record in records], target, answer)
    return answer


def _records(runs: RunName | Sequence[RunName]) -> list[JobRecord]:
    """A merged run stands for its parts."""
    records = [run.record for run in gather(runs)]
    merged = {part for record in records for part in record.parts}
    if not (kept := [record for record in records if record.is_gate and record.id not in merged]):
        raise InputError(
            f"{records[0].id} is a record of `jitlap {records[0].kind}`. Name one of `run`, `ab` or `replay`"
        )
    if part := next((record for record in kept if record.part), None):
        raise InputError(f"{part.id} is only a part, whose verdict is not the suite's. Run `jitlap merge` first")
    return kept


def _by_suite(records: list[JobRecord], name: str | None) -> dict[str, list[JobRecord]]:
    """A newer record of the same kind replaces one whose cases it has, and may hide no other."""
    suites: dict[str, dict[str, JobRecord]] = {}
    for record in records:
        own = suites.setdefault(name or record.suite or "", {})
        if (older := own.get(record.kind)) and not _names(older) <= _names(record):
            raise InputError(
                f"{older.id} and {record.id} have different cases, and would get one status. "
                "Publish each by itself, with a --name of its own"
            )
        own[record.kind] = record
    return {suite: list(own.values()) for suite, own in suites.items()}


def _names(record: JobRecord) -> set[str]:
    return {finding.case for finding in outline(record).findings}


def _judged(record: JobRecord, target: Target, tag: Names | None, strict: bool) -> Outline:
    return outline(record.under_tags(source.tags(tag), target.texts) or record, strict)


def _post(client: Client, target: Target, suite: str, outlines: list[Outline], answer: Published) -> None:
    """The statuses come first, since they are the gate."""
    answer.suites.append(posted := Posted(suite=suite))
    for outlined in outlines:
        context = "/".join(filter(None, ["jitlap", printable(suite)[:100], outlined.record.kind]))
        status = {
            "state": _STATES[outlined.status],
            "context": context,
            "description": outlined.headline[:_LONGEST_DESCRIPTION],
        }
        client.ask(
            "POST",
            f"{target.home}/statuses/{target.commit}",
            status | ({"target_url": target.link} if target.link else {}),
        )
        posted.statuses[context] = status["state"]
    if target.pull is None:
        answer.notes.append("the token sees no open pull request whose newest commit this is, so there is no comment")
    elif target.is_outdated:
        answer.notes.append("the pull request has a newer commit, so its comment is left as it is")
    else:
        posted.comment = dig(_comment(client, target, suite, outlines), "html_url") or f"#{target.pull}"


def _comment(client: Client, target: Target, suite: str, outlines: list[Outline]) -> Any:
    path = f"{target.home}/issues/{target.pull}/comments"
    login = functools.cache(lambda: dig(client.find("user"), "login"))  # which an app's token may not ask for

    def is_ours(posted: Any) -> bool:
        """Anyone can write the mark."""
        if not str(dig(posted, "body")).startswith(comment.mark(suite)):
            return False
        author = dig(posted, "user.login") or "[bot]"
        return bool(author == login()) if login() else author.endswith("[bot]")

    def ours() -> Any:
        return next(filter(is_ours, client.pages(path)), None)

    earlier = ours()
    body = {"body": comment.body(suite, target.commit, outlines, target.link, dig(earlier, "body") or "")}
    if earlier:
        try:
            return client.ask("PATCH", f"{target.home}/issues/comments/{earlier['id']}", body)
        except Refused as error:
            if error.status != 404:  # someone has just deleted it
                raise
    return client.ask("POST", path, body, recover=ours)


def _summarise(outlines: list[Outline], target: Target, answer: Published) -> None:
    """In full only where no comment has it, since the step that measured has written it too."""
    is_posted = bool(answer.suites) and all(suite.comment for suite in answer.suites) and not answer.notes
    answer.notes = list(dict.fromkeys(answer.notes))
    texts = [f"> {code(note)}\n" for note in answer.notes]
    texts += [f"- {SIGNS[outlined.level]} {outlined.job}: {outlined.headline}" for outlined in outlines if is_posted]
    writers: list[Callable[[int], str]] = [lambda _: "\n".join(texts)]
    writers += [functools.partial(markdown, outlined, link=target.link) for outlined in outlines if not is_posted]
    answer.notes += dict.fromkeys(filter(None, map(actions.add_to_summary, writers)))
