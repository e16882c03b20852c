"""Data goes to stdout and progress to stderr; no secret or control character to either."""

import logging
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from lockmatrix.errors import InputError, LockmatrixError
from lockmatrix.model.findings import CURABLE, Finding
from lockmatrix.model.hints import FIX
from lockmatrix.reports.findings import path_in_checkout
from lockmatrix.reports.markup import annotation, annotations, for_log, json_document
from lockmatrix.system.files import read_bytes
from lockmatrix.system.progress import Progress
from lockmatrix.system.redaction import redact, redact_foreign

_LOG = logging.getLogger("lockmatrix")


def say(text: str, stream: TextIO | None = None) -> None:
    """Print text as `for_log` makes it, by default on stdout. Skips empty text."""
    stream = stream or sys.stdout
    if text:
        encoding = stream.encoding or "utf-8"
        stream.write(f"{for_log(text)}\n".encode(encoding, "replace").decode(encoding))
        stream.flush()


def hint_at_fix(findings: Iterable[Finding]) -> None:
    """Name `fix` on stderr, if other versions may cure any of the errors."""
    if any(each.severity == "error" and each.code in CURABLE for each in findings):
        say(f"hint: {FIX}", sys.stderr)


def output_file(directory: Path, file: str | Path) -> Path:
    """The path to save JSON at. Raises InputError if that would replace someone else's file."""
    path = directory / file
    start = (
        b"".join((read_bytes(directory, str(file)) or b"").split()[:3]) if path.is_file() else b""
    )
    if start and not start.startswith(b'{"schema":1,'):
        raise InputError(
            f"{file} exists, and lockmatrix did not write it",
            hint="name another file, or delete that one",
        )
    return path


def save(path: Path, text: str) -> None:
    """Write a verb's output to a file, without secrets. Creates its folder."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{for_log(text)}\n", encoding="utf-8")


def error_json(error: LockmatrixError) -> dict[str, object]:
    """The key `error`, for a verb's JSON."""
    return {"error": {"message": str(error), "hint": error.hint}}


def report_error(error: LockmatrixError, style: str, directory: Path) -> int:
    """Print an error on stderr, and return its exit status.

    The `json` and `github` styles also get it on stdout, in their own form.
    """
    text = str(error)
    if error.hint:
        text += f"\nhint: {error.hint}"
    say(f"error: {text}", sys.stderr)
    if style == "json":
        say(json_document(error_json(error)))
    elif style == "github":
        from lockmatrix.formats.config import find_root

        where = {}
        if place := re.match(r"([^:\n]+):(\d+): ", text):
            where = {"file": path_in_checkout(find_root(directory), place[1]), "line": place[2]}
        say(annotations([annotation("error", text, **where, title="lockmatrix")]))
    return error.status


@contextmanager
def show_log(*, verbose: bool) -> Iterator[None]:
    """Print warnings and what has finished on stderr, and if verbose each process and request."""
    handler, level, propagates = _LogLines(), _LOG.level, _LOG.propagate
    _LOG.addHandler(handler)
    _LOG.setLevel(logging.DEBUG if verbose else logging.INFO)
    _LOG.propagate = False  # a caller's own handlers would not redact
    try:
        yield
    finally:
        _LOG.removeHandler(handler)
        _LOG.setLevel(level)
        _LOG.propagate = propagates


class _LogLines(logging.Handler):
    """A log handler that prints through `say`."""

    def __init__(self) -> None:
        super().__init__()
        self._warned: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        """Print the record on stderr, redacted. Each warning is given once."""
        if record.levelno >= logging.WARNING:
            if record.getMessage() in self._warned:
                return
            self._warned.add(record.getMessage())
        prefix = {logging.DEBUG: "debug: ", logging.INFO: ""}.get(record.levelno, "warning: ")
        say(f"{prefix}{redact_foreign(record.getMessage())}", sys.stderr)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Show progress on stderr: spinners that clear themselves on a terminal, else plain lines."""
    is_plain = os.environ.get("CI") or os.environ.get("TERM") == "dumb"
    if is_plain or not sys.stderr.isatty() or _LOG.isEnabledFor(logging.DEBUG):
        yield _PlainLines()
        return
    from rich import console, progress

    columns = (
        progress.SpinnerColumn(),
        progress.TextColumn("{task.description}", markup=False),
        progress.TimeElapsedColumn(),
    )
    display = progress.Progress(*columns, console=console.Console(stderr=True), transient=True)

    @contextmanager
    def spinner(label: str) -> Iterator[None]:
        task = display.add_task(redact(label), total=None)
        try:
            yield
        finally:
            display.remove_task(task)

    with display:
        yield spinner


class _PlainLines:
    """Progress that prints each label once, whichever thread reports it."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._lock = threading.Lock()

    @contextmanager
    def __call__(self, label: str) -> Iterator[None]:
        with self._lock:
            if label not in self._said:
                self._said.add(label)
                say(label, sys.stderr)
        yield
