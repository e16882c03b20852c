"""Keep releases that are too young out of every resolution and build, so that none of them runs.

uv builds an sdist merely to learn its needs, so ruling one out afterwards is too late. It is given
the cutoff as `exclude-newer`. That knows nothing of locked pins or of indexes with no dates, so for
each package that we have looked up it is lifted, and a constraint of ours takes its place.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from packaging.version import Version

from lockmatrix.index.catalog import Catalog
from lockmatrix.index.indexes import Index
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.locks import Pin
from lockmatrix.model.origins import CommandLine, InputLine, Strategy
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import TORCH_FAMILY, comes_with_torch, public
from lockmatrix.resolvers.protocol import Answer, ConflictError, Limits, ResolutionError
from lockmatrix.resolvers.uv_runner import packages_named
from lockmatrix.system.threads import in_parallel


@dataclass
class Ages:
    """What the indexes say of the age of one package's releases."""

    #: For each release that must wait, its upload date. None if no index gives one.
    young: dict[Version, datetime | None] = field(default_factory=dict)
    #: The others, as far as they are not yanked.
    old: set[Version] = field(default_factory=set)
    yanked: set[Version] = field(default_factory=set)
    has_dates: bool = False
    #: The `exclude-newer` that the project gives the package's index, if it gives one.
    own_limit: Any = None


class Cooldown:
    """One command's cutoff, and the releases that are exempt from it."""

    def __init__(
        self, cutoff: datetime, locked: Mapping[str, Sequence[Pin]], urgent: Collection[str]
    ) -> None:
        self.cutoff = cutoff
        #: By target, the pins of its old lock.
        self._locked = locked
        self._urgent = urgent
        #: By package, the releases that some lock has, or that the inputs left no way around.
        self._exempt: dict[str, set[Version]] = defaultdict(set)
        for pins in locked.values():
            self._let_through(pins)
        self._ages: dict[object, Ages] = {}
        self._asked: set[tuple[str, bool]] = set()

    def _let_through(self, pins: Iterable[Pin]) -> None:
        for pin in pins:
            if pin.version:
                self._exempt[pin.name].add(public(pin.version))

    def resolve(
        self,
        target: Target,
        catalog: Catalog,
        demands: Sequence[Demand],
        ask: Callable[[Limits], tuple[Answer, Sequence[Pin]]],
    ) -> Answer:
        """Ask, and again for each package that turns up, until all the pins have been looked up."""
        may_yield = self._may_yield(target, demands)
        sources = {demand.name for demand in demands if demand.source}
        known = {pin.name: pin for pin in self._locked.get(target.name, ())}
        for demand in demands:
            if demand.index or (demand.role == "requirement" and demand.name not in known):
                known[demand.name] = Pin(demand.name, None, index=demand.index)
        yielded: set[str] = set()
        while True:
            limits = self.limits(target, catalog, list(known.values()), yielded | sources)
            try:
                answer, pins = ask(limits)
            except ResolutionError as error:
                pins = [Pin(name, None) for name in packages_named(str(error))]
                if all(pin.name in known for pin in pins):
                    waits = [each for each in limits.constraints if each.name in error.words]
                    if not (may_yield and waits and isinstance(error, ConflictError)):
                        raise
                    yielded.add(self._most_forced(target, catalog, known, waits, demands))
            else:
                if all(pin.name in known for pin in pins):
                    self._let_through(pin for pin in pins if pin.name in yielded)
                    return answer
            known = {pin.name: pin for pin in pins} | known

    def _may_yield(self, target: Target, demands: Sequence[Demand]) -> bool:
        """Whether a conflict with these demands is the user's own asking for a young release.

        A target's first question has its inputs alone, and later ones have a search's guesses. One
        with no inputs is for the torch of an environment or a build.
        """
        origins = {type(demand.origin) for demand in demands}
        if any(demand.origin is Strategy.FIX for demand in demands):
            return False
        if InputLine not in origins:
            return True
        question = target.name, CommandLine in origins
        is_first = question not in self._asked
        self._asked.add(question)
        return is_first

    def _most_forced(
        self,
        target: Target,
        catalog: Catalog,
        known: Mapping[str, Pin],
        waits: Sequence[Demand],
        demands: Sequence[Demand],
    ) -> str:
        """The package to give way on: one that the demands leave no old release, or its need."""

        def rank(name: str) -> tuple[bool, bool]:
            own = [demand for demand in demands if demand.name == name]
            old = self.ages(target, catalog, known[name]).old | self._exempt[name]
            return any(all(each.allows(v) for each in own) for v in old), bool(own)

        return min((wait.name for wait in waits), key=rank)

    def limits(
        self, target: Target, catalog: Catalog, pins: Sequence[Pin], free: Collection[str] = ()
    ) -> Limits:
        """The limits under which these packages go by our dates, and the `free` ones by none."""
        own = target.uv_settings
        by_package = dict(own.get("exclude-newer-package", {}))
        constraints, for_builds = [], []
        found = in_parallel(lambda pin: self.ages(target, catalog, pin), pins)
        for pin, ages in zip(pins, found, strict=True):
            limit = own.get("exclude-newer", False) if ages.own_limit is None else ages.own_limit
            by_package.setdefault(pin.name, limit)
            young = self.waiting(pin.name, ages)
            if not young or pin.name in free or (pin.name == "torch" and target.torch.provided):
                continue
            specifier = ",".join(f"!={version}" for version in sorted(young))
            constraints.append(Demand.constraint(pin.name, specifier, Strategy.COOLDOWN))
            if ages.has_dates:  # or else no locked sdist could be built at all
                for_builds.append(constraints[-1])
            if pin.version in ages.yanked and all(v < pin.version for v in ages.old):
                # Waiting is no reason to go backwards, and only `==` keeps a yanked release.
                constraints[-1] = Demand.constraint(pin.name, f"=={pin.version}", Strategy.COOLDOWN)
        keys = {"exclude-newer": self.cutoff.isoformat(), "exclude-newer-package": by_package}
        return Limits(keys, tuple(constraints), tuple(for_builds))

    def waiting(self, name: str, ages: Ages) -> dict[Version, datetime | None]:
        """Those of a package's young releases that are not exempt."""
        if name in self._urgent:
            return {}
        return {v: date for v, date in ages.young.items() if public(v) not in self._exempt[name]}

    def ages(self, target: Target, catalog: Catalog, pin: Pin) -> Ages:
        """The ages of a package's releases, on the indexes that the target takes it from."""
        indexes = [catalog.index_at(pin.index)] if pin.index else list(catalog.indexes)
        is_routed = comes_with_torch(pin.name) or pin.name in target.torch.packages
        is_provided = pin.name == "torch" and target.torch.provided  # which never waits
        if catalog.torch and (is_routed or pin.from_torch_index) and not is_provided:
            indexes.insert(0, catalog.torch)
        key = pin.name, catalog.platform, *indexes
        if key not in self._ages:
            ages = Ages()
            for index in [] if pin.source else indexes:
                files = catalog.client.artifacts(index, pin.name)
                self._add(ages, catalog, index, pin.name, files)
                hides_others = not (index.flat or index.is_torch_index)
                if files and hides_others and target.index_strategy == "first-index":
                    break
            self._ages[key] = ages
        return self._ages[key]

    def _add(
        self, ages: Ages, catalog: Catalog, index: Index, name: str, files: Sequence[Artifact]
    ) -> None:
        """Note the releases of one index. A file that is added to an old one makes it young."""
        by_version = defaultdict(list)
        for file in files:
            by_version[file.version].append(file)
            ages.own_limit = index.uv_keys.get("exclude-newer", ages.own_limit)
        for version, own in by_version.items():
            dates = [file.uploaded for file in catalog.installable(own) or own if file.uploaded]
            is_borrowed = not dates and bool(version.local or index.is_torch_index)
            if is_borrowed and catalog.default:
                twins = catalog.client.artifacts(catalog.default, name)
                dates = [f.uploaded for f in twins if f.uploaded and f.version == public(version)]
                dates = sorted(dates)[:1]
            ages.has_dates = ages.has_dates or bool(dates)
            # torch pins its vendor's packages exactly, and a folder is the user's own.
            is_torchs = index.is_torch_index and comes_with_torch(name) and name not in TORCH_FAMILY
            needs_no_date = is_torchs or own[0].url.startswith("file:")
            if max(dates) > self.cutoff if dates else not needs_no_date:
                ages.young[version] = max(dates, default=None)
            else:
                (ages.yanked if all(file.yanked for file in own) else ages.old).add(version)
