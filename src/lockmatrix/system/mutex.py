"""Make commands that work on the same folder take turns."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lockmatrix.system.progress import Progress

#: Windows cannot lock a folder, so there this file in it is locked instead.
MUTEX_FILE = ".lockmatrix-mutex"

_log = logging.getLogger(__name__)


@contextmanager
def exclusive(folder: Path, progress: Progress) -> Iterator[None]:
    """Hold the mutex of a folder that exists, waiting for any command that has it.

    The folder itself is locked. So every user, container and setting of TMPDIR meets the same
    mutex, nothing is left behind, and the folder may be read-only.
    """
    if sys.platform == "win32":
        from filelock import FileLock

        with FileLock(folder / MUTEX_FILE):
            yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            with progress(f"waiting for another lockmatrix command in {folder.name}"):
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        except OSError as error:  # a file system with no locks
            _log.warning("commands cannot take turns in %s: %s", folder.name, error.strerror)
        yield
    finally:
        os.close(descriptor)
