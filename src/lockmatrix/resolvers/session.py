"""One command's way to resolvers and indexes: a problem goes in, an unhashed lock comes out."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from lockmatrix.formats.builds import read_builds
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.locks import options_for_lock
from lockmatrix.formats.state import remember_secrets
from lockmatrix.index.catalog import Catalog
from lockmatrix.index.client import IndexClient
from lockmatrix.index.indexes import Index
from lockmatrix.index.settings import Settings
from lockmatrix.model.builds import Builds, joined
from lockmatrix.model.locks import InputFile, Lock, Pin, reachable
from lockmatrix.model.origins import InputLine, Strategy
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand, Inputs, Options
from lockmatrix.model.sources import LocalPath, Repository, Source, parse_source
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY, clashing_tritons
from lockmatrix.resolvers.builds import resolve_with_builds
from lockmatrix.resolvers.own_torch import as_build_constraint, cpu_index, in_find_links
from lockmatrix.resolvers.partial_copies import resolve_past_copies
from lockmatrix.resolvers.protocol import Answers, Limits, Request, Resolver
from lockmatrix.resolvers.provided_torch import resolve_provided
from lockmatrix.resolvers.torch_index import resolve_routed, resolve_with_torch_packages
from lockmatrix.resolvers.uv import UvResolver
from lockmatrix.system.progress import Progress, silent
from lockmatrix.system.redaction import redact, without_credentials

if TYPE_CHECKING:
    from lockmatrix.index.wheels import WheelReader
    from lockmatrix.resolvers.cooldown import Cooldown
    from lockmatrix.resolvers.shadowing import Shadows
    from lockmatrix.resolvers.uv_project import UvProjects


@dataclass(frozen=True)
class Problem:
    """What to resolve for a target, and which versions to lean towards."""

    target: Target
    demands: tuple[Demand, ...]
    options: Options = ()
    #: Existing pins that should stay.
    kept: tuple[Pin, ...] = ()
    #: Versions to try first. They come before the kept ones.
    preferred: tuple[Pin, ...] = ()

    def adding(self, *demands: Demand) -> "Problem":
        """The same problem with further demands."""
        return replace(self, demands=(*self.demands, *demands))


class Session:
    """The settings, index client and resolvers of one command, and the answers so far."""

    def __init__(
        self, root: Path, progress: Progress = silent, pass_env: Collection[str] = ()
    ) -> None:
        self.root = root
        self.progress = progress
        self.settings = Settings(root, pass_env)
        self.client = IndexClient(self.settings)
        #: Once it is set, no resolution or build of this command takes a young release.
        self.cooldown: Cooldown | None = None
        #: Once it is set, no source distribution of any other package is built.
        self.buildable: frozenset[str] | None = None
        self._uv = UvResolver(self.settings, progress)
        self._answers: Answers[Lock] = Answers()
        self._builds: dict[Target, Builds] = {}

    @cached_property
    def wheels(self) -> "WheelReader":
        """The reader of wheels' contents, which few commands need."""
        from lockmatrix.index.wheels import WheelReader

        return WheelReader(self.client, self.settings.cache)

    @cached_property
    def uv_projects(self) -> "UvProjects":
        """The back end that rewrites a whole uv.lock, for all of its targets at once."""
        from lockmatrix.resolvers.uv_project import UvProjects

        return UvProjects(self.settings, self.progress)

    def catalog(self, target: Target, options: Options = ()) -> Catalog:
        """The indexes that a target draws on, under the options of its inputs."""
        given = Inputs(options=options).values_of
        self.settings.trust_hosts(given("--trusted-host"))
        index_at = partial(self.settings.locked_index, target=target)
        as_named = partial(self.settings.named_index, target=target)
        named = index_at if format_of(target).is_uv_project else as_named
        extras = [as_named(place, flat=True) for place in given("--find-links")]
        default = None
        if not given("--no-index"):
            self.settings.refuse_if_no_index()
            extras += map(named, given("--extra-index-url"))
            own = given("--index-url")
            default = named(own[-1]) if own else self.settings.default_index
        torch = self.settings.torch_index(target.torch.index) if target.torch.index else None
        return Catalog(
            self.client,
            target.platform,
            default,
            tuple(extras),
            torch,
            index_at=index_at,
            replaced_below=target.replaced_below,
        )

    def catalog_of(self, state: TargetState) -> Catalog:
        """The indexes that a target draws on, with those that its inputs name."""
        return self.catalog(state.target, state.inputs.options)

    def builds(self, target: Target) -> Builds:
        """How the target's packages are built, and which may not be."""
        if target not in self._builds:
            builds = read_builds(self.root, target)
            forbidden = joined(builds.no_build, self.settings.no_build)
            self._builds[target] = replace(builds, no_build=forbidden)
        return self._builds[target]

    def torch_for_builds(self, problem: Problem, platform: Platform) -> tuple[Demand, ...]:
        """Constraints that give a build on this platform the torch of the problem's target.

        A wheel that was built on another would not load beside the lock, so a build that insists on
        another fails. If neither the `torch` key nor the inputs select one, a CUDA target's is the
        default index's, and any other target's is PyTorch's CPU build.
        """
        target = problem.target
        lines = [each for each in problem.demands if each.name == "torch"]
        kept = tuple(pin for pin in problem.kept if pin.name == "torch")
        plain = replace(target.plain, platform=platform)
        catalog = self.catalog(plain, problem.options)
        index = self.catalog(target).torch
        if target.torch.provided:
            provided = Pin("torch", target.torch.provided)
            lines = [provided.as_demand()]
            found = in_find_links(self.settings, catalog, [provided], target.accelerator)
            index = found[0] if found else index
        is_locked = bool(kept) or any(line.role == "requirement" for line in lines)
        is_left_out = target.torch.provided or "torch" in target.left_out
        has_ordinary_torch = is_locked and not is_left_out
        has_pytorch_index = any(each.is_torch_index for each in catalog.indexes)
        if not (index or has_ordinary_torch or has_pytorch_index or target.accelerator == "cuda"):
            index = cpu_index(self.settings, target)
        demands = (Demand("torch", Strategy.BUILD), *lines)
        lock = self.resolve(Problem(plain, demands, problem.options, kept), index)
        return tuple(
            as_build_constraint(catalog, pin, index if pin.from_torch_index else None)
            for pin in lock.pins
            if pin.from_torch_index or pin.name == "torch"
        )

    def resolve(self, problem: Problem, torch_index: Index | None = None) -> Lock:
        """Resolve a problem, only once in a command. Raises ResolutionError."""
        ask = partial(self._within_cooldown, problem, torch_index)
        return self._answers.to((problem, torch_index), ask)

    def shadows(
        self, target: Target, catalog: Catalog, demands: Sequence[Demand] = ()
    ) -> "Shadows":
        """The comparison with the indexes that only this machine names, or only a source."""
        from lockmatrix.resolvers.shadowing import Shadows, unsearched

        others = unsearched(self.settings, catalog)
        return Shadows(self.settings, catalog, target, others, demands, self.buildable)

    def _within_cooldown(self, problem: Problem, torch_index: Index | None) -> Lock:
        self.settings.warn_of_unapplied(uv_applies_its_own=format_of(problem.target).is_uv_project)
        catalog = self.catalog(problem.target, problem.options)
        catalog = replace(catalog, torch=torch_index or catalog.torch)
        if self.cooldown is None:
            return self._resolve(problem, catalog, Limits())

        def ask(limits: Limits) -> tuple[Lock, list[Pin]]:
            lock = self._resolve(problem.adding(*limits.constraints), catalog, limits)
            return lock, list(lock.by_name.values())

        return self.cooldown.resolve(problem.target, catalog, problem.demands, ask)

    def _resolve(self, problem: Problem, catalog: Catalog, limits: Limits) -> Lock:
        # Imported here, so that an idle `lock` starts fast.
        from lockmatrix.resolvers.pip_tools import can_obey, resolve_with_pip_tools
        from lockmatrix.resolvers.shadowing import refuse_other_strategy, resolve_without_shadows

        target = problem.target
        kept = {pin.name: pin for pin in problem.kept}
        request = Request(
            self.root,
            target,
            catalog,
            tuple(_at_locked_commit(demand, kept.get(demand.name)) for demand in problem.demands),
            problem.options,
            preferred=tuple((kept | {pin.name: pin for pin in problem.preferred}).values()),
            kept=frozenset((pin.name, pin.release) for pin in problem.kept),
            excluded=frozenset(target.exclude),
            builds=self.builds(target).constrained(limits.build_constraints),
            uv_keys=limits.keys,
        )
        uv: Resolver = self._uv.resolve
        is_pip = target.resolver == "pip-tools" and can_obey(self.settings, request)
        resolver = partial(resolve_with_pip_tools, self.settings) if is_pip else uv
        if (shadows := self.shadows(target, catalog, problem.demands)).is_needed:
            resolver = partial(resolve_without_shadows, resolver, uv, shadows)
        # Whatever the target, a build that only tells a package's needs runs on our own Python.
        resolver = partial(
            resolve_with_builds, resolver, lambda: self.torch_for_builds(problem, Platform.here())
        )
        if not is_pip and any(each.is_torch_index for each in catalog.extras):
            resolver = partial(resolve_past_copies, resolver)
        if target.torch.packages:
            resolver = partial(resolve_with_torch_packages, resolver)
        if target.torch.provided:
            resolver = partial(resolve_provided, resolver)
        elif catalog.torch:
            resolver = partial(resolve_routed, resolver)
        pins = resolver(request)
        refuse_other_strategy(self.settings, request, pins)
        return _lock_from(pins, problem)


def open_session(project: Project, progress: Progress) -> Session:
    """A session for a command that may not read every target, with all known secrets hidden."""
    session = Session(project.root, progress, project.pass_env)
    remember_secrets(project)
    session.settings.indexes  # noqa: B018 - reading them hides their secrets
    return session


def _lock_from(pins: list[Pin], problem: Problem) -> Lock:
    """A resolver's pins as a lock: without what the target leaves out, and in its own terms."""
    target = problem.target
    names = {pin.name for pin in pins}
    roots = {demand.name for demand in problem.demands if demand.role == "requirement"}
    dropped = set(target.exclude)
    if target.torch.provided:
        roots.add("torch")
        if target.accelerator != "cpu":
            dropped.add("triton")
    elif "triton" not in roots:
        # A vendor's triton displaces the plain one that some package asks for.
        needed = reachable(pins, roots)
        if "triton" in clashing_tritons({p.name: p.version for p in pins if p.name in needed}):
            dropped.add("triton")
    if any(isinstance(demand.source, LocalPath) for demand in problem.demands):
        # A local folder may go by another name in its dependencies' comments.
        roots |= {pin.name for pin in pins if not names.issuperset(pin.parents)}
    needed = reachable(pins, roots - dropped, lambda _, child: child not in dropped)
    demands = Inputs(problem.demands).all_by_name
    pins = [_described(p, demands.get(p.name, []), needed) for p in pins if p.name in needed]
    pins.sort(key=lambda pin: pin.name)
    provided = TORCH_FAMILY if target.torch.provided else ()
    omitted = dropped | (needed & set(target.omit))
    return Lock(
        tuple(pin for pin in pins if pin.name not in (*omitted, *provided)),
        tuple(pin for pin in pins if pin.name in provided),
        tuple(sorted(omitted)),
        options_for_lock(problem.options),
    )


def _described(pin: Pin, demands: list[Demand], needed: set[str]) -> Pin:
    """Put the pin in the project's own terms: no staging file, expanded URL or absolute path."""
    named_in = (_input_file_of(each) for each in demands if isinstance(each.origin, InputLine))
    return replace(
        pin,
        source=_as_asked(pin.source, demands) if pin.source else None,
        editable=pin.editable or any(each.editable for each in demands if each.source),
        hashes=(),
        parents=tuple(parent for parent in pin.parents if parent in needed),
        named_in=frozenset(named_in),
        index=next((without_credentials(each.index) for each in demands if each.index), None),
        location=None,
    )


def _as_asked(resolved: Source, demands: list[Demand]) -> Source:
    """A source as the inputs write it, but at the commit that the resolver chose."""
    asked = next((demand.source for demand in demands if demand.source), None)
    if asked is None:  # another package asks for it
        return parse_source(redact(str(resolved)))
    if isinstance(asked, Repository) and isinstance(resolved, Repository):
        asked = replace(asked, revision=resolved.revision)
    return parse_source(without_credentials(str(asked)))


def _input_file_of(demand: Demand) -> InputFile:
    revision = None
    if isinstance(demand.source, Repository):
        revision = demand.source.revision or "HEAD"
    return InputFile(demand.file or "", demand.role, revision)


def _at_locked_commit(demand: Demand, pin: Pin | None) -> Demand:
    """Keep a branch at its locked commit, for as long as the line names the same branch."""
    asked = demand.source
    if not (pin and isinstance(asked, Repository) and isinstance(pin.source, Repository)):
        return demand
    is_same_repository = without_credentials(asked.address) == pin.source.address
    if not is_same_repository or _input_file_of(demand) not in pin.named_in:
        return demand
    return replace(demand, source=replace(asked, revision=pin.source.revision))
