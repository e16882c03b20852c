"""The native code that a target's new lock brings in, and the faults that come with it."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from lockmatrix.audit.runner import Audit
from lockmatrix.audit.wheel_reader import TargetWheels
from lockmatrix.checks.linker import PACKAGES
from lockmatrix.loading.advice import with_versions_that_load
from lockmatrix.loading.faults import audit_packages, is_native_fault
from lockmatrix.locking.options import LockOptions
from lockmatrix.model.binaries import libraries_in
from lockmatrix.model.findings import UNREAD, Finding
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.model.vendors import is_toolkit_part
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.libraries import owner_of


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


def newest_of_each(passed_over: Sequence[PassedOver]) -> list[PassedOver]:
    """For each package, the newest release that was given up for an older one."""
    newest: dict[str, PassedOver] = {}
    for each in passed_over:
        if each.pin.version and each.chosen and each.pin.version > each.chosen:
            newest.setdefault(each.pin.name, each)
    return [newest[name] for name in sorted(newest)]


class NewCode:
    """Holds one target's candidate locks against its old one, whose pins are not judged anew."""

    def __init__(
        self, session: Session, project: Project, options: LockOptions, old: TargetState
    ) -> None:
        self.session = session
        self._project = project
        self._options = options
        #: With the inputs and the base of the candidates.
        self.state = old
        made_for = old.lock.header.get("target", "")
        # On another platform, the same pins are other wheels.
        is_other = made_for and str(old.target.platform) not in made_for
        self._old = replace(old, lock=Lock()) if is_other else old
        self._old_pins = over_base(self._old).lock.by_name
        #: The pins that have no cure, and are left to the checks.
        self.given_up: set[str] = set()
        self._passed_over: list[PassedOver] = []

    def old_version(self, name: str) -> Version | None:
        """The version of a package in the old lock."""
        return self._old_pins[name].version if name in self._old_pins else None

    def may_differ(self, lock: Lock) -> bool:
        """Whether there is anything to judge. This asks no index."""
        pins = over_base(replace(self.state, lock=lock)).lock.by_name
        is_same = pins.keys() == self._old_pins.keys() and all(
            pin.same_release(self._old_pins[name]) for name, pin in pins.items()
        )
        return not is_same or any(map(self._options.asks_for, pins))

    def audit(self, lock: Lock, target: Target) -> Audit:
        """Audit the pins that are new, and those that may link them."""
        state = replace(self.state, target=target, lock=lock)
        return audit_packages(self.session, self._project, state, self.judged(state))

    def may_stay(self, name: str, whole: TargetState) -> bool:
        """Whether a package's old pin would not be judged, if it took the place of the new one."""
        pins = (self._old_pins[name] if pin.name == name else pin for pin in whole.lock.pins)
        return name not in self.judged(replace(whole, lock=replace(whole.lock, pins=tuple(pins))))

    def judged(self, state: TargetState) -> set[str]:
        """The packages that may load otherwise than they did. `-P` asks for one to be judged."""
        whole = over_base(state)
        pins, old = whole.lock.by_name, self._old_pins
        new = {name for name, pin in pins.items() if not pin.same_release(old.get(name))}
        gone = old.keys() - pins.keys()
        if (new | gone) & {*PACKAGES.values()} or any(map(is_toolkit_part, gone)):
            return set(pins)
        if new and new != pins.keys() and self._supplies_others(whole, new):
            return set(pins)
        return new | set(filter(self._options.asks_for, pins))

    def _supplies_others(self, state: TargetState, names: set[str]) -> bool:
        wheels = TargetWheels(self.session, state)
        wheels.list_files(names)
        paths = (path for listing in wheels.listings.values() for path in libraries_in(listing))
        return any(owner_of(posixpath.basename(path)) for path in paths)

    def faults_in(self, found: Audit) -> dict[str, Finding]:
        """By package, the gravest fault that steering should mend."""
        faults: dict[str, Finding] = {}
        pins = found.targets[self.state.target.name].lock.by_name
        for finding in filter(is_native_fault, found.findings):
            pin = pins[finding.package or ""]
            is_asked = self._options.asks_for(pin.name)
            if str(pin) not in self.given_up and (is_asked or self.is_new(finding, pin)):
                faults.setdefault(pin.name, finding)
        return faults

    def is_new(self, finding: Finding, pin: Pin) -> bool:
        """Whether a fault comes with the new lock. A pin that stays may have had it already."""
        if not pin.same_release(self._old_pins.get(pin.name)):
            return True
        before = audit_packages(self.session, self._project, self._old, [pin.name]).findings
        return (finding.code, finding.severity) not in ((f.code, f.severity) for f in before)

    def with_findings(
        self, state: TargetState, made: Sequence[Finding]
    ) -> tuple[list[Finding], bool]:
        """A plan's findings with those on its native code, and whether any of these blocks it."""
        self.state = state
        # A pin that stayed, for want of a newer one that loads, may not load either.
        judged = self.judged(state) | {each.pin.name for each in self.passed_over(state.lock)}
        found = audit_packages(self.session, self._project, state, judged)
        pins = over_base(state).lock.by_name
        native = [each for each in found.findings if each.severity != "note"]
        blocks = any(
            each.code == UNREAD
            or (each.severity == "error" and self.is_new(each, pins[each.package or ""]))
            for each in native
        )
        findings = dict.fromkeys([*made, *native])
        session, project = self.session, self._project
        return with_versions_that_load(session, project, [state], findings, steered=judged), blocks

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
