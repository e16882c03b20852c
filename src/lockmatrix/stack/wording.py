"""Put lists and exceptions in words, for the probes and the tool alike."""

from collections.abc import Sequence


def error_text(error: BaseException) -> str:
    """An exception's class and message."""
    return f"{type(error).__name__}: {str(error).strip()}"


def some(names: Sequence[str], most: int = 5) -> str:
    """The first few names, and how many more there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if names[most:] else "")
