"""The source in the working directory: its commit, its branch, and where it left the branch that it is meant for.

A CI service checks out one commit, with no branch and no past. For a pull request, that is a merge of its own making.
"""

import contextlib
import hashlib
import os
import re
from collections.abc import Iterable

from jitlap.analysis.trends import lineage
from jitlap.record.machine import Source
from jitlap.vcs import ci, git
from jitlap.vcs.ci import CiJob, PullRequest

MERGE_BASE = "merge-base"
"""The value of `git` for the commit that a change builds on."""

MAIN_VARIABLE = "JITLAP_MAIN_BRANCH"
TAGS = ("[run_process_replay]", "[pr]")
"""By default, the texts by which a change says that it touches no kernel."""

_DEPTHS = (50, 1000, 2**31 - 1)


def source() -> Source:
    """Untracked files do not make a checkout dirty, since builds and results usually leave some."""
    status = git.ask("status", "--porcelain=v2", "--branch", "--untracked-files=no")
    fields = dict(re.findall(r"^# branch\.(oid|head) (?!\()(.*)$", status, re.MULTILINE))
    dirty = any(not line.startswith("#") for line in status.splitlines())
    checkout, job = Source(commit=fields.get("oid"), branch=fields.get("head"), dirty=dirty), ci.job()
    head = checkout.commit = checkout.commit or (job.commit if job else None)
    if job and (pull := pull_request(head)):
        checkout.commit, checkout.branch, checkout.pull_request = pull.commit or head, _branch(pull), pull.number
        checkout.merge = head if head != checkout.commit else None
        with contextlib.suppress(ValueError):
            checkout.merge_base = merge_base()
    elif job and not checkout.branch:
        checkout.branch = job.branch if head == job.commit else _branch(job.pull) if job.pull else None
    if "head" not in fields:
        checkout.branch = os.environ.get("JITLAP_BRANCH") or checkout.branch
    return checkout


def edits() -> str:
    """A digest of what is not committed in the tracked files."""
    diff = git.ask("diff", "--binary", "--no-ext-diff", "--no-textconv", "--submodule=diff", "HEAD", "--")
    return hashlib.sha256(os.fsencode(diff)).hexdigest() if diff else ""


def pull_request(head: str | None = None) -> PullRequest | None:
    """That of this CI job, if it is what is checked out."""
    if not (job := ci.job()) or not job.pull:
        return None
    head = head or git.ask("rev-parse", "--verify", "--quiet", "HEAD")
    is_ours = head == job.pull.commit or (head == job.commit and not job.branch)
    return job.pull if is_ours or job.pull.commit in git.parents(head)[1:] else None


def commit(ref: str) -> str:
    """As `git.commit`. In CI, what the checkout lacks is fetched, and a pull request's target is its merge base."""
    try:
        return git.commit(ref)
    except ValueError:
        git.top()
        if ref == MERGE_BASE or ((pull := pull_request()) and lineage.plain(ref) == pull.target):
            return merge_base()
        if not ci.job():
            raise
    if "~" in ref or "^" in ref:
        git.fetch([git.commit("HEAD")], _DEPTHS[1])
    elif re.fullmatch(r"[0-9a-f]{40,64}", ref):
        git.fetch([ref], 1)
    else:
        git.fetch([_tracking(lineage.plain(ref))], 1)
        if not git.tips(lineage.plain(ref)):
            git.fetch([f"refs/tags/{ref}:refs/tags/{ref}"], 1)
    return git.commit(ref)


def merge_base() -> str:
    """Its ValueError goes on from "git is VALUE, "."""
    head, job, pull = git.commit("HEAD"), ci.job(), pull_request()
    merged = git.parents(head)[:-1] if pull and head != pull.commit else []
    if known := next(iter(merged), pull.base if pull else None):
        _fetch_if_missing(known)
        if not git.known([known]):
            raise ValueError(f"which is {known[:10]}, and cannot be fetched. Check out with more depth")
        return known
    if not (target := (pull and pull.target) or next(iter(likely_mains(job)), None)):
        raise ValueError(f"but git has no main branch here. Name it in {MAIN_VARIABLE}")
    for depth in (0, *(_DEPTHS if job else ())):
        if depth:
            git.fetch([_tracking(target), head], depth)
        if (tips := git.tips(target)) and (base := git.ask("merge-base", head, *tips)):
            return base
    raise ValueError(f"but git finds no commit that HEAD shares with {target}. Run: git fetch --unshallow origin")


def likely_mains(job: CiJob | None = None) -> list[str]:
    """The likeliest first."""
    default = git.ask("symbolic-ref", "--quiet", "refs/remotes/origin/HEAD")
    names = (lineage.plain(default), *lineage.USUAL_MAINS) if default else lineage.USUAL_MAINS
    in_git = [name for name in names if git.tips(name)]
    return [*filter(None, [lineage.plain(os.environ.get(MAIN_VARIABLE, "")), job.main if job else None]), *in_git]


def past(of: str | None) -> list[str]:
    """A commit, by default the one that is checked out, and as many of its ancestors as git can tell."""
    commits = git.ancestors(of or "HEAD")
    if of is None and pull_request():
        with contextlib.suppress(ValueError):
            commits += git.ancestors(merge_base())
    return commits


def tags(given: str | Iterable[str] | None) -> list[str]:
    """An empty text stands for the usual ones."""
    texts = [given] if isinstance(given, str) else given or []
    return list(dict.fromkeys(tag for text in texts for tag in ([text] if text else TAGS)))


def titles() -> list[str]:
    """The commit's message and the pull request's title."""
    job, pull = ci.job(), pull_request()
    own = (pull and pull.commit) or "HEAD"
    if own != "HEAD":
        _fetch_if_missing(own)
    texts = [git.ask("show", "--no-patch", "--no-show-signature", "--format=%B", "--end-of-options", own, "--")]
    return list(filter(None, [*texts, pull.title if pull else None, job.message if job else None]))


def commit_url() -> str | None:
    """The web page of a commit, with {} for its id."""
    if (job := ci.job()) and job.commit_url:
        return job.commit_url
    remote = git.ask("remote", "get-url", "origin")
    web = re.fullmatch(r"(https?://)(?:[^/]*@)?([\w.:-]+)/([\w./~-]+?)(?:\.git)?/?", remote)
    ssh = re.fullmatch(r"(?:ssh://)?\w+@([\w.-]+)(?::\d+/|[:/])([\w./~-]+?)(?:\.git)?/?", remote)
    home = f"{web[1]}{web[2]}/{web[3]}" if web else f"https://{ssh[1]}/{ssh[2]}" if ssh else None
    return home and f"{home}/{'commits' if 'bitbucket' in home.split('/')[2] else 'commit'}/{{}}"


def _fetch_if_missing(commit: str) -> None:
    if not git.known([commit]):
        git.fetch([commit], 1)


def _branch(pull: PullRequest) -> str | None:
    """A fork's pull request may come from a branch that is called main too."""
    return f"pull/{pull.branch}" if pull.branch in (pull.target, *lineage.USUAL_MAINS) and pull.branch else pull.branch


def _tracking(branch: str) -> str:
    return f"+refs/heads/{branch}:refs/remotes/origin/{branch}"
