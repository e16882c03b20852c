"""Steer a lock away from a CUDA that the target's `driver` cannot run."""

from collections.abc import Iterable

from lockmatrix.checks.toolkits import beyond_driver
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import Strategy
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import VERSIONED_AS_CUDA, cuda_major_in, cuda_major_of


def bound_for_driver(target: Target, lock: Lock) -> Demand | None:
    """A constraint that rules out the lock's CUDA, if that is too new and resolving can help.

    A bound on the toolkit's version lets the resolver pass over all that needs it in one go. Where
    only a name states the CUDA, the release that brings that name in is ruled out.
    """
    too_new = beyond_driver(target, lock)
    is_fixed_by_settings = target.torch.provided or cuda_major_in(target.torch.label)
    if not too_new or ("torch" in too_new and is_fixed_by_settings):
        return None
    for name in VERSIONED_AS_CUDA:
        if name in too_new:
            return Demand.constraint(name, f"<{too_new[name]}", Strategy.DRIVER)
    for name in reversed(lock.chain_to(next(iter(too_new)))):
        version = lock.version_of(name)
        if version and cuda_major_of(name, None) is None:
            return Demand.constraint(name, f"!={version}", Strategy.DRIVER)
    return None


def too_new_cuda(target: Target, release: Pin, needs: Iterable[Demand]) -> int | None:
    """The CUDA that a release or its own requirements state, if the driver cannot run it."""
    majors = [cuda_major_of(release.name, release.version)]
    for need in needs:
        if target.platform.matches(need.marker):
            majors.append(cuda_major_of(need.name, need.exact_version))
    return next((major for major in majors if major and not target.can_run_cuda(major)), None)
