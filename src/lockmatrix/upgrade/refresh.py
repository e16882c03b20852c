"""Upgrade, check, verify, hold back what breaks, and write the rest."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from lockmatrix.diagnose.risks import Risks, assess
from lockmatrix.formats.bisections import SavedBisection
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.state import read_project_files, read_states
from lockmatrix.locking.changes import Change
from lockmatrix.locking.lock import write_plan
from lockmatrix.locking.options import LockOptions
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.cooldown import Cooldown
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.protocol import Status
from lockmatrix.system.transaction import FilesChangedError
from lockmatrix.upgrade.deferred import Outdated, outdated_lines, waiting
from lockmatrix.upgrade.holds import Refresh, Refresher
from lockmatrix.upgrade.runners import hear_runners
from lockmatrix.upgrade.tags import TagChange, changed_tags
from lockmatrix.upgrade.trials import Trials
from lockmatrix.verify.readiness import check_ready


@dataclass(frozen=True)
class RefreshOptions:
    """What `refresh` is asked to do."""

    #: These packages skip the cooldown.
    urgent: tuple[Demand, ...] = ()
    #: What `bisect` found on other machines. None if they were not asked.
    bisections: Sequence[SavedBisection] | None = None
    runs_probes: bool = True
    dry_run: bool = False


@dataclass(frozen=True)
class RefreshReport:
    """Everything that a refresh has to tell: its outcome, and what it leaves for later."""

    outcome: Refresh
    was_written: bool
    ran_probes: bool
    project: Project
    flaky: list[tuple[str, str]]
    runs: int
    risks: Risks
    changed_tags: list[TagChange]
    outdated: list[Outdated]
    waiting: list[Change]
    #: A sentence for each runner or reported culprit that holds nothing.
    not_held: list[str]
    #: The files that changed while it ran. If there are any, nothing was written.
    changed_meanwhile: Sequence[str] = ()

    @property
    def is_unproved(self) -> bool:
        """Whether some of the upgrade could have broken without its being seen."""
        results = self.outcome.results
        has_gaps = any(each.incomplete or each.status == "incomplete" for each in results)
        return has_gaps or self.outcome.is_unread or not self.ran_probes

    @property
    def statuses(self) -> list[Status]:
        """What it means for the verdict, beside the plan's findings. A hold is no failure."""
        outcome = self.outcome
        statuses = [result.status for result in outcome.results]
        has_failed = outcome.known or self.changed_meanwhile or outcome.unsolved
        return [*statuses, "failed"] if has_failed else statuses


def start_cooldown(
    session: Session, project: Project, written: Iterable[TargetState], urgent: Collection[str] = ()
) -> None:
    """From now on, take no release that is younger than the project's `cooldown`."""
    if project.cooldown:
        pins = {}
        for state in written:
            whole = format_of(state.target).all_pins(state.lock, state.target)
            pins[state.target.name] = [*whole, *state.lock.by_name.values()]
        session.cooldown = Cooldown(datetime.now(UTC) - project.cooldown, pins, urgent)


def refresh(trials: Trials, targets: Sequence[Target], asked: RefreshOptions) -> RefreshReport:
    """Upgrade the targets as far as the checks and probes allow, and write the locks."""
    session, project = trials.verifier.session, trials.verifier.project
    options = LockOptions(upgrade=True, upgrade_packages=asked.urgent)
    files = read_project_files(project, session.progress)
    written = {state.target.name: state for state in read_states(project, files)}
    start_cooldown(session, project, written.values(), [demand.name for demand in asked.urgent])
    chosen = {
        target.name: written[target.name]
        for target in project.sharing_locks_with(targets)
        if not target.is_read_only
    }
    if asked.runs_probes:
        check_ready(trials.verifier, list(chosen.values()))
    saved = asked.bisections
    reported, passed_over = ([], []) if saved is None else hear_runners(saved, chosen)
    refresher = Refresher(trials, files, written, targets, options, runs_probes=asked.runs_probes)
    outcome = refresher.refresh(reported)
    upgrades = [(written[state.target.name], state) for state in outcome.plan.states]
    should_write = outcome.is_sound and not (outcome.is_unread or asked.dry_run)
    report = RefreshReport(
        outcome=outcome,
        was_written=should_write and bool(outcome.plan.texts),
        ran_probes=asked.runs_probes,
        project=project,
        flaky=trials.flaky,
        runs=trials.runs,
        risks=assess(session, project, upgrades),
        changed_tags=changed_tags(trials, upgrades) if outcome.results else [],
        outdated=outdated_lines(session, outcome.plan.states),
        waiting=waiting(session, project, outcome.plan.states) if outcome.is_sound else [],
        not_held=[*passed_over, *outcome.not_held],
    )
    if should_write:
        try:
            write_plan(session, files, outcome.plan)
        except FilesChangedError as error:
            return replace(report, was_written=False, changed_meanwhile=error.files)
    return report
