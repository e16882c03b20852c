"""Find a shared library where this machine's dynamic loader would, outside the packages."""

import os
import re
import shutil
import sysconfig
from contextlib import suppress
from functools import cache
from pathlib import Path

from lockmatrix.formats.elf import Elf
from lockmatrix.formats.spans import DamagedError
from lockmatrix.system import process

_CACHED = re.compile(r"^\s*(\S+) \([^)]*64[^)]*\) => (.+)$", re.MULTILINE)
_MULTIARCH = sysconfig.get_config_var("MULTIARCH") or ""
_DEFAULT_FOLDERS = ("/lib64", "/usr/lib64", f"/usr/lib/{_MULTIARCH}", "/lib", "/usr/lib")


def find_library(name: str, *needers: Path) -> Path | None:
    """The file that would be loaded for a name. `needers` are what links it, and its program."""
    own = [folder for needer in needers for folder in _search_path_of(needer)]
    places = [folder / name for folder in (*library_path(), *own)]
    places += filter(None, [_cached_libraries().get(name)])
    places += [Path(folder, name) for folder in _DEFAULT_FOLDERS]
    return next((place for place in places if os.access(place, os.R_OK)), None)


def library_path() -> list[Path]:
    """The folders in LD_LIBRARY_PATH."""
    folders = re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", ""))
    return [Path(folder).absolute() for folder in folders if folder]


def _search_path_of(file: Path) -> list[Path]:
    with suppress(OSError, DamagedError), file.open("rb") as stream:
        folders = Elf(stream).search_path()
        return [Path(re.sub(r"\$\{?ORIGIN\}?", lambda _: str(file.parent), f)) for f in folders]
    return []


@cache
def _cached_libraries() -> dict[str, Path]:
    """What `ldconfig` has listed. Of several files of one name, the first is loaded."""
    program = shutil.which("ldconfig", path="/sbin:/usr/sbin:/bin:/usr/bin")
    listed = _CACHED.findall(process.run([program, "-p"]).stdout) if program else []
    return {name: Path(file) for name, file in reversed(listed)}
