"""Findings on whether a lock's libraries have code for the target's GPUs.

Intel's architectures are not read.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from lockmatrix.checks.facts import Facts
from lockmatrix.checks.linker import Linked
from lockmatrix.checks.toolkits import cuda_release_of_torch
from lockmatrix.checks.wording import pin_finding
from lockmatrix.model.binaries import KERNELS_OF_TORCH
from lockmatrix.model.findings import Finding
from lockmatrix.model.gpus import Cover, cover_of, in_order
from lockmatrix.model.state import TargetState
from lockmatrix.stack.gpu_facts import DEFAULT_ARCHS
from lockmatrix.stack.wording import some

#: Those for a family, such as `gfx110x` and `gfx11`, add only kernels for attention.
_DEVICE_WHEEL = re.compile(r"amd-torch-device-(gfx\d{2,3}[\da-f])")


def gpu_code_by_package(facts: Facts) -> dict[str, list[str]]:
    """The GPU code of each package that has any. Packages other than torch count as wholes."""
    by_package = {}
    for package, outcome in facts.linked.items():
        found = _in_device_wheels(facts) if package == "torch" else []
        for library in outcome.libraries:
            if package != "torch" or library.name in KERNELS_OF_TORCH:
                found += library.gpu_code
        if found:
            by_package[package] = in_order(found)
    return by_package


def _in_device_wheels(state: TargetState) -> list[str]:
    """The architectures whose kernels the lock has in wheels of their own, beside a ROCm torch."""
    return [match[1] for match in map(_DEVICE_WHEEL.fullmatch, state.lock.by_name) if match]


def has_device_wheels(facts: Facts) -> bool:
    """Whether the lock's torch keeps its kernels in a wheel for each GPU, which extras bring."""
    names = [*facts.lock.by_name, *(need.name for need in facts.torch_needs.get("torch", ()))]
    return any(map(_DEVICE_WHEEL.fullmatch, names))


def cover_table(facts: Facts, gpu_code: Mapping[str, list[str]]) -> dict[str, dict[str, Cover]]:
    """By package and then by architecture, how the target's GPUs are served."""
    target = facts.target
    if target.accelerator not in DEFAULT_ARCHS:
        return {}
    archs = target.archs or DEFAULT_ARCHS[target.accelerator]
    cuda = cuda_release_of_torch(target, facts.lock)
    return {
        package: {arch: cover_of(arch, code, cuda) for arch in archs}
        for package, code in gpu_code.items()
    }


def find_missing_gpu_code(facts: Facts) -> Iterator[Finding]:
    """Report a torch with no code for a stated architecture, and note all lesser gaps.

    Another package's kernels may be optional, or meant for some GPUs only.
    """
    target, linked = facts.target, facts.linked
    gpu_code = gpu_code_by_package(facts)
    for package, row in cover_table(facts, gpu_code).items():
        pin, has = facts.lock.by_name[package], f"it has {', '.join(gpu_code[package])}"
        lacking = [arch for arch, cover in row.items() if cover == "none"]
        if package == "torch" and target.archs:
            yield from _torch_without(facts, lacking, gpu_code["torch"])
        elif lacking:
            yield facts.finding(
                "no-gpu-code",
                f"`{pin}` has no code for {', '.join(lacking)}\n  {has}",
                hint=_hint(facts, package, lacking),
                package=package,
                severity="warning" if facts.lock.installed and target.archs else "note",
            )
        if compiled := [arch for arch, cover in row.items() if cover == "ptx"]:
            yield facts.finding(
                "no-gpu-code",
                f"`{pin}` serves {', '.join(compiled)} by PTX alone\n  {has}",
                hint="the driver compiles it at first use, and must be as new as the toolkit",
                package=package,
                severity="note",
            )
    if target.accelerator in DEFAULT_ARCHS and "torch" in linked and "torch" not in gpu_code:
        if has_device_wheels(facts):
            yield from _torch_without(facts, target.archs or ["any GPU"], [])
        elif not any(path.endswith(KERNELS_OF_TORCH) for path in facts.code["torch"].skipped):
            yield _torch_without_code(facts, linked["torch"])


def _torch_without(facts: Facts, lacking: Sequence[str], has: list[str]) -> Iterator[Finding]:
    """The error for the GPUs that torch has no code for, or else that its rocBLAS has none for."""
    rocblas = [arch for code in facts.code.values() for arch in code.rocblas]
    if lacking and has_device_wheels(facts):
        detail = f"its kernels come in wheels of their own, and {facts.words.lock} has "
        detail += some(has) or "none"
    elif lacking:
        paths = (each.path for each in facts.linked["torch"].libraries if each.gpu_code)
        detail = f"{next(p for p in paths if p.endswith(KERNELS_OF_TORCH))} has {', '.join(has)}"
    else:
        lacking = [a for a in facts.target.archs if rocblas and cover_of(a, rocblas) == "none"]
        tables = some([f"TensileLibrary_lazy_{arch}.dat" for arch in lacking])
        detail = f"its rocBLAS has no {tables}, and so multiplies no matrices there"
    if lacking:
        yield _no_code_in_torch(facts, lacking, detail)


def _no_code_in_torch(facts: Facts, archs: Sequence[str], detail: str) -> Finding:
    summary, hint = f"has no code for {', '.join(archs)}", _hint(facts, "torch", archs)
    return pin_finding(facts, "no-gpu-code", "torch", summary, [detail], hint)


def _torch_without_code(state: Facts, torch: Linked) -> Finding:
    """The finding for a CPU build, or a note if the kernels are only kept where we do not look."""
    target, names = state.target, {library.name for library in torch.libraries}
    is_cpu_build = (
        not torch.damaged and "libtorch_cpu.so" in names and names.isdisjoint(KERNELS_OF_TORCH)
    )
    if is_cpu_build and target.archs and "torch" not in target.allow:
        detail = "it has neither libtorch_cuda.so nor libtorch_hip.so"
        return _no_code_in_torch(state, target.archs, detail)
    return state.finding(
        "no-gpu-code",
        f"no GPU code was found in `{state.lock.by_name['torch']}`, so `archs` were not checked",
        hint="run `verify` on the GPU itself",
        package="torch",
        severity="note",
    )


def _hint(facts: Facts, package: str, archs: Sequence[str]) -> str:
    if package != "torch":
        return "that matters only if its kernels are used on those GPUs"
    if has_device_wheels(facts):
        extras = [f"device-{arch}" for arch in archs if arch.startswith("gfx")] or ["device-ARCH"]
        return f"ask for `torch[{','.join(extras)}]` in the inputs"
    return "take a build that has it, through `torch.index` or another release; or edit `archs`"
