"""Put a target's settings for builds to uv, and give a build that fails what it lacked."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.version import Version

from lockmatrix.errors import InputError
from lockmatrix.formats.builds import packages_in_option
from lockmatrix.model.builds import Builds, ExtraDependency, is_among
from lockmatrix.model.locks import Pin
from lockmatrix.model.requirements import Demand, Options
from lockmatrix.model.vendors import TORCH_FAMILY
from lockmatrix.resolvers.protocol import BuildError, Request, Resolver
from lockmatrix.system.addresses import as_url

#: Gives the constraints for the target's own torch. Most targets never have to look for it.
OwnTorch = Callable[[], tuple[Demand, ...]]
#: Until a build has asked for torch, no torch fits, so that none is fetched from the wrong place.
_NO_TORCH = "torch<0"
_UNRESOLVED = re.compile(r"Failed to resolve requirements from|[Ii]nstalling build dependencies")


def lacks_build_dependency(output: str) -> bool:
    """Whether a build failed before it began, for want of a package."""
    return _UNRESOLVED.search(output) is not None


def lacks_torch(output: str) -> bool:
    """Whether it was for want of torch."""
    return lacks_build_dependency(output) and re.search(r"\btorch\b", output) is not None


def build_constraints_text(builds: Builds, root: Path) -> str:
    """The file of constraints for every build's own environment."""
    lines = [_NO_TORCH] if builds.torch is None else []
    for demand in (*builds.constraints, *(builds.torch or ())):
        version = f" @ {as_url(demand.source, root)}" if demand.source else demand.specifier
        hashes = "".join(f" --hash={each}" for each in demand.hashes)
        lines.append(f"{demand.name}{version}{hashes}")
    return "".join(f"{line}\n" for line in lines)


def uv_build_settings(builds: Builds, versions: Mapping[str, Version] = {}) -> dict[str, Any]:
    """The keys of a uv.toml for isolated builds. `versions` are the lock's, if it is known."""
    extras = {
        name: [_requirement_of(each, versions) for each in dependencies]
        for name, dependencies in builds.extra_dependencies.items()
    }
    settings = {
        "extra-build-dependencies": extras,
        "extra-build-variables": dict(builds.variables),
        "no-build": builds.no_build is True,
        "no-build-package": [] if isinstance(builds.no_build, bool) else list(builds.no_build),
    }
    return {key: value for key, value in settings.items() if value}


def _requirement_of(extra: ExtraDependency, versions: Mapping[str, Version]) -> str:
    requirement = Requirement(extra.requirement)
    version = versions.get(extra.name)
    if extra.matches_runtime and version and not requirement.url:
        requirement.specifier &= f"=={version}"
    return str(requirement)


def refuse_forced_builds(builds: Builds, options: Options) -> None:
    """Raise InputError if `--no-binary` asks for a forbidden build. uv would let it win."""
    forced = packages_in_option(" ".join(value for name, value in options if name == "--no-binary"))
    names = forced if isinstance(forced, tuple) else ()
    if (forced is True and builds.no_build) or any(is_among(n, builds.no_build) for n in names):
        raise InputError(
            "an input has `--no-binary` for a package that may not be built",
            hint="remove that line, or allow the build: see `no-build` in the manual",
        )


def resolve_with_builds(resolver: Resolver, own_torch: OwnTorch, request: Request) -> list[Pin]:
    """Resolve, and again when a build, made to learn a package's needs, can be helped.

    Raises BuildError for a build that nothing helps.
    """
    refuse_forced_builds(request.builds, request.options)
    while True:
        try:
            return resolver(request)
        except BuildError as error:
            builds = _helped(request, error, own_torch)
            if builds == request.builds:
                raise
            request = replace(request, builds=builds)


def _helped(request: Request, error: BuildError, own_torch: OwnTorch) -> Builds:
    builds = request.builds
    asked = {demand.name for demand in request.demands if demand.role == "requirement"}
    # The search for torch is a resolution too, and must not start another.
    if builds.torch is None and lacks_torch(str(error)) and asked != {"torch"}:
        return replace(builds, torch=own_torch())
    extras = dict(builds.extra_dependencies)
    for name in error.suspects(request.demands):
        if is_among(name, builds.no_isolation):
            surroundings = _surroundings(request, name)
            extras[name] = tuple(dict.fromkeys((*extras.get(name, ()), *surroundings)))
    return replace(builds, extra_dependencies=extras)


def _surroundings(request: Request, name: str) -> list[ExtraDependency]:
    """What a package with no isolation expects around it, though there is no environment yet.

    That is the target's other requirements, as far as they have wheels.
    """
    catalog, found = request.catalog, []
    for demand in request.demands:
        if demand.role != "requirement" or demand.name == name:
            continue
        if demand.name in TORCH_FAMILY:
            found.append(ExtraDependency(demand.name))
        elif not demand.source and any(map(catalog.fits, catalog.all_artifacts(demand.name))):
            found.append(ExtraDependency(str(demand)))
    return found
