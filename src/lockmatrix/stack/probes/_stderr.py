"""Catch what native code writes to file descriptor 2, which `sys.stderr` never sees."""

from __future__ import annotations

import contextlib
import faulthandler
import os
import sys
import tempfile
from collections.abc import Iterator

from lockmatrix.stack.protocol import ProbeFailedError


@contextlib.contextmanager
def captured_stderr() -> Iterator[list[str]]:
    """Capture file descriptor 2. Yields a list that holds the lines once the block has ended."""
    lines: list[str] = []
    with tempfile.TemporaryFile() as capture:
        sys.stderr.flush()
        original = os.dup(2)
        os.dup2(capture.fileno(), 2)
        _report_crashes_to(original)
        try:
            yield lines
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            _report_crashes_to(2)
            os.close(original)
            capture.seek(0)
            lines.extend(capture.read().decode(errors="replace").splitlines())


def _report_crashes_to(descriptor: int) -> None:
    """Send a crash's traceback to `descriptor`, since the capture dies with the process."""
    if faulthandler.is_enabled():
        faulthandler.enable(descriptor)


def matcher_warnings(lines: list[str]) -> list[str]:
    """Pick out the lines that xgrammar's matcher wrote."""
    # Each names the source file that raised it; a GPU driver's chatter does not.
    return [line for line in lines if "grammar_matcher" in line]


@contextlib.contextmanager
def no_matcher_warnings() -> Iterator[None]:
    """Fail the probe if xgrammar's matcher warns in the block: misuse shows in no other way."""
    with captured_stderr() as lines:
        yield
    if warnings := matcher_warnings(lines):
        raise ProbeFailedError(f"xgrammar's matcher warned {len(warnings):,} times\n{warnings[0]}")
