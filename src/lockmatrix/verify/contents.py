"""Decide what an environment should hold: the lock, and a torch if the lock has none to run on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from lockmatrix.audit.wheel_choice import family_of
from lockmatrix.errors import InputError, InstallError, UnavailableError
from lockmatrix.index.catalog import Catalog
from lockmatrix.index.indexes import Index
from lockmatrix.model.locks import Pin
from lockmatrix.model.origins import Strategy
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import (
    TORCH_FAMILY,
    clashing_tritons,
    is_build_of,
    is_triton,
    public,
    vendor_of,
)
from lockmatrix.resolvers.own_torch import cpu_index, in_find_links
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.provided_torch import wheels_of, without_vendor_stack
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.system.redaction import without_credentials
from lockmatrix.verify.interpreter import Interpreter


@dataclass(frozen=True)
class Contents:
    """What an environment should hold."""

    #: To be installed.
    pins: tuple[Pin, ...]
    #: Serves the pins that are marked as coming from it, other than the target's `torch.packages`.
    torch_index: Index | None = None
    #: Installed by someone else, and to be left alone: an image's torch and what it needs.
    untouched: frozenset[str] = frozenset()
    #: The version of that torch.
    image_torch: Version | None = None


def decide_contents(
    session: Session,
    state: TargetState,
    *,
    stand_in: bool = False,
    image: Interpreter | None = None,
) -> Contents:
    """What to install for a lock. `image` is an environment of the user's, which may have torch."""
    contents = _dependencies(session, state, stand_in, image)
    return replace(contents, pins=(*contents.pins, *state.lock.projects))


def _dependencies(
    session: Session, state: TargetState, stand_in: bool, image: Interpreter | None
) -> Contents:
    target = state.target
    if stand_in:
        return _stand_in(session, state)
    if not target.torch.provided:
        return Contents(state.lock.pins, session.catalog(target).torch)
    if image is None or "torch" not in image.versions:
        return _with_provided(session, state)
    _check_provided(state, image)
    theirs = (name for name in image.versions if _is_vendors(name, target.accelerator))
    untouched = frozenset(image.closure(theirs))
    return Contents(state.lock.pins, untouched=untouched, image_torch=image.versions["torch"])


def _is_vendors(name: str, accelerator: str) -> bool:
    has_own_triton = is_triton(name) and accelerator != "cpu"
    return name in TORCH_FAMILY or has_own_triton or vendor_of(name) == accelerator


def _check_provided(state: TargetState, interpreter: Interpreter) -> None:
    """Raise InstallError unless the environment has the torch that the target was locked for."""
    target = state.target
    faults = [
        f"{pin.name} {interpreter.versions.get(pin.name, 'is missing')}, where {pin} is expected"
        for pin in family_of(state)
        if pin.version
        and not is_build_of(interpreter.versions.get(pin.name, Version("0")), pin.version)
    ]
    if interpreter.torch_build not in (None, target.accelerator):
        faults.append(f"a {interpreter.torch_build} build of torch")
    if tritons := clashing_tritons(interpreter.versions):
        faults.append(" and ".join(f"`{name}`" for name in tritons) + " overwrite each other")
    if faults:
        raise InstallError(
            f"the environment does not provide what target `{target.name}` "
            f"({target.accelerator}) expects: {'; '.join(faults)}",
            hint="use another environment, or correct `torch.provided` and lock again",
        )


def _with_provided(session: Session, state: TargetState) -> Contents:
    """The lock and its torch: from the user's find-links, else from the target's index."""
    target, family = state.target, family_of(state)
    found = in_find_links(session.settings, session.catalog(target), family, target.accelerator)
    if found and len(found[1]) == len(family):
        return _resolved(session, state, state.lock.pins, *found)
    index = session.catalog(target).torch
    if index is None and target.accelerator in ("rocm", "xpu"):
        raise InputError(
            f"target `{target.name}` needs {', '.join(map(str, family))} built for "
            f"{target.accelerator}, and neither the environment nor your find-links has that",
            hint="set `torch.index`, or sync into the image's environment with `--env`",
        )
    if index is None and target.accelerator == "cpu":
        index = cpu_index(session.settings, target)
    return _resolved(session, state, state.lock.pins, index, family)


def _stand_in(session: Session, state: TargetState) -> Contents:
    """The lock with a CPU torch and an upstream triton, and no vendor's runtime."""
    lock, catalog = state.lock, session.catalog_of(state)
    family = [
        replace(p, version=public(p.version), index=None) for p in family_of(state) if p.version
    ]
    roots = [p.name for p in lock.pins if not p.parents or not set(p.parents) <= {*lock.by_name}]
    roots += [demand.name for demand in state.inputs.requirements]
    roots += [pin.name for pin in lock.provided]
    pins = [
        replace(pin, from_torch_index=pin.name in state.target.torch.packages)
        for pin in without_vendor_stack(catalog, lock.pins, roots, keep_triton=False)
        if pin.name not in TORCH_FAMILY and not vendor_of(pin.name)
    ]
    if not family:
        return Contents(tuple(pins))
    index = cpu_index(session.settings, state.target, lock.by_name.get("torch"))
    source = in_find_links(session.settings, catalog, family, "cpu") or (index, family)
    try:
        return _resolved(session, state, pins, *source, *_upstream_triton(catalog, state, family))
    except UnavailableError as error:
        if index is None or without_credentials(index.url) not in without_credentials(str(error)):
            raise
        hint = f'to test with the lock\'s own torch, give `{state.target.name}` `stand-in = "real"`'
        hint += "; or point LOCKMATRIX_TORCH_MIRROR at a mirror of PyTorch's indexes"
        raise UnavailableError(
            f"the stand-in needs a CPU torch: {error}",
            hint=error.hint if state.target.torch.index else hint,
        ) from error


def _upstream_triton(catalog: Catalog, state: TargetState, family: list[Pin]) -> list[Demand]:
    """The triton for a stand-in: the lock's own, else the one that its torch was released with."""
    locked = state.lock.by_name.get("triton")
    if locked and locked.version and not locked.version.local:
        return [locked.as_demand()]
    if not any(map(is_triton, (*state.lock.by_name, *state.lock.omitted))):
        return []
    version = next((pin.version for pin in family if pin.name == "torch"), None)
    wheels = wheels_of(replace(catalog, torch=None), "torch", version) if version else []
    if not wheels and version and version.is_prerelease:  # its own triton is not released yet
        return [Demand("triton", Strategy.STAND_IN)]
    needs = [need for need in catalog.demands_in("torch", wheels) if need.name == "triton"]
    return [Demand("triton", Strategy.STAND_IN, need.specifier) for need in needs[:1]]


def _resolved(
    session: Session,
    state: TargetState,
    pins: Sequence[Pin],
    index: Index | None,
    family: Sequence[Pin],
    *more: Demand,
) -> Contents:
    """Add the family and whatever its builds need that `pins` lacks."""
    target = state.target.plain
    demands = [*(pin.as_demand() for pin in family), *more]
    demands += [pin.as_demand("constraint") for pin in pins if pin.version]
    try:
        problem = Problem(target, tuple(demands), state.inputs.options, kept=tuple(pins))
        stack = session.resolve(problem, index)
    except ResolutionError as conflict:
        raise InstallError(
            f"{', '.join(map(str, family))} cannot be installed beside the lock of "
            f"`{target.name}`: {conflict}",
            hint="check that `torch.index` or your find-links has this release",
        ) from conflict
    names = {pin.name for pin in pins}
    return Contents((*pins, *(pin for pin in stack.pins if pin.name not in names)), index)
