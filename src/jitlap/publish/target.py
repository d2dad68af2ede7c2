"""Works out which commit and which pull request an answer belongs to."""

import contextlib
import os
import re
from dataclasses import dataclass, field
from urllib.parse import quote

from jitlap.errors import InputError
from jitlap.publish.client import Client, Refused
from jitlap.record.machine import Source
from jitlap.vcs import ci, source
from jitlap.vcs.ci import dig


@dataclass
class Target:
    repository: str
    commit: str
    pull: int | None
    link: str | None
    may_write: bool = False  # whether the token is known to be more than a fork's
    is_outdated: bool = False
    texts: list[str] = field(default_factory=list)  # the commit's message and the pull request's title
    search: str | None = None  # where to look for the pull request

    @property
    def home(self) -> str:
        return f"repos/{self.repository}"


def from_environment(recorded: Source, repository: str | None, pull: int | None, commit: str | None) -> Target:
    """After `workflow_run` the record comes from someone else's code, and so has no say."""
    job, earlier = ci.job(), dig(ci.github_event(), "workflow_run")
    repository = repository or os.environ.get("GITHUB_REPOSITORY") or _of_remote()
    if not repository or not re.fullmatch(r"\w[\w.-]*/(?!\.+$)[\w.-]+", repository, re.ASCII):
        raise InputError(f"the repository is {repository or 'not known here'}. Give --repository OWNER/NAME")
    asked, link, message, checked_out = (job.pull, job.url, job.message, job.commit) if job else (None,) * 4
    texts, may_write = [message, asked.title if asked else None], True
    search: str | None
    if earlier:
        commit, link = commit or dig(earlier, "head_sha"), dig(earlier, "html_url") or link
        owner = str(dig(earlier, "head_repository.full_name")).partition("/")[0]
        texts, search = [dig(earlier, "head_commit.message")], f"{owner}:{dig(earlier, 'head_branch')}"
    else:
        commit = commit or (asked.commit if asked else None) or recorded.commit or checked_out
        pull = pull or (asked and asked.number) or recorded.pull_request
        may_write = os.environ.get("GITHUB_ACTOR") != "dependabot[bot]" and not (asked and asked.is_fork is not False)
        search = recorded.branch and f"{repository.partition('/')[0]}:{recorded.branch}"
    if not commit or not re.fullmatch(r"[0-9a-f]{7,64}", commit):
        raise InputError(f"the commit is {commit or 'not known here'}. Give --commit with its id")
    return Target(repository, commit, pull, link, may_write, texts=list(filter(None, texts)), search=search)


def complete(target: Target, client: Client, wants_texts: bool) -> None:
    """With what only GitHub knows. An event from a fork does not name its pull request."""
    pull = None
    if target.pull:
        pull = client.find(f"{target.home}/pulls/{target.pull}")
    elif target.search:
        with contextlib.suppress(Refused):
            listed = client.pages(f"{target.home}/pulls?state=open&head={quote(target.search, safe='')}")
            pull = next(
                (candidate for candidate in listed if str(dig(candidate, "head.sha")).startswith(target.commit)), None
            )
        target.pull = dig(pull, "number")
    target.is_outdated = not str(dig(pull, "head.sha") or target.commit).startswith(target.commit)
    commit = client.find(f"{target.home}/git/commits/{target.commit}") if wants_texts else None
    target.texts += filter(None, [dig(pull, "title"), dig(commit, "message")])


def _of_remote() -> str | None:
    return "/".join(url.split("/")[3:-2]) if (url := source.commit_url()) else None
