"""Make a plan, and write it if nothing blocks it."""

from collections.abc import Sequence
from dataclasses import replace

from lockmatrix.locking import up_to_date
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.plan import Plan, make_plan
from lockmatrix.model.findings import Finding
from lockmatrix.model.project import Project, Target
from lockmatrix.resolvers.session import Session
from lockmatrix.system.transaction import write_files


def lock(
    session: Session,
    project: Project,
    targets: Sequence[Target],
    options: LockOptions,
    *,
    dry_run: bool = False,
) -> Plan:
    plan = make_plan(session, project, targets, options)
    if plan.is_blocked or dry_run:
        return replace(plan, findings=[_off_the_plan(finding, plan) for finding in plan.findings])
    commit(session, plan)
    return plan


def _off_the_plan(finding: Finding, plan: Plan) -> Finding:
    """A lock that is not written has no line to point at. The input behind the pin has."""
    file = finding.location.file if finding.location else None
    if file not in plan.texts:
        return finding
    state = next(state for state in plan.states if state.target.output == file)
    root = state.lock.chain_to(finding.package or "")[0]
    lines = (demand.origin for demand in state.inputs.requirements if demand.name == root)
    return replace(finding, location=next(lines, None))


def commit(session: Session, plan: Plan) -> None:
    write_files(session.root, plan.texts)
    for state in plan.states:
        up_to_date.record(session, state)
