"""Find the one command that cures an environment, and prove it on a copy."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from lockmatrix.errors import InstallError
from lockmatrix.installed.command import install_command
from lockmatrix.installed.diagnosis import Diagnosis
from lockmatrix.installed.scratch import Scratch
from lockmatrix.installed.sources import with_sources
from lockmatrix.locking.changes import Change, changes_between
from lockmatrix.model.findings import Finding
from lockmatrix.model.requirements import Demand
from lockmatrix.model.results import BINARIES, CHECK, INSTALL, ProbeResult, TargetResult, unless_run
from lockmatrix.model.state import TargetState
from lockmatrix.stack.lacks import what_is_lacking
from lockmatrix.stack.protocol import PROBES, Request, Status
from lockmatrix.upgrade.clues import ClueReader, Clues
from lockmatrix.upgrade.cures import CureSearch
from lockmatrix.upgrade.fix import Fix, Fixer, Unsolved
from lockmatrix.upgrade.installed_moves import InstalledMover, Planner
from lockmatrix.upgrade.moves import Candidate
from lockmatrix.upgrade.repairs import repaired, with_other_cuda
from lockmatrix.upgrade.trials import Trials
from lockmatrix.verify.curable import SHADOWED, by_depth
from lockmatrix.verify.findings import errors_in
from lockmatrix.verify.interpreter import inspect

_OF_THE_GPU = ("old-driver", "no-gpu-code")


@dataclass
class Prescription:
    """What `fix --python` has found."""

    #: Of the environment as it is.
    before: TargetResult
    fix: Fix
    #: The failures of probes that were not asked for.
    known: list[ProbeResult]
    #: Empty if nothing is to be installed.
    command: str = ""
    changes: list[Change] = field(default_factory=list)
    #: By package, why it was not tried at other versions.
    fixed: dict[str, str] = field(default_factory=dict)

    def statuses(self, asked: Sequence[str]) -> list[Status]:
        """What it means for the verdict. Each probe that was `asked` for has to have run."""
        if self.fix.unsolved:
            return ["failed"]
        [result], known = self.fix.results, [probe.name for probe in self.known]
        result = replace(result, probes=tuple(p for p in result.probes if p.name not in known))
        return [each.status for each in unless_run([result], asked)]


def prescribe(trials: Trials, diagnosis: Diagnosis) -> Prescription:
    """Diagnose the environment, mend what its findings spell out, and search for the rest.

    The failures must first show on the copy. If one has no cure, the command for the others is
    still given, unless it would break anything.
    """
    before, only = diagnosis.probed(()), trials.verifier.options.probes
    known = [p for p in before.failures if only and p.name not in only and CHECK not in p.name]
    found = Prescription(before, Fix(trials.verifier.project, None, results=[before]), known)
    failures = by_depth(each for each in before.failures if each not in known)
    if not failures:
        return found
    session = trials.verifier.session
    reader = ClueReader(session, diagnosis.state)
    if failures[0].name == SHADOWED:
        found.fix.unsolved = Unsolved(reader.read(failures[0]), "finding")
        return found
    nowhere = diagnosis.folder / "nowhere"
    nowhere.mkdir()
    original, found.fixed = with_sources(session, diagnosis.interpreter, diagnosis.state, nowhere)
    trials = _trials_on_copy(trials, diagnosis, original)
    if len([each for each in failures if each.name in PROBES]) > 1:
        trials.verify(original)  # which is quicker than one by one
    for failure in failures:  # or else a pass there would prove nothing
        if trials.attempts(original, failure.name, 1)[0].status != "failed":
            found.fix.unsolved = Unsolved(reader.read(failure), "copy")
            return found
    errors = [error for failure in failures for error in errors_in(failure)]
    planner = Planner(session, original, diagnosis.folder)
    start = repaired(planner, original, errors, _absent_requirements(diagnosis, failures))
    start = _for_this_gpu(trials, planner, start, errors)
    mover = InstalledMover(session, trials.verifier.project, planner, start)
    fix = found.fix = _InstalledFixer(trials, mover, known).fix()
    fix.runs = trials.runs
    cured = (fix.candidate or mover.start).states[start.target.name]
    if loss := _first_loss(before, fix.results[-1]):  # which is no price for a cure
        fix.unsolved, fix.cures = fix.unsolved or Unsolved(reader.read(loss), "no version"), []
    else:
        found.command = install_command(session, diagnosis.interpreter, original.lock, cured)
        found.changes = _changes(original, cured, errors)
    return found


def _trials_on_copy(trials: Trials, diagnosis: Diagnosis, original: TargetState) -> Trials:
    """Trials of every probe, on a copy of the environment."""
    verifier = replace(trials.verifier, options=replace(trials.verifier.options, probes=()))
    with verifier.session.progress("copying the environment"):
        scratch = Scratch(verifier.session, diagnosis.interpreter, original.lock, diagnosis.folder)
        scratch.hold(original)
    on_copy = replace(verifier, project=scratch.redirected(verifier.project))
    diagnosis = replace(diagnosis, verifier=on_copy, also=diagnosis.wanted)
    return _ScratchTrials(verifier, trials.budget, diagnosis=diagnosis, scratch=scratch)


def _absent_requirements(diagnosis: Diagnosis, failures: list[ProbeResult]) -> list[Demand]:
    """The project's lines for the packages that it imports, and the environment lacks."""
    unmet = {name for failure in failures for name in failure.facts.get("unmet", ())}
    lines = diagnosis.of_project.inputs.requirements if diagnosis.of_project else ()
    return [line for line in lines if line.name in unmet and not line.source]


def _first_loss(before: TargetResult, after: TargetResult) -> ProbeResult | None:
    """A probe that has a new fault, or no longer shows what it did."""
    old = {probe.name: probe for probe in before.probes}
    for probe in after.probes:
        was = old.get(probe.name, ProbeResult(probe.name, "passed", ""))
        if probe.fails_beyond(was.faults):
            return probe
        if lost := probe.losses_since(was):
            lines = [f"{name} would be lost: {why}" for name, why in lost.items()]
            return ProbeResult(probe.name, "failed", "\n".join(lines))
    return None


def _for_this_gpu(
    trials: Trials, planner: Planner, state: TargetState, errors: list[Finding]
) -> TargetState:
    """If torch is for another GPU or driver, the state with a build of the same torch that fits."""

    def misfits(errors: list[Finding]) -> bool:
        return any(each.code in _OF_THE_GPU and each.package == "torch" for each in errors)

    for other in with_other_cuda(planner, state) if misfits(errors) else ():
        run = trials.attempts(other, BINARIES, 1)[0]
        if run.name == BINARIES and not misfits(errors_in(run)):
            return other
    return state


def _changes(old: TargetState, new: TargetState, errors: list[Finding]) -> list[Change]:
    """What the command changes, each with the finding that names its package, if any does."""
    name, lock = old.target.name, new.lock
    changes = list(changes_between(name, old.lock, lock))
    for pin in lock.pins:
        if pin.same_release(old.lock.by_name.get(pin.name)) and not lock.as_installed(pin.name):
            changes.append(Change(name, pin.name, pin, pin, "it shares files with one that goes"))
    reasons: dict[str, str] = {}
    for error in reversed(errors):
        summary = error.message.partition("\n")[0].replace("`", "")
        is_repaired = error.code not in ("missing-symbol", "missing-library")
        reasons |= dict.fromkeys(error.subjects if is_repaired else (), summary)
    return [replace(each, reason=reasons.get(each.package, each.reason)) for each in changes]


@dataclass(kw_only=True)
class _ScratchTrials(Trials):
    """Runs the whole diagnosis, or a part of it, on the copy."""

    diagnosis: Diagnosis
    scratch: Scratch

    def _key(self, state: TargetState) -> tuple[str, str]:
        pins = [(str(pin), bool(state.lock.as_installed(pin.name))) for pin in state.lock.pins]
        return state.target.name, str(pins)

    def _result(self, state: TargetState, asked: tuple[str, ...]) -> TargetResult:
        first = self.diagnosis
        try:
            self.scratch.hold(state)
        except InstallError as error:
            failure = ProbeResult(INSTALL, "failed", str(error))
            return replace(self.verifier.blank(first.target, {}), probes=(failure,))
        path = [*filter(None, [first.variables.get("PYTHONPATH")]), *self.scratch.earlier_sites]
        variables = {"PYTHONPATH": os.pathsep.join(map(str, path))}
        copy = replace(
            first,
            interpreter=inspect(self.scratch.python, variables),
            variables=variables,
            also=[name for name in first.also if name in state.lock.by_name],
        )
        return copy.probed(asked)

    def _check(self, state: TargetState, name: str) -> ProbeResult:
        probes = self._result(state, (BINARIES,)).probes
        failures = (probe for probe in probes if probe.name in (name, INSTALL))
        return next(failures, ProbeResult(name, "passed", ""))


class _InstalledFixer(Fixer):
    """Goes on past a failure that has no cure, since the cures for the others still help."""

    goes_on = True

    def __init__(self, trials: Trials, mover: InstalledMover, known: list[ProbeResult]) -> None:
        """The `known` failures may stay as they are."""
        super().__init__(trials, mover, list(mover.start.states))
        self._judges.given_up.update({probe.name: set(probe.faults) for probe in known})

    def _result_of(self, candidate: Candidate, state: TargetState) -> TargetResult:
        return self._trials.verify(state)

    def _without_search(self, clues: Clues) -> Unsolved | None:
        lack = what_is_lacking(clues.error, Request(clues.result.name)) or ""
        if "system library" in lack:
            return Unsolved(clues, "machine", lack)
        return super()._without_search(clues)

    def _search(self, start: Candidate, clues: Clues) -> tuple[CureSearch, Candidate | None]:
        search = CureSearch(self._mover, self._judges, start, clues, obeys=False)
        return search, search.first_that_passes()
