"""Tell whether a lock's torch has code for this machine's GPU, before anything is installed."""

from pathlib import Path

from lockmatrix.audit.wheel_reader import TargetWheels
from lockmatrix.checks.toolkits import cuda_release_of_torch
from lockmatrix.model.binaries import KERNELS_OF_TORCH
from lockmatrix.model.gpus import cover_of
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.verify.hardware import gpu_architectures


def why_gpu_is_useless(session: Session, state: TargetState, machine: Path) -> str:
    """Say that the lock's torch has no code for any GPU here. Empty if it has, or may have."""
    archs = gpu_architectures(state.target.accelerator, machine)
    code = TargetWheels(session, state).gpu_code("torch", KERNELS_OF_TORCH) if archs else []
    cuda = cuda_release_of_torch(state.target, state.lock)
    if not code or any(cover_of(arch, code, cuda) != "none" for arch in archs):
        return ""
    return (
        f"the lock's torch has no code for this machine's GPU, which is {', '.join(archs)}; "
        f"it has {', '.join(code)}"
    )
