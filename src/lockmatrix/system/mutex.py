"""Make commands that work on the same folder take turns."""

import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from lockmatrix.system.progress import Progress


@contextmanager
def exclusive(folder: Path, progress: Progress) -> Iterator[None]:
    # Not in the folder itself, which may be read-only, and which `check` must leave as it is.
    owner = os.getuid() if hasattr(os, "getuid") else None
    name = hashlib.sha256(f"{folder.resolve()} {owner}".encode()).hexdigest()[:16]
    lock = FileLock(Path(tempfile.gettempdir(), f"lockmatrix-{name}.lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        with progress(f"waiting for another lockmatrix command in {folder.name}"):
            lock.acquire()
    try:
        yield
    finally:
        lock.release()
