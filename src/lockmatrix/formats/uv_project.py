"""What a uv project asks of one view of its uv.lock: its lists, and uv's own settings."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.formats.includes import Reader
from lockmatrix.formats.pyproject import Pyproject
from lockmatrix.formats.uv_config import index_options, omits_met_constraints, uv_project_indexes
from lockmatrix.model.locks import Lock
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Inputs
from lockmatrix.model.scope import Scope, excluded_names
from lockmatrix.system.files import Files


def read_uv_project(files: Files, target: Target) -> Inputs:
    """Read the projects that a view is of, as far as their files tell."""
    root = Pyproject(files, target.pyproject)
    reader = Reader(files, target, skips_dynamic=True)
    indexes = uv_project_indexes(files.root, target.lock_folder)
    reader.options.update(dict.fromkeys((*index_options(files.root, indexes), *target.options)))
    wanted = list(target.inputs)
    has_root = files.exists(root.file)
    if has_root:
        reader.read(root.file, "constraint", ())
        reader.read(root.file, "override", ())
        root.require_support_of(target)
        if wanted == [root.file] and not root.table("project"):
            wanted += root.members
    # The lock can speak for a project that is not there, such as a submodule.
    has_lock = files.exists(target.output or "")
    projects = [Pyproject(files, file) for file in wanted if files.exists(file) or not has_lock]
    unread = set(wanted)
    for project in projects:
        reader.target = target if len(wanted) == 1 else _as_far_as_in(project, target)
        start = len(reader.demands)
        reader.read(project.file, "requirement", ())
        if _is_told_in_full(project, reader.demands[start:]) and not _is_overruled(project, root):
            unread.discard(project.file)

    extras = groups = None
    if len(projects) == len(wanted) and not any(each.hides_extras for each in projects):
        extras = frozenset(name for project in projects for name in project.extras)
        groups = frozenset(name for project in projects for name in project.groups)
        _require_parts_of(target, extras | groups)
    return replace(
        reader.inputs(),
        unread=frozenset(unread),
        is_partly_recorded=omits_met_constraints(files.root, target.lock_folder),
        scope=_scope_of(root, extras, groups) if has_root else None,
    )


def with_local_packages(inputs: Inputs, files: Files, target: Target, lock: Lock) -> Inputs:
    """The inputs, with the requirements of the packages that the lock has in folders."""
    found = {}
    for file, extras in lock.local_packages.items():
        with suppress(InputError):  # uv, too, builds a package whose file it cannot read
            package = Pyproject(files, file)
            used = _as_far_as_in(package, replace(target, extras=extras, groups=()))
            reader = Reader(files, used)
            reader.read(file, "requirement", ())
            if package.table("project") and _is_told_in_full(package, reader.demands):
                found[file] = reader.inputs().demands
    members = lock.scope.members if lock.scope else ()
    absent = [file for file in members if not files.exists(file)]
    return replace(
        inputs,
        of_local_packages=found,
        unread=inputs.unread.union(absent, lock.local_packages.keys() - found.keys()),
        is_partly_recorded=inputs.is_partly_recorded or lock.lacks_metadata,
    )


def _is_told_in_full(project: Pyproject, lines: Iterable[Demand]) -> bool:
    """Whether a project needs only these lines. In an included file, its own extras stay names."""
    return not project.hides_requirements and all(line.name != project.name for line in lines)


def _is_overruled(project: Pyproject, root: Pyproject) -> bool:
    """Whether `dependency-metadata` gives uv a project's requirements in place of its file."""
    for entry in root.table("tool", "uv").get("dependency-metadata", ()):
        if canonicalize_name(entry["name"]) == project.name:
            return True
    return False


def _require_parts_of(target: Target, known: frozenset[str]) -> None:
    for name in (*target.extras, *target.groups):
        if name not in known:
            raise InputError(
                f"no input of target `{target.name}` has the extra or group "
                f"`{name}`{did_you_mean(name, sorted(known))}"
            )


def _scope_of(
    root: Pyproject, extras: frozenset[str] | None, groups: frozenset[str] | None
) -> Scope:
    members = {}
    for project in (root, *(Pyproject(root.files, file) for file in root.members)):
        if project.name and project.table("tool", "uv").get("managed", True):
            members[project.file] = project.name
    if groups is not None and not root.name:  # the lock has such a root's groups in every view
        groups = groups.union(root.groups)
    excluded = excluded_names(root.table("tool", "uv").get("exclude-dependencies", ()))
    return Scope(root.requires_python, extras, groups, excluded, members)


def _as_far_as_in(project: Pyproject, target: Target) -> Target:
    """The target with only those of its extras and groups that one member of a workspace has."""
    extras = tuple(name for name in target.extras if name in project.extras)
    groups = tuple(name for name in target.groups if name in project.groups)
    return replace(target, extras=extras, groups=groups)
