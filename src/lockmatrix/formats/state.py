"""Read targets' inputs and locks."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from lockmatrix.errors import InputError, LockmatrixError
from lockmatrix.formats.inputs import read_inputs, read_runtime
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.locks import parse_lock
from lockmatrix.model.hints import relock
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import InputLine
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand, Inputs, merged_options
from lockmatrix.model.sources import Repository, Source
from lockmatrix.model.state import TargetState
from lockmatrix.system.files import Files
from lockmatrix.system.progress import Progress
from lockmatrix.system.redaction import VARIABLE, without_credentials
from lockmatrix.system.threads import in_parallel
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
    inputs, runtime = read_inputs(input_files, target), read_runtime(input_files, target)
    lock = read_lock(files, target) or Lock()
    if lock.whole_text or not target.inputs:  # a uv.lock speaks for what only a build can tell
        inputs = _with_roots_of(lock, inputs)
    if not (lock.header or lock.whole_text):  # another tool's lock does not name a source's index
        lock = _with_indexes_of(inputs, lock)
    if target.is_read_only:  # its tool may have been told of an index that no input names
        inputs = replace(inputs, options=merged_options(inputs.options, lock.options))
    text = files.text(target.output) if target.output else None
    return TargetState(target, inputs, runtime, lock, text)


def _with_indexes_of(inputs: Inputs, lock: Lock) -> Lock:
    indexes = {demand.name: demand.index for demand in inputs.demands if demand.index}
    if not indexes:
        return lock
    pins = (replace(pin, index=pin.index or indexes.get(pin.name)) for pin in lock.pins)
    return replace(lock, pins=tuple(pins))


def remember_secrets(project: Project) -> None:
    """Read the inputs of every target, since a command on one must hide the others' secrets too."""
    files = with_missing_locks(project, Files(project.root))
    for target in project.targets:
        for read in (read_inputs, read_runtime, read_lock):
            with suppress(InputError):  # whatever needs the file reports that
                read(files, target)


def _with_roots_of(lock: Lock, inputs: Inputs) -> Inputs:
    """The inputs, asking also for each pin that the lock has for its own sake."""
    asked: dict[str, set[str]] = {}
    for demand in inputs.requirements:
        asked.setdefault(demand.name, set()).update(demand.extras)
    roots = []
    for pin in lock.pins:
        if not pin.is_root or pin.location is None:
            continue
        extras = frozenset(lock.direct_extras.get(pin.name, ()))
        if pin.name not in asked:
            root = Demand(pin.name, InputLine(pin.location), extras=extras)
            roots.append(replace(root, source=pin.source, editable=pin.editable, index=pin.index))
        elif extras - asked[pin.name]:  # the line that asks for it may name other extras
            roots.append(Demand(pin.name, InputLine(pin.location), extras=extras))
    return replace(inputs, demands=(*inputs.demands, *roots))


def read_states(project: Project, files: Files) -> list[TargetState]:
    """Read every target. One may be layered on a lock that does not exist yet, and is empty."""
    states, errors = readable_states(project, files)
    for error in errors.values():
        raise error
    return states


def readable_states(
    project: Project, files: Files
) -> tuple[list[TargetState], dict[Target, InputError]]:
    """The targets that can be read, and for each of the others why it cannot."""
    input_files = with_missing_locks(project, files)

    def attempt(target: Target) -> TargetState | InputError:
        try:
            return read_state(files, target, input_files)
        except InputError as error:
            return error

    # uv is asked for each view. The first parses the file for them all.
    views = [target for target in project.targets if format_of(target).is_uv_project][1:]
    found = {target: attempt(target) for target in project.targets if target not in views}
    found.update(zip(views, in_parallel(attempt, views, workers=4) if views else (), strict=True))
    states, errors = {}, {}
    for target in project.targets:
        if isinstance(state := found[target], InputError):
            errors[target] = state
        else:
            states[target.name] = state
    project = replace(project, targets=tuple(state.target for state in states.values()))
    return [with_base(project, s, lambda base: states[base.name]) for s in states.values()], errors


def with_base(
    project: Project,
    state: TargetState,
    read: Callable[[Target], TargetState],
    above: tuple[str, ...] = (),
) -> TargetState:
    """The state with its `base`, if it has one. `read` gives another target's state.

    That is a target for the same hardware and Python which has what this one leaves out, and whose
    lock is one of its `runtime` files or, under `no-deps`, of its inputs. A lock that has its own
    dependencies comes before one that has not.
    """
    target = state.target
    files = state.runtime.files | state.inputs.files if target.no_deps else state.runtime.files
    above = (*above, target.name)
    bases = [
        other
        for other in project.targets
        if other.output in files
        and other.name not in above
        and (other.accelerator, other.platform) == (target.accelerator, target.platform)
    ]
    left_out = target.left_out
    for other in sorted(bases, key=lambda other: other.no_deps):
        if target.no_deps or (left_out and left_out & read(other).lock.by_name.keys()):
            return replace(state, base=with_base(project, read(other), read, above))
    return state


def with_missing_locks(project: Project, files: Files) -> Files:
    """The files, with an empty one for each lock that does not exist yet."""
    return files.with_planned({file: "" for file in project.lock_files if not files.exists(file)})


def locked_state(files: Files, target: Target) -> TargetState:
    """Read a target that must have a lock."""
    state = read_state(files, target)
    if state.text is None and target.output:
        raise LockmatrixError(
            f"target `{target.name}` has no lock: {target.output} does not exist",
            hint=relock(target),
        )
    return state


def state_to_verify(project: Project, files: Files, target: Target) -> TargetState:
    """Read a target that must have a lock, and so must its base."""
    return with_base(project, locked_state(files, target), lambda base: locked_state(files, base))


def addresses_of(state: TargetState) -> list[str]:
    """The target's URLs that hold variables, as those are set now, without their credentials."""
    written = [state.target.torch.index or "", *(value for _, value in state.inputs.options)]
    written += [pin.release for pin in state.lock.pins if pin.source]
    return [without_credentials(os.path.expandvars(url)) for url in written if VARIABLE.search(url)]


def source_with_login(state: TargetState, pin: Pin) -> Source:
    """A pin's source, with any credential that its input spells out and that the lock dropped."""
    assert pin.source is not None
    for line in state.inputs.by_name.get(pin.name, ()):
        asked = line.source
        if isinstance(asked, Repository) and isinstance(pin.source, Repository):
            asked = replace(asked, revision=pin.source.revision)
        if asked and without_credentials(str(asked)) == pin.release:
            return asked
    return pin.source
