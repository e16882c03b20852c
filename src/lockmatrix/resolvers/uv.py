"""The uv back end."""

import sys
import threading
from collections.abc import Iterable
from typing import Any

from lockmatrix.errors import InputError
from lockmatrix.formats.pip_lock import parse_pip_lock
from lockmatrix.formats.toml import toml_text
from lockmatrix.index.settings import Settings
from lockmatrix.model.locks import Pin
from lockmatrix.resolvers.protocol import ConflictError, Request, seed_text
from lockmatrix.resolvers.uv_runner import error_text, index_settings, run_uv
from lockmatrix.system.staging import staging

_KEEP_FOR_A_YEAR = {"cache-control": {"api": "max-age=31536000", "files": "max-age=31536000"}}


class UvResolver:
    """Trusts cached index pages for the pins that stay, and fetches anew for all others.

    The pages go in a cache of our own, so that the user's uv never sees them.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._fresh: set[tuple[object, str]] = set()
        self._first_run = threading.Lock()
        self._has_run = False

    def resolve(self, request: Request) -> list[Pin]:
        # Targets share most of their pages, so one fills the cache while the others wait.
        with self._first_run:
            if not self._has_run:
                self._has_run = True
                return self._resolve(request, refresh_all=not request.kept)
        return self._resolve(request, refresh_all=False)

    def _resolve(self, request: Request, *, refresh_all: bool) -> list[Pin]:
        refresh = ["--refresh"] if refresh_all else []
        due: set[str] = set()
        while True:
            conflict, pins = None, []
            try:
                pins = self._compile(request, [] if self._settings.offline else refresh)
                decisive = {pin.name for pin in pins if (pin.name, pin.release) not in request.kept}
            except ConflictError as error:
                conflict, decisive = error, error.words
            self._fresh.update(self._pages(request, decisive if refresh_all else due).values())
            due = {
                n for n, page in self._pages(request, decisive).items() if page not in self._fresh
            }
            if not due and conflict:
                raise conflict
            if not due:
                return pins
            refresh = [f"--refresh-package={name}" for name in sorted(due)]

    @staticmethod
    def _pages(request: Request, names: Iterable[str]) -> dict[str, tuple[object, str]]:
        catalog = request.catalog
        return {n: (catalog.torch if n in request.routed else catalog.indexes, n) for n in names}

    def _compile(self, request: Request, refresh: list[str]) -> list[Pin]:
        target, catalog = request.target, request.catalog
        # uv ignores `--refresh` for an index whose caching is overridden.
        caching = {} if refresh else _KEEP_FOR_A_YEAR
        files = {
            "requirements.in": request.text_of("requirement"),
            "constraints.txt": request.text_of("constraint"),
            "overrides.txt": request.text_of("override"),
            "excludes.txt": "".join(f"{name}\n" for name in request.excluded),
            "lock.txt": seed_text(request.preferred),
        }
        arguments = [
            *("pip", "compile", "requirements.in", "--output-file", "lock.txt", "--no-header"),
            *("--constraints", "constraints.txt", "--overrides", "overrides.txt"),
            *("--excludes", "excludes.txt", "--index-strategy", target.index_strategy),
            *("--python", sys.executable, "--python-version", target.platform.python),
            *("--python-platform", target.platform.name, *refresh),
            *["--no-deps"] * target.no_deps,
            *["--prerelease=allow"] * (("--pre", "") in request.options),
        ]
        if request.routed:
            files["pyproject.toml"] = _routing_project(request, caching)
            arguments.append("pyproject.toml")
        config = index_settings(catalog.default, catalog.extras, **caching) | {
            "cache-dir": str(self._settings.cache / "uv"),
            "allow-insecure-host": [v for name, v in request.options if name == "--trusted-host"],
        }
        with staging(files) as folder:
            env = {"MACOSX_DEPLOYMENT_TARGET": target.platform.macos}
            done = run_uv(self._settings, arguments, folder, config, env)
        if done.returncode == 1:
            account = error_text(done).replace("lockmatrix-routing depends on", "you require")
            raise ConflictError(account)
        if done.returncode and "for '--python-platform" in done.stderr:
            raise InputError(
                f"targets.{target.name}.platform: uv does not know `{target.platform.name}`",
                hint="name the nearest older one that it knows, such as manylinux_2_28",
            )
        if done.returncode:
            raise InputError(f"uv cannot lock target `{target.name}`: {error_text(done)}")
        return list(parse_pip_lock(done.stdout, "uv's output", target, request.root).pins)


def _routing_project(request: Request, caching: dict[str, Any]) -> str:
    """uv routes single packages only for the direct dependencies of a project given as input."""
    index = request.catalog.torch
    assert index is not None
    entry = {"name": "torch", "url": index.url, "explicit": True, **caching}
    entry |= {"format": "flat"} if index.flat else {"ignore-error-codes": [403]}
    names = sorted(request.routed)
    sources = {name: {"index": "torch"} for name in names}
    return toml_text(
        {
            "project": {"name": "lockmatrix-routing", "version": "0", "dependencies": names},
            "tool": {"uv": {"workspace": {"members": []}, "sources": sources, "index": [entry]}},
        }
    )
