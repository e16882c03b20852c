"""Private folders for the files that other programs are given."""

import logging
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from lockmatrix.system.redaction import redact_foreign

_log = logging.getLogger(__name__)


@contextmanager
def staging(files: Mapping[str, str]) -> Iterator[Path]:
    """A temporary folder with these files. URLs with secrets go here, never on a command line.

    Under `-v` the folder stays for a bug report, with its secrets taken out.
    """
    folder = Path(tempfile.mkdtemp(prefix="lockmatrix-"))
    try:
        for file, text in files.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_text(text, encoding="utf-8")
        yield folder
    finally:
        if _log.isEnabledFor(logging.DEBUG):
            _keep_redacted(folder)
        else:
            shutil.rmtree(folder, ignore_errors=True)


def _keep_redacted(folder: Path) -> None:
    for path in folder.iterdir():
        if path.is_dir():  # a program's cache, which may hold anything
            shutil.rmtree(path, ignore_errors=True)
        elif path.suffix != ".whl":
            text = path.read_text(encoding="utf-8", errors="replace")
            path.write_text(redact_foreign(text), encoding="utf-8")
    _log.debug("kept: %s", folder)
