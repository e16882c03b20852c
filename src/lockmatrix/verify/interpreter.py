"""What an environment's interpreter says about itself."""

import json
import re
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from lockmatrix.errors import InputError
from lockmatrix.model.platforms import Platform
from lockmatrix.model.vendors import accelerator_among, torch_build
from lockmatrix.system import process
from lockmatrix.system.credentials import without_credential_variables

_QUESTION = """
import sys
sys.path[:] = filter(None, sys.path)  # the current folder is no part of the environment
import importlib.metadata as metadata, importlib.util, json, os, runpy, site, sysconfig

def folders_of(d):
    for module in (d.read_text("top_level.txt") or d.metadata["Name"].replace("-", "_")).split():
        spec = module.isidentifier() and importlib.util.find_spec(module)
        yield from (spec and spec.origin and spec.submodule_search_locations) or ()

real, packages = os.path.realpath, {}
for d in metadata.distributions():
    folder, base = os.path.split(str(getattr(d, "_path", "")))
    info = os.path.join(real(folder), base)
    try:
        url = json.loads(d.read_text("direct_url.json") or "{}")
        is_elsewhere = url.get("dir_info", {}).get("editable") or d.read_text("RECORD") is None
        folders = list(folders_of(d)) if is_elsewhere else []
        fields = d.metadata  # which is parsed anew each time
        needs = fields.get_all("Requires-Dist") or (base.endswith(".egg-info") and d.requires) or []
        names = [fields["Name"].strip(), fields["Version"].strip()]
        packages[info] = [*names, info, needs, url, folders]
    except Exception:  # it is damaged, or with no RECORD mere debris
        if os.path.exists(os.path.join(info, "RECORD")):
            packages[info] = [*base[: -len(".dist-info")].partition("-")[::2], info, [], {}, []]
try:  # importing torch itself would take seconds
    file = os.path.join(os.path.dirname(importlib.util.find_spec("torch").origin), "version.py")
    torch = {name: value for name, value in runpy.run_path(file).items() if type(value) is str}
except Exception:
    torch = None
user_site = [site.USER_SITE] if site.ENABLE_USER_SITE else []
is_managed = os.path.exists(os.path.join(sysconfig.get_path("stdlib"), "EXTERNALLY-MANAGED"))
print("\\n" + json.dumps({
    "python": sys.version_info[:3], "prefix": sys.prefix, "packages": list(packages.values()),
    "free_threaded": bool(sysconfig.get_config_var("Py_GIL_DISABLED")),
    "path": list(dict.fromkeys(map(real, sys.path))), "torch": torch,
    "sites": list(map(real, user_site + site.getsitepackages())),
    "user_site": list(map(real, user_site)), "own_site": real(sysconfig.get_path("purelib")),
    "is_managed": is_managed and sys.prefix == sys.base_prefix,
}))
"""


class Metadata(NamedTuple):
    """One copy of an installed package."""

    name: str
    version: str
    #: Its `.dist-info` or `.egg-info`.
    info: Path
    requires: Sequence[str]
    #: Its direct_url.json, which installers write for a URL or a path.
    direct_url: Mapping[str, Any]
    #: The folders of its modules, if no RECORD lists their files.
    folders: Sequence[Path]

    @property
    def is_develop(self) -> bool:
        """Whether it lies in its own source, as after `setup.py develop`."""
        return self.info.suffix == ".egg-info" and not self.info.parent.name.endswith("-packages")


@dataclass(frozen=True)
class Interpreter:
    """A Python, and the packages that it sees."""

    path: Path
    #: The folder of its environment.
    prefix: Path
    version_info: tuple[int, int, int]
    #: In the order of its path.
    packages: Sequence[Metadata]
    #: The strings that torch's version.py defines.
    torch_version_file: Mapping[str, str] | None
    is_free_threaded: bool
    search_path: Sequence[Path]
    #: Those of its folders that Python itself adds for installed packages.
    sites: Sequence[Path]
    #: Those of the environment itself and of the user.
    own_site: Path
    user_site: Path | None
    #: It is a system's Python, which pip and uv refuse to change unless they are told to.
    is_managed: bool

    @cached_property
    def by_name(self) -> Mapping[str, Metadata]:
        """The first copy of each package."""
        return {each.name: each for each in reversed(self.packages)}

    @cached_property
    def versions(self) -> Mapping[str, Version]:
        """By package, its version, if that is a valid one."""
        versions = {}
        for name, each in self.by_name.items():
            with suppress(InvalidVersion):
                versions[name] = Version(each.version)
        return versions

    def folders_before(self, site: Path) -> list[Path]:
        """Those on its path whose modules hide any in this one."""
        return list(takewhile(lambda folder: folder != site, self.search_path))

    def needs_of(self, name: str) -> set[str]:
        """The names of what a package needs with no extra."""
        lines = (each for each in self.by_name[name].requires if "extra ==" not in each)
        return {canonicalize_name(re.split(r"[^\w.-]", line)[0]) for line in lines}

    @property
    def full_python_name(self) -> str:
        """The same as `python_name`, with the patch release."""
        return ".".join(map(str, self.version_info)) + "t" * self.is_free_threaded

    @property
    def accelerator(self) -> str:
        """What its torch is for, or else most of its runtimes are."""
        return self.torch_build or accelerator_among(self.by_name) or "cpu"

    @property
    def python_name(self) -> str:
        """The Python as a target's `python` spells it: `3.12` or `3.14t`."""
        return "{}.{}".format(*self.version_info) + "t" * self.is_free_threaded

    def is_python_of(self, platform: Platform) -> bool:
        """Whether it is the platform's minor version of Python, in the same build."""
        return self.python_name.replace(".", "") == platform.abi

    @property
    def torch_build(self) -> str | None:
        """The accelerator that the installed torch is for, if that can be told."""
        if "torch" not in self.versions:
            return None
        needs = self.needs_of("torch") & self.versions.keys()
        return torch_build(self.versions["torch"], needs, self.torch_version_file)

    def closure(self, names: Iterable[str]) -> set[str]:
        """The named packages that are installed, and all the installed ones that they need."""
        found: set[str] = set()
        pending = list(names)
        while pending:
            name = pending.pop()
            if name in self.versions and name not in found:
                found.add(name)
                pending += self.needs_of(name)
        return found


def python_in(folder: Path) -> Path:
    """The interpreter of the virtual environment in a folder."""
    return folder / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")


def isolated_environment(pass_env: Collection[str] = ()) -> dict[str, str]:
    """Our variables, without credentials or a way for our packages to reach another Python."""
    leaks = ("PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "VIRTUAL_ENV")
    variables = without_credential_variables(pass_env)
    return {name: value for name, value in variables.items() if name not in leaks}


def inspect(path: Path, variables: Mapping[str, str] | None = None) -> Interpreter:
    """Ask an interpreter for its version and its packages, importing none of them.

    It runs in isolation, unless it is given the `variables` that its user has.
    """
    command = [str(path), "-B", *(["-I"] if variables is None else []), "-c", _QUESTION]
    done = process.run(command, env={**isolated_environment(), **(variables or {})}, timeout=120)
    try:
        answer = json.loads(done.stdout.splitlines()[-1])
        listed = answer["packages"]
    except (ValueError, LookupError, TypeError):
        last_words = "".join(f": {line}" for line in done.stderr.strip().splitlines()[-1:])
        message = f"{path} is not a working Python: it {done.ending}{last_words}"
        raise InputError(message, hint="it has to be Python 3.8 or newer") from None
    packages = [
        Metadata(canonicalize_name(name), version, Path(info), needs, url, [*map(Path, folders)])
        for name, version, info, needs, url, folders in listed
        if not Path(info).name.startswith("~")  # what pip was removing when it was interrupted
    ]
    return Interpreter(
        path,
        Path(answer["prefix"]),
        tuple(answer["python"]),
        packages,
        answer["torch"],
        answer["free_threaded"],
        [*map(Path, answer["path"])],
        [Path(each) for each in answer["path"] if each in answer["sites"]],
        Path(answer["own_site"]),
        next(map(Path, answer["user_site"]), None),
        answer["is_managed"],
    )
