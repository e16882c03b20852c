"""Have uv make an environment hold what was decided."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import parse_wheel_filename

from lockmatrix.audit.wheel_choice import wheel_for
from lockmatrix.errors import InstallError
from lockmatrix.formats.builds import must_be_built
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.pip_lock import pin_line
from lockmatrix.formats.requirements import demand_from
from lockmatrix.formats.state import source_with_login
from lockmatrix.formats.uv_sources import Sources
from lockmatrix.index.catalog import Catalog
from lockmatrix.index.indexes import Index
from lockmatrix.index.machine import is_on
from lockmatrix.model.artifacts import usable_versions
from lockmatrix.model.builds import Builds, ExtraDependency, is_among
from lockmatrix.model.locks import Pin, reachable
from lockmatrix.model.origins import Strategy
from lockmatrix.model.requirements import Demand, window_of
from lockmatrix.model.sources import is_on_disk
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY
from lockmatrix.resolvers.build_gate import BuildGate
from lockmatrix.resolvers.builds import (
    build_constraints_text,
    lacks_build_dependency,
    lacks_torch,
    refuse_forced_builds,
)
from lockmatrix.resolvers.own_torch import as_build_constraint
from lockmatrix.resolvers.protocol import ALLOW_BUILDS, BuildError, Limits, ResolutionError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.resolvers.uv_runner import (
    Failure,
    UvError,
    index_settings,
    missing_packages,
    packages_named,
    routing_project,
    run_uv,
)
from lockmatrix.system.addresses import as_url, fetchable
from lockmatrix.system.files import Files
from lockmatrix.system.threads import in_parallel
from lockmatrix.verify.contents import Contents
from lockmatrix.verify.fresh_builds import fresh_builds
from lockmatrix.verify.interpreter import python_in
from lockmatrix.verify.local_sources import local_folders
from lockmatrix.verify.records import Installed, redact_direct_urls, scan_installed
from lockmatrix.verify.source_builds import SourceBuilds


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
        self._refuse_forbidden_builds()
        self._refuse_unhashed()
        extra = self.strangers_among(present)
        try:
            if extra and exact:
                self._uv(["uninstall", *sorted(extra)])
            # A build with no isolation uses what is installed, so it comes last.
            late = [pin for pin in pins if pin.name in self._builds.unisolated]
            for group in ([pin for pin in pins if pin not in late], late):
                self._install([pin for pin in group if pin.name in changed], anew=True)
                self._install([pin for pin in group if pin.name not in changed], anew=False)
            redact_direct_urls(self.folder)
            installed = scan_installed(self.folder)
            if damaged := [pin for pin in pins if pin.name in installed.damaged]:
                self._install(damaged, anew=True)
                installed = scan_installed(self.folder)
        except UvError as error:
            raise self._meaning_of(error) from None
        return installed

    def strangers_among(self, present: Collection[str]) -> set[str]:
        """Those of an environment's packages that it is not to hold."""
        return set(present) - {
            "pip",
            *self.contents.untouched,
            *(p.name for p in self.contents.pins),
        }

    def _refuse_unhashed(self) -> None:
        """Raise for a pin with no hash, if the settings want one or may mean another package."""
        state, settings = self.state, self.session.settings
        settings.warn_of_unapplied()
        unhashed = [pin for pin in state.lock.pins if not (pin.hashes or pin.is_unhashable)]
        name, is_required = settings.find("require-hashes")
        if unhashed and is_on(is_required):
            raise InstallError(
                f"{name} is on, and {state.target.output} has no hash for `{unhashed[0].name}`",
                hint="lock it with hashes",
            )
        self.session.shadows(state.target, self._catalog).refuse(unhashed)

    @cached_property
    def _gate(self) -> BuildGate | None:
        shadows = self.session.shadows(self.state.target, self._catalog, self.state.inputs.demands)
        return shadows.gate(pin.name for pin in self.contents.pins)

    @cached_property
    def _builds(self) -> SourceBuilds:
        builds, pins = self.session.builds(self.state.target), self.contents.pins
        if format_of(self.state.target).is_uv_project:
            # As for `uv sync`, a build gets the lock's torch only by `match-runtime`.
            extras, options = {}, self.state.inputs.options
            for pin in pins:
                added = builds.extra_dependencies.get(pin.name)
                if added and (must_be_built(options, pin.name) or not self._has_wheel(pin)):
                    extras[pin.name] = tuple(self._from_its_index(each, builds) for each in added)
            builds = replace(builds, extra_dependencies=extras, torch=())
        covered = [pin for pin in pins if is_among(pin.name, builds.no_isolation)]
        wheels = in_parallel(self._has_wheel, covered)
        unisolated = {pin.name for pin, has in zip(covered, wheels, strict=True) if not has}
        return SourceBuilds(builds, pins, unisolated, self._own_torch, self.contents.image_torch)

    def _from_its_index(self, extra: ExtraDependency, builds: Builds) -> ExtraDependency:
        """What a view adds to a build, by URL if the lock or the project's sources say whence."""
        target, root, wanted = self.state.target, self.session.root, Requirement(extra.requirement)
        demand = demand_from(wanted, Strategy.BUILD)
        demand = Sources(Files(root), target.pyproject).applied_to(demand, target, "")
        catalog, name = self._catalog, extra.name
        pins = [pin for pin in self.contents.pins if extra.matches_runtime and pin.name == name]
        if demand.index and not pins:
            files = catalog.installable(
                catalog.releases_beside(Pin(name, None, index=demand.index))
            )
            window = window_of(
                [demand, *(each for each in builds.constraints if each.name == name)]
            )
            versions = sorted(filter(window.contains, usable_versions(files)))
            pins = [Pin(name, version, index=demand.index) for version in versions[-1:]]
        for pin in pins:
            demand = as_build_constraint(catalog, self._fetchable(pin), self._only_index_of(pin))
        if demand.source:
            wanted.url, wanted.specifier = as_url(demand.source, root), SpecifierSet()
        return replace(extra, requirement=str(wanted))

    def _has_wheel(self, pin: Pin) -> bool:
        if index := self._only_index_of(pin):
            catalog = self._catalog.only(index)
            return any(map(catalog.fits, catalog.artifacts_of(pin)))
        return wheel_for(self.session, self.state, pin) is not None

    def _own_torch(self) -> tuple[Demand, ...]:
        """Constraints for the environment's torch; failing that, for the one that it would have."""
        state, pins = self.state, self.contents.pins
        if not any(pin.name == "torch" for pin in pins):
            problem = Problem(state.target, state.inputs.demands, state.inputs.options)
            try:
                return self.session.torch_for_builds(problem, state.target.platform)
            except ResolutionError as error:
                raise InstallError(f"a build needs torch, and none fits: {error}") from error
        with_torch = reachable(pins, TORCH_FAMILY)
        return tuple(
            as_build_constraint(self._catalog, self._fetchable(pin), self._only_index_of(pin))
            for pin in pins
            if pin.name in TORCH_FAMILY or (pin.name in with_torch and self._only_index_of(pin))
        )

    def _refuse_forbidden_builds(self) -> None:
        """Raise for a source that may not be built. uv would build one that is editable."""
        builds, target = self._builds.builds, self.state.target
        refuse_forced_builds(builds, self.state.inputs.options)
        for pin in self.contents.pins:
            if builds.forbids(pin.name, pin.source) and pin not in self.state.lock.projects:
                raise InstallError(
                    f"cannot install target `{target.name}`: building `{pin.name}` is forbidden",
                    hint=ALLOW_BUILDS,
                )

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

    def _install(self, pins: Sequence[Pin], *, anew: bool) -> None:
        """Install each pin from its own indexes alone. A build's tools are from the target's."""
        if not pins:
            return
        pins = in_parallel(self._catalog.located, pins)
        lines = [pin_line(self._fetchable(self._with_hashes(pin)), for_uv=True) for pin in pins]
        for option, value in self.state.inputs.options:
            if option.endswith("-binary"):
                lines.append(f"{option} {value}")
        arguments = ["install", "--no-deps", "-r", "lock.txt"]
        has_torch_index = any(each.is_torch_index for each in self._catalog.extras)
        strategy = self.state.target.install_strategy(has_torch_index=has_torch_index)
        arguments += ["--index-strategy", strategy, "--build-constraints", "build.txt"]
        if anew:
            arguments.append("--reinstall")  # which also passes over uv's cached builds and pages
        files = {"lock.txt": "\n".join(lines)}
        settings, default = self.session.settings, self._catalog.default
        if routes := {pin.name: index for pin in pins if (index := self._only_index_of(pin))}:
            files["pyproject.toml"] = routing_project(settings, routes)
            arguments += ["-r", "pyproject.toml"]
            default = default or Index(".", flat=True)  # `no-index` would turn the routes off too
        indexes = index_settings(settings, default, self._catalog.extras)
        try:
            self._uv_with_builds(arguments, files, indexes)
        except UvError as error:
            # uv may have gone by a page or a file that it cached before the lock was made.
            may_be_cached = error.failure in (Failure.CONFLICT, Failure.BAD_FILE)
            if anew or not may_be_cached or self.session.settings.offline:
                raise
            self._uv_with_builds([*arguments, "--reinstall"], files, indexes)

    def _uv_with_builds(
        self, arguments: list[str], files: dict[str, str], config: dict[str, Any]
    ) -> None:
        """Run uv, and again for each build that turns out to need torch, or an undated package."""
        builds, root = self._builds, self.session.root
        known = {pin.name: pin for pin in self.contents.pins}
        while True:
            limits = self._limits(list(known.values()))
            text = build_constraints_text(builds.builds.constrained(limits.build_constraints), root)
            keys = {**self.state.target.uv_settings, **builds.uv_settings(), **limits.keys}
            try:
                return self._uv(arguments, files | {"build.txt": text}, config | keys)
            except UvError as error:
                suspects = self._failed_build(error).suspects(self.contents.pins)
                if lacks_torch(str(error)) and builds.give_torch(suspects):
                    continue
                new = set(packages_named(str(error))) - known.keys()
                if not (self.session.cooldown and new and lacks_build_dependency(str(error))):
                    raise
                known |= {name: Pin(name, None) for name in new}

    def _limits(self, pins: list[Pin]) -> Limits:
        """The dates that bound what builds depend on. The pins themselves are settled."""
        target, cooldown = self.state.target, self.session.cooldown
        limits = cooldown.limits(target, self._catalog, pins) if cooldown else Limits()
        keys = {**target.uv_settings, **limits.keys}
        if not keys.keys() & {"exclude-newer", "exclude-newer-package"}:
            return limits
        settled = {pin.name: False for pin in self.contents.pins}
        by_package = {**keys.get("exclude-newer-package", {}), **settled}
        return limits._replace(keys={**limits.keys, "exclude-newer-package": by_package})

    def _with_hashes(self, pin: Pin) -> Pin:
        """The pin with the hashes that bind its file: the lock's, or else an input's."""
        if pin.unhashed and self._file_here(pin) in pin.unhashed:
            pin = replace(pin, hashes=())  # those of its other files would rule this one out
        if pin.hashes or pin.is_unhashable or pin not in self.state.lock.pins:
            return pin
        lines = self.state.inputs.by_name.get(pin.name, ())
        return replace(pin, hashes=next((line.hashes for line in lines if line.hashes), ()))

    def _file_here(self, pin: Pin) -> str | None:
        """The file that uv takes on this machine, whose system may be newer than the target's."""
        files = self._catalog.artifacts_of(pin)
        if not must_be_built(self.state.inputs.options, pin.name):
            for tag in self.state.target.platform.tags_here():
                if names := [file.filename for file in files if tag in file.tags]:
                    return max(names, key=lambda name: parse_wheel_filename(name)[2])
        return next((file.filename for file in files if not file.tags), None)

    def _failed_build(self, error: UvError) -> BuildError:
        local = [str(pin) for pin in self.contents.pins if is_on_disk(pin.source)]
        return BuildError(error.package_built(local), self.state.target, str(error))

    def _fetchable(self, pin: Pin) -> Pin:
        if pin.source is None:
            return pin
        return replace(pin, source=fetchable(source_with_login(self.state, pin), self.session.root))

    def _uv(
        self, arguments: list[str], files: Mapping[str, str] = {}, config: Mapping[str, Any] = {}
    ) -> None:
        command = ["pip", *arguments, "--python", str(python_in(self.folder))]
        with fresh_builds(local_folders(self.contents.pins, self.session.root).values()) as env:
            run_uv(
                self.session.settings,
                command,
                files,
                config,
                env,
                self.session.progress,
                self._gate,
            )

    def _meaning_of(self, error: UvError) -> InstallError:
        target, pins = self.state.target, self.contents.pins
        if error.failure is Failure.BUILD:
            failure = self._failed_build(error)
            return InstallError(str(failure), hint=failure.hint)
        # uv takes an empty answer or a login page for a missing release. Our client raises.
        for pin in pins:
            if pin.name in missing_packages(str(error)):
                self._catalog.only(self._only_index_of(pin)).artifacts_of(pin)
        hint = "`lockmatrix check --online` finds wrong hashes and missing files"
        if "building from source is disabled" in str(error):
            hint = ALLOW_BUILDS
        elif "--index-strategy" in str(error):
            hint = 'to search every index, as pip does, set `index-strategy = "unsafe-best-match"`'
        return InstallError(f"cannot install target `{target.name}`: {error}", hint=hint)

    @property
    def _catalog(self) -> Catalog:
        return self.session.catalog_of(self.state)
