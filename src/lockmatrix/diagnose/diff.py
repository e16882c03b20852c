"""Compare the locks with those of a git revision."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from lockmatrix.errors import InputError
from lockmatrix.formats.cargo import read_crates, versions_of_crate
from lockmatrix.formats.config import project_in
from lockmatrix.formats.locks import parse_lock
from lockmatrix.formats.state import read_lock, read_state
from lockmatrix.locking.changes import Change, changes_between
from lockmatrix.locking.unviewed import changes_outside
from lockmatrix.model.locks import Lock
from lockmatrix.model.project import Crate, Project, Target
from lockmatrix.model.requirements import Inputs
from lockmatrix.model.state import TargetState
from lockmatrix.system.files import Files, decode
from lockmatrix.system.git import commit_of, file_at


@dataclass(frozen=True)
class CrateChange:
    """The versions of a crate that tracks a package, at a revision and now."""

    crate: Crate
    old: list[str]
    new: list[str]


def locks_at(project: Project, targets: Sequence[Target], revision: str) -> dict[str, Lock]:
    """The locks as they were at a git revision, by target, for those that had one then."""
    commit = commit_of(project.root, revision)
    locks = {}
    for target in targets:
        data = file_at(project.root, commit, target.output) if target.output else None
        if data is not None:
            text = decode(data, f"{revision}:{target.output}")
            locks[target.name] = parse_lock(text, project.root, target)
    return locks


def diff(project: Project, files: Files, targets: Sequence[Target], revision: str) -> list[Change]:
    """What has changed in the targets' locks since a git revision."""
    if not any(target.output for target in targets):
        raise InputError("there is no lock to compare", hint="run `lockmatrix init`")
    before = locks_at(project, targets, revision)
    changes: list[Change] = []
    old, new = {}, {}
    for target in targets:
        name = target.name
        old[name], new[name] = before.get(name, Lock()), read_lock(files, target) or Lock()
        changes += changes_between(name, old[name], new[name])
    # With `-t`, what the other targets have is not "outside".
    whole = [t for t in targets if set(project.sharing_locks_with([t])) <= set(targets)]
    return [*changes, *changes_outside(whole, old, new)]


def states_since(
    project: Project, files: Files, targets: Sequence[Target], revision: str
) -> list[tuple[TargetState, TargetState]]:
    """Each target as it was at a revision and as it is, for those with a lock now."""
    before, old_targets = locks_at(project, targets, revision), _targets_at(project, revision)
    pairs = []
    for target in targets:
        if (lock := read_lock(files, target)) is None:
            continue
        new = TargetState(target, Inputs(options=lock.options), Inputs(), lock, None)
        with suppress(InputError):  # comparing locks does not need their inputs
            new = read_state(files, target)
        old = replace(new, target=old_targets.get(target.name, target))
        pairs.append((old.with_lock(before.get(target.name, Lock())), new))
    return pairs


def _targets_at(project: Project, revision: str) -> dict[str, Target]:
    """The targets as a revision configured them, since their torch may have had another index."""
    file = project.config_file
    with suppress(InputError):  # it may have had no configuration, or a broken one
        data = file and file_at(project.root, commit_of(project.root, revision), file)
        if file and data and (old := project_in(project.root, file, decode(data, file))):
            return {target.name: target for target in old.targets}
    return {}


def crate_changes(project: Project, revision: str, changes: Sequence[Change]) -> list[CrateChange]:
    """The tracked crates that have changed since a revision, or whose packages have."""
    commit, present = commit_of(project.root, revision), read_crates(project)
    changed = {change.package for change in changes}
    found = []
    for crate in project.crates:
        data = file_at(project.root, commit, crate.lockfile) or b""
        old = versions_of_crate(crate, decode(data, f"{revision}:{crate.lockfile}"))
        new = [c for c in present if (c.name, c.location.file) == (crate.name, crate.lockfile)]
        change = CrateChange(crate, [each.version for each in old], [each.version for each in new])
        if change.old != change.new or crate.tracks in changed:
            found.append(change)
    return found
