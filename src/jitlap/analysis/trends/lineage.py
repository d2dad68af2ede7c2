"""Which commits are on a branch, and in what order."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

USUAL_MAINS = ("main", "master", "trunk", "develop")


def plain(branch: str) -> str:
    return branch.removeprefix("refs/").removeprefix("heads/").removeprefix("remotes/").removeprefix("origin/")


def main_branch(recorded: Iterable[str | None], in_git: Sequence[str]) -> str | None:
    """`in_git` are the likely names that the repository has, the likeliest first."""
    counts = Counter(plain(branch) for branch in recorded if branch)
    names = [*(name for name in (*in_git, *USUAL_MAINS) if name in counts), *in_git]
    return next(iter(names or [name for name, _ in counts.most_common(1)]), None)


@dataclass(frozen=True)
class Ancestry:
    """What git knows."""

    ids: Mapping[str, str] = field(default_factory=dict)  # the full id of each commit as it was recorded
    parents: Mapping[str, Sequence[str]] = field(default_factory=dict)  # each commit after its own

    def full(self, commit: str | None) -> str | None:
        return commit and self.ids.get(commit, commit)

    def first_parents(self, tip: str) -> Iterator[str]:
        """A merged branch's commits are left out, since they were measured without what main had gained meanwhile."""
        while tip in self.parents:
            yield tip
            tip = next(iter(self.parents[tip]), "")

    def newest_among(self, commit: str, wanted: Container[str]) -> str | None:
        """Of the commit and its ancestors."""
        past = {commit}
        for ancestor in reversed(list(self.parents)):
            if ancestor in past:
                if ancestor in wanted:
                    return ancestor
                past.update(self.parents[ancestor])
        return None

    def ranks(self, first_runs: Mapping[str, int]) -> dict[str, int]:
        """By ancestry, and otherwise by the place of each one's first run. An old commit may have been run late."""
        keys, earliest = {commit: (run, 0) for commit, run in first_runs.items()}, dict[str, int]()
        for index, commit in enumerate(reversed(list(self.parents))):
            if known := [runs[commit] for runs in (first_runs, earliest) if commit in runs]:
                for parent in self.parents[commit]:
                    earliest[parent] = min(*known, earliest.get(parent, known[0]))
                if commit in keys:
                    keys[commit] = min(known), -index
        return {commit: rank for rank, commit in enumerate(sorted(keys, key=keys.__getitem__))}


@dataclass(frozen=True)
class Line:
    """A branch's own past."""

    branch: str | None
    main: str | None
    ancestry: Ancestry = field(default_factory=Ancestry)
    tips: Sequence[str] = ()  # here and on `origin`
    first_run: int = 0  # the place of the first that was recorded on it
    head: str | None = None
    is_whole: bool = False  # whether the clone has all of its commits' ancestors

    @cached_property
    def chain(self) -> set[str]:
        return {commit for tip in self.tips for commit in self.ancestry.first_parents(tip)}

    @cached_property
    def _past(self) -> set[str]:
        past = {*self.tips, self.head or ""}
        for commit in reversed(list(self.ancestry.parents)):
            if commit in past:
                past.update(self.ancestry.parents[commit])
        return past

    def has_dropped(self, commit: str | None) -> bool:
        """Whether git has the commit, but neither the branch nor what is checked out leads to it."""
        return self.is_whole and bool(self.tips) and commit in self.ancestry.parents and commit not in self._past

    def has(self, commit: str | None, branch: str | None, run: int, is_import: bool) -> bool:
        """A run from a detached checkout, of a commit that main lacks, is most likely a pull request's."""
        if commit in self.chain or (branch and plain(branch) == self.branch):
            return True
        if self.tips and (commit in self.ancestry.parents or (commit and not branch and not is_import)):
            return False
        is_main = branch is None or plain(branch) == self.main
        return is_main and (self.branch == self.main or run < self.first_run)
