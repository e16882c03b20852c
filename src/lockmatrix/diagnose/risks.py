"""What a reviewer should know of changed locks, beyond which pins moved.

No package is run, so tool-call tags are compared by `refresh` and `bisect` alone. When torch moves
on a GPU target, the kernels of both releases are fetched: several hundred megabytes each.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from lockmatrix.audit.wheel_choice import wheel_among
from lockmatrix.audit.wheel_reader import TargetWheels
from lockmatrix.checks.toolkits import cuda_of_lock, cuda_release_of_torch
from lockmatrix.errors import LockmatrixError
from lockmatrix.locking.changes import Change, changes_between
from lockmatrix.model.binaries import KERNELS_OF_TORCH
from lockmatrix.model.gpus import cover_of, in_order, needs_of_cuda
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Project
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import cuda_major_of, is_toolkit_part
from lockmatrix.resolvers.session import Session
from lockmatrix.stack.gpu_facts import DEFAULT_ARCHS
from lockmatrix.system.threads import in_parallel


@dataclass(frozen=True)
class CudaChange:
    """A target's move to another major version of CUDA."""

    target: str
    old: int
    new: int

    @property
    def driver(self) -> int:
        """The oldest NVIDIA driver that runs the new version."""
        return needs_of_cuda(self.new).driver


@dataclass(frozen=True)
class ArchChange:
    """The GPU architectures that a package has gained or lost code for."""

    target: str
    package: str
    gained: tuple[str, ...]
    lost: tuple[str, ...]
    #: These have lost their machine code, and the driver can still compile for them.
    ptx_only: tuple[str, ...]


@dataclass(frozen=True)
class SizeChange:
    """How much more there is to download for a target."""

    target: str
    bytes: int
    #: The changed packages that are not counted, since no index gives the size of their file.
    unknown: tuple[str, ...]


@dataclass
class Risks:
    """What the changes to some locks mean for those who install them."""

    #: The packages that any target's inputs name.
    named: set[str] = field(default_factory=set)
    cuda: list[CudaChange] = field(default_factory=list)
    archs: list[ArchChange] = field(default_factory=list)
    sizes: list[SizeChange] = field(default_factory=list)
    #: A sentence for each comparison that could not be made.
    not_compared: list[str] = field(default_factory=list)


def assess(
    session: Session, project: Project, upgrades: Sequence[tuple[TargetState, TargetState]]
) -> Risks:
    """Compare each target's old state with its new one. An index that is down is no error."""
    risks = Risks()
    is_reachable = True
    for old, new in upgrades:
        name = new.target.name
        risks.named |= _named_by_inputs(project, new)
        before, after = cuda_of_lock(old.target, old.lock), cuda_of_lock(new.target, new.lock)
        if before and after and before != after:
            risks.cuda.append(CudaChange(name, before, after))
        changes = changes_between(name, old.lock, new.lock)
        moves = [change for change in changes if change.kind != "hashes-changed"]
        try:
            if is_reachable:
                with session.progress(f"comparing the wheels of {name}"):
                    _compare_wheels(session, old, new, moves, risks)
        except LockmatrixError as error:  # each further target would wait for it again
            is_reachable = False
            cause = str(error).splitlines()[0]
            risks.not_compared.append(f"sizes and GPU code, from {name} on: {cause}")
    return risks


def _named_by_inputs(project: Project, state: TargetState) -> set[str]:
    """The packages on a line that a person wrote. Another target's lock names all of its own."""
    return {line.name for line in state.inputs.demands if line.file not in project.lock_files}


def _compare_wheels(
    session: Session, old: TargetState, new: TargetState, moves: Sequence[Change], risks: Risks
) -> None:
    name = new.target.name
    if size := _size_change(session, old, new, moves):
        risks.sizes.append(size)
    for package in _may_change_gpu_code(old, new, moves):
        before = _gpu_code(session, old, package)
        after = None if before is None else _gpu_code(session, new, package)
        if before is None or after is None:
            risks.not_compared.append(f"the GPU code of {package} on {name}: it could not be read")
        elif change := _arch_change((old, new), package, before, after):
            risks.archs.append(change)


def _size_change(
    session: Session, old: TargetState, new: TargetState, moves: Sequence[Change]
) -> SizeChange | None:
    """The sum over the changed pins. None if no index gives a size for any of them."""

    def growth(change: Change) -> int | None:
        before, after = _size_of(session, old, change.old), _size_of(session, new, change.new)
        return None if before is None or after is None else after - before

    growths = dict(zip((c.package for c in moves), in_parallel(growth, moves), strict=True))
    unknown = tuple(package for package, each in growths.items() if each is None)
    if len(unknown) == len(moves):
        return None
    return SizeChange(new.target.name, sum(filter(None, growths.values())), unknown)


def _size_of(session: Session, state: TargetState, pin: Pin | None) -> int | None:
    """The bytes that an installer fetches for a pin; None if that is not known."""
    if pin is None or pin in state.lock.provided:
        return 0
    if pin.source:
        return None
    files = session.catalog_of(state).artifacts_of(pin)
    sdist = next((file for file in files if not file.tags), None)
    chosen = wheel_among(session, state, pin, files) or sdist
    return chosen.size if chosen else None


def _may_change_gpu_code(
    old: TargetState, new: TargetState, moves: Sequence[Change]
) -> Iterator[str]:
    """The moved packages that may hold kernels: torch, what needs it, and builds for a CUDA."""
    if new.target.accelerator not in ("cuda", "rocm") or new.target.platform.system != "linux":
        return
    torch = new.lock.by_name.get("torch")
    moved = {change.package: change.new for change in moves if change.old and change.new}
    has_provided_torch = old.target.torch.provided and new.target.torch.provided
    if "torch" in moved or (has_provided_torch and old.target.torch != new.target.torch):
        yield "torch"
    for name, pin in moved.items():
        needs_torch = torch is not None and name in torch.parents
        is_cuda_build = cuda_major_of(name, pin.version) and not is_toolkit_part(name)
        if name != "torch" and pin not in new.lock.provided and (needs_torch or is_cuda_build):
            yield name


def _gpu_code(session: Session, state: TargetState, package: str) -> list[str] | None:
    """The GPU code in a package's wheel; None if that could not be read."""
    if package == "torch":
        return TargetWheels(session, state).gpu_code("torch", KERNELS_OF_TORCH) or None
    return TargetWheels(session, state).gpu_code(package)


def _arch_change(
    states: Sequence[TargetState], package: str, old: list[str], new: list[str]
) -> ArchChange | None:
    """How the target's GPUs, and those that either side has code for, are now served.

    None if all are served as before.
    """
    target = states[1].target
    old_cuda, new_cuda = (cuda_release_of_torch(each.target, each.lock) for each in states)
    wanted = target.archs or DEFAULT_ARCHS[target.accelerator]
    gained, lost, ptx_only = [], [], []
    for arch in in_order([*old, *new, *wanted]):
        before, after = cover_of(arch, old, old_cuda), cover_of(arch, new, new_cuda)
        if not arch.startswith(("sm", "gfx")) or before == after:
            continue
        if after == "none":
            lost.append(arch)
        elif before == "native":
            ptx_only.append(arch)
        else:
            gained.append(arch)
    if gained or lost or ptx_only:
        return ArchChange(target.name, package, tuple(gained), tuple(lost), tuple(ptx_only))
    return None
