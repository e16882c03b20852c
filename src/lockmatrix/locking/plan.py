"""One plan for all targets. It writes nothing.

1. `steering.py` resolves a lock, finds a fault, adds a bound and repeats. Its solver is
   `one_target.py`, or `shared_lock.py` for a uv.lock.
2. `same_version.py` and `siblings.py` add constraints until the targets agree, and `layers.py` has
   a base make room for a target that includes it.
3. If there is no lock, `audit/conflicts.py` finds the input lines at fault.
4. `texts.py` renders the locks, and the rendered text is read back and audited.

An error blocks the plan unless the old locks have it too, for the same packages and target, so that
one known fault does not stop all other work.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, product

from lockmatrix.audit.conflicts import trace_conflict
from lockmatrix.audit.runner import Audit, audit
from lockmatrix.audit.table import Need
from lockmatrix.checks.conflicts import conflict_finding, shared_version_finding
from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.state import read_states
from lockmatrix.locking.all_targets import AllTargets
from lockmatrix.locking.changes import Change, changes_between
from lockmatrix.locking.differences import explain_difference
from lockmatrix.locking.merges import Choice
from lockmatrix.locking.new_code import PassedOver, newest_of_each
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.reasons import Explainer
from lockmatrix.locking.refusals import refuse_unlockable
from lockmatrix.locking.same_version import DisagreementError, agree, bound_by_unchosen
from lockmatrix.locking.siblings import align, follow_siblings
from lockmatrix.locking.steering import UnsolvableError
from lockmatrix.locking.texts import changed_texts
from lockmatrix.locking.unviewed import changes_outside
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock, differing
from lockmatrix.model.project import Project, Target
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.protocol import NotLoadingError, SharedVersionError
from lockmatrix.resolvers.session import Session
from lockmatrix.system.files import Files


@dataclass(frozen=True)
class Plan:
    """What locking would write, and what the checks found in it."""

    findings: list[Finding]
    #: The chosen targets as they would be. Empty if they do not resolve.
    states: list[TargetState] = field(default_factory=list)
    #: By path, the locks whose text would change.
    texts: dict[str, str] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    #: The newer releases that a resolver took, and that do not load.
    passed_over: list[PassedOver] = field(default_factory=list)
    #: Targets that had no lock.
    created: list[str] = field(default_factory=list)
    #: The chosen locks that are left to another tool.
    read_only: list[str] = field(default_factory=list)
    #: The locks that git left half merged, and what was chosen where their sides differed.
    merged: list[str] = field(default_factory=list)
    choices: list[Choice] = field(default_factory=list)
    #: It must not be written: it does not resolve, has a new error, or has a new unread wheel.
    is_blocked: bool = False


def make_plan(
    session: Session,
    project: Project,
    files: Files,
    targets: Sequence[Target],
    options: LockOptions,
) -> Plan:
    """Resolve the targets until they agree, and then hash, render and check their locks."""
    targets = project.sharing_locks_with(targets)
    chosen = [target.name for target in targets if not target.is_read_only]
    read_only = list(dict.fromkeys(str(t.output) for t in targets if t.is_read_only))
    plan = _plan(AllTargets(session, project, files, chosen, options)) if chosen else Plan([])
    if read_only and not plan.is_blocked:  # their errors are for their own tools to mend
        states = read_states(project, files.with_planned(plan.texts))
        others = [state for state in states if state.target.output in read_only]
        errors = audit(project, others, Need.FILES, beside=states).errors
        plan = replace(plan, findings=list(dict.fromkeys([*errors, *plan.findings])))
    return replace(plan, read_only=read_only)


def _plan(all_targets: AllTargets) -> Plan:
    for name in all_targets.chosen:
        refuse_unlockable(all_targets.project.root, all_targets.states[name])
    if contradictions := _contradictions(all_targets):
        return Plan(contradictions, is_blocked=True)
    try:
        locks = _resolve(all_targets)
    except UnsolvableError as error:
        return Plan(list(_conflicts(all_targets, error)), is_blocked=True)
    except DisagreementError as error:
        skew = explain_difference(all_targets, error.name, error.locks, is_allowed=False)
        return Plan([skew], is_blocked=True)
    _refuse_unknown_upgrades(all_targets, locks)
    return _complete(all_targets, locks)


def _resolve(all_targets: AllTargets) -> dict[str, Lock]:
    """Locks that agree. Pins that load in none of them stay in, for the checks to explain."""
    while True:
        try:
            steering = agree(all_targets, bound_by_unchosen(all_targets))
            if all_targets.options.align:
                steering = align(all_targets, steering)
            else:
                steering = follow_siblings(all_targets, steering)
            return all_targets.resolve(agree(all_targets, steering))
        except UnsolvableError as error:
            stuck = [(p, why) for p, why in error.failures if isinstance(why, NotLoadingError)]
            if not stuck:
                raise
            for problem, cause in stuck:
                all_targets.new_code[problem.target.name].given_up.update(map(str, cause.pins))


def _contradictions(all_targets: AllTargets) -> list[Finding]:
    """Find the inputs that contradict each other, whatever any lock says."""
    # An old lock may have a package that the inputs have dropped, or a base may be about to move.
    empty_locks = dict.fromkeys(all_targets.old, Lock())
    states = [all_targets.state_over(name, empty_locks) for name in all_targets.chosen]
    found = audit(all_targets.project, [replace(s, lock=Lock()) for s in states], Need.INPUTS)
    return [error for error in found.errors if error.code == "conflict"]


def _conflicts(all_targets: AllTargets, error: UnsolvableError) -> Iterator[Finding]:
    """A finding for each target that failed to resolve, traced to the lines at fault."""
    for problem, cause in error.failures:
        if isinstance(cause, SharedVersionError):
            yield shared_version_finding(all_targets.states[problem.target.name], cause.demand)
            continue
        conflict = trace_conflict(all_targets.session, problem, cause)
        # A rule's condition is part of the cause, though the resolver never saw it.
        conditions = []
        for rule in all_targets.project.rules:
            if rule.when and rule.require in conflict.lines:
                conditions += [each for each in problem.demands if each.name == rule.when.name]
        conflict = replace(conflict, demands=(*conflict.demands, *conditions))
        yield conflict_finding(all_targets.states[problem.target.name], conflict)


def _refuse_unknown_upgrades(all_targets: AllTargets, locks: Mapping[str, Lock]) -> None:
    """Raise InputError if `-P` names a package that none of the locks has."""
    known: set[str] = set()
    for name, state in all_targets.states.items():
        known.update(state.lock.by_name, locks[name].by_name)
        whole = format_of(state.target).all_pins(locks[name], state.target)
        known.update(pin.name for pin in whole)
    for demand in all_targets.options.upgrade_packages:
        if demand.name not in known:
            raise InputError(
                f"no lock has `{demand.name}`{did_you_mean(demand.name, known)}",
                hint="to add a package, name it in an input file",
            )


def _complete(all_targets: AllTargets, locks: Mapping[str, Lock]) -> Plan:
    """Hash, render and check what was resolved."""
    drafts = [
        replace(all_targets.state_over(name, locks), lock=locks[name])
        for name in all_targets.chosen
    ]
    texts, releases = changed_texts(all_targets, drafts)
    all_states = _read_back(all_targets, texts)
    states = [state for state in all_states if state.target.name in all_targets.chosen]
    session, project = all_targets.session, all_targets.project
    depth = Need.FILES | Need.DRAFT | Need.RELEASES
    if texts:  # an idle `lock` needs no index
        depth |= Need.METADATA
    found = audit(project, states, depth, session, beside=all_states, releases=releases)
    made = [finding for finding in found.made if finding.code != "drift"]
    if all_targets.options.align:
        made += _remaining_differences(all_targets, locks)
    is_worse = False
    if texts and found.errors:
        old = all_targets.states
        locked = [old[name] for name in all_targets.chosen if old[name].text is not None]
        before = audit(project, locked, depth, session, beside=[*old.values()], releases=releases)
        # A wrong hash is never known: the new lock would vouch for the file afresh.
        known = {fault for fault in _faults(before) if fault[0] != "wrong-hash"}
        is_worse = not _faults(found) <= known
    passed_over: dict[str | None, list[PassedOver]] = defaultdict(list)
    for state in all_states:
        name, code = state.target.name, all_targets.new_code.get(state.target.name)
        if code and (code.passed_over(state.lock) or code.may_differ(state)):
            passed_over[state.target.output] += code.passed_over(state.lock)
            made, has_new_fault = code.with_findings(
                state, made, is_chosen=name in all_targets.chosen
            )
            is_worse = is_worse or has_new_fault
    changes = []
    for state in states:  # one view's bound moves the others of its uv.lock too
        changes += _changes(all_targets, state, passed_over[state.target.output])
    changes += changes_outside([state.target for state in states], all_targets.old, locks)
    return Plan(
        findings=replace(found, made=made).findings,
        states=states,
        texts=texts,
        changes=changes,
        passed_over=newest_of_each(chain(*passed_over.values())),
        is_blocked=is_worse,
        created=[name for name in all_targets.chosen if all_targets.states[name].text is None],
    )


def _faults(found: Audit) -> set[tuple[str, str, str]]:
    """The code of each error, with each of its subjects on each of its targets."""
    faults: set[tuple[str, str, str]] = set()
    for error in found.errors:
        faults.update(product([error.code], error.subjects, error.targets))
    return faults


def _read_back(all_targets: AllTargets, texts: dict[str, str]) -> list[TargetState]:
    """Every target's state, as if the texts had been written.

    Reading a text back gives findings their lines, and proves that it can be read.
    """
    if not texts:
        return list(all_targets.states.values())
    return read_states(all_targets.project, all_targets.files.with_planned(texts))


def _remaining_differences(all_targets: AllTargets, locks: Mapping[str, Lock]) -> list[Finding]:
    """A note for each package that still differs after `--align`, with what keeps it so."""
    names = set(differing(locks)) - set(all_targets.project.same_version)
    return [explain_difference(all_targets, name, locks, is_allowed=True) for name in sorted(names)]


def _changes(
    all_targets: AllTargets, state: TargetState, passed: Sequence[PassedOver]
) -> list[Change]:
    """What differs from the target's old lock, each change with its reason."""
    name = state.target.name
    changes = list(changes_between(name, all_targets.old[name], state.lock))
    if not changes:
        return []
    catalog = all_targets.session.catalog_of(state)
    asked = all_targets.asked_by_layers.get(name, ())
    no_build = all_targets.session.builds(state.target).no_build
    project, options = all_targets.project, all_targets.options
    return Explainer(project, options, state, catalog, asked, no_build, passed).explained(changes)
