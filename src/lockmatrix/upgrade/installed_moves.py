"""Turn moves into what an environment would hold, with all else left as it is installed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from lockmatrix.checks.installed import is_binding, is_met_by
from lockmatrix.model.installed import Distribution
from lockmatrix.model.locks import Pin, reachable
from lockmatrix.model.origins import Strategy
from lockmatrix.model.project import Project
from lockmatrix.model.requirements import Demand
from lockmatrix.model.results import BINARIES
from lockmatrix.model.sources import Url
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY, comes_with_torch, public
from lockmatrix.resolvers.protocol import ConflictError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.resolvers.stubs import write_stub
from lockmatrix.system.files import Files
from lockmatrix.upgrade.moves import Candidate, Mover, Moves, Wish

_MOST_CONFLICTS = 40


class Planner:
    """Asks uv what has to move. A package that stays is a stub with its installed requirements.

    So it need not be on any index, and conda's, an image's and editable ones all take part.
    """

    def __init__(self, session: Session, original: TargetState, folder: Path) -> None:
        self._session = session
        self._original = original
        self._folder = folder
        #: Whether requirements that are unmet already may stay so, as nothing would meet them.
        self.tolerates_unmet = False
        self._stub_of = cache(self._write_stub)
        self.is_on_index = cache(self._is_on_index)

    def _is_on_index(self, name: str) -> bool:
        """Whether the indexes' package of this name is the one that is meant, and no stranger's.

        They must have a wheel with the installed files. An absent package is meant if all that
        need it are from there too, or are the user's own source.
        """
        lock = self._original.lock
        if name not in lock.installed:
            needers = (e for e in lock.installed.values() if any(n.name == name for n in e.needs))
            return all(each.is_in_source or self.is_on_index(each.name) for each in needers)
        pin, catalog = lock.by_name[name], self._session.catalog_of(self._original)
        files = catalog.releases_beside(pin)
        if comes_with_torch(name):  # whose names are public, and whose builds differ
            if not pin.index:
                files = [*files, *catalog.all_artifacts(name)]
                files += catalog.all_artifacts(name, from_torch_index=True)
            return any(pin.version and public(f.version) == public(pin.version) for f in files)
        wheels = [file for file in files if file.tags and file.version == pin.version]
        if not wheels:
            return False
        reader = self._session.wheels
        theirs = reader.listing(reader.key_of(catalog.best_wheel(wheels) or wheels[0]))
        ours = lock.installed[name].listing
        paths = [path for path in ours if not path.split("/")[0].endswith((".dist-info", ".data"))]
        same = [path for path in paths if path in theirs and theirs[path].size == ours[path].size]
        return 2 * len(same) >= len(paths)  # conda patches some, and some may be lost

    def resolve(
        self,
        state: TargetState,
        versions: Mapping[str, Version] = {},
        *,
        free: Collection[str] = (),
        preferred: Sequence[Pin] = (),
        first: Collection[str] = (),
    ) -> TargetState | None:
        """The state with these versions, or None. The `free` packages may move too.

        So may one more for each conflict: those named `first`, and then the least wanted.
        """
        free = {*free, *versions}
        if not all(map(self.is_on_index, free)):
            return None
        for _ in range(_MOST_CONFLICTS):
            if "torch" in free:  # its toolkit goes where it goes
                free |= set(filter(self._is_torchs, state.lock.by_name))
            try:
                return self._attempt(state, versions, free, preferred)
            except ConflictError as conflict:
                named = conflict.words.intersection(state.lock.by_name) - free
                in_order = sorted(named, key=lambda n: (n not in first, self._worth_of(n), n))
                if not (name := next(filter(self.is_on_index, in_order), None)):
                    return None
                free.add(name)
        return None

    def _is_torchs(self, name: str) -> bool:
        lock = self._original.lock
        is_below = name not in lock.by_name or name in reachable(lock.pins, ["torch"])
        is_toolkit = comes_with_torch(name) and name not in TORCH_FAMILY
        return is_toolkit and is_below and self.is_on_index(name)

    def _worth_of(self, name: str) -> tuple[bool, bool, bool]:
        """How much a user would mind if it moved."""
        lock = self._original.lock
        is_of_system = name in lock.installed and lock.installed[name].is_of_system
        return name == "torch", is_of_system, lock.is_wanted(name)

    def _attempt(
        self,
        state: TargetState,
        versions: Mapping[str, Version],
        free: Collection[str],
        preferred: Sequence[Pin],
    ) -> TargetState:
        """Raises ConflictError."""
        lock, stubs = state.lock, {}
        demands = [d for d in state.inputs.demands if d.name in free or d.name not in lock.by_name]
        demands += [Demand(n, Strategy.FIX, SpecifierSet(f"=={v}")) for n, v in versions.items()]
        for pin in (each for each in lock.pins if each.version):
            if pin.name in free:
                is_optional = self._is_torchs(pin.name)
                demands += [] if is_optional else [Demand(pin.name, Strategy.FIX, index=pin.index)]
            elif lock.as_installed(pin.name):
                stubs[pin.name] = Url(self._stub_of(pin.name, self.tolerates_unmet).as_uri())
                demands += [Demand(pin.name, Strategy.FIX, source=stubs[pin.name])]
                demands += [pin.as_demand("constraint")] * (pin.name == "torch")
            else:
                demands.append(replace(pin.as_demand(), index=pin.index))
        unversioned = tuple(pin for pin in lock.pins if pin.version is None)
        excluded = (*self._set_aside(state), *(pin.name for pin in unversioned))
        target = replace(state.target, exclude=(*state.target.exclude, *excluded))
        kept = tuple(pin for pin in lock.pins if pin.name in free and pin.version)
        problem = Problem(target, (*demands,), state.inputs.options, kept, (*preferred,))
        pins = []
        for pin in self._session.resolve(problem).pins:
            old = lock.by_name.get(pin.name)
            is_same = old is not None and (pin.name in stubs or pin.same_release(old))
            pins.append(replace(old, parents=pin.parents) if old and is_same else pin)
        return self.with_pins(state, (*pins, *unversioned))

    def _set_aside(self, state: TargetState) -> set[str]:
        """The absent packages that are to stay so, though something asks for them."""
        names = set()
        for needer in self._original.lock.installed.values():
            for need in needer.needs:
                if need.name not in state.lock.by_name and not is_binding(state, needer, need):
                    names.add(need.name)
        return names

    def _write_stub(self, name: str, tolerates_unmet: bool) -> Path:
        state = self._original
        own, needs = state.lock.installed[name], []
        for need in own.needs:
            other = state.lock.installed.get(need.name)
            if not is_met_by(need, other):
                is_kept = is_binding(state, own, need) and not tolerates_unmet
                is_kept = is_kept and bool(other or self.is_on_index(need.name))
                needs += [replace(need, marker=None)] * is_kept
            elif other and need.allows(other.version) and not self._is_overridden(need.name):
                needs.append(replace(need, marker=None))
        needs += [each for each in own.requires if each not in own.needs and each.marker]
        folder = self._folder / ("lenient" if tolerates_unmet else "stubs")
        folder.mkdir(exist_ok=True)
        assert own.version is not None
        asked = (need for each in state.lock.installed.values() for need in each.needs)
        extras = {extra for need in asked if need.name == name for extra in need.extras}
        return write_stub(name, own.version, needs, folder, sorted(extras))

    def _is_overridden(self, name: str) -> bool:
        lines = self._original.inputs.by_name.get(name, ())
        return any(line.role == "override" for line in lines)

    def with_pins(
        self, state: TargetState, pins: Sequence[Pin], anew: Collection[str] = ()
    ) -> TargetState:
        """The state with these pins, and some to be installed `anew` at the same version.

        So is any that shares a file with one that goes, since the file goes too.
        """
        lock = replace(state.lock, pins=tuple(sorted(pins, key=lambda pin: pin.name)))
        kept = {n: each for n, each in lock.installed.items() if lock.as_installed(n)}
        kept = {name: each for name, each in kept.items() if name not in anew}
        gone = [each for name, each in self._original.lock.installed.items() if name not in kept]
        lost = {path for each in gone for path in _code_of(each)}
        for name, each in list(kept.items()):
            if not lost.isdisjoint(each.listing) and self.is_on_index(name):
                del kept[name]
        return replace(state, lock=replace(lock, installed=kept))


def _code_of(distribution: Distribution) -> list[str]:
    files = distribution.listing
    return [path for path in files if files[path].size and (".so" in path or path.endswith(".py"))]


class InstalledMover(Mover):
    """Makes the candidates of one environment. No inputs bind it, and it writes no lock."""

    def __init__(
        self, session: Session, project: Project, planner: Planner, start: TargetState
    ) -> None:
        first = Candidate({}, {start.target.name: start})
        super().__init__(session, project, Files(project.root), [start.target], first)
        self._planner = planner
        self._state = start

    def _planned(self, moves: Moves) -> None:
        return None

    def _despite_inputs(self, moves: Moves) -> Candidate | None:
        versions = {name: version for (_, name), version in moves.items()}
        state = self._planner.resolve(self._state, versions) if moves else self._state
        return self._candidate(moves, {state.target.name: state}, None) if state else None

    def nearest_to(self, wish: Wish, state: TargetState, *, obeys: bool) -> Sequence[Pin]:
        """Only what the suspects need may move, since an environment holds much else."""
        near = set(wish.clues.suspects or state.lock.by_name)
        if wish.clues.result.name != BINARIES:
            near = {n for n in reachable(state.lock.pins, near) if not state.lock.is_wanted(n)}
        pins = [p for p in wish.preferred if p.name in near and self._planner.is_on_index(p.name)]
        found = self._planner.resolve(state, free=[pin.name for pin in pins], preferred=pins)
        return found.lock.pins if found else ()

    def forbid_new_builds(self) -> None:
        """Its options forbid every build."""
