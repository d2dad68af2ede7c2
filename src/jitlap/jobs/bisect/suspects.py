"""Narrows a graph of commits down to the first bad one."""

from collections.abc import Mapping, Sequence


class Suspects:
    """`parents` has the commits that the bad end has and the good end lacks, each after its own parents."""

    def __init__(self, parents: Mapping[str, Sequence[str]]) -> None:
        self._commits = list(parents)
        self._reach: dict[str, int] = {}  # each commit and its ancestors, as bits
        for index, commit in enumerate(self._commits):
            self._reach[commit] = 1 << index
            for parent in parents[commit]:
                self._reach[commit] |= self._reach.get(parent, 0)
        self._left = self._reach[self._commits[-1]]
        self._skipped: set[str] = set()

    @property
    def left(self) -> list[str]:
        """The commits that may be the first bad one. The last of them is known to be bad."""
        return [commit for index, commit in enumerate(self._commits) if self._left >> index & 1]

    def next(self) -> str | None:
        """The commit that splits the rest most evenly, or none when no test is left to make."""
        untested = [commit for commit in self.left[:-1] if commit not in self._skipped]
        # Commits that do not build come in runs, so each one met makes its close relatives a worse choice.
        skipped = [self._count(commit) for commit in self.left if commit in self._skipped]
        total = self._left.bit_count()

        def worth(commit: str) -> int:
            count = self._count(commit)
            return min(count, total - count, *(4 * abs(count - other) for other in skipped))

        return max(untested, key=worth, default=None)

    def mark(self, commit: str, is_bad: bool | None) -> None:
        if is_bad is None:
            self._skipped.add(commit)
        else:
            self._left &= self._reach[commit] if is_bad else ~self._reach[commit]

    def _count(self, commit: str) -> int:
        return (self._reach[commit] & self._left).bit_count()
