"""The files that a `git` setting stands for: a checkout, or the working tree."""

from dataclasses import dataclass
from pathlib import Path

from jitlap.vcs import git


@dataclass(frozen=True)
class Tree:
    repository: Path  # the top of the user's working tree
    root: Path
    commit: str | None  # none for the working tree, or a copy of it
    import_roots: list[Path]

    @property
    def is_copy(self) -> bool:
        return self.root != self.repository

    def counterpart(self, path: Path) -> Path:
        """This tree's copy of a path in the repository. One that git does not know stays where it is."""
        real = path.parent.resolve() / path.name if path.is_file() else path.resolve()
        if not self.is_copy or not real.is_relative_to(self.repository):
            return path
        relative = real.relative_to(self.repository)
        is_known = (self.root / relative).exists() or git.ask(
            "--literal-pathspecs", "ls-files", "--", relative, folder=self.repository
        )
        return self.root / relative if is_known else path

    def folder_for(self, folder: Path) -> Path:
        """The same folder in this tree, or else its top."""
        counterpart = self.counterpart(folder)
        return counterpart if counterpart.is_dir() and counterpart.resolve().is_relative_to(self.root) else self.root
