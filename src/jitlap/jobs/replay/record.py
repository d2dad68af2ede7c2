"""The record of a replay.

- `base`, `head`: the settings of each side.
- `against`, `saved`: the references that were read and written, as `NAME@COMMIT`, or null.
- `tags`, `tag`, `advisory`: the tags that were looked for, the one that was found or else the first, and whether
  changed kernels are only advice for want of it.
- `cases[]`: the `case`, its `base` and `head` as results, the fields of a difference, and the path of the whole diff as
  `patch`.
"""

from collections.abc import Sequence
from typing import Literal, Self

from jitlap.record.case import Settings
from jitlap.record.job import JobRecord
from jitlap.record.kernels import Difference
from jitlap.record.result import RAN, Result
from jitlap.vcs.source import TAGS


class Replayed(Difference):
    case: str
    base: Result | None = None
    head: Result
    patch: str | None = None

    @property
    def results(self) -> dict[str, Result]:
        return ({"base": self.base} if self.base else {}) | {"head": self.head}

    @property
    def is_excused(self) -> bool:
        """Whether it is broken only in ways that were to be expected."""
        stopped = [result for result in self.results.values() if result.status not in RAN]
        return bool(stopped) and all(side.status == "unsupported" or side.known_failure for side in stopped)


class Replay(JobRecord):
    """The record of `replay`. Each of its `cases` has a `verdict` on its kernels."""

    Outcome = Replayed

    kind: Literal["replay"] = "replay"
    base: Settings
    head: Settings
    against: str | None = None
    saved: str | None = None
    tag: str | None = None
    tags: list[str] = []
    advisory: bool = False
    cases: list[Replayed] = []

    def outcomes(self) -> list[Replayed]:
        return self.cases

    def all_results(self) -> list[Result]:
        return [result for case in self.cases for result in case.results.values()]

    def sides(self) -> object:
        return self.base, self.head, self.against, self.advisory

    def join(self, other: Self) -> None:
        """It counts as saved only if every part was."""
        if other.cases and not (self.cases and other.saved):
            self.saved = other.saved
        super().join(other)

    def files(self) -> list[str | None]:
        return [*super().files(), *(path for case in self.cases for path in (case.patch, *case.sources))]

    def kernel_references(self) -> list[str]:
        return [label for label in (self.against, self.saved) if label]

    def under_tags(self, tags: Sequence[str], texts: Sequence[str]) -> Self:
        """`tag` becomes the one that was found, or else the first."""
        wanted = list(tags or self.tags or ([self.tag] if self.tag else TAGS))
        seen = [*texts, *([self.tag] if self.tag and not self.advisory else [])]
        found = next((tag for tag in wanted if any(tag.casefold() in text.casefold() for text in seen)), None)
        return self.model_copy(update={"tag": found or wanted[0], "tags": wanted, "advisory": found is None})

    def exit_status(self, strict: bool = False) -> int:
        verdicts = [case.verdict for case in self.cases]
        results = self.all_results()
        is_changed = not self.advisory and ("changed" in verdicts or (strict and "unsure" in verdicts))
        if is_changed or any(result.is_finding(strict) for result in results):
            return 1
        ran = set(verdicts) - {"broken"} or any(result.known_failure for result in results)
        is_undone = any(case.verdict == "broken" and not case.is_excused for case in self.cases)
        return 3 if self.pending or not (ran or self.is_idle) or is_undone else 0


RECORD = Replay
