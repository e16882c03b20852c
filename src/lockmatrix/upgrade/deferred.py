"""What a refresh leaves for later: exact pins with newer releases, and releases in cooldown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from packaging.version import Version

from lockmatrix.audit.bounds import demands_on
from lockmatrix.index.catalog import Catalog
from lockmatrix.locking.changes import Change
from lockmatrix.model.artifacts import usable_versions
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Project
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import public
from lockmatrix.resolvers.cooldown import Cooldown
from lockmatrix.resolvers.session import Session
from lockmatrix.system.threads import in_parallel

_UNDATED = "its index gives no upload date; `refresh -P {}` takes it"


@dataclass(frozen=True)
class Outdated:
    """An input line that pins an exact version, and the newest release of its package."""

    line: Demand
    newest: Version


def outdated_lines(session: Session, states: Sequence[TargetState]) -> list[Outdated]:
    """The exact pins in the inputs that have newer releases. Only a person moves these."""
    locks = {state.target.output for state in states}
    lines = {}
    for state in reversed(states):  # so that the first target with a line speaks for it
        for line in state.inputs.demands:
            if line.exact_version and line.name in state.lock.by_name and line.file not in locks:
                lines[line.location, line.name] = (line, state)

    def newer(line: Demand, state: TargetState) -> Iterator[Outdated]:
        catalog = session.catalog_of(state)
        files = catalog.installable(catalog.releases_beside(state.lock.by_name[line.name]))
        versions = set(map(public, usable_versions(files)))
        if versions and line.exact_version and max(versions) > line.exact_version:
            yield Outdated(line, max(versions))

    found = in_parallel(lambda pair: list(newer(*pair)), lines.values())
    return sorted(chain.from_iterable(found), key=lambda outdated: outdated.line.name)


def waiting(session: Session, project: Project, states: Sequence[TargetState]) -> list[Change]:
    """For each pin, the newest release that the cooldown keeps from it, with the reason.

    It goes by the index and by what binds the pin now. Resolving with the release might build it.
    """
    cooldown = session.cooldown
    if cooldown is None:
        return []

    def later(state: TargetState, pin: Pin) -> Change | None:
        catalog = session.catalog_of(state)
        ages = cooldown.ages(state.target, catalog, pin)
        young = cooldown.waiting(pin.name, ages)
        newer = {v for v in (*young, *ages.old) if pin.version and public(v) > public(pin.version)}
        if newer:
            newer &= usable_versions(catalog.installable(catalog.releases_beside(pin)))
        for demand in demands_on(pin.name, project, state, catalog) if newer else ():
            newer = set(filter(demand.allows, newer))
        if not newer:
            return None
        new = replace(pin, version=max(newer))
        if new.version in young:
            date = young[max(newer)]
            reason = f"uploaded on {date:%Y-%m-%d}" if date else _UNDATED.format(pin.name)
        else:
            reason = _young_need(cooldown, state, catalog, new)
        return Change(state.target.name, pin.name, pin, new, reason) if reason else None

    pairs = [(state, pin) for state in states for pin in state.lock.pins]
    return list(filter(None, in_parallel(lambda pair: later(*pair), pairs)))


def _young_need(cooldown: Cooldown, state: TargetState, catalog: Catalog, pin: Pin) -> str:
    """That a release needs something which only a young one meets. Empty if it does not."""
    for need in catalog.demands_of(pin):
        locked = state.lock.by_name.get(need.name)
        if not catalog.platform.matches(need.marker) or (locked and need.allows(locked.version)):
            continue
        ages = cooldown.ages(state.target, catalog, locked or Pin(need.name, None))
        is_waiting = any(map(need.allows, cooldown.waiting(need.name, ages)))
        if is_waiting and not any(map(need.allows, ages.old)):
            return f"it needs {need}, which waits"
    return ""
