"""Make a plan, and write it if nothing blocks it."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from lockmatrix.errors import InputError
from lockmatrix.formats.locks import is_as_written
from lockmatrix.formats.state import read_project_files, read_states
from lockmatrix.locking import up_to_date
from lockmatrix.locking.merge_sides import refuse_unmerged
from lockmatrix.locking.open_merges import OpenMerges
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.plan import Plan, make_plan
from lockmatrix.model.findings import Finding
from lockmatrix.model.project import Project, Target
from lockmatrix.model.state import locks_of
from lockmatrix.resolvers.session import Session
from lockmatrix.system.files import Files
from lockmatrix.system.transaction import FilesChangedError, write_files

_log = logging.getLogger(__name__)


def lock(
    session: Session,
    project: Project,
    targets: Sequence[Target],
    options: LockOptions,
    *,
    dry_run: bool = False,
) -> Plan:
    """Plan and write. If another command locks meanwhile, plan again on top of its work."""
    while True:
        merges = OpenMerges(project, read_project_files(project, session.progress))
        files, moves = merges.files, merges.moves
        merging = replace(options, merged=moves, seeds=merges.seeds)
        plan = make_plan(session, project, files, targets, merging)
        finished = [str(state.target.output) for state in plan.states if state.target.name in moves]
        choices = [
            replace(each, reason="an upgrade was asked for")
            if options.upgrades(each.package)
            else each
            for each in merges.choices(locks_of(plan.states))
        ]
        plan = replace(plan, merged=list(dict.fromkeys(finished)), choices=choices)
        if plan.is_blocked or dry_run:
            return replace(plan, findings=[_located_at_input(each, plan) for each in plan.findings])
        try:
            write_plan(session, files, plan)
        except FilesChangedError as error:
            if not _are_untouched_locks(session, project, error.files):
                raise
            _log.warning("%s changed meanwhile; planning again", ", ".join(error.files))
        else:
            return plan


def _are_untouched_locks(session: Session, project: Project, changed: Sequence[str]) -> bool:
    """Whether the files are all locks just as lockmatrix wrote them, with no edit to lose."""
    if not set(changed) <= set(project.lock_files):
        return False
    try:
        states = read_states(project, read_project_files(project, session.progress))
    except InputError:
        return False
    return all(
        is_as_written(state, project.root) for state in states if state.target.output in changed
    )


def _located_at_input(finding: Finding, plan: Plan) -> Finding:
    """Point a finding at the input behind its pin, since its lock is not written."""
    file = finding.location.file if finding.location else None
    if file not in plan.texts:
        return finding
    states = [state for state in plan.states if state.target.output == file]
    state = next((each for each in states if each.target.name in finding.targets), states[0])
    root = state.lock.chain_to(finding.package or "")[0]
    lines = (demand.location for demand in state.inputs.requirements if demand.name == root)
    return replace(finding, location=next(lines, None))


def write_plan(session: Session, files: Files, plan: Plan) -> None:
    """Write the plan's locks. Raises FilesChangedError if `files` have changed meanwhile."""
    refuse_unmerged(files, [file for file in plan.texts if file not in plan.merged])
    write_files(files, plan.texts, session.progress)
    for state in plan.states:
        up_to_date.record(session, state)
