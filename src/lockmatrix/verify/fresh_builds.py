"""Keep what an earlier build left in a package's folder out of the next wheel."""

import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from lockmatrix.system.staging import staging

#: Names a file that setuptools reads after the package's own `setup.cfg`.
_EXTRA_CONFIG = "DIST_EXTRA_CONFIG"


@contextmanager
def fresh_builds(folders: Collection[Path]) -> Iterator[dict[str, str]]:
    """The variables under which setuptools gathers each folder's files in a new, empty place.

    It packs all that it finds in `build/lib`, even a module that the source no longer has.
    What it compiled, in `build/temp`, is still used.
    """
    if not folders or os.environ.get(_EXTRA_CONFIG):
        yield {}
        return
    with staging({}) as private:
        # The path is relative, so that packages which are built together each have their own.
        place = f"build/{private.name}"
        config = private / "setuptools.cfg"
        config.write_text(f"[build]\nbuild_lib = {place}\n", encoding="utf-8")
        try:
            yield {_EXTRA_CONFIG: str(config)}
        finally:
            for folder in folders:
                shutil.rmtree(folder / place, ignore_errors=True)
