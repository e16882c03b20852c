"""Locks that are installed over another target's, and so are verified together with it."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError
from lockmatrix.formats.state import read_lock, read_state, with_base
from lockmatrix.model.locks import Lock
from lockmatrix.model.project import Project, Target
from lockmatrix.model.results import TargetResult
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.model.vendors import TORCH_FAMILY
from lockmatrix.stack.wording import some
from lockmatrix.system.files import Files
from lockmatrix.verify.interpreter import Interpreter


def as_verified(project: Project, files: Files, target: Target) -> tuple[Target, Lock] | None:
    """The target and the lock that a result speaks for. None if it has no lock."""
    lock = read_lock(files, target)
    if lock and (state := state_if_readable(project, files, target)):
        return over_base(state).target, over_base(state).lock
    return (target, lock) if lock else None


def state_if_readable(project: Project, files: Files, target: Target) -> TargetState | None:
    """The target with its bases. None if its inputs are not here, as in an image with the lock."""
    try:
        return with_base(project, read_state(files, target), partial(read_state, files))
    except InputError:
        if any(map(files.exists, target.inputs)):
            raise
    return None


def unless_incomplete(result: TargetResult, state: TargetState, needed: set[str]) -> TargetResult:
    """The result with no pass, if a `no-deps` lock lacks some of what its pins need."""
    lock, target = over_base(state).lock, over_base(state).target
    covered = {*lock.by_name, *lock.omitted, *target.left_out}
    lacking = sorted(needed - covered - (TORCH_FAMILY if target.torch.provided else set()))
    if not lacking:
        return result
    note = (
        f"not shown: its pins need {some(lacking)}; list a lock that has them under `runtime`, or "
        "what it does without under `exclude`"
    )
    probes = tuple(
        replace(probe, status="skipped", detail=f"passed on an incomplete lock: {probe.detail}")
        if probe.status == "passed"
        else probe
        for probe in result.probes
    )
    return replace(result, probes=probes, evidence="resolved").noting(note, incomplete=True)


def needs_in(interpreter: Interpreter, state: TargetState) -> set[str]:
    """The packages that the target's own pins need, and that an environment does not have."""
    needed: set[str] = set()
    for pin in state.lock.pins:
        installed = interpreter.by_name.get(pin.name)
        for line in installed.requires if installed else ():
            with suppress(InvalidRequirement):  # old wheels hold some
                requirement = Requirement(line)
                if state.target.platform.matches(requirement.marker):
                    needed.add(canonicalize_name(requirement.name))
    return needed - interpreter.versions.keys()
