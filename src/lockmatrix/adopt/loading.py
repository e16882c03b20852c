"""Find the project for a verb that also works with no configuration."""

from pathlib import Path

from lockmatrix.formats.config import find_project, find_root
from lockmatrix.model.project import Project


def load_or_infer(directory: Path) -> Project:
    """The configured project, or else the one that the tree's files describe."""
    root = find_root(directory)
    if project := find_project(root):
        return project
    from lockmatrix.adopt.infer import infer_project  # a configured project need not load it

    return infer_project(root)
