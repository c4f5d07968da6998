"""The errors that end a command. Each class has its exit status, and may carry a hint at what to do."""

from collections.abc import Iterable
from difflib import get_close_matches


class Error(Exception):
    """An error that ends a command, with a message for the user and perhaps a hint at what to do."""

    exit_code = 3

    def __init__(self, message: str, *, hint: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\n{self.hint}" if self.hint else self.message


class UsageError(Error):
    """The scenario or the command line is wrong."""

    exit_code = 2


class LabError(Error):
    """The lab could not do its job. This says nothing about the software under test."""


class Lost(LabError):
    """A connection has gone, and a new one may work."""


class Hangup(KeyboardInterrupt):
    """The user has logged out. Work on other machines should go on."""


class Interrupted(Error):
    """The user stopped the run."""

    exit_code = 130

    def __init__(self) -> None:
        super().__init__("interrupted")


def unknown(what: str, word: str, known: Iterable[str]) -> str:
    """Say that `word` is not a known `what`, and name the closest one, or all of them if they are few."""
    choices = sorted(set(known))
    if close := get_close_matches(word, choices, n=1):
        return f"unknown {what} `{word}`; did you mean `{close[0]}`?"
    if 0 < len(choices) <= 30:
        return f"unknown {what} `{word}`; choose from {', '.join(choices)}"
    return f"unknown {what} `{word}`"
