"""What a uv project asks of one view of its uv.lock: its lists, and uv's own settings."""

from dataclasses import replace

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.formats.includes import Reader
from lockmatrix.formats.pyproject import Pyproject
from lockmatrix.formats.uv_config import index_options, uv_project_indexes
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Inputs
from lockmatrix.system.files import Files


def read_uv_project(files: Files, target: Target) -> Inputs:
    """Read the projects that a view is of, as far as their files tell."""
    root = Pyproject(files, target.pyproject)
    reader = Reader(files, target, skips_dynamic=True)
    indexes = uv_project_indexes(files.root, target.lock_folder)
    reader.options.update(dict.fromkeys((*index_options(files.root, indexes), *target.options)))
    wanted = list(target.inputs)
    if files.exists(root.file):
        reader.read(root.file, "constraint", ())
        reader.read(root.file, "override", ())
        root.require_support_of(target)
        if wanted == [root.file] and not root.table("project"):
            wanted += root.members
    # The lock can speak for a project that is not there, such as a submodule.
    has_lock = files.exists(target.output or "")
    projects = [Pyproject(files, file) for file in wanted if files.exists(file) or not has_lock]
    for project in projects:
        reader.target = target if len(wanted) == 1 else _as_far_as_in(project, target)
        reader.read(project.file, "requirement", ())
    if len(projects) == len(wanted) and not any(each.hides_extras for each in projects):
        _require_parts_of(target, {name for p in projects for name in (*p.extras, *p.groups)})
    return reader.inputs()


def _require_parts_of(target: Target, known: set[str]) -> None:
    for name in (*target.extras, *target.groups):
        if name not in known:
            raise InputError(
                f"no input of target `{target.name}` has the extra or group "
                f"`{name}`{did_you_mean(name, sorted(known))}"
            )


def _as_far_as_in(project: Pyproject, target: Target) -> Target:
    """The target with only those of its extras and groups that one member of a workspace has."""
    extras = tuple(name for name in target.extras if name in project.extras)
    groups = tuple(name for name in target.groups if name in project.groups)
    return replace(target, extras=extras, groups=groups)
