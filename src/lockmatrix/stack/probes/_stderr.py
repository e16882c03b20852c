"""Catch what native code writes to file descriptor 2, which `sys.stderr` never sees."""

import contextlib
import faulthandler
import os
import sys
import tempfile
from collections.abc import Callable, Iterator

from lockmatrix.stack.protocol import ProbeFailedError


@contextlib.contextmanager
def captured_stderr() -> Iterator[Callable[[], list[str]]]:
    """Capture file descriptor 2. Yields a function that gives the lines since it was last asked."""
    with tempfile.TemporaryFile(buffering=0) as capture:
        heard = 0

        def new_lines() -> list[str]:
            nonlocal heard
            if capture.tell() == heard:  # the writers share this file's position
                return []
            capture.seek(heard)
            text = capture.read()
            heard += len(text)
            return text.decode(errors="replace").splitlines()

        sys.stderr.flush()
        original = os.dup(2)
        os.dup2(capture.fileno(), 2)
        _report_crashes_to(original)
        try:
            yield new_lines
        finally:
            sys.stderr.flush()
            os.dup2(original, 2)
            _report_crashes_to(2)
            os.close(original)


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
    with captured_stderr() as new_lines:
        yield
        warnings = matcher_warnings(new_lines())
    if warnings:
        raise ProbeFailedError(f"xgrammar's matcher warned {len(warnings):,} times\n{warnings[0]}")
