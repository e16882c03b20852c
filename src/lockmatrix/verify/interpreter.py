"""What an environment's interpreter says about itself."""

import json
import os
import re
import sys
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from lockmatrix.errors import InputError
from lockmatrix.model.vendors import accelerator_of, vendor_of
from lockmatrix.system import process

_QUESTION = """
import importlib.metadata as metadata, json, sys
packages = [[d.metadata["Name"], d.version, d.requires or []] for d in metadata.distributions()]
print(json.dumps([sys.version_info[:2], packages[::-1]]))
"""


@dataclass(frozen=True)
class Interpreter:
    path: Path
    python: tuple[int, int]
    versions: Mapping[str, Version]
    #: By package, the names of what it needs with no extra.
    needs: Mapping[str, frozenset[str]]

    @property
    def torch_build(self) -> str | None:
        """The accelerator that the installed torch is for, where its metadata tells."""
        if "torch" not in self.versions:
            return None
        if label := self.versions["torch"].local:
            return accelerator_of(label)
        installed = self.needs["torch"] & self.versions.keys()
        return min(filter(None, map(vendor_of, installed)), default=None)

    def closure(self, names: Iterable[str]) -> set[str]:
        found = set(names) & self.versions.keys()
        while more := {n for name in found for n in self.needs[name] if n in self.versions} - found:
            found |= more
        return found


def python_in(folder: Path) -> Path:
    return folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def isolated_environment() -> dict[str, str]:
    """Ours, without what would let the caller's packages reach another interpreter."""
    leaks = ("PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "VIRTUAL_ENV")
    return {name: value for name, value in os.environ.items() if name not in leaks}


def inspect(path: Path) -> Interpreter:
    done = process.run([path, "-I", "-c", _QUESTION], env=isolated_environment(), timeout=120)
    try:
        python, packages = json.loads(done.stdout.splitlines()[-1])
    except (ValueError, IndexError, TypeError):
        last_words = "".join(f": {line}" for line in done.stderr.strip().splitlines()[-1:])
        raise InputError(f"{path} is not a working Python: it {done.ending}{last_words}") from None
    versions: dict[str, Version] = {}
    needs: dict[str, frozenset[str]] = {}
    for name, version, requires in packages:
        with suppress(InvalidVersion, TypeError, AttributeError):  # debris of a broken install
            versions[canonicalize_name(name)] = Version(version)
            names = (re.split(r"[^\w.-]", each)[0] for each in requires if "extra ==" not in each)
            needs[canonicalize_name(name)] = frozenset(map(canonicalize_name, names))
    return Interpreter(path, (python[0], python[1]), versions, needs)
