"""The error for bad input."""


class InputError(Exception):
    """Bad input, found before anything ran. Each of `problems` gives the place, the cause and the next step."""

    def __init__(self, *problems: str) -> None:
        super().__init__("\n".join(problems))
        self.problems = problems
