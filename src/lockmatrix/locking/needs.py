"""Note beside each pin what it needs of the others, so that `check` can judge a merge offline."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lockmatrix.checks.facts import Release
from lockmatrix.checks.needs import is_met
from lockmatrix.formats.checksums import asked_digest
from lockmatrix.formats.requirements import extras_in, parse_need
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.platforms import Platform
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.system.threads import in_parallel


@dataclass
class NeedsFinder:
    """Finds the needs of one lock's pins: in the old lock where they hold, else in metadata."""

    session: Session
    state: TargetState
    #: The files of the pins that were looked up already.
    releases: Mapping[str, Release]
    #: The old pins that lockmatrix wrote itself.
    trusted: Lock
    _metadata: dict[str, list[Demand]] = field(default_factory=dict)

    def lock_with_needs(self) -> Lock:
        """The state's lock, with each pin's `needs`.

        A pin's needs depend on the extras that its dependents' needs ask for, so this repeats.
        """
        lock = self.state.lock
        # Any pin may need a package that is left out, and a merge may let that back in.
        parents = [pin for pin in lock.pins if pin.name in lock.children or self._left_out]
        old_needs = {pin.name: pin.needs for pin in self.trusted.pins}
        needs, before = {pin.name: old_needs.get(pin.name, ()) for pin in parents}, None
        while needs != before:
            extras = extras_in(needs.values())
            unknown = [pin for pin in parents if not self._is_known(pin, extras[pin.name])]
            in_parallel(self._read_metadata, [p for p in unknown if p.name not in self._metadata])
            found = {pin.name: self._needs_of(pin, extras[pin.name]) for pin in unknown}
            needs, before = needs | found, needs
        pins = (replace(pin, needs=needs.get(pin.name, ())) for pin in lock.pins)
        return replace(lock, pins=tuple(pins))

    @property
    def _left_out(self) -> set[str]:
        target = self.state.target
        return set() if target.no_deps else target.left_out

    def _is_known(self, pin: Pin, extras: set[str]) -> bool:
        """Whether the old lock notes the needs of this very release, and they still describe it."""
        state, old = self.state, self.trusted.by_name.get(pin.name)
        if (
            old is None
            or not (old.checksum and pin.same_release(old))
            or pin.name in self._metadata
        ):
            return False
        needs = [parse_need(text) for text in old.needs]
        names = [need.name for need in needs if need.name not in self._left_out]
        return (
            old.asked_digest == asked_digest(state.target, state.inputs, pin.name, extras)
            and names == state.lock.children.get(pin.name, [])
            and all(is_met(state, need) for need in needs)
        )

    def _read_metadata(self, pin: Pin) -> None:
        catalog = self.session.catalog_of(self.state)
        if pin.name in self.releases:
            wheels = [file for file in self.releases[pin.name].files if file.tags]
            self._metadata[pin.name] = catalog.demands_in(pin.name, wheels)
        else:
            self._metadata[pin.name] = catalog.demands_of(pin)

    def _needs_of(self, pin: Pin, extras: set[str]) -> tuple[str, ...]:
        """What the pin asks of each package that it needs: any version, if it has no wheel."""
        for line in self.state.inputs.by_name.get(pin.name, ()):
            extras = extras | line.extras
        platform = self.state.target.platform
        demands = _applying(self._metadata[pin.name], pin.name, extras, platform)
        needs = []
        left_out = self._left_out & {demand.name for demand in demands}
        for child in sorted({*self.state.lock.children.get(pin.name, ()), *left_out}):
            need = parse_need(child)
            for demand in demands:
                # The resolver may have read another wheel of the release, and its word stands.
                if demand.name == child and is_met(self.state, demand):
                    specifier = need.specifier & demand.specifier
                    need = replace(need, specifier=specifier, extras=need.extras | demand.extras)
            needs.append(str(need))
        return tuple(needs)


def _applying(
    demands: Sequence[Demand], name: str, extras: Collection[str], platform: Platform
) -> list[Demand]:
    """Those of a package's requirements that apply with these extras, or ones that they bring."""
    active, pending = set(), ["", *extras]
    applying = []
    while pending:
        extra = pending.pop()
        if extra in active:
            continue
        active.add(extra)
        for demand in demands:
            if platform.matches(demand.marker, extra):
                applying.append(demand)
                if demand.name == name:
                    pending += demand.extras
    return list(dict.fromkeys(applying))
