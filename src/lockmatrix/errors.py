"""The errors that end a command, and the exit status of each."""

from collections.abc import Iterable
from enum import IntEnum


class ExitStatus(IntEnum):
    """What a command's exit status means."""

    OK = 0
    FINDING = 1
    BAD_INPUT = 2
    COULD_NOT_TELL = 3
    INTERRUPTED = 130


class LockmatrixError(Exception):
    """An error that the user can act on. The hint is the next step."""

    status = ExitStatus.FINDING

    def __init__(self, message: str, *, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


class InputError(LockmatrixError):
    """Bad usage, configuration or input."""

    status = ExitStatus.BAD_INPUT


class InstallError(LockmatrixError):
    """A lock cannot be installed."""


class UnavailableError(LockmatrixError):
    """An index, an interpreter or a device is out of reach, so nothing was shown."""

    status = ExitStatus.COULD_NOT_TELL


def did_you_mean(word: str, known: Iterable[str], likeness: float = 0.6) -> str:
    """A suffix for a message about a misspelt word; empty when nothing is close."""
    import difflib  # slow to import, and needed only for an error

    matches = difflib.get_close_matches(word, list(known), n=1, cutoff=likeness)
    return f" (perhaps you meant `{matches[0]}`)" if matches else ""
