"""The cures for an environment that its findings spell out, so that no search is needed."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from lockmatrix.errors import UnavailableError
from lockmatrix.locking.changes import changes_between
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock
from lockmatrix.model.project import TorchSource
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import (
    TORCH_FAMILY,
    comes_with_torch,
    cuda_major_in,
    stands_for,
)
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.stack.gpu_facts import CUDA
from lockmatrix.upgrade.installed_moves import Planner

#: Taking back a package that the user wants is as bad as so many other moves.
_COST_OF_DOWNGRADE = 3


def repaired(
    planner: Planner, state: TargetState, errors: Sequence[Finding], asked: Sequence[Demand]
) -> TargetState:
    """The environment with whole files, one owner for each, and all requirements met.

    Those include what the project has `asked` for, and lacks.
    """
    lock, pins, anew = state.lock, dict(state.lock.by_name), set[str]()
    for error in errors:
        names = sorted(error.subjects.intersection(pins))
        if error.code == "damaged-install":
            anew.update(filter(planner.is_on_index, [error.package or ""]))
        elif error.code in ("file-clash", "two-tritons"):
            for name in filter(planner.is_on_index, _unwanted(lock, names)):
                del pins[name]
    state = planner.with_pins(state, list(pins.values()), anew)
    mixed = [each.package or "" for each in errors if each.code == "mixed-builds"]
    free = [name for name in mixed if name in TORCH_FAMILY and planner.is_on_index(name)]
    unmet = [each.package or "" for each in errors if each.code == "unmet-requirement"]
    if not (free or unmet or asked):
        return state
    state = replace(state, inputs=replace(state.inputs, demands=(*state.inputs.demands, *asked)))
    tries = (planner.resolve(state, free=free, first=first) for first in {(), (*unmet,)})
    if found := [each for each in tries if each]:
        return min(found, key=lambda each: _cost(lock, each.lock))
    planner.tolerates_unmet = True
    return state


def _unwanted(lock: Lock, names: Sequence[str]) -> list[str]:
    """Of packages that clash, those that can go: nothing needs them, or the one that stays will do.

    The longer name is the more particular build, such as `onnxruntime-gpu`.
    """

    def worth(name: str) -> tuple[bool, bool, int]:
        needs = (need.name for each in lock.installed.values() for need in each.needs)
        is_alike = any(stands_for(name, other) for other in names if other != name)
        torch = lock.installed.get("torch")
        is_torchs = torch is not None and any(need.name == name for need in torch.needs)
        is_own = bool(lock.installed[name].origin)
        return is_torchs, is_own or (name in needs and not is_alike), len(name)

    best = max(names, key=worth, default="")
    return [n for n in names if n != best and (lock.by_name[n].is_root or stands_for(best, n))]


def _cost(old: Lock, new: Lock) -> tuple[int, bool, str]:
    cost, changes = 0, list(changes_between("", old, new))
    for change in changes:
        is_wanted = change.old and change.old.is_root and change.package not in TORCH_FAMILY
        if is_wanted and change.kind == "downgraded":
            cost += _COST_OF_DOWNGRADE
        elif change.package in TORCH_FAMILY or not comes_with_torch(change.package):
            cost += 1
    return cost, any(change.package == "torch" for change in changes), str(new.pins)


def with_other_cuda(planner: Planner, state: TargetState) -> Iterator[TargetState]:
    """The environment with the same torch from each of PyTorch's indexes that the driver runs."""
    torch, target = state.lock.version_of("torch"), state.target
    if torch is None or target.accelerator != "cuda":
        return
    family = TORCH_FAMILY.intersection(state.lock.by_name)
    for name in (index for cuda in CUDA.values() for index in cuda.indexes):
        if name != torch.local and target.can_run_cuda(cuda_major_in(name) or 0):
            other = replace(state, target=replace(target, torch=TorchSource(index=name)))
            build = Version(f"{torch.public}+{name}")
            with suppress(UnavailableError, ResolutionError):
                yield from filter(None, [planner.resolve(other, {"torch": build}, free=family)])
