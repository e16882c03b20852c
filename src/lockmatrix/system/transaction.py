"""Read and replace a project's locks as one set, and never over a change that we have not seen.

A write makes a draft beside each file, then a journal, and then renames the drafts. If it is
killed among the renames, the next command finishes it.
"""

import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from lockmatrix.errors import InputError, LockmatrixError
from lockmatrix.system.files import Files, read_bytes, relative_to
from lockmatrix.system.mutex import exclusive
from lockmatrix.system.progress import Progress

JOURNAL = ".lockmatrix-pending.json"

_log = logging.getLogger(__name__)


class FilesChangedError(LockmatrixError):
    """Files changed between reading and writing, so nothing was written."""

    def __init__(self, files: Sequence[str]) -> None:
        super().__init__(
            f"{', '.join(files)} changed while this command ran, so it wrote nothing",
            hint="your files are as you left them; run the command again",
        )
        self.files = files


@contextmanager
def project_mutex(root: Path, progress: Progress) -> Iterator[None]:
    """Keep other commands from the project's locks, after settling any write that was killed."""
    with exclusive(root, progress):
        _recover(root)
        yield


def read_files(root: Path, names: Iterable[str], progress: Progress) -> Files:
    """Read these files while no other command writes them. Others are read when they are needed."""
    files = Files(root)
    with project_mutex(root, progress):
        for name in names:
            files.data(name)
    return files


def write_files(files: Files, texts: Mapping[str, str], progress: Progress) -> None:
    """Write all the texts or none. Raises FilesChangedError if a file that was read has changed."""
    if not texts:
        return
    with project_mutex(files.root, progress):
        if changed := files.changed():
            raise FilesChangedError(changed)
        _write_drafts(files, texts)
        try:
            _rename_drafts(files.root, texts)
        except KeyboardInterrupt:
            _rename_drafts(files.root, texts)  # a mixed set is worse than a moment's wait
            raise


def _write_drafts(files: Files, texts: Mapping[str, str]) -> None:
    """Write a draft of each file and then the journal; or fail, and leave none of them."""
    root, journal = files.root, files.root / JOURNAL
    entries = {}
    try:
        for file, text in texts.items():
            draft = _draft_of(root / file)
            draft.parent.mkdir(parents=True, exist_ok=True)
            _write_through(draft, text)
            with suppress(FileNotFoundError):
                shutil.copymode(root / file, draft)
            entries[file] = {"old": _digest(files.data(file)), "new": _digest(text.encode())}
        _write_through(_draft_of(journal), json.dumps(entries))
        _draft_of(journal).replace(journal)
    except BaseException as error:
        _discard(root, [*texts, JOURNAL])
        if isinstance(error, OSError):
            where = relative_to(root, Path(error.filename or draft).parent)
            raise InputError(
                f"cannot write the locks in {where}: {error.strerror}",
                hint="no lock was changed; make room or allow writing there, and run it again",
            ) from error
        raise


def _rename_drafts(root: Path, files: Iterable[str]) -> None:
    try:
        for file in files:
            with suppress(FileNotFoundError):  # renamed before the interruption
                _draft_of(root / file).replace((root / file).resolve())
        (root / JOURNAL).unlink(missing_ok=True)
    except OSError as error:
        raise InputError(
            f"cannot complete the write that {JOURNAL} records: {error}",
            hint="remove the cause and run any lockmatrix command, which will complete it",
        ) from error


def _discard(root: Path, files: Iterable[str]) -> None:
    for path in [*(_draft_of(root / file) for file in files), root / JOURNAL]:
        with suppress(OSError):
            path.unlink()


def _recover(root: Path) -> None:
    """Finish a killed write if the files are as it left them. Otherwise the user's files win."""
    data = read_bytes(root, JOURNAL)
    if data is None:
        return
    try:
        entries = json.loads(data)
        names = [str(name) for name in entries]
        pending = [name for name in names if _draft_of(root / name).exists()]
        changed = [name for name in names if not _is_as_left(root, name, entries, name in pending)]
    except (ValueError, TypeError, AttributeError) as error:
        raise InputError(
            f"cannot read {JOURNAL}: {error}", hint="delete it, and run `lockmatrix lock`"
        ) from error
    # With no lock replaced yet, the old set is whole, and its inputs may have been restored.
    if changed or pending == names:
        _discard(root, names)
        reason = f"{', '.join(changed)} changed since" if changed else "it had replaced no file"
        _log.warning("an interrupted write was dropped, as %s. Your files are kept", reason)
    else:
        _rename_drafts(root, names)
        _log.warning("an interrupted write of %s was completed", ", ".join(names))


def _is_as_left(root: Path, file: str, entries: object, is_pending: bool) -> bool:
    if not isinstance(entries, dict):  # the first release's journal has only the names
        path = root / file
        return not path.exists() or path.stat().st_mtime_ns <= (root / JOURNAL).stat().st_mtime_ns
    expected: object = entries[file].get("old" if is_pending else "new")
    return _digest(read_bytes(root, file)) == expected


def _digest(data: bytes | None) -> str | None:
    return None if data is None else hashlib.sha256(data).hexdigest()


def _draft_of(path: Path) -> Path:
    """The draft's path: beside the real file, so that a symlink stays one."""
    real = path.resolve()
    return real.with_name(f".{real.name}.lockmatrix-new")


def _write_through(path: Path, text: str) -> None:
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
