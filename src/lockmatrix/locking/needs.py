"""Note beside each pin what it needs of the others, so that `check` can judge a merge offline."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from lockmatrix.checks.needs import is_met
from lockmatrix.checks.releases import Release
from lockmatrix.formats.checksums import lines_digest
from lockmatrix.formats.requirements import parse_need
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
        parents = [pin for pin in lock.pins if pin.name in lock.children]
        known = {pin.name: noted for pin in parents if (noted := self._old_needs(pin))}
        old_extras = _extras_in(pin.needs for pin in self.trusted.pins)
        needs, before = known, None
        while needs != before:
            extras = _extras_in(needs.values())
            known = {name: known[name] for name in known if extras[name] == old_extras[name]}
            unknown = [pin for pin in parents if pin.name not in known]
            in_parallel(self._read_metadata, [p for p in unknown if p.name not in self._metadata])
            found = {pin.name: self._needs_of(pin, extras[pin.name]) for pin in unknown}
            needs, before = known | found, needs
        pins = (replace(pin, needs=needs.get(pin.name, ())) for pin in lock.pins)
        return replace(lock, pins=tuple(pins))

    def _old_needs(self, pin: Pin) -> tuple[str, ...]:
        """The needs that the old lock notes for this very release, if they still describe it."""
        old = self.trusted.by_name.get(pin.name)
        if old is None or not pin.same_release(old):
            return ()
        needs = [parse_need(text) for text in old.needs]
        still_hold = (
            old.lines_digest == lines_digest(self.state.inputs, pin.name)
            and [need.name for need in needs] == self.state.lock.children[pin.name]
            and all(is_met(self.state, need) for need in needs)
        )
        return old.needs if still_hold else ()

    def _read_metadata(self, pin: Pin) -> None:
        catalog = self.session.catalog(self.state.target, self.state.inputs.options)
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
        for child in self.state.lock.children[pin.name]:
            need = parse_need(child)
            for demand in demands:
                # The resolver may have read another wheel of the release, and its word stands.
                if demand.name == child and is_met(self.state, demand):
                    specifier = need.specifier & demand.specifier
                    need = replace(need, specifier=specifier, extras=need.extras | demand.extras)
            needs.append(str(need))
        return tuple(needs)


def _extras_in(all_needs: Iterable[Sequence[str]]) -> dict[str, set[str]]:
    """By package, the extras that the needs ask for."""
    extras: dict[str, set[str]] = defaultdict(set)
    for needs in all_needs:
        for need in map(parse_need, needs):
            extras[need.name] |= need.extras
    return extras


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
