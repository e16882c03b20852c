"""Make a plan, and write it if nothing blocks it."""

from collections.abc import Sequence

from lockmatrix.locking import stamps
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.plan import Plan, make_plan
from lockmatrix.locking.write import write_locks
from lockmatrix.project import Project, Target
from lockmatrix.resolvers.session import Session


def lock(
    session: Session,
    project: Project,
    targets: Sequence[Target],
    options: LockOptions,
    *,
    dry_run: bool = False,
) -> Plan:
    plan = make_plan(session, project, targets, options)
    if not (plan.is_blocked or dry_run):
        commit(session, plan)
    return plan


def commit(session: Session, plan: Plan) -> None:
    write_locks(session.root, plan.texts)
    for state in plan.states:
        stamps.record(session, state)
