"""Read targets' inputs and locks."""

import os

from lockmatrix.errors import LockmatrixError
from lockmatrix.formats.inputs import read_inputs, read_runtime
from lockmatrix.formats.locks import parse_lock
from lockmatrix.model.locks import Lock
from lockmatrix.model.project import Project, Target
from lockmatrix.model.state import TargetState
from lockmatrix.system.files import Files
from lockmatrix.system.progress import Progress
from lockmatrix.system.redaction import VARIABLE, without_credentials
from lockmatrix.system.transaction import read_files


def read_project_files(project: Project, progress: Progress) -> Files:
    """The project's files, with its configuration and locks read as one set under the mutex."""
    configuration = [project.config_file] if project.config_file else []
    return read_files(project.root, [*configuration, *project.lock_files], progress)


def read_lock(files: Files, target: Target) -> Lock | None:
    """A target's lock; None if it has none yet."""
    text = files.text(target.output) if target.output else None
    return None if text is None else parse_lock(text, files.root, target)


def read_state(files: Files, target: Target, input_files: Files | None = None) -> TargetState:
    """Read a target's lock from `files`, and its inputs from there or from `input_files`."""
    input_files = input_files or files
    return TargetState(
        target,
        read_inputs(input_files, target),
        read_runtime(input_files, target),
        read_lock(files, target) or Lock(),
        files.text(target.output) if target.output else None,
    )


def read_states(project: Project, files: Files) -> list[TargetState]:
    """Read every target. One may be layered on a lock that does not exist yet, and is empty."""
    missing = {file: "" for file in project.lock_files if not files.exists(file)}
    input_files = files.with_planned(missing)
    return [read_state(files, target, input_files) for target in project.targets]


def locked_state(files: Files, target: Target) -> TargetState:
    """Read a target that must have a lock."""
    state = read_state(files, target)
    if state.text is None:
        raise LockmatrixError(
            f"target `{target.name}` has no lock: {target.output} does not exist",
            hint="run `lockmatrix lock`",
        )
    return state


def addresses_of(state: TargetState) -> list[str]:
    """The target's URLs that hold variables, as those are set now, without their credentials."""
    written = [state.target.torch.index or "", *(value for _, value in state.inputs.options)]
    written += [pin.release for pin in state.lock.pins if pin.source]
    return [without_credentials(os.path.expandvars(url)) for url in written if VARIABLE.search(url)]
