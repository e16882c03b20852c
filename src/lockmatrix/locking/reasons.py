"""Say why each pin moved, so that the reasons lead back to an input, a rule or an option."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from lockmatrix.audit.bounds import demands_on, needs_of, unmet_needs
from lockmatrix.checks.wording import place_of, remark_on
from lockmatrix.index.catalog import Catalog
from lockmatrix.locking.changes import Change
from lockmatrix.locking.driver import too_new_cuda
from lockmatrix.locking.new_code import PassedOver
from lockmatrix.locking.options import LockOptions
from lockmatrix.model.builds import Packages, is_among
from lockmatrix.model.locks import Pin
from lockmatrix.model.origins import PackageMetadata
from lockmatrix.model.project import Project
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.system.threads import in_parallel

MERGED = "the merge brought it"


class Cause(NamedTuple):
    """A reason for a change, and the other package that it lays it to."""

    text: str
    blames: str | None = None
    #: It is true of any move that has no better reason.
    is_vague: bool = False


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
    passed_over: Sequence[PassedOver] = ()

    def explained(self, changes: Sequence[Change]) -> list[Change]:
        """The changes, each with the most direct reason that does not lead round to itself."""
        causes = {change.package: self._all_causes(change) for change in changes}
        seen = dict(
            zip(causes, in_parallel(lambda each: [next(each)], causes.values()), strict=True)
        )
        chosen: dict[str, Cause] = {}

        def choose(*, may_be_vague: bool) -> bool:
            before = len(chosen)
            for name in sorted(seen.keys() - chosen.keys()):
                for cause in seen[name]:
                    is_grounded = cause.blames not in seen or cause.blames in chosen
                    is_allowed = may_be_vague or not cause.is_vague or cause is seen[name][0]
                    if is_grounded and is_allowed:
                        chosen[name] = cause
                        break
                if may_be_vague and name in chosen:
                    break
            return len(chosen) > before

        while len(chosen) < len(seen):
            if not choose(may_be_vague=False):  # the rest blame each other, so look further
                for name in seen.keys() - chosen.keys():
                    seen[name] += causes[name]
                if not choose(may_be_vague=False):
                    choose(may_be_vague=True)
        return [replace(change, reason=chosen[change.package].text) for change in changes]

    def _all_causes(self, change: Change) -> Iterator[Cause]:
        """The reasons for a change, the most direct first. The last blames no package."""
        if change.new is None:
            yield Cause(self._why_removed(change.package))
        elif change.old is None:
            yield Cause(self._why_added(change.new))
        elif change.kind != "hashes-changed":
            yield from self._causes(change, change.old, change.new)
        elif change.package in self.state.target.torch.packages and not change.old.from_torch_index:
            yield Cause("`torch.packages` takes it from torch's index")
        else:
            yield Cause("the files that fit the target have other hashes than the lock had")

    def _why_removed(self, name: str) -> str:
        lock = self.state.lock
        if name in lock.by_name:
            return "provided by the environment"
        return "left out on purpose" if name in lock.omitted else "nothing needs it any more"

    def _why_added(self, pin: Pin) -> str:
        lines = [d for d in self.state.inputs.by_name.get(pin.name, ()) if d.role != "constraint"]
        return _as_reason(lines[0]) if lines else f"needed by {', '.join(pin.parents[:3])}"

    def _causes(self, change: Change, old: Pin, new: Pin) -> Iterator[Cause]:
        """Reasons for a move. Lazy, as the later ones ask the index."""
        name, options, lock = change.package, self.options, self.state.lock
        if change.kind == "downgraded":
            yield from self._not_loading(old)
        yield from map(Cause, self._by_options(change, new))
        for line in self.state.inputs.by_name.get(name, []):
            if line.source or not line.allows(old.version):
                yield Cause(_as_reason(line))
        if change.kind == "source-changed" or not (old.version and new.version):
            yield Cause("its source changed")
        if options.align and change.kind == "upgraded":
            yield Cause("aligned with another target")
        old = replace(old, from_torch_index=new.from_torch_index)
        yield from map(Cause, self._beyond_driver(old))
        yield from self._not_loading(old)
        yield from self._by_demands(old)
        if mates := self.project.mates_of(name, self.state.target):
            yield Cause(f"a rule holds it to the version of {', '.join(mates)}")
        yield from map(Cause, self._faults_of(old))
        for need in unmet_needs(self.catalog, lock, old):
            yield Cause(_as_reason(need), need.name)
        for rule in self.project.rules:
            if rule.when and rule.when.name == name and rule.when.allows(old.version):
                yield Cause(f"{old.release} would need {rule.require} ({rule.require.location})")
        if name in self.project.same_version:
            yield Cause("same-version: it follows the other targets", is_vague=True)
        last = "aligned with another target" if options.align else "it moved with the other changes"
        yield Cause(last, is_vague=True)

    def _not_loading(self, old: Pin) -> Iterator[Cause]:
        """That the old release does not load beside the other pins, or keeps one from loading."""
        for passed in self.passed_over:
            if passed.pin.name == old.name and passed.pin.same_release(old):
                yield Cause(passed.reason, passed.faulty if passed.faulty != old.name else None)

    def _by_demands(self, old: Pin) -> Iterator[Cause]:
        """Each demand that rules the old release out."""
        demands = demands_on(old.name, self.project, self.state, self.catalog)
        for demand in (*demands, *self.asked_by_layers):
            if demand.name == old.name and not demand.unlabelled.allows(old.version):
                origin = demand.origin
                dependent = origin.package if isinstance(origin, PackageMetadata) else None
                yield Cause(_as_reason(demand), dependent)

    def _by_options(self, change: Change, new: Pin) -> Iterator[str]:
        """That the command asked for the move, if it did."""
        options = self.options
        moves = [move for move in options.moves_to_keep(change.target) if move.name == new.name]
        if options.asks_for(new.name):
            yield "asked for with -P"
        elif any(move.allows(new.version) for move in moves):
            yield MERGED
        elif options.upgrade and change.kind == "upgraded":
            yield "the newest that fits"

    def _beyond_driver(self, old: Pin) -> Iterator[str]:
        """That the old release was for a CUDA which the target's `driver` cannot run, if it was."""
        target = self.state.target
        needs = needs_of(self.catalog, self.state.lock, old) if target.driver else []
        if major := too_new_cuda(target, old, needs):
            yield f"{old.release} is for CUDA {major}, which driver {target.driver} cannot run"

    def _faults_of(self, old: Pin) -> Iterator[str]:
        """What is wrong with the old release's files."""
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


def _as_reason(demand: Demand) -> str:
    """A demand as the reason for a move."""
    if demand.role == "package":
        return f"{place_of(demand)} needs {demand}"
    what = f"{demand.name} by URL" if demand.source else demand
    remark = remark_on(demand)
    reason = f"{place_of(demand)} asks for {what}"
    return f"{reason} ({remark})" if remark else reason
