"""Private folders for the files that other programs are given."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def staging(files: Mapping[str, str]) -> Iterator[Path]:
    """A private folder. Addresses with secrets go in its files, never on a command line."""
    with tempfile.TemporaryDirectory(prefix="lockmatrix-") as name:
        for file, text in files.items():
            Path(name, file).write_text(text, encoding="utf-8")
        yield Path(name)
