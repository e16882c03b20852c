"""Replace a set of locks: all of them, or none, or a journal lets the next command finish."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.system.files import relative_to
from lockmatrix.system.mutex import exclusive
from lockmatrix.system.progress import Progress

JOURNAL = ".lockmatrix-pending.json"


@contextmanager
def project_mutex(root: Path, progress: Progress) -> Iterator[None]:
    """Wait for other commands on this project, and complete a write that was cut short."""
    with exclusive(root, progress):
        finish_pending_write(root)
        yield


def write_files(root: Path, texts: Mapping[str, str]) -> None:
    if not texts:
        return
    journal = root / JOURNAL
    drafts = [_draft_of(root / file) for file in texts]
    try:
        for (file, text), draft in zip(texts.items(), drafts, strict=True):
            draft.parent.mkdir(parents=True, exist_ok=True)
            _write_through(draft, text)
            with suppress(FileNotFoundError):
                shutil.copymode(root / file, draft)
        _write_through(_draft_of(journal), json.dumps(list(texts)))
        # From here on the write counts as done.
        _draft_of(journal).replace(journal)
    except BaseException as error:
        if not journal.exists():
            for each in (*drafts, _draft_of(journal)):
                with suppress(OSError):
                    each.unlink()
        if isinstance(error, OSError):
            where = relative_to(root, Path(error.filename or draft).parent)
            raise InputError(
                f"cannot write the locks in {where}: {error.strerror}",
                hint="no lock was changed; make room or allow writing there, and run it again",
            ) from error
        raise
    try:
        finish_pending_write(root)
    except KeyboardInterrupt:
        finish_pending_write(root)  # only renames are left, and a mixed set is worse than a wait
        raise


def finish_pending_write(root: Path) -> None:
    journal = root / JOURNAL
    if not journal.exists():
        return
    try:
        for file in json.loads(journal.read_text(encoding="utf-8")):
            with suppress(FileNotFoundError):  # replaced before the interruption
                _draft_of(root / file).replace((root / file).resolve())
        journal.unlink()
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"cannot complete the write that {JOURNAL} records: {error}",
            hint="remove the cause and run any lockmatrix command, which will complete it",
        ) from error


def _draft_of(path: Path) -> Path:
    """Beside the real file, so that a symlink stays one and the rename is atomic."""
    real = path.resolve()
    return real.with_name(f".{real.name}.lockmatrix-new")


def _write_through(path: Path, text: str) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
