"""Move pins until the locks pass, and write them.

1. `clues.py` reads the suspects from a failure, and `guesses.py` proposes moves: of one suspect at
   a time, and of the whole lock.
2. `moves.py` makes a candidate of them with the plan of `lock`, so that every rule and format is
   obeyed in one place. If no such candidate passes, the inputs are set aside.
3. `cures.py` tries the guesses until a candidate passes all of `judges.py`.
4. `nearest.py` drops the needless moves, and bisects the others for the newest release.

The runs of all the probes, before and after a search, are not charged to the budget. A stale or
missing lock is first made as `lock` would make it, under the cooldown.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Literal

from lockmatrix.audit.runner import audit
from lockmatrix.audit.table import Need
from lockmatrix.checks.inputs import declared_demands
from lockmatrix.formats.state import read_project_files, read_states
from lockmatrix.locking.lock import write_plan
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.plan import Plan, make_plan
from lockmatrix.locking.tried_versions import as_pip_installs
from lockmatrix.model.findings import Finding
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.results import CHECK, ProbeResult, TargetResult, unless_run
from lockmatrix.model.state import TargetState, locks_of, over_base
from lockmatrix.stack.protocol import Status
from lockmatrix.upgrade.candidates import CandidateLocks
from lockmatrix.upgrade.clues import ClueReader, Clues
from lockmatrix.upgrade.comparison import Comparison
from lockmatrix.upgrade.cures import CureSearch, Failure
from lockmatrix.upgrade.holds import layers_under
from lockmatrix.upgrade.judges import Judges
from lockmatrix.upgrade.moves import Candidate, Mover
from lockmatrix.upgrade.nearest import Cure, Nearest
from lockmatrix.upgrade.refresh import start_cooldown
from lockmatrix.upgrade.trials import BudgetSpentError, Trials
from lockmatrix.verify.curable import by_depth, is_curable, lack_of_machine
from lockmatrix.verify.findings import with_findings

#: Raised in the project's own code, these are no package's doing.
_OF_PROJECT = re.compile(r"(Syntax|Indentation|FileNotFound|Permission|ConnectionRefused)Error")


@dataclass(frozen=True)
class Unsolved:
    """A failure that no move was found to cure."""

    clues: Clues
    reason: Literal["machine", "project", "finding", "flaky", "copy", "budget", "no version"]
    #: What the machine lacks.
    lack: str = ""
    #: The failure that comes in its place with some other versions, and those.
    further: Failure | None = None


@dataclass
class Fix:
    """What `fix` has found."""

    project: Project
    #: None if the cure cannot be written.
    plan: Plan | None
    #: The locks that were arrived at. None if the inputs do not resolve.
    candidate: Candidate | None = None
    cures: list[Cure] = field(default_factory=list)
    unsolved: Unsolved | None = None
    #: The lines and rules that forbid the cure, or else the findings that do.
    in_the_way: list[Demand] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    #: The targets that were not chosen, and whose locks hold the cured ones back.
    left_out: list[str] = field(default_factory=list)
    results: list[TargetResult] = field(default_factory=list)
    #: By target, the failures of probes that were not asked for, which the old locks have too.
    known: list[tuple[str, ProbeResult]] = field(default_factory=list)
    #: False if the budget ran out while newer releases were being tried.
    is_newest: bool = True
    was_written: bool = False
    runs: int = 0

    @property
    def statuses(self) -> list[Status]:
        """What it means for the verdict."""
        if self.unsolved or self.plan is None or self.plan.is_blocked:
            return ["failed"]
        return [result.status for result in self.results]


def fix(
    trials: Trials, targets: Sequence[Target], *, asked: Sequence[str], dry_run: bool = False
) -> Fix:
    """Cure each failure of the targets, and write the locks if then nothing fails.

    The result is incomplete unless some target runs each of the probes that are `asked` for.
    """
    session, project = trials.verifier.session, trials.verifier.project
    files = read_project_files(project, session.progress)
    written = read_states(project, files)
    start_cooldown(session, project, written)
    plan = make_plan(session, project, files, targets, LockOptions())
    if plan.is_blocked and not plan.states:
        return Fix(project, plan, findings=plan.findings)
    states = {
        each.target.name: each for each in read_states(project, files.with_planned(plan.texts))
    }
    for name in (target.name for target in targets):
        whole = as_pip_installs(session, project, states[name])
        if isinstance(whole, Finding):
            return Fix(project, Plan([whole], is_blocked=True), findings=[whole])
        states[name] = whole
    mover = Mover(session, project, files, targets, Candidate({}, states, (), plan))
    fixer = Fixer(trials, mover, [target.name for target in targets])
    found = fixer.fix()
    if found.candidate and found.plan is None:
        fixer.find_what_is_in_the_way(found.candidate)
    found.runs = trials.runs
    if not found.unsolved:
        found.results = unless_run(found.results, asked)
    is_sound = "failed" not in found.statuses and not any(r.unavailable for r in found.results)
    if found.plan and found.plan.is_blocked and not found.unsolved:
        found.findings = found.plan.findings
    if found.plan and found.plan.texts and is_sound and not dry_run:
        write_plan(session, files, found.plan)
        found.was_written = True
    return found


class Fixer:
    """Verifies a candidate, cures its first failure, and repeats."""

    #: Whether to cure the other failures too, once one has no cure.
    goes_on = False

    def __init__(self, trials: Trials, mover: Mover, chosen: Sequence[str]) -> None:
        self._trials = trials
        self._mover = mover
        self._chosen = chosen
        # What fails with pins that were not in the old locks is no old failure.
        is_stale = mover.start.plan and mover.start.plan.changes
        only = () if is_stale else trials.verifier.options.probes
        self._judges = Judges(trials, mover.start.states, only)
        self._found = Fix(mover.project, mover.start.plan, mover.start)
        self._cures: dict[tuple[str, str], Cure] = {}

    def fix(self) -> Fix:
        """Search until nothing fails, or a failure has no cure."""
        found, candidate = self._found, self._mover.start
        while clues := self._first_failure(candidate):
            self._mover.forbid_new_builds()
            self._judges.add(candidate.states[clues.target], clues)
            try:
                cured = self._without_search(clues) or self._cure(candidate, clues)
            except BudgetSpentError:
                cured = Unsolved(clues, "budget")
            if isinstance(cured, Candidate):
                candidate = cured
                continue
            found.unsolved = found.unsolved or cured
            if not self.goes_on or clues.faults <= self._judges.given_up[clues.result.name]:
                break
            self._judges.give_up(clues)
        found.candidate, found.plan = candidate, candidate.plan
        found.cures = [cure for key, cure in self._cures.items() if key in candidate.moves]
        return found

    def _first_failure(self, candidate: Candidate) -> Clues | None:
        """Verify the chosen targets, and any other that has changed."""
        verifier, found, given_up = self._trials.verifier, self._found, self._judges.given_up
        if candidate.moves or (candidate.plan and candidate.plan.texts):
            self._trials.verifier = replace(verifier, options=replace(verifier.options, probes=()))
        found.results, found.known = [], []
        changes = [*candidate.changes, *(candidate.plan.changes if candidate.plan else ())]
        changed = [each.target for each in changes if each.target in candidate.states]
        for name in dict.fromkeys([*self._chosen, *changed]):
            state = candidate.states[name]
            found.results.append(self._result_of(candidate, state))
            failures = [p for p in found.results[-1].failures if not p.faults <= given_up[p.name]]
            if failures := by_depth(failures):
                reader = ClueReader(verifier.session, over_base(state))
                return reader.read(failures[0], given_up[failures[0].name])
        return None

    def _result_of(self, candidate: Candidate, state: TargetState) -> TargetResult:
        """A lock's result, less the old failures of probes that were not asked for."""
        trials, session = self._trials, self._mover.session
        depth = (Need.FILES if candidate.plan else Need.PINS) | Need.RELEASES | Need.LISTINGS
        beside = list(candidate.states.values())
        findings = audit(self._mover.project, [state], depth, session, beside=beside).findings
        findings = trials.verifier.soften(beside, findings)
        trials.changed.update(each.package for each in findings if each.package)
        if any(each.severity == "error" for each in findings):  # which cost no environment
            target = state.target
            blank = TargetResult(target.name, target.accelerator, str(target.platform), "resolved")
            return with_findings(blank, findings)
        result = trials.verify(state)
        has_failed = any(self._judges.must_pass(probe.name) for probe in result.failures)
        if has_failed or not (candidate.moves or result.failures):
            asked = [probe for probe in result.probes if self._judges.must_pass(probe.name)]
            return with_findings(
                replace(result, probes=(*asked,)) if has_failed else result, findings
            )
        old = CandidateLocks.of(session, locks_of(self._mover.start.states.values()), state)
        compared, known = Comparison(trials, state, old).result()
        self._found.known += [(result.name, probe) for probe in known]
        others = tuple(probe for probe in compared.probes if probe not in known)
        return with_findings(replace(result, probes=others), findings)

    def _without_search(self, clues: Clues) -> Unsolved | None:
        """The reason that no version can help, if the failure itself gives one."""
        name, target = clues.result.name, self._mover.start.states[clues.target].target
        if name.startswith(CHECK) and not is_curable(clues.result):
            return Unsolved(clues, "finding")
        is_stand_in = self._trials.verifier.device_for(target) is None
        if lack := lack_of_machine(self._mover.project, target, clues.result, stand_in=is_stand_in):
            return Unsolved(clues, "machine", lack)
        if isinstance(clues.raised_in, str) and _OF_PROJECT.match(clues.error):
            return Unsolved(clues, "project")
        return None

    def _cure(self, start: Candidate, clues: Clues) -> Candidate | Unsolved:
        """Search, and bring what passes near to the old locks. Raises BudgetSpentError."""
        if self._judges.failure_of(start) is None:
            return Unsolved(clues, "flaky")
        search, passing = self._search(start, clues)
        if passing is None:
            return Unsolved(clues, "no version", further=search.furthest)
        nearest = Nearest(search, passing)
        nearest.drop_needless_moves()
        try:
            nearest.improve()
        except BudgetSpentError:
            self._found.is_newest = False
        if not self._judges.is_steady(start, clues):
            return Unsolved(clues, "flaky")
        self._cures |= {(cure.target, cure.package): cure for cure in nearest.cures()}
        best, target = nearest.best, start.states[clues.target].target
        if best.plan or target.is_read_only:
            return best
        return self._mover.candidate(best.moves, obeys=True) or best

    def _search(self, start: Candidate, clues: Clues) -> tuple[CureSearch, Candidate | None]:
        """Search within the inputs, and failing that in spite of them."""
        search = CureSearch(self._mover, self._judges, start, clues, obeys=True)
        is_read_only = start.states[clues.target].target.is_read_only
        passing = None if is_read_only else search.first_that_passes()
        is_held = is_read_only or start.states[clues.target].base or self._mover.has_conflicts
        if passing is None and (is_held or search.is_bound):
            search = CureSearch(self._mover, self._judges, start, clues, obeys=False)
            passing = search.first_that_passes()
        return search, passing

    def find_what_is_in_the_way(self, candidate: Candidate) -> None:
        """Note what keeps a candidate that passes from being written."""
        found, project, old = self._found, self._mover.project, self._mover.start.states
        locks = {state.target.output for state in old.values() if not state.target.is_read_only}
        for name in dict.fromkeys(target for target, _ in candidate.moves):
            lock = over_base(candidate.states[name]).lock
            for layer in layers_under(name, old):
                state = over_base(candidate.states[name] if layer == name else old[layer])
                demands = [*chain.from_iterable(declared_demands(project, state).values())]
                demands += [r.require for r in project.rules if r.applies(state.target, state.lock)]
                for each in demands:
                    is_broken = each.name in lock.by_name and not lock.satisfies(each.unlabelled)
                    if is_broken and each.file not in locks and each not in found.in_the_way:
                        found.in_the_way.append(each)
                moved = {change.package for change in candidate.changes if change.target == name}
                is_left_out = layer not in (name, *self._chosen, *found.left_out)
                if is_left_out and not moved.isdisjoint(old[layer].lock.by_name):
                    found.left_out.append(layer)
        if not (found.in_the_way or found.left_out):
            findings = self._mover.plan_of(candidate.moves).findings
            found.findings = [each for each in findings if each.severity == "error"]
