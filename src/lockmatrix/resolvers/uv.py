"""The uv back end."""

import re
import sys
import threading
from contextlib import suppress
from dataclasses import replace

from lockmatrix.errors import InputError, LockmatrixError
from lockmatrix.formats.checksums import digest
from lockmatrix.index.catalog import Catalog
from lockmatrix.index.errors import UnreachableError
from lockmatrix.index.settings import Settings
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Target
from lockmatrix.resolvers.builds import build_constraints_text, uv_build_settings
from lockmatrix.resolvers.protocol import BuildError, ConflictError, Request, seed_text
from lockmatrix.resolvers.uv_runner import (
    Failure,
    UvError,
    index_settings,
    missing_packages,
    routing_project,
    run_uv,
    warn_of_unknown_extras,
)
from lockmatrix.system.files import write_to_cache
from lockmatrix.system.progress import Progress

_KEEP_FOR_A_YEAR = {"cache-control": {"api": "max-age=31536000", "files": "max-age=31536000"}}


class UvResolver:
    """Trusts cached index pages for the pins that stay, and fetches anew for all others.

    The pages go in a cache of our own, so that the user's uv never sees them.
    """

    def __init__(self, settings: Settings, progress: Progress) -> None:
        self._settings = settings
        self._progress = progress
        self._fresh: set[tuple[object, str]] = set()
        self._one_at_a_time = threading.Lock()
        self._has_pages = False
        #: The requests that ran with `--refresh`, and their answers.
        self._refreshed: dict[tuple[Target, Catalog], tuple[Request, list[Pin]]] = {}

    def resolve(self, request: Request) -> list[Pin]:
        """Compile the request. Where the cache lacks the project's pages, the first runs alone."""
        filled = self._settings.cache / "filled" / digest(request.root)
        with self._one_at_a_time:
            if not (self._has_pages or (request.kept and filled.exists())):
                self._has_pages = True
                pins = self._resolve(request, refresh_all=not request.kept)
                write_to_cache(filled, b"")
                return pins
            self._fill_cache(request)
            self._refresh_what_must_move(request)
        return self._resolve(request, refresh_all=False)

    def _fill_cache(self, request: Request) -> None:
        """Fetch at once what a `--refresh` left unkept. A run would go one level after another."""
        if earlier := self._refreshed.pop((request.target, request.catalog), None):
            asked, pins = earlier
            known = [
                pin.as_demand() for pin in pins if pin.version and pin.name not in asked.routes
            ]
            with suppress(ConflictError, BuildError):
                self._compile(replace(asked, demands=(*asked.demands, *known)), [])

    def _refresh_what_must_move(self, request: Request) -> None:
        """Fetch anew the pages of the pins that a demand rules out, to spare a second full run."""
        kept = {pin.name: pin.version for pin in request.preferred}
        moving = {
            demand.name
            for demand in request.demands
            if not demand.allows(kept.get(demand.name))
            and _page(request, demand.name) not in self._fresh
        }
        if not moving or self._settings.offline:
            return
        demands = [replace(d, role="requirement") for d in request.demands if d.name in moving]
        target = replace(request.target, no_deps=True)
        alone = replace(request, target=target, demands=tuple(demands), preferred=())
        with suppress(ConflictError, BuildError):  # the full run says so better
            pins = self._compile(alone, [f"--refresh-package={name}" for name in sorted(moving)])
            # uv does not look at a package that the target excludes.
            self._fresh.update(_page(request, pin.name) for pin in pins if pin.name in moving)

    def _resolve(self, request: Request, *, refresh_all: bool) -> list[Pin]:
        """Resolve, fetch anew the pages that decided the answer, and repeat until none is old."""
        # With `--refresh`, uv would fetch each page once more for the next question.
        refresh = ["--refresh"] if refresh_all and (self._settings.cache / "uv").exists() else []
        due: set[str] = set()
        while True:
            conflict, pins = None, []
            try:
                pins = self._compile(request, [] if self._settings.offline else refresh)
                decisive = {pin.name for pin in pins if (pin.name, pin.release) not in request.kept}
            except ConflictError as error:
                conflict, decisive = error, error.words
            self._fresh.update(_page(request, name) for name in (decisive if refresh_all else due))
            due = {name for name in decisive if _page(request, name) not in self._fresh}
            if due:
                refresh = [f"--refresh-package={name}" for name in sorted(due)]
            elif conflict:
                request.confirm_missing(missing_packages(str(conflict)))
                raise conflict
            else:
                if refresh == ["--refresh"] and not self._settings.offline:
                    self._refreshed[request.target, request.catalog] = request, pins
                return pins

    def _compile(self, request: Request, refresh: list[str]) -> list[Pin]:
        target, catalog, platform = request.target, request.catalog, request.target.platform
        # uv ignores `--refresh` for an index whose caching is overridden.
        caching = {} if refresh else _KEEP_FOR_A_YEAR
        files = {
            "requirements.in": request.text_of("requirement", for_uv=True),
            "constraints.txt": request.text_of("constraint", for_uv=True),
            "overrides.txt": request.text_of("override", for_uv=True),
            "excludes.txt": "".join(f"{name}\n" for name in request.excluded),
            "build.txt": build_constraints_text(request.builds, request.root),
            "lock.txt": seed_text(request.preferred),
        }
        arguments = [
            *("pip", "compile", "requirements.in", "--output-file", "lock.txt", "--no-header"),
            *("--constraints", "constraints.txt", "--overrides", "overrides.txt"),
            *("--excludes", "excludes.txt", "--python-version", platform.python_version),
            # uv takes a free-threaded Python's wheels only if it runs on one.
            *("--python", platform.python if platform.is_free_threaded else sys.executable),
            *("--python-platform", platform.name, "--build-constraints", "build.txt", *refresh),
        ]
        if target.no_deps:
            arguments.append("--no-deps")
        if ("--pre", "") in request.options:
            arguments.append("--prerelease=allow")
        if request.routes:
            files["pyproject.toml"] = routing_project(self._settings, request.routes, **caching)
            arguments.append("pyproject.toml")
        config = index_settings(self._settings, catalog.default, catalog.extras, **caching)
        # An override takes the place of a requirement along with its route.
        overridden = request.routed & {d.name for d in request.demands if d.role == "override"}
        if overridden and catalog.torch:
            config["find-links"] += map(catalog.torch.page_of, sorted(overridden))
            files["constraints.txt"] += request.others_ruled_out(overridden)
        config["index-strategy"] = target.index_strategy
        config |= {**target.uv_settings, **uv_build_settings(request.builds), **request.uv_keys}
        config["cache-dir"] = str(self._settings.cache / "uv")
        env = {"MACOSX_DEPLOYMENT_TARGET": target.platform.macos}
        try:
            done = run_uv(
                self._settings, arguments, files, config, env, self._progress, request.gate
            )
        except UvError as error:
            raise _meaning_of(error, request) from None
        warn_of_unknown_extras(done.stderr)
        return request.pins_in(done.stdout, "uv")


def _page(request: Request, name: str) -> tuple[object, str]:
    """Stands for the package's page on the indexes that the request takes it from."""
    return request.routes.get(name, request.catalog.indexes), name


def _meaning_of(error: UvError, request: Request) -> LockmatrixError:
    target = request.target
    match error.failure:
        case Failure.CONFLICT:
            return ConflictError(str(error).replace("lockmatrix-routing depends on", "you require"))
        case Failure.BUILD:
            return BuildError(error.package_built(request.local_packages), target, str(error))
        case Failure.UNKNOWN_PLATFORM:
            return InputError(
                f"targets.{target.name}.platform: uv does not know `{target.platform.name}`",
                hint="name the nearest older one that it knows, such as manylinux_2_28",
            )
        case Failure.BAD_REQUIREMENT:
            demand = request.demand_behind(str(error))
            place = f"{demand.location}: " if demand and demand.location else ""
            cause = re.sub(r" in `\w+\.\w+` at line \d+", "", str(error))  # a file of our own
            return InputError(f"{place}uv cannot lock target `{target.name}`: {cause}")
        case Failure.BAD_FILE:
            return UnreachableError(f"a file for target `{target.name}` is damaged: {error}")
