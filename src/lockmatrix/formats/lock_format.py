"""The formats of lock, and what each one has to say for itself."""

import posixpath
import re
from abc import ABC, abstractmethod
from functools import cache
from importlib import import_module
from pathlib import Path

from packaging.specifiers import SpecifierSet

from lockmatrix.model.hints import relock
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Inputs
from lockmatrix.system.files import Files

#: By the pattern of a file's name, the module that has its `FORMAT`. It is imported when needed.
FORMATS = {
    r"uv\.lock": "lockmatrix.formats.uv_format",
    r"poetry\.lock": "lockmatrix.formats.poetry_lock",
    r"pylock(\.[^.]+)?\.toml": "lockmatrix.formats.pylock",
}
#: For a lock of any other name.
_PLAIN = "lockmatrix.formats.pip_lock"


class LockFormat(ABC):
    """A format of lock. With `parse` alone, it is one that only another tool writes."""

    is_writable = False
    #: It names the files of each release, where pip's format has options to find them by.
    lists_files = False
    #: uv writes it from a project and by the project's settings, for all of its targets at once.
    is_uv_project = False

    @abstractmethod
    def parse(self, text: str, root: Path, target: Target) -> Lock:
        """The pins that apply to the target. Raises InputError."""

    def render(self, lock: Lock, root: Path, target: Target) -> str:
        """The whole text of a lock, in a format that `is_writable`."""
        raise NotImplementedError

    def as_read_back(self, lock: Lock, root: Path, target: Target) -> Lock:
        """The lock as it will be read, if the format respells anything."""
        return lock

    def is_generated(self, text: str, lock: Lock) -> bool:
        """Whether a program wrote a text that lacks our header, so that it may be replaced."""
        return True

    def needs_hashes(self, target: Target) -> bool:
        """Whether it is written with hashes that lockmatrix has to find."""
        return False

    def all_pins(self, lock: Lock, target: Target) -> list[Pin]:
        """Every package in the file, if the lock is only a part of that."""
        return []

    def pins_in(self, text: str, root: Path, target: Target) -> list[Pin]:
        """Every package in a text, whether or not the target has it. Raises InputError."""
        return list(self.parse(text, root, target).by_name.values())

    def requires_python(self, text: str, file: str) -> SpecifierSet | None:
        """The Pythons that a lock says it is for. Raises what `parse` would report."""
        return None

    def projects_parts(self, files: Files, file: str) -> tuple[str, list[str]] | None:
        """For the lock of a whole project, its pyproject.toml and the extras to choose from."""
        return None

    def own_inputs(self, files: Files, target: Target) -> Inputs | None:
        """The target's inputs, if they are not read as requirement files."""
        return None

    def project_folder(self, target: Target) -> str:
        """The folder whose uv settings name the target's default index."""
        return ""

    def how_to_change_torch(self, target: Target) -> str:
        """How to have the target's torch come from another index."""
        if target.is_read_only:
            return f"take torch from the index for {target.accelerator}, and {relock(target)}"
        return "set the target's `torch.index`, or `torch.provided`, and lock again"

    def how_to_take(self, release: str) -> str:
        """How to have another tool lock `NAME==VERSION`."""
        return f"have it take `{release}`"

    def how_to_exclude(self, target: Target) -> str:
        """How to keep a package out of the target's lock."""
        return "have its tool leave it out" if target.is_read_only else "add it to `exclude`"

    def how_to_force(self, target: Target, demand: Demand) -> str:
        """A further way to get a version against what asks for another, as a clause."""
        return ""

    def how_to_declare(self, target: Target, url: str, *, is_flat: bool) -> str:
        """The line that makes an index the project's own, and where it goes."""
        if is_flat:
            return f"`--find-links {url}` in an input"
        return f'`extra-indexes = ["{url}"]` in the configuration'


def module_for(file: str) -> str | None:
    """The module of the format that a file's name stands for, if it stands for one."""
    name = posixpath.basename(file)
    return next((FORMATS[pattern] for pattern in FORMATS if re.fullmatch(pattern, name)), None)


@cache
def format_named(file: str) -> LockFormat:
    """The format of a lock at this path."""
    found: LockFormat = import_module(module_for(file) or _PLAIN).FORMAT
    return found


def format_of(target: Target) -> LockFormat:
    """The format of a target's lock."""
    return format_named(target.output or "")
