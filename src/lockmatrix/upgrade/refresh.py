"""Upgrade, check, verify, hold back what breaks, and write the rest."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from lockmatrix.formats.state import read_project_files
from lockmatrix.locking.changes import Change
from lockmatrix.locking.lock import write_plan
from lockmatrix.locking.options import LockOptions
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand
from lockmatrix.system.transaction import FilesChangedError
from lockmatrix.upgrade.deferred import Outdated, outdated_lines, waiting
from lockmatrix.upgrade.holds import Refresh, Refresher
from lockmatrix.upgrade.trials import Trials


@dataclass(frozen=True)
class RefreshReport:
    """Everything that a refresh has to tell: its outcome, and what it leaves for later."""

    outcome: Refresh
    was_written: bool
    project: Project
    flaky: list[tuple[str, str]]
    runs: int
    changed_tags: list[str]
    outdated: list[Outdated]
    waiting: list[Change]
    #: The files that changed while it ran. If there are any, nothing was written.
    changed_meanwhile: Sequence[str] = ()


def refresh(
    trials: Trials, targets: Sequence[Target], urgent: tuple[Demand, ...], *, dry_run: bool
) -> RefreshReport:
    """Upgrade the targets as far as the checks and probes allow, and write the locks.

    The packages in `urgent` skip the cooldown.
    """
    session, project = trials.verifier.session, trials.verifier.project
    cutoff = datetime.now(UTC) - project.cooldown if project.cooldown else None
    options = LockOptions(upgrade=True, upgrade_packages=urgent, uploaded_before=cutoff)
    files = read_project_files(project, session.progress)
    refresher = Refresher(trials, files, targets, options)
    outcome = refresher.refresh()
    should_write = outcome.is_sound and not dry_run
    report = RefreshReport(
        outcome,
        should_write and bool(outcome.plan.texts),
        project,
        trials.flaky,
        trials.runs,
        sorted(set(_changed_tags(trials, refresher, outcome))),
        outdated_lines(session, outcome.plan.states),
        waiting(session, project, files, targets, options) if outcome.is_sound else [],
    )
    if should_write:
        try:
            write_plan(session, files, outcome.plan)
        except FilesChangedError as error:
            return replace(report, was_written=False, changed_meanwhile=error.files)
    return report


def _changed_tags(trials: Trials, refresher: Refresher, outcome: Refresh) -> Iterator[str]:
    """The tool-call tags that the upgrade changes.

    The tags are xgrammar's work alone, so one target for each move of it is enough.
    """
    before = {state.target.name: state for state in refresher.base.states}
    seen = set()
    for state, result in zip(outcome.plan.states, outcome.results, strict=False):
        old = before[result.name]
        move = old.lock.version_of("xgrammar"), state.lock.version_of("xgrammar")
        all_facts = (probe.facts for probe in result.probes)
        now = next((facts["tag_digests"] for facts in all_facts if "tag_digests" in facts), None)
        if now and move[0] != move[1] and move not in seen:
            seen.add(move)
            then = trials.probe(old, "tool-calls").facts.get("tag_digests", now)
            yield from tag_changes(then, now)


def tag_changes(then: Mapping[str, str], now: Mapping[str, str]) -> Iterator[str]:
    """Name the tags that are new, gone or different, given each tag's digest then and now."""
    yield from (f"{tag} (new)" for tag in now if tag not in then)
    yield from (f"{tag} (gone)" for tag in then if tag not in now)
    yield from (tag for tag in now if tag in then and then[tag] != now[tag])
