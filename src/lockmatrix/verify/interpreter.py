"""What an environment's interpreter says about itself."""

import json
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from lockmatrix.errors import InputError
from lockmatrix.model.platforms import Platform
from lockmatrix.model.vendors import torch_build
from lockmatrix.system import process
from lockmatrix.system.credentials import without_credential_variables

_QUESTION = """
import importlib.metadata as metadata, importlib.util, json, pathlib, runpy, sys, sysconfig
packages = [
    [d.metadata["Name"], d.version, d.requires or [], d.read_text("direct_url.json")]
    for d in metadata.distributions()
]
try:  # importing torch itself would take seconds
    file = pathlib.Path(importlib.util.find_spec("torch").origin).with_name("version.py")
    torch = {name: value for name, value in runpy.run_path(str(file)).items() if type(value) is str}
except Exception:
    torch = None
free_threaded = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
print(json.dumps([sys.version_info[:2], free_threaded, sys.prefix, packages[::-1], torch]))
"""


@dataclass(frozen=True)
class Interpreter:
    """A Python, and the packages that it sees."""

    path: Path
    #: The folder of its environment.
    prefix: Path
    python: tuple[int, int]
    versions: Mapping[str, Version]
    #: By package, the names of what it needs with no extra.
    needs: Mapping[str, frozenset[str]]
    #: By package, its direct_url.json, which installers write for a URL or a path.
    direct_urls: Mapping[str, Mapping[str, Any]]
    #: The strings that torch's version.py defines.
    torch_version_file: Mapping[str, str] | None
    is_free_threaded: bool = False
    #: By package, its requirements as its metadata words them.
    requirements: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @property
    def python_name(self) -> str:
        """The Python as a target's `python` spells it: `3.12` or `3.14t`."""
        major, minor = self.python
        return f"{major}.{minor}t" if self.is_free_threaded else f"{major}.{minor}"

    def is_python_of(self, platform: Platform) -> bool:
        """Whether it is the platform's minor version of Python, in the same build."""
        return self.python_name.replace(".", "") == platform.abi

    @property
    def torch_build(self) -> str | None:
        """The accelerator that the installed torch is for, if that can be told."""
        if "torch" not in self.versions:
            return None
        needs = self.needs["torch"] & self.versions.keys()
        return torch_build(self.versions["torch"], needs, self.torch_version_file)

    def closure(self, names: Iterable[str]) -> set[str]:
        """The named packages that are installed, and all the installed ones that they need."""
        found: set[str] = set()
        pending = list(names)
        while pending:
            name = pending.pop()
            if name in self.versions and name not in found:
                found.add(name)
                pending += self.needs[name]
        return found


def python_in(folder: Path) -> Path:
    """The interpreter of the virtual environment in a folder."""
    return folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def isolated_environment(pass_env: Collection[str] = ()) -> dict[str, str]:
    """Our variables, without credentials or a way for our packages to reach another Python."""
    leaks = ("PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "VIRTUAL_ENV")
    variables = without_credential_variables(pass_env)
    return {name: value for name, value in variables.items() if name not in leaks}


def inspect(path: Path) -> Interpreter:
    """Ask an interpreter for its version and its packages, importing none of them."""
    done = process.run([path, "-I", "-c", _QUESTION], env=isolated_environment(), timeout=120)
    try:
        python, free_threaded, prefix, packages, torch = json.loads(done.stdout.splitlines()[-1])
    except (ValueError, IndexError, TypeError):
        last_words = "".join(f": {line}" for line in done.stderr.strip().splitlines()[-1:])
        raise InputError(f"{path} is not a working Python: it {done.ending}{last_words}") from None
    versions: dict[str, Version] = {}
    needs: dict[str, frozenset[str]] = {}
    direct_urls: dict[str, Any] = {}
    requirements: dict[str, Sequence[str]] = {}
    for name, version, requires, direct_url in packages:
        with suppress(ValueError, TypeError, AttributeError):  # debris of a broken install
            versions[canonicalize_name(name)] = Version(version)
            requirements[canonicalize_name(name)] = requires
            names = (re.split(r"[^\w.-]", each)[0] for each in requires if "extra ==" not in each)
            needs[canonicalize_name(name)] = frozenset(map(canonicalize_name, names))
            direct_urls[canonicalize_name(name)] = json.loads(direct_url or "{}")
    return Interpreter(
        path,
        Path(prefix),
        tuple(python),
        versions,
        needs,
        direct_urls,
        torch,
        free_threaded,
        requirements,
    )
