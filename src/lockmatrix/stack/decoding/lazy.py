"""Import the heavy packages at first use."""

import importlib
import inspect
from collections.abc import Callable, Iterable
from typing import Any

from lockmatrix.stack.decoding.errors import UnsupportedError


def require(package: str) -> Any:
    """Import and return `package`, or raise ModuleNotFoundError naming what is missing."""
    try:
        return importlib.import_module(package)
    except ModuleNotFoundError as error:
        # What is missing may be one of the package's own dependencies.
        missing = (error.name or package).partition(".")[0]
        raise ModuleNotFoundError(
            f"constrained decoding needs `{missing}`, which is not installed", name=missing
        ) from error


def require_options(function: Callable[..., Any], options: Iterable[str]) -> None:
    """Raise UnsupportedError if `function` lacks one of `options`, as in an older xgrammar."""
    for option in options:
        if option not in inspect.signature(function).parameters:
            raise UnsupportedError(f"this xgrammar has no `{option}` option")
