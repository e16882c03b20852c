"""Read targets' inputs and locks."""

from collections.abc import Mapping
from pathlib import Path

from lockmatrix.errors import LockmatrixError
from lockmatrix.formats.inputs import read_inputs, read_runtime
from lockmatrix.formats.locks import parse_lock, read_lock_text
from lockmatrix.model.locks import Lock
from lockmatrix.model.project import Project, Target
from lockmatrix.model.state import TargetState


def read_state(root: Path, target: Target, overlay: Mapping[str, str]) -> TargetState:
    text = overlay.get(target.output or "") or read_lock_text(root, target)
    return TargetState(
        target,
        read_inputs(root, target, overlay),
        read_runtime(root, target, overlay),
        Lock() if text is None else parse_lock(text, root, target),
        text,
    )


def read_states(project: Project, overlay: Mapping[str, str] | None = None) -> list[TargetState]:
    """`overlay` holds locks that are planned and not yet written, by path."""
    # One target may be layered on another's lock before that exists.
    missing = {
        target.output: ""
        for target in project.targets
        if target.output and not (project.root / target.output).exists()
    }
    return [read_state(project.root, t, missing | dict(overlay or {})) for t in project.targets]


def locked_state(project: Project, target: Target) -> TargetState:
    state = read_state(project.root, target, {})
    if state.text is None:
        raise LockmatrixError(
            f"target `{target.name}` has no lock: {target.output} does not exist",
            hint="run `lockmatrix lock`",
        )
    return state
