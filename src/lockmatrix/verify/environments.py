"""Build an environment: create it, and have uv make it hold what was decided."""

import shutil
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lockmatrix.errors import InputError, InstallError, UnavailableError
from lockmatrix.formats.pip_lock import pin_line
from lockmatrix.formats.uv_config import settings_of_view
from lockmatrix.index.catalog import Catalog
from lockmatrix.index.settings import Index
from lockmatrix.locking.hashing import source_with_login
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Target
from lockmatrix.model.sources import is_on_disk
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY
from lockmatrix.resolvers.protocol import BuildError
from lockmatrix.resolvers.session import Session
from lockmatrix.resolvers.uv_runner import (
    Failure,
    UvError,
    index_settings,
    missing_packages,
    run_uv,
)
from lockmatrix.system.addresses import fetchable
from lockmatrix.system.mutex import MUTEX_FILE
from lockmatrix.verify.contents import Contents
from lockmatrix.verify.fresh_builds import fresh_builds
from lockmatrix.verify.interpreter import Interpreter, inspect, python_in
from lockmatrix.verify.local_sources import local_folders
from lockmatrix.verify.records import Installed, scan_installed


def create_environment(session: Session, target: Target, folder: Path) -> Interpreter:
    """Create an environment in an empty folder, or check the Python of the one that is there."""
    python = target.platform.python
    if not python_in(folder).exists():
        if any(path.name != MUTEX_FILE for path in folder.iterdir()):
            raise not_an_environment(folder)
        arguments = ["venv", "--no-project", "--allow-existing", "--python", python, str(folder)]
        try:
            run_uv(session.settings, arguments)
        except (UvError, UnavailableError) as error:
            raise UnavailableError(
                f"no Python {python} for target `{target.name}`: {error}",
                hint=f"put one on PATH, or run `uv python install {python}`",
            ) from error
    interpreter = inspect(python_in(folder))
    if not interpreter.is_python_of(target.platform):
        raise InputError(
            f"{folder} has Python {interpreter.python_name}, and target "
            f"`{target.name}` is locked for {python}",
            hint="name a folder that does not exist yet, and it will be created",
        )
    return interpreter


def not_an_environment(folder: Path) -> InputError:
    """The error for a path that holds something else."""
    return InputError(f"{folder} exists and is not an environment", hint="name another folder")


def clear_environment(folder: Path) -> None:
    """Empty the folder. It stays, since it is the environment's mutex."""
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name != MUTEX_FILE:
            path.unlink()


@dataclass(frozen=True)
class Installer:
    """Installs into one environment, from the indexes that a target was locked against."""

    session: Session
    state: TargetState
    contents: Contents
    folder: Path

    def fill(
        self, present: Collection[str], changed: Collection[str], *, exact: bool = True
    ) -> Installed:
        """Install the contents, and with `exact` remove all else among the packages `present`.

        uv keeps a package whose version fits, so those that have `changed` are installed anew.
        So is any that lacks a file, as happens when a package that shared the file is removed.
        """
        pins = self.contents.pins
        extra = set(present) - {"pip", *self.contents.untouched, *(pin.name for pin in pins)}
        try:
            if extra and exact:
                self._uv(["uninstall", *sorted(extra)])
            self._install([pin for pin in pins if pin.name in changed], anew=True)
            self._install([pin for pin in pins if pin.name not in changed], anew=False)
            installed = scan_installed(self.folder)
            if damaged := [pin for pin in pins if pin.name in installed.damaged]:
                self._install(damaged, anew=True)
                installed = scan_installed(self.folder)
        except UvError as error:
            raise self._meaning_of(error) from None
        return installed

    def _install(self, pins: Sequence[Pin], *, anew: bool) -> None:
        """Install each pin from its own indexes alone, which is how it was locked."""
        if not pins:
            return
        catalog = self._catalog
        by_index: dict[Index | None, list[Pin]] = defaultdict(list, {None: []})
        for pin in pins:
            by_index[self._only_index_of(pin)].append(pin)
        for index, served in by_index.items():
            if index is None:
                indexes = index_settings(catalog.default, catalog.extras)
            else:
                indexes = index_settings(None, [index]) if index.flat else index_settings(index, [])
            self._install_from(indexes, served, anew=anew)

    def _only_index_of(self, pin: Pin) -> Index | None:
        """The index that the lock names for a pin, or the torch index if that serves it.

        `torch.packages` come from the target's own, wherever the torch beside them is from.
        """
        if pin.index:
            return self._catalog.index_at(pin.index)
        if not pin.from_torch_index:
            return None
        is_listed = pin.name in self.state.target.torch.packages and pin.name not in TORCH_FAMILY
        return self._catalog.torch if is_listed else self.contents.torch_index

    def _install_from(self, indexes: dict[str, Any], pins: Sequence[Pin], *, anew: bool) -> None:
        if not pins:
            return
        lines = [pin_line(self._fetchable(pin), for_uv=True) for pin in pins]
        for option, value in self.state.inputs.options:
            if option.endswith("-binary"):
                lines.append(f"{option} {value}")
        arguments = ["install", "--no-deps", "-r", "lock.txt"]
        arguments += ["--index-strategy", self.state.target.index_strategy]
        if anew:
            arguments.append("--reinstall")  # which also passes over uv's cached builds and pages
        indexes = indexes | settings_of_view(self.session.root, self.state.target)
        files = {"lock.txt": "\n".join(lines)}
        try:
            self._uv(arguments, files, indexes)
        except UvError as error:
            # uv may have gone by a page or a file that it cached before the lock was made.
            may_be_cached = error.failure in (Failure.CONFLICT, Failure.BAD_FILE)
            if anew or not may_be_cached or self.session.settings.offline:
                raise
            self._uv([*arguments, "--refresh"], files, indexes)

    def _fetchable(self, pin: Pin) -> Pin:
        if pin.source is None:
            return pin
        return replace(pin, source=fetchable(source_with_login(self.state, pin), self.session.root))

    def _uv(
        self, arguments: list[str], files: Mapping[str, str] = {}, config: Mapping[str, Any] = {}
    ) -> None:
        command = ["pip", *arguments, "--python", str(python_in(self.folder))]
        with fresh_builds(local_folders(self.contents.pins, self.session.root).values()) as env:
            run_uv(self.session.settings, command, files, config, env)

    def _meaning_of(self, error: UvError) -> InstallError:
        target, pins = self.state.target, self.contents.pins
        if error.failure is Failure.BUILD:
            local = [str(pin) for pin in pins if is_on_disk(pin.source)]
            failure = BuildError(error.package_built(local), target, str(error))
            return InstallError(str(failure), hint=failure.hint)
        # uv takes an empty answer or a login page for a missing release. Our client raises.
        for pin in pins:
            if pin.name in missing_packages(str(error)):
                replace(self._catalog, torch=self._only_index_of(pin)).artifacts_of(pin)
        return InstallError(
            f"cannot install target `{target.name}`: {error}",
            hint="`lockmatrix check --online` finds wrong hashes and missing files",
        )

    @property
    def _catalog(self) -> Catalog:
        return self.session.catalog(self.state.target, self.state.inputs.options)
