"""The environment holds what the lock says, torch is the right build, and native code loads."""

from __future__ import annotations

import importlib.util
import runpy
from collections.abc import Iterator, Mapping
from pathlib import Path

from lockmatrix.stack.builds import TRITON_NAMES, accelerator_in_version_file, competing_tritons
from lockmatrix.stack.probes._installed import installed_versions, recorded_files, satisfies
from lockmatrix.stack.probes._loading import find_faults
from lockmatrix.stack.protocol import Outcome, Request

#: Distributions by import name. The two ends each start a child that imports them all. With
#: xgrammar at one, the dearest import is made only twice; with triton at the other, it is
#: loaded both before and after torch, which the rest pull in.
NATIVE_PACKAGES = {
    "xgrammar": "xgrammar",
    "torchvision": "torchvision",
    "torchaudio": "torchaudio",
    "torchcodec": "torchcodec",
    "torch": "torch",
    "tvm_ffi": "apache-tvm-ffi",
    "triton": "triton",
}
REPORTED_VERSIONS = ("torch", "xgrammar", "apache-tvm-ffi", "transformers")


def run(request: Request) -> Outcome:
    """Compare the environment with the request, and load each native package."""
    installed = installed_versions()
    providers = triton_providers(installed)
    build = torch_build()
    native = [
        module
        for module, distribution in NATIVE_PACKAGES.items()
        if distribution in installed or _folder_of(module) or (module == "triton" and providers)
    ]

    versions = {name: installed[name] for name in REPORTED_VERSIONS if name in installed}
    if providers:
        versions["triton"] = installed[providers[0]]
    facts = {"versions": versions, "torch_build": build, "triton_providers": providers}

    # A package that cannot load takes its dependants with it, so those come last.
    faults = sorted(find_faults(native), key=lambda fault: _blame_order(fault.module))
    problems = [
        *find_wrong_build(request, build),
        *find_triton_clash(providers, installed),
        *(str(fault).rstrip() for fault in faults),
        *find_unmet_pins(request.pins, installed),
    ]
    if problems:
        summary, *rest = "\n".join(problems).splitlines()
        more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
        return Outcome("failed", "\n".join([summary + more, *rest]), facts)
    return Outcome("passed", _summarise(request, build, native), facts)


def find_unmet_pins(pins: Mapping[str, str], installed: Mapping[str, str]) -> Iterator[str]:
    """Describe each pin that is missing, or installed at another version."""
    for name, pin in sorted(pins.items()):
        if name not in installed:
            yield f"{name}=={pin} is pinned but not installed"
        elif not satisfies(installed[name], pin):
            yield f"{name}=={pin} is pinned but {installed[name]} is installed"


def triton_providers(installed: Mapping[str, str]) -> list[str]:
    """The installed packages that fill the `triton` folder."""
    claimants = {}
    for name, version in installed.items():
        has_folder = "triton" in name and "triton/__init__.py" in recorded_files(name)
        if has_folder or TRITON_NAMES.fullmatch(name):
            claimants[name] = version
    return competing_tritons(claimants)


def find_triton_clash(providers: list[str], installed: Mapping[str, str]) -> Iterator[str]:
    """Describe the clash, if several packages fill the `triton` folder."""
    if len(providers) > 1:
        names = " and ".join(f"{name} {installed[name]}" for name in providers)
        yield f"{names} overwrite each other's `triton` folder; keep only the one torch needs"


def torch_build() -> str | None:
    """The accelerator that torch was built for, read without the cost of importing it."""
    folder = _folder_of("torch")
    if folder is None or not (folder / "version.py").is_file():
        return None
    return accelerator_in_version_file(runpy.run_path(str(folder / "version.py")))


def find_wrong_build(request: Request, build: str | None) -> Iterator[str]:
    """Describe the fault, if torch is built for another accelerator than the target's."""
    # An image's own torch, on a machine without its GPU, stands in as well as a CPU build does.
    if build in (None, request.accelerator) or (request.stand_in and build == "cpu"):
        return
    wanted = "a cpu build to stand in" if request.stand_in else f"a {request.accelerator} build"
    yield f"torch is a {build} build, but target `{request.target}` needs {wanted}"


def _folder_of(module: str) -> Path | None:
    spec = importlib.util.find_spec(module)
    # A folder that an uninstall left behind is found too, but has no origin.
    return Path(spec.origin).parent if spec and spec.origin else None


def _blame_order(module: str) -> int:
    return {"torch": 0, "xgrammar": 2}.get(module, 1)


def _summarise(request: Request, build: str | None, native: list[str]) -> str:
    count = len(request.pins)
    shown = [f"{count} {'pin matches' if count == 1 else 'pins match'}" if count else "no pins"]
    if build:
        shown.append(f"torch is a {build} build")
    if len(native) > 1:
        shown.append(f"{', '.join(native)} load alone and together")
    else:
        shown.append(f"{native[0]} loads" if native else "no native package to load")
    return "; ".join(shown)
