"""Findings on whether a lock's libraries have code for the target's GPUs."""

from collections.abc import Iterator, Mapping

from lockmatrix.checks.facts import Facts
from lockmatrix.checks.linker import Linked
from lockmatrix.checks.wording import chain_of
from lockmatrix.model.binaries import KERNELS_OF_TORCH
from lockmatrix.model.findings import Finding
from lockmatrix.model.gpus import Cover, cover_of, in_order
from lockmatrix.model.project import Target
from lockmatrix.model.state import TargetState
from lockmatrix.stack.protocol import DEFAULT_ARCHS


def gpu_code_by_package(linked: Mapping[str, Linked]) -> dict[str, list[str]]:
    """The GPU code of each package that has any. Packages other than torch count as wholes."""
    by_package = {}
    for package, outcome in linked.items():
        found: list[str] = []
        for library in outcome.libraries:
            if package != "torch" or library.name in KERNELS_OF_TORCH:
                found += library.gpu_code
        if found:
            by_package[package] = in_order(found)
    return by_package


def cover_table(target: Target, gpu_code: Mapping[str, list[str]]) -> dict[str, dict[str, Cover]]:
    """By package and then by architecture, how the target's GPUs are served."""
    if target.accelerator not in DEFAULT_ARCHS:
        return {}
    archs = target.archs or DEFAULT_ARCHS[target.accelerator]
    return {
        package: {arch: cover_of(arch, code) for arch in archs}
        for package, code in gpu_code.items()
    }


def find_missing_gpu_code(facts: Facts) -> Iterator[Finding]:
    """Report a torch with no code for a stated architecture, and note all lesser gaps.

    Another package's kernels may be optional, or meant for some GPUs only.
    """
    target, linked = facts.target, facts.linked
    gpu_code = gpu_code_by_package(linked)
    for package, row in cover_table(target, gpu_code).items():
        pin, has = facts.lock.by_name[package], f"it has {', '.join(gpu_code[package])}"
        if lacking := [arch for arch, cover in row.items() if cover == "none"]:
            is_error = package == "torch" and bool(target.archs)
            if is_error:
                names = (each.path for each in linked[package].libraries if each.gpu_code)
                file = next(path for path in names if path.endswith(KERNELS_OF_TORCH))
                has = (
                    f"{file} has {', '.join(gpu_code[package])}\n  {chain_of(facts.lock, package)}"
                )
            yield facts.finding(
                "no-gpu-code",
                f"`{pin}` has no code for {', '.join(lacking)}\n  {has}",
                hint=_hint(package),
                package=package,
                severity="error" if is_error else "note",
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
        yield _torch_without_code(facts, linked["torch"])


def _torch_without_code(state: TargetState, torch: Linked) -> Finding:
    """The finding for a CPU build, or a note if the kernels are only kept where we do not look."""
    target, names = state.target, {library.name for library in torch.libraries}
    is_cpu_build = (
        not torch.damaged and "libtorch_cpu.so" in names and names.isdisjoint(KERNELS_OF_TORCH)
    )
    if is_cpu_build and target.archs and "torch" not in target.allow:
        return state.finding(
            "no-gpu-code",
            f"`{state.lock.by_name['torch']}` has no code for {', '.join(target.archs)}"
            f"\n  it has neither libtorch_cuda.so nor libtorch_hip.so"
            f"\n  {chain_of(state.lock, 'torch')}",
            hint=_hint("torch"),
            package="torch",
        )
    return state.finding(
        "no-gpu-code",
        f"no GPU code was found in `{state.lock.by_name['torch']}`, so `archs` were not checked",
        hint="run `verify` on the GPU itself",
        package="torch",
        severity="note",
    )


def _hint(package: str) -> str:
    if package == "torch":
        return "take a build that has it, through `torch.index` or another release; or edit `archs`"
    return "that matters only if its kernels are used on those GPUs"
