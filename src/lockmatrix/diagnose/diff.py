"""Compare the locks with those of a git revision."""

from collections.abc import Sequence

from lockmatrix.errors import InputError
from lockmatrix.formats.locks import parse_lock
from lockmatrix.formats.state import read_lock
from lockmatrix.locking.changes import Change, changes_between
from lockmatrix.model.locks import Lock
from lockmatrix.model.project import Project, Target
from lockmatrix.system.files import Files, decode
from lockmatrix.system.git import commit_of, file_at


def locks_at(project: Project, targets: Sequence[Target], revision: str) -> dict[str, Lock]:
    """By target, for those that had a lock then."""
    commit = commit_of(project.root, revision)
    return {
        target.name: parse_lock(decode(data, f"{revision}:{target.output}"), project.root, target)
        for target in targets
        if target.output and (data := file_at(project.root, commit, target.output)) is not None
    }


def diff(project: Project, files: Files, targets: Sequence[Target], revision: str) -> list[Change]:
    if not any(target.output for target in targets):
        raise InputError("there is no lock to compare", hint="run `lockmatrix init`")
    before = locks_at(project, targets, revision)
    changes: list[Change] = []
    for target in targets:
        now = read_lock(files, target) or Lock()
        changes += changes_between(target.name, before.get(target.name, Lock()), now)
    return changes
