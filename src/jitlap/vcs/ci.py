"""What GitHub Actions or GitLab CI says of the job that this process is part of."""

import contextlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class PullRequest:
    number: int | None
    branch: str | None
    target: str | None
    commit: str | None  # its newest, which is not the merge that the service checks out
    title: str | None = None
    base: str | None = None  # the commit that the job builds on, where the service knows that
    is_fork: bool | None = None


@dataclass(frozen=True)
class CiJob:
    commit: str | None  # what the service checks out
    branch: str | None  # unless that is a pull request's commit
    pull: PullRequest | None
    message: str | None
    main: str | None
    commit_url: str | None  # with {} for the commit
    url: str | None


def job() -> CiJob | None:
    env = {name: value for name, value in os.environ.items() if value}
    if env.keys() & {"GITHUB_ACTIONS", "GITHUB_SHA", "GITHUB_HEAD_REF"}:
        return _github(env)
    if env.keys() & {"GITLAB_CI", "CI_COMMIT_SHA", "CI_MERGE_REQUEST_SOURCE_BRANCH_NAME"}:
        return _gitlab(env)
    return None


def is_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def github_event() -> Any:
    with contextlib.suppress(OSError, ValueError):
        return json.loads(Path(os.environ.get("GITHUB_EVENT_PATH", "")).read_bytes())
    return None


def dig(data: Any, path: str) -> Any:
    """The value at a dotted path in parsed JSON, or none."""
    for key in path.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _github(env: Mapping[str, str]) -> CiJob:
    event, pull = github_event(), None
    branch = None if env.get("GITHUB_REF_TYPE") == "tag" else env.get("GITHUB_REF_NAME")
    if (asked := dig(event, "pull_request")) or "GITHUB_HEAD_REF" in env:
        homes = [dig(asked, "head.repo.full_name"), dig(asked, "base.repo.full_name") or env.get("GITHUB_REPOSITORY")]
        pull = PullRequest(
            _number(dig(asked, "number") or dig(event, "number") or env.get("GITHUB_REF", "").split("/")[2:3]),
            dig(asked, "head.ref") or env.get("GITHUB_HEAD_REF"),
            dig(asked, "base.ref") or env.get("GITHUB_BASE_REF"),
            dig(asked, "head.sha"),
            dig(asked, "title"),
            is_fork=homes[0] != homes[1] if all(homes) else None,
        )
        branch = pull.target if env.get("GITHUB_EVENT_NAME") == "pull_request_target" else None
    elif queued := dig(event, "merge_group"):
        target = str(dig(queued, "base_ref")).removeprefix("refs/heads/")
        pull, branch = PullRequest(None, branch, target, dig(queued, "head_sha"), base=dig(queued, "base_sha")), None
    server, repository = env.get("GITHUB_SERVER_URL", "https://github.com"), env.get("GITHUB_REPOSITORY")
    home = repository and f"{server}/{repository}"
    return CiJob(
        env.get("GITHUB_SHA"),
        branch,
        pull,
        dig(event, "head_commit.message") or dig(event, "merge_group.head_commit.message"),
        dig(event, "repository.default_branch"),
        f"{home}/commit/{{}}" if home else None,
        f"{home}/actions/runs/{env['GITHUB_RUN_ID']}" if home and "GITHUB_RUN_ID" in env else None,
    )


def _gitlab(env: Mapping[str, str]) -> CiJob:
    def asked(name: str) -> str | None:
        return env.get(f"CI_MERGE_REQUEST_{name}")

    pull = None
    if asked("IID") or asked("SOURCE_BRANCH_NAME"):
        # The branches' own commits are given only in a pipeline that runs on their merge.
        pull = PullRequest(
            _number(asked("IID")),
            asked("SOURCE_BRANCH_NAME"),
            asked("TARGET_BRANCH_NAME"),
            asked("SOURCE_BRANCH_SHA") or env.get("CI_COMMIT_SHA"),
            asked("TITLE"),
            asked("TARGET_BRANCH_SHA") or asked("DIFF_BASE_SHA"),
        )
    return CiJob(
        env.get("CI_COMMIT_SHA"),
        env.get("CI_COMMIT_BRANCH"),
        pull,
        env.get("CI_COMMIT_MESSAGE"),
        env.get("CI_DEFAULT_BRANCH"),
        f"{env['CI_PROJECT_URL']}/-/commit/{{}}" if "CI_PROJECT_URL" in env else None,
        env.get("CI_JOB_URL"),
    )


def _number(value: object) -> int | None:
    text = str(value[0] if isinstance(value, list) and value else value)
    return int(text) if text.isascii() and text.isdigit() else None
