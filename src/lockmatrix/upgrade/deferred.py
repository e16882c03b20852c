"""What a refresh leaves for later: exact pins with newer releases, and releases in cooldown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from packaging.version import Version

from lockmatrix.locking.changes import Change, changes_between
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.plan import make_plan
from lockmatrix.model.artifacts import usable_versions
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import public
from lockmatrix.resolvers.session import Session
from lockmatrix.system.files import Files
from lockmatrix.system.threads import in_parallel


@dataclass(frozen=True)
class Outdated:
    """An input line that pins an exact version, and the newest release of its package."""

    line: Demand
    newest: Version


def outdated_lines(session: Session, states: Sequence[TargetState]) -> list[Outdated]:
    """The exact pins in the inputs that have newer releases. Only a person moves these."""
    locks = {state.target.output for state in states}
    lines = {}
    for state in reversed(states):  # so that the first target with a line speaks for it
        for line in state.inputs.demands:
            if line.exact_version and line.name in state.lock.by_name and line.file not in locks:
                lines[line.location, line.name] = (line, state)

    def newer(line: Demand, state: TargetState) -> Iterator[Outdated]:
        catalog = session.catalog_of(state)
        files = catalog.installable(catalog.releases_beside(state.lock.by_name[line.name]))
        versions = set(map(public, usable_versions(files)))
        if versions and line.exact_version and max(versions) > line.exact_version:
            yield Outdated(line, max(versions))

    found = in_parallel(lambda pair: list(newer(*pair)), lines.values())
    return sorted(chain.from_iterable(found), key=lambda outdated: outdated.line.name)


def waiting(
    session: Session,
    project: Project,
    files: Files,
    targets: Sequence[Target],
    options: LockOptions,
) -> list[Change]:
    """The further upgrades that there would be with no cooldown."""
    if options.uploaded_before is None:
        return []
    cooled = make_plan(session, project, files, targets, options)
    eager = make_plan(session, project, files, targets, replace(options, uploaded_before=None))
    changes: list[Change] = []
    for now, later in zip(cooled.states, eager.states, strict=False):
        changes.extend(changes_between(now.target.name, now.lock, later.lock))
    return [change for change in changes if change.kind == "upgraded"]
