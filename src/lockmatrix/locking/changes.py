"""What differs between two locks of a target, and why."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lockmatrix.audit.bounds import demands_on, needs_of, unmet_needs
from lockmatrix.checks.wording import place_of, remark_on
from lockmatrix.index.catalog import Catalog
from lockmatrix.locking.driver import too_new_cuda
from lockmatrix.locking.options import LockOptions
from lockmatrix.model.builds import Packages, is_among
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Project
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import public

Kind = Literal["downgraded", "source-changed", "upgraded", "added", "removed", "hashes-changed"]

_FIRST_YEAR = 2000


@dataclass(frozen=True)
class Change:
    """One package's move on one target. `old` is None if it is added, `new` if it is removed."""

    target: str
    package: str
    old: Pin | None
    new: Pin | None
    reason: str = ""

    @property
    def kind(self) -> Kind:
        """Which way the package moved."""
        old, new = self.old, self.new
        if old is None or new is None:
            return "added" if old is None else "removed"
        if old.same_release(new):
            return "hashes-changed"
        if not old.version or not new.version or public(old.version) == public(new.version):
            return "source-changed"
        return "upgraded" if new.version > old.version else "downgraded"

    @property
    def is_major_upgrade(self) -> bool:
        """Whether the first number of the version rose, unless that number is a year."""
        if not (self.old and self.old.version and self.new and self.new.version):
            return False
        old, new = self.old.version, self.new.version
        return self.kind == "upgraded" and old.major != new.major and old.major < _FIRST_YEAR


def changes_between(target: str, old: Lock, new: Lock) -> Iterator[Change]:
    """What differs between two locks of a target, by package and with no reasons yet.

    Provided packages count only where both locks say which version they expect.
    """
    both = old.by_name.keys() & new.by_name.keys()
    for name in sorted(both.union(pin.name for pin in (*old.pins, *new.pins))):
        before, after = old.by_name.get(name), new.by_name.get(name)
        if before is None or after is None or not before.same_release(after):
            yield Change(target, name, before, after)
        elif before in old.provided and after not in new.provided:
            yield Change(target, name, None, after)
        elif before not in old.provided and after in new.provided:
            yield Change(target, name, before, None)
        elif before.hashes and not set(after.hashes) <= set(before.hashes):
            yield Change(target, name, before, after)


@dataclass(frozen=True)
class Explainer:
    """Finds the reasons for the changes to one target's lock."""

    project: Project
    options: LockOptions
    #: With the new lock.
    state: TargetState
    catalog: Catalog
    asked_by_layers: Sequence[Demand] = ()
    no_build: Packages = False

    def explained(self, change: Change) -> Change:
        """The change, with its most direct reason filled in."""
        if change.new is None:
            reason = self._why_removed(change.package)
        elif change.old is None:
            reason = self._why_added(change.new)
        elif (
            change.kind == "hashes-changed"
            and change.package in self.state.target.torch.packages
            and not change.old.from_torch_index
        ):
            reason = "`torch.packages` takes it from torch's index"
        elif change.kind == "hashes-changed":
            reason = "the files that fit the target have other hashes than the lock had"
        else:
            reason = next(self._causes(change, change.old, change.new))
        return replace(change, reason=reason)

    def _why_removed(self, name: str) -> str:
        lock = self.state.lock
        if name in lock.by_name:
            return "provided by the environment"
        return "left out on purpose" if name in lock.omitted else "nothing needs it any more"

    def _why_added(self, pin: Pin) -> str:
        lines = [d for d in self.state.inputs.by_name.get(pin.name, ()) if d.role != "constraint"]
        return _as_reason(lines[0]) if lines else f"needed by {', '.join(pin.parents[:3])}"

    def _causes(self, change: Change, old: Pin, new: Pin) -> Iterator[str]:
        """Reasons for a move, the most direct first. Lazy, as the later ones ask the index."""
        name, options = change.package, self.options
        yield from self._by_options(change, new)
        for line in self.state.inputs.by_name.get(name, []):
            if line.source or not line.allows(old.version):
                yield _as_reason(line)
        if change.kind == "source-changed" or not (old.version and new.version):
            yield "its source changed"
        if options.align and change.kind == "upgraded":
            yield "aligned with another target"
        yield from self._beyond_driver(replace(old, from_torch_index=new.from_torch_index))
        demands = demands_on(name, self.project, self.state, self.catalog)
        for demand in (*demands, *self.asked_by_layers):
            if demand.name == name and not demand.unlabelled.allows(old.version):
                yield _as_reason(demand)
        if mates := self.project.mates_of(name, self.state.target):
            yield f"a rule holds it to the version of {', '.join(mates)}"
        yield from self._faults_of(replace(old, from_torch_index=new.from_torch_index))
        for rule in self.project.rules:
            if rule.when and rule.when.name == name and rule.when.allows(old.version):
                yield f"{old.release} would need {rule.require} ({rule.require.location})"
        if name in self.project.same_version:
            yield "same-version: it follows the other targets"
        yield "aligned with another target" if options.align else "it moved with the other changes"

    def _by_options(self, change: Change, new: Pin) -> Iterator[str]:
        """That the command asked for the move, if it did."""
        options = self.options
        moves = [move for move in options.moves_to_keep(change.target) if move.name == new.name]
        if options.asks_for(new.name):
            yield "asked for with -P"
        elif any(move.allows(new.version) for move in moves):
            yield "the other side of the merge moved it"
        elif options.upgrade and change.kind == "upgraded":
            yield "the newest that fits"

    def _beyond_driver(self, old: Pin) -> Iterator[str]:
        """That the old release was for a CUDA which the target's `driver` cannot run, if it was."""
        target = self.state.target
        needs = needs_of(self.catalog, self.state.lock, old) if target.driver else []
        if major := too_new_cuda(target, old, needs):
            yield f"{old.release} is for CUDA {major}, which driver {target.driver} cannot run"

    def _faults_of(self, old: Pin) -> Iterator[str]:
        """What is wrong with the old release itself: its files, or its own requirements."""
        lock = self.state.lock
        if old.name not in (pin.name for pin in lock.provided):
            files = self.catalog.artifacts_of(old)
            if not files:
                yield f"{old.release} is no longer on the index"
            elif not self.catalog.installable(files):
                yield f"{old.release} has no file for {self.catalog.platform}"
            elif is_among(old.name, self.no_build) and not any(map(self.catalog.fits, files)):
                yield f"{old.release} has no wheel, and building it is forbidden"
            elif all(file.yanked for file in files):
                yield f"{old.release} has been yanked"
        for need in unmet_needs(self.catalog, lock, old):
            yield _as_reason(need)


def _as_reason(demand: Demand) -> str:
    """A demand as the reason for a move."""
    if demand.role == "package":
        return f"{place_of(demand)} needs {demand}"
    what = f"{demand.name} by URL" if demand.source else demand
    remark = remark_on(demand)
    reason = f"{place_of(demand)} asks for {what}"
    return f"{reason} ({remark})" if remark else reason
