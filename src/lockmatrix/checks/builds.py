"""Checks on whether a lock's native packages belong on its accelerator, and with each other."""

import re
from collections import defaultdict
from collections.abc import Iterator

from packaging.version import Version

from lockmatrix.checks.wording import chain_of
from lockmatrix.formats.lock_format import format_of
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock, Pin, reachable
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import (
    TORCH_FAMILY,
    clashing_tritons,
    toolkit_of,
    torch_build,
    vendor_of,
)

# Their CPU builds link to no accelerator, and serve every torch.
_SERVE_ANY_TORCH = ("torchcodec", "torchtext")
_INDEX_OPTIONS = ("--index-url", "--extra-index-url", "--find-links")


def build_of(state: TargetState, pin: Pin) -> str | None:
    """The accelerator that a member of the torch family was built for, where that can be told."""
    if pin.version is None or pin in state.lock.provided:
        return None
    platform = state.target.platform
    if platform.system != "linux" and not pin.version.local:
        return "cpu"
    if pin.name == "torch" or pin.version.local:
        needs = _needs_of(state.lock, pin)
        return torch_build(pin.version, needs) or ("cpu" if _is_cpu_only(state, pin) else None)
    # The default index's torchvision and the like are CUDA builds, whatever torch is beside them.
    torch = state.lock.version_of("torch")
    is_cuda = platform.arch == "x86_64" or (torch is not None and torch >= Version("2.11"))
    if is_cuda and torch and torch.local and not pin.from_torch_index:
        return "cuda"
    return None


def _needs_of(lock: Lock, pin: Pin) -> list[str]:
    """What the lock has for a pin's sake. In a bare list of pins, a cuBLAS is taken for torch's."""
    if lock.has_graph:
        return [other.name for other in lock.pins if pin.name in other.parents]
    return [name for name in lock.by_name if name.startswith("nvidia-cublas")]


def _is_cpu_only(state: TargetState, torch: Pin) -> bool:
    """Whether an unlabelled torch with no vendor's runtime is the default index's, for Arm.

    That has CUDA from 2.11 on. Other indexes have unlabelled builds with CUDA inside the wheel.
    """
    target = state.target
    if target.platform.arch != "aarch64" or torch.version is None or torch.version.local:
        return False
    has_other_index = any(option in _INDEX_OPTIONS for option, _ in state.lock.options)
    is_from_elsewhere = torch.from_torch_index or has_other_index
    return torch.version < Version("2.11") and not is_from_elsewhere


def _wrong_torch(state: TargetState) -> str | None:
    """The accelerator that the lock's torch was built for, if the target must not have it."""
    torch = state.lock.by_name.get("torch")
    build = build_of(state, torch) if torch else None
    is_allowed = "torch" in state.target.allow
    return None if is_allowed or build == state.target.accelerator else build


def find_wrong_builds(state: TargetState) -> Iterator[Finding]:
    """Report a torch that was built for another accelerator or CUDA than the target's."""
    target = state.target
    if build := _wrong_torch(state):
        fault = f"is a {build} build, and target `{target.name}` needs {target.accelerator}"
    elif named := _other_toolkit_in_name(state):
        fault = f"is not the {named} build that the name of target `{target.name}` promises"
    else:
        return
    message = f"`{state.lock.by_name['torch']}` {fault}"
    hint = format_of(target).how_to_change_torch(target)
    yield state.finding("wrong-build", message, hint=hint, package="torch")


def _other_toolkit_in_name(state: TargetState) -> str | None:
    """The `cu128` in the name of another tool's lock, if its torch is labelled for another CUDA."""
    torch = state.lock.by_name.get("torch")
    named = re.search(r"(?<![a-z])cu\d{3}(?!\d)", state.target.name)
    if not (torch and named) or state.lock.header or "torch" in state.target.allow:
        return None
    return None if _toolkit(torch) in (None, named[0]) else named[0]


def find_mixed_builds(state: TargetState) -> Iterator[Finding]:
    """Report members of the torch family that were built for another back end than torch.

    The family shares a back end, though not a version.
    """
    torch = state.lock.by_name.get("torch")
    if torch is None or (expected := build_of(state, torch)) is None:
        return
    for pin in state.lock.pins:
        build = build_of(state, pin) if pin.name in TORCH_FAMILY else None
        is_unlabelled = pin.version is not None and not pin.version.local
        if build is None or (pin.name in _SERVE_ANY_TORCH and (build == "cpu" or is_unlabelled)):
            continue
        if build != expected or len({_toolkit(torch), _toolkit(pin)} - {None}) > 1:
            how = format_of(state.target).how_to_change_torch(state.target)
            yield state.finding(
                "mixed-builds",
                f"`{pin}` is a {_toolkit(pin) or build} build, beside `{torch}`",
                hint=f"take the whole family from one index: {how}",
                package=pin.name,
            )


def _toolkit(pin: Pin) -> str | None:
    """The toolkit that the pin's build label states, such as `cu130`."""
    return toolkit_of(pin.version.local) if pin.version else None


def find_foreign_runtimes(state: TargetState) -> Iterator[Finding]:
    """Report another vendor's runtime, which wastes gigabytes and can shadow the right one."""
    target, lock = state.target, state.lock
    foreign = {p.name for p in lock.pins if vendor_of(p.name) not in (None, target.accelerator)}
    explained = set(target.allow)
    if _wrong_torch(state):
        explained.add("torch")
        if not lock.has_graph:
            foreign = {name for name in foreign if vendor_of(name) != _wrong_torch(state)}
    foreign -= reachable(lock.pins if foreign else (), explained, lambda _, child: child in foreign)
    # One finding for each way in, not for each of the twenty packages that come with it.
    by_way_in = defaultdict(list)
    for name in sorted(foreign):
        chain = lock.chain_to(name)
        first = next(index for index, link in enumerate(chain) if link in foreign)
        way_in = tuple(chain[:first]) or (chain[0] if lock.has_graph else vendor_of(name))
        by_way_in[way_in].append((len(chain), name))
    for found in by_way_in.values():
        _, name = min(found)  # the nearest to an input
        others = f", with {len(found) - 1} more of its kind" if len(found) > 1 else ""
        yield state.finding(
            "foreign-runtime",
            f"`{name}` is a {vendor_of(name)} runtime, in the lock of `{target.name}`{others}"
            f"\n  {chain_of(lock, name)}",
            hint=f"{format_of(target).how_to_exclude(target)}, "
            f'or keep it with `allow = {{ {name} = "why" }}`',
            package=name,
        )


def find_two_tritons(state: TargetState) -> Iterator[Finding]:
    """Report packages that install the same `triton` folder, where the last one wins."""
    names = clashing_tritons({pin.name: pin.version for pin in state.lock.pins})
    if names:
        names.sort(key=lambda name: name == "triton")  # the plain one is the one to go
        listed = " and ".join(f"`{state.lock.by_name[name]}`" for name in names)
        yield state.finding(
            "two-tritons",
            f"{listed} overwrite each other",
            hint=f"take `{names[-1]}` out of the inputs of `{state.target.name}`",
            package=names[-1],
        )
