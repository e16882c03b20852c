"""Checks on what names and build labels say of the CUDA and the torch that a package is for."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from lockmatrix.checks.builds import build_of
from lockmatrix.checks.wording import chain_of, torch_in_words
from lockmatrix.model.findings import Finding
from lockmatrix.model.gpus import capability_of, needs_of_cuda
from lockmatrix.model.hints import relock
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Target
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import (
    TORCH_FAMILY,
    cuda_major_in,
    cuda_major_of,
    names_torch,
    other_torch_in,
    vendor_in,
    without_cuda_major,
)
from lockmatrix.stack.libraries import cuda_major_of_library
from lockmatrix.stack.wording import some

#: Two builds of these are two toolkits in one environment, or overwrite each other.
_OF_THE_TOOLKIT = re.compile(r"nvidia-(?!cutlass).+|cupy")


def _cuda_major(pin: Pin) -> int | None:
    return cuda_major_of(pin.name, pin.version) or cuda_major_in(pin.label)


def cuda_of_torch(target: Target, lock: Lock) -> int | None:
    """The major version of CUDA that the target's torch was built with, where that is stated."""
    if target.torch.provided:
        return cuda_major_in(target.torch.label)
    torch = lock.by_name.get("torch")
    if torch is None:
        return None
    majors = {_cuda_major(pin) for pin in lock.pins if "torch" in pin.parents} - {None}
    return _cuda_major(torch) or (majors.pop() if len(majors) == 1 else None)


def cuda_release_of_torch(target: Target, lock: Lock) -> tuple[int, ...]:
    """The same with its minor version, as in (13, 2). Empty where nothing states that."""
    torch = lock.by_name.get("torch")
    for label in (torch.label if torch else "", target.torch.label):
        if named := re.search(r"cu(1\d)(\d)", label):
            return int(named[1]), int(named[2])
    versions = map(lock.version_of, ("cuda-toolkit", "nvidia-cuda-runtime"))
    return next((version.release[:2] for version in versions if version), ())


def cuda_of_lock(target: Target, lock: Lock) -> int | None:
    """The newest major version of CUDA in a CUDA target's lock. Where torch states one, that."""
    if target.accelerator != "cuda":
        return None
    majors = filter(None, map(_cuda_major, lock.pins))
    return cuda_of_torch(target, lock) or max(majors, default=None)


def find_foreign_labels(state: TargetState) -> Iterator[Finding]:
    """Report build labels that name another vendor, CUDA major or torch than the target has."""
    for pin in state.lock.pins:
        label = pin.label
        if not label or pin.name in state.target.allow:
            continue
        if pin.name in TORCH_FAMILY and pin.version:  # `find_mixed_builds` knows more of them
            continue
        if mismatch := label_mismatch(state, label):
            yield state.finding(
                "mixed-builds",
                f"`{pin}` is built for {mismatch}\n  {chain_of(state.lock, pin.name)}",
                hint="pin the build that is labelled for this torch and toolkit",
                package=pin.name,
            )


def label_mismatch(state: TargetState, label: str) -> str:
    """How a label disagrees with the target, in words. Empty if it does not."""
    target, torch = state.target, state.lock.by_name.get("torch")
    vendor, build = vendor_in(label), build_of(state, torch) if torch else None
    whose = state.words.target if state.lock.installed else state.words.machine
    if vendor not in (None, target.accelerator, build):
        return f"{vendor}, and {whose} needs {target.accelerator}"
    if "cpu" in label and names_torch(label) and build not in (None, "cpu"):
        return f"a CPU torch, and {state.words.target} has `{torch}`"
    built_for, has = [], []
    major, expected = cuda_major_in(label), cuda_of_torch(target, state.lock)
    if major and expected and major != expected:
        built_for.append(f"CUDA {major}")
        has.append(f"CUDA {expected}")
    version = target.torch_version(state.lock)
    if version and (other := other_torch_in(label, version)):
        built_for.append(other)
        has.append(f"torch {version}")
    if not built_for:
        return ""
    return f"{' and '.join(built_for)}, and {state.words.target} has {' and '.join(has)}"


def find_dropped_archs(state: TargetState) -> Iterator[Finding]:
    """Report stated architectures that are older than torch's CUDA can compile for."""
    target = state.target
    major = cuda_of_torch(target, state.lock)
    if major is None or target.accelerator != "cuda":
        return
    oldest = needs_of_cuda(major).arch
    if dropped := [arch for arch in target.archs if (capability_of(arch) or oldest) < oldest]:
        yield state.finding(
            "no-gpu-code",
            f"{torch_in_words(state)} is built with CUDA {major}, which has dropped "
            f"{', '.join(dropped)}: its oldest is sm{oldest}\n  {chain_of(state.lock, 'torch')}",
            hint="take an older CUDA's build, through `torch.index` or an older release; "
            "or edit `archs`",
            package="torch",
        )


def beyond_driver(target: Target, lock: Lock) -> dict[str, int]:
    """The packages whose CUDA the target's `driver` cannot run, with that major. torch leads.

    A package is excused if the lock also has its twin for a CUDA that does run.
    """
    if target.driver is None:
        return {}
    majors = {"torch": cuda_of_torch(target, lock)}
    majors |= {pin.name: _cuda_major(pin) for pin in lock.pins if pin.name != "torch"}
    too_new, served = {}, set()
    for name, major in majors.items():
        if major and not target.can_run_cuda(major):
            too_new[name] = major
        elif major:
            served.add(without_cuda_major(name))
    for name in list(too_new):
        is_for_torch = "torch" in too_new and "torch" in lock.chain_to(name)
        if without_cuda_major(name) in served and not is_for_torch:
            del too_new[name]
    return too_new


def find_old_driver(state: TargetState) -> Iterator[Finding]:
    """Report a CUDA that the target's `driver` cannot run, once for each way into the lock."""
    target, too_new = state.target, beyond_driver(state.target, state.lock)
    by_cause = defaultdict(list)
    for name in too_new:
        by_cause[next(each for each in state.lock.chain_to(name) if each in too_new)].append(name)
    for cause, names in by_cause.items():
        major = too_new[cause]
        what = torch_in_words(state) if cause == "torch" else f"`{state.lock.by_name[cause]}`"
        others = [name for name in names if name != cause]
        along = f"\n  with it: {some(others)}" if others else ""
        yield state.finding(
            "old-driver",
            f"{what} is for CUDA {major}, which needs driver {needs_of_cuda(major).driver}, and "
            f"{state.words.machine} has {target.driver}\n  {chain_of(state.lock, cause)}{along}",
            hint="allow a build for an older CUDA, in the inputs or through `torch.index`, and "
            f"{relock(target)}; or raise `driver`",
            package=cause,
        )


def find_two_cuda_majors(state: TargetState) -> Iterator[Finding]:
    """Warn of a CUDA lock with packages for more than one major version of CUDA.

    Twins such as `nixl-cu12` and `nixl-cu13` are passed over: their package picks one.
    """
    pins = [pin for pin in state.lock.pins if "cu" in pin.name or pin.label]
    names = [pin.name for pin in pins if cuda_major_of(pin.name, None)]
    builds = Counter(map(without_cuda_major, names))
    by_major = defaultdict(list)
    for pin in pins:
        shared_name = without_cuda_major(pin.name)
        is_twin = builds[shared_name] > 1 and not _OF_THE_TOOLKIT.fullmatch(shared_name)
        if not is_twin and (major := _cuda_major(pin)):
            by_major[str(major)].append(pin.name)
    for name in state.target.system_libraries if by_major else ():
        if major := cuda_major_of_library(name):
            by_major[str(major)].append(f"{name} ({state.words.system})")
    if len(by_major) > 1 and state.target.accelerator == "cuda":
        majors = sorted(by_major, key=lambda each: ("torch" in by_major[each], len(by_major[each])))
        listed = "".join(f"\n  CUDA {each}: {', '.join(by_major[each][:6])}" for each in majors)
        whose = state.words.lock + ("" if state.lock.installed else f" of `{state.target.name}`")
        yield state.finding(
            "two-cuda-majors",
            f"{whose} mixes CUDA {' and '.join(sorted(majors))}{listed}",
            hint=f"use the CUDA {majors[-1]} builds throughout",
            package=next(n for major in majors for n in by_major[major] if n in state.lock.by_name),
            severity="warning",
        )
