"""The uv.lock back end: uv rewrites the lock itself, in a copy of the project's folder."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from uv import find_uv_bin

from lockmatrix.errors import InputError, LockmatrixError
from lockmatrix.index.errors import UnreachableError
from lockmatrix.index.settings import Settings
from lockmatrix.model.project import UV_LOCK, Target
from lockmatrix.resolvers.protocol import Answers, BuildError, ConflictError
from lockmatrix.resolvers.uv_runner import Failure, UvError, builds_shown, error_of
from lockmatrix.system import process
from lockmatrix.system.files import Files, read_text
from lockmatrix.system.progress import Progress
from lockmatrix.system.redaction import redact_foreign
from lockmatrix.system.staging import staging

#: These would point uv at the real project, or keep it from writing.
_NOT_PASSED_ON = ("UV_PROJECT", "UV_WORKING_DIR", "UV_WORKING_DIRECTORY", "UV_LOCKED", "UV_FROZEN")
_STEPS_UP = re.compile(r"""["']((?:\.\./?)+)""")
_BAD_PROJECT = re.compile(
    r"Failed to parse|pyproject\.toml|uv\.toml|[Ww]orkspace member|Required uv version|is unmanaged"
)


class UvProjects:
    """Runs `uv lock` under the project's and the user's own settings, as the team would."""

    def __init__(self, settings: Settings, progress: Progress) -> None:
        self._settings = settings
        self._progress = progress
        self._answers: Answers[str] = Answers()

    def relock(self, files: Files, target: Target, upgrades: Collection[str]) -> str:
        """The new text of a target's uv.lock. Raises ResolutionError.

        Each of `upgrades` frees a package from its pins, and may bound it, as in `numpy<3`.
        The lock keeps no record of them, so it passes `uv lock --check`.
        """
        assert target.output is not None
        old = files.text(target.output)
        question = target.output, old, frozenset(upgrades)
        ordered = sorted(set(upgrades))
        return self._answers.to(question, lambda: self._relock(files, target, old, ordered))

    def _relock(self, files: Files, target: Target, old: str | None, upgrades: list[str]) -> str:
        with _linked_copy(files, target, old or "") as folder:
            if old is not None:
                (folder / UV_LOCK).write_text(old, encoding="utf-8", newline="\n")
            if upgrades:
                self._uv_lock(folder, target, *(f"--upgrade-package={each}" for each in upgrades))
            # With no bound of ours, this leaves the lock as the team's own `uv lock` would.
            self._uv_lock(folder, target)
            return read_text(folder, UV_LOCK)

    def _uv_lock(self, folder: Path, target: Target, *arguments: str) -> None:
        env = self._settings.child_environment()
        for name, value in os.environ.items():
            if name.startswith("UV_") and name not in _NOT_PASSED_ON:
                env[name] = value
        env |= {"UV_CACHE_DIR": str(self._settings.uv_cache), "UV_NO_WRAP": "1"}
        if config := env.get("UV_CONFIG_FILE"):
            env["UV_CONFIG_FILE"] = str(Path(config).absolute())
        command = [find_uv_bin(), "lock", "--color", "never", *arguments]
        forbidden = self._settings.no_build  # pip's settings count too
        if forbidden is True:
            env["UV_NO_BUILD"] = "1"
        elif forbidden:
            env["UV_NO_BUILD_PACKAGE"] = " ".join(forbidden)
        with builds_shown(self._progress) as watch:
            done = process.run(command, cwd=folder, env=env, watch=watch)
        if done.returncode or done.stopped:
            raise _meaning_of(done, target)


def _meaning_of(done: process.Completed, target: Target) -> LockmatrixError:
    error = error_of(done)
    if isinstance(error, UvError):
        if error.failure is Failure.CONFLICT:
            return ConflictError(str(error))
        if error.failure is Failure.BUILD and not _BAD_PROJECT.search(str(error).split("\n\n")[0]):
            return BuildError(error.package_built(()), target, str(error))
        if error.failure is Failure.BAD_FILE:
            return UnreachableError(f"a file for {target.output} is damaged: {error}")
    elif isinstance(error, UnreachableError) or not _BAD_PROJECT.search(done.stderr):
        assert isinstance(error, LockmatrixError)
        return error
    account = redact_foreign(done.stderr.partition("error: ")[2].strip())
    return InputError(f"uv cannot write {target.output}: {account}", hint="mend what it names")


@contextmanager
def _linked_copy(files: Files, target: Target, old: str) -> Iterator[Path]:
    """A private twin of the lock's folder, in which all else is a link to the real thing.

    The folders above it are there too, as far up as a path in the project leads.
    """
    real = (files.root / target.lock_folder).resolve()
    above = list(real.parents)[: _height(files, target, old, real)]
    with staging({}) as private:
        twin = private / "tree"
        try:
            for folder, own in zip(
                [*reversed(above), real], _names_below(above, real), strict=True
            ):
                twin.mkdir()
                for entry in folder.iterdir():
                    if entry.name != own:
                        (twin / entry.name).symlink_to(entry, entry.is_dir())
                twin /= own
        except OSError as error:
            raise InputError(
                f"cannot stage {target.output}: {error}",
                hint="on Windows, turn on Developer Mode, which allows symbolic links",
            ) from error
        yield twin.parent


def _names_below(above: list[Path], real: Path) -> list[str]:
    """For each folder from the top down, its one entry that is not a link."""
    return [*(folder.name for folder in [*reversed(above), real][1:]), UV_LOCK]


def _height(files: Files, target: Target, old: str, real: Path) -> int:
    """How many folders above the lock uv may look: for a path, or for a version from git."""
    projects = {target.pyproject, *target.inputs}
    texts = [old, *(files.text(file) or "" for file in projects)]
    heights = [steps.count("..") for text in texts for steps in _STEPS_UP.findall(text)]
    for height, folder in enumerate([real, *real.parents]):
        if (folder / ".git").exists():
            heights.append(height)
            break
    return max([target.lock_folder.count("/") + bool(target.lock_folder), *heights])
