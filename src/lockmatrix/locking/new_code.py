"""The native code that a target's new lock brings in, and the faults that come with it.

The readers are imported where they are used, so that an idle `lock` starts fast.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from lockmatrix.audit.runner import Audit
from lockmatrix.locking.options import LockOptions
from lockmatrix.model.findings import UNREAD, Finding
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.resolvers.session import Session


@dataclass(frozen=True)
class PassedOver:
    """A release that a resolver took, and that was given up for one which loads."""

    target: str
    pin: Pin
    #: What the package was held to instead.
    bound: Demand
    reason: str
    #: The package that did not load: this one, or one that links it or that it holds.
    faulty: str
    #: The package's version in the lock that was arrived at.
    chosen: Version | None = None


def newest_of_each(passed_over: Iterable[PassedOver]) -> list[PassedOver]:
    """For each target and package, the newest release that was given up for an older one."""
    newest: dict[tuple[str, str], PassedOver] = {}
    for each in passed_over:
        if each.pin.version and each.chosen and each.pin.version > each.chosen:
            newest.setdefault((each.pin.name, each.target), each)
    return [newest[key] for key in sorted(newest)]


def _as_locked(state: TargetState) -> TargetState:
    """The state with the provided torch that its lock was made for, and so its bases."""
    return replace(state.with_lock(state.lock), base=state.base and _as_locked(state.base))


class NewCode:
    """Holds one target's candidate locks against its old one, whose pins are not judged anew.

    The exceptions are a change of torch, tvm-ffi or a vendor's library, and pins that an upgrade
    sets free. After a change of `platform` or `python` every pin is new, except in a uv.lock, which
    records neither.
    """

    def __init__(
        self, session: Session, project: Project, options: LockOptions, old: TargetState
    ) -> None:
        self.session = session
        self._project = project
        self.options = options
        #: With the inputs and the base of the candidates.
        self.state = old
        made_for = old.lock.header.get("target", "")
        # On another platform, the same pins are other wheels.
        is_other = made_for and str(old.target.platform) not in made_for
        self._old = replace(old, lock=Lock()) if is_other else _as_locked(old)
        self._old_pins = over_base(self._old).lock.by_name
        #: The pins that have no cure, and are left to the checks.
        self.given_up: set[str] = set()
        self._passed_over: list[PassedOver] = []

    def old_version(self, name: str) -> Version | None:
        """The version of a package in the old lock."""
        return self._old_pins[name].version if name in self._old_pins else None

    def may_differ(self, state: TargetState) -> bool:
        """Whether there is anything to judge. This asks no index."""
        return any(self._differences(state)) or any(map(self.options.upgrades, state.lock.by_name))

    def _differences(self, state: TargetState) -> tuple[set[str], set[str]]:
        """The packages that are new or have moved, and those that are gone."""
        lock, old = over_base(state).lock, self._old_pins
        new = {name for name, pin in lock.by_name.items() if not pin.same_release(old.get(name))}
        if old:  # another tool's lock does not say which torch is provided
            new -= {pin.name for pin in lock.provided if pin.name not in old}
        return new, old.keys() - lock.by_name.keys()

    def audit(self, lock: Lock, target: Target) -> Audit:
        """Audit the pins that are new, and those that may link them."""
        # With its old hashes, a pin that stays is known to the cache without asking an index.
        old = self._old_pins
        pins = (
            replace(p, hashes=old[p.name].hashes) if p.same_release(old.get(p.name)) else p
            for p in lock.pins
        )
        state = replace(self.state, target=target, lock=replace(lock, pins=tuple(pins)))
        return self._audit(state, self._judged(state))

    def _audit(self, state: TargetState, names: Collection[str]) -> Audit:
        from lockmatrix.loading.faults import audit_packages

        return audit_packages(self.session, self._project, state, names)

    def may_stay(self, name: str, whole: TargetState) -> bool:
        """Whether a package's old pin, in place of the new one, would load just as it did."""
        pins = (self._old_pins[name] if pin.name == name else pin for pin in whole.lock.pins)
        lock = replace(whole.lock, pins=tuple(pins))
        return not (
            self.options.asks_for(name) or name in self._affected(replace(whole, lock=lock))
        )

    def _judged(self, state: TargetState) -> set[str]:
        """The packages that may load otherwise than they did, and those that are set free."""
        return self._affected(state) | set(filter(self.options.upgrades, state.lock.by_name))

    def _affected(self, state: TargetState) -> set[str]:
        from lockmatrix.loading.faults import may_affect_others

        whole, (new, gone) = over_base(state), self._differences(state)
        pins = whole.lock.by_name
        if new == pins.keys() or may_affect_others(self.session, whole, new, gone):
            return set(pins)
        return new

    def must_mend(self, fault: Finding, pin: Pin) -> bool:
        """Whether a lock with this fault is no answer."""
        return self.options.asks_for(pin.name) or self.is_new(fault, pin)

    def is_new(self, finding: Finding, pin: Pin) -> bool:
        """Whether a fault comes with the new lock. A pin that stays may have had it already."""
        if not pin.same_release(self._old_pins.get(pin.name)):
            return True
        before = self._audit(self._old, [pin.name]).findings
        return (finding.code, finding.severity) not in ((f.code, f.severity) for f in before)

    def with_findings(
        self, state: TargetState, made: Sequence[Finding], *, is_chosen: bool
    ) -> tuple[list[Finding], bool]:
        """A plan's findings with those on its native code, and whether any of these blocks it."""
        from lockmatrix.loading.advice import Tried, with_versions_that_load

        self.state = state
        # A pin that stayed, for want of a newer one that loads, may not load either.
        judged = self._judged(state) | {each.pin.name for each in self.passed_over(state.lock)}
        found = self._audit(state, judged if is_chosen else judged & state.lock.by_name.keys())
        pins = over_base(state).lock.by_name
        native = [each for each in found.findings if each.severity != "note"]
        faults = [each for each in native if each.code != UNREAD]
        new = [each for each in faults if self.is_new(each, pins[each.package or ""])]
        blocks = len(faults) < len(native) or any(each.severity == "error" for each in new)
        if not is_chosen:  # an overlay, whose base has moved
            together = "lock the targets together: leave out `-t`"
            bases = tuple(base.target.name for base in state.bases)
            own = (replace(each, hint=together, compared_with=bases) for each in native)
            return [*made, *own], blocks
        findings = dict.fromkeys([*made, *native])
        searched = {each.package for each in new} | set(filter(self.options.upgrades, judged))
        session, tried = self.session, Tried(searched, self.options.upgrade_packages)
        return with_versions_that_load(session, self._project, [state], findings, tried), blocks

    def note(self, bound: Demand, pin: Pin, reason: str, faulty: str) -> None:
        """Keep the reason for a bound that is being tried."""
        self._passed_over.append(PassedOver(self.state.target.name, pin, bound, reason, faulty))

    def passed_over(self, lock: Lock) -> list[PassedOver]:
        """The releases that were given up for this lock's, the newest of a package first."""
        found = []
        for each in self._passed_over:
            pin = lock.by_name.get(each.pin.name)
            if pin and not pin.same_release(each.pin) and each.bound.allows(pin.version):
                found.append(replace(each, chosen=pin.version))
        return sorted(found, key=lambda each: each.pin.version or Version("0"), reverse=True)
