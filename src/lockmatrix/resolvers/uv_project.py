"""The uv.lock back end: uv rewrites the lock itself, in a copy of the project's folder."""

import os
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from lockmatrix.errors import InputError, LockmatrixError, UnavailableError
from lockmatrix.formats.builds import read_builds
from lockmatrix.formats.toml import parse_toml, toml_text
from lockmatrix.formats.uv_config import (
    Layer,
    declared_indexes,
    layer_in,
    merged,
    nearest_layers,
    uv_project_indexes,
)
from lockmatrix.formats.uv_lock import without_young_files
from lockmatrix.index.errors import UnreachableError
from lockmatrix.index.settings import Settings
from lockmatrix.model.project import UV_LOCK, Target
from lockmatrix.model.sources import contains_url
from lockmatrix.model.vendors import pytorch_index_in
from lockmatrix.resolvers.build_gate import BuildGate
from lockmatrix.resolvers.project_uv import NOT_PASSED_ON, run_project_uv
from lockmatrix.resolvers.protocol import Answers, BuildError, ConflictError, Limits
from lockmatrix.resolvers.uv_runner import (
    Failure,
    UvError,
    builds_shown,
    error_of,
    warn_of_unknown_extras,
)
from lockmatrix.stack.wording import some
from lockmatrix.system import process
from lockmatrix.system.credentials import is_credential
from lockmatrix.system.files import Files, read_text
from lockmatrix.system.progress import Progress
from lockmatrix.system.redaction import redact_foreign, without_login
from lockmatrix.system.staging import staging

_STEPS_UP = re.compile(r"""["']((?:\.\./?)+)""")
_BAD_PROJECT = re.compile(
    r"Failed to parse|pyproject\.toml|uv\.toml|[Ww]orkspace member|is unmanaged"
)


class _RebuildError(UnavailableError):
    """uv has lost a build that it made under the cooldown."""


class UvProjects:
    """Runs `uv lock` under the project's and the user's own settings, as the team would."""

    def __init__(self, settings: Settings, progress: Progress) -> None:
        self._settings = settings
        self._progress = progress
        self._answers: Answers[str] = Answers()

    def relock(
        self,
        files: Files,
        target: Target,
        upgrades: Collection[str],
        limits: Limits,
        gate: BuildGate | None,
        seed: str | None = None,
    ) -> str:
        """The new text of a target's uv.lock. Raises ResolutionError.

        Each of `upgrades` frees a package from its pins, and may bound it, as in `numpy<3`.
        The lock keeps no record of them or of the limits, so it passes `uv lock --check`.
        A `seed` takes the place of the old text, and has only the releases to prefer.
        """
        old = seed or files.text(target.output or "")
        if seed:  # with any upgrade, uv resolves and does not take it for a whole lock
            upgrades = [*upgrades, "lockmatrix-merge"]
        question = target.output, old, frozenset(upgrades), repr(limits)
        arguments = [f"--upgrade-package={each}" for each in sorted(set(upgrades))]

        def ask() -> str:
            with _linked_copy(files, target, old or "") as folder:
                if old is not None:
                    (folder / UV_LOCK).write_text(old, encoding="utf-8", newline="\n")
                run = partial(self._uv_lock, files, folder, target)
                if limits.keys:
                    _run_within(limits, run, arguments, gate)
                    cutoff = datetime.fromisoformat(limits.keys["exclude-newer"])
                    return without_young_files(read_text(folder, UV_LOCK), old or "", cutoff)
                if arguments:
                    run({}, arguments, gate)
                # With no bound of ours, this leaves the lock as the team's own `uv lock` would.
                run({}, [], gate)
                return read_text(folder, UV_LOCK)

        try:
            return self._answers.to(question, ask)
        except _RebuildError:  # it has now fetched all that it needs to finish offline
            return self._answers.to(question, ask)

    def _uv_lock(
        self,
        files: Files,
        folder: Path,
        target: Target,
        keys: dict[str, Any],
        arguments: list[str],
        gate: BuildGate | None,
    ) -> None:
        # Builds inherit uv's variables, so it gets its logins in the copy's own settings.
        keys = {**keys, "index": self._logins(target)}
        transport = self._settings.proxy_logins
        uv_toml = posixpath.join(target.lock_folder, "uv.toml")
        if files.exists(uv_toml):
            _write_with(files, uv_toml, folder, transport)
        else:
            keys |= transport
            layers = nearest_layers(files.root, files.root / target.lock_folder)
            if any(keys.values()) and layers and layers[0].file != target.pyproject:
                # The copy's new `[tool.uv]` hides these, in a folder above.
                keys = merged([Layer(keys, folder), layers[0]], for_pip=False)
                keys.pop("workspace", None)
        _write_with(files, target.pyproject, folder, keys)
        env, for_builds = self._variables(), read_builds(files.root, target).variables
        with builds_shown(self._progress) as watch:
            run = partial(run_project_uv, ["lock", *arguments], folder, watch=watch)
            done = gate.run(run, env, self._settings.uv_cache, for_builds) if gate else run(env=env)
        if done.returncode or done.stopped:
            raise _meaning_of(done, target)
        warn_of_unknown_extras(done.stderr)

    def _logins(self, target: Target) -> list[dict[str, Any]]:
        """An index that no package uses for each login, which uv then has for that URL."""
        settings = self._settings
        own = layer_in(settings.root, settings.root / target.lock_folder, "pyproject.toml")
        declared = [*uv_project_indexes(settings.root, target.lock_folder), *settings.indexes]
        urls = []
        for each in (*declared, *declared_indexes([own] if own else [])):
            if each.layer.tool == "uv" and not pytorch_index_in(each.entry["url"]):
                urls.append(settings.with_password(settings.index_of(each).url))
        return [
            {"name": f"lockmatrix-login-{number}", "url": url, "explicit": True}
            for number, url in enumerate(dict.fromkeys(urls))
            if without_login(url) != url
        ]

    def _variables(self) -> dict[str, str]:
        settings = self._settings
        env = settings.child_environment()
        for name, value in os.environ.items():
            if not name.startswith("UV_") or name in NOT_PASSED_ON:
                continue
            if contains_url(value):
                env[name] = without_login(value)
            elif not is_credential(name, value):
                env[name] = value
        env["UV_NO_CACHE"] = "0"  # then our cache is a temporary one, which the runs must share
        env |= {"UV_CACHE_DIR": str(settings.uv_cache), "UV_NO_WRAP": "1"}
        if config := env.get("UV_CONFIG_FILE"):
            env["UV_CONFIG_FILE"] = str(Path(config).absolute())
        forbidden = settings.no_build  # pip's settings count too
        if forbidden is True:
            env["UV_NO_BUILD"] = "1"
        elif forbidden:
            env["UV_NO_BUILD_PACKAGE"] = " ".join(forbidden)
        return env


def _run_within(
    limits: Limits, run: Callable[..., None], arguments: list[str], gate: BuildGate | None
) -> None:
    """Lock under the limits, and then without them and with no build, which leaves no trace."""
    arguments = [*arguments, f"--exclude-newer={limits.keys['exclude-newer']}"]
    for name, limit in limits.keys["exclude-newer-package"].items():
        arguments.append(f"--exclude-newer-package={name}={limit or 'false'}")
    # Otherwise the edit to pyproject.toml would have the project's own metadata built again.
    same_builds = {"cache-keys": [{"env": "LOCKMATRIX_UNSET"}]}
    bounds = {
        "constraint-dependencies": list(map(str, limits.constraints)),
        "build-constraint-dependencies": list(map(str, limits.build_constraints)),
    }
    run({**bounds, **same_builds}, arguments, gate)

    def refuse(names: Collection[str]) -> None:
        raise _RebuildError(
            f"uv would repeat a build that involves {some(list(names))}, outside the cooldown",
            hint="use an index that lets its files be cached, or a release that has a wheel",
        )

    try:
        run(same_builds, ["--offline"], BuildGate(refuse))
    except LockmatrixError:  # an index may forbid the caching of its pages
        run(same_builds, [], BuildGate(refuse))


def _write_with(files: Files, file: str, folder: Path, keys: Mapping[str, Any]) -> None:
    """Put a file of the project in its copy, with further settings for uv."""
    text = files.text(file) or ""
    path = folder / posixpath.basename(file)
    if any(keys.values()):
        document = deepcopy(parse_toml(text, file))
        is_pyproject = path.name == "pyproject.toml"
        table = document.setdefault("tool", {}).setdefault("uv", {}) if is_pyproject else document
        for key, value in keys.items():
            if value:
                adds_up = isinstance(value, list) and key != "cache-keys"
                table[key] = [*table.get(key, ()), *value] if adds_up else value
        text = toml_text(document)
    elif path.is_symlink() or not text:
        return
    path.unlink(missing_ok=True)  # or the link would be written through
    path.write_text(text, encoding="utf-8")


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
    folders = [*reversed(above), real]
    # For each folder from the top down, its one entry that is not a link.
    unlinked = [*(folder.name for folder in folders[1:]), UV_LOCK]
    with staging({}) as private:
        twin = private / "tree"
        try:
            for folder, own in zip(folders, unlinked, strict=True):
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
