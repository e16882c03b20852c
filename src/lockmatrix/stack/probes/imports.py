"""torch is the right build, and modules load. The tool holds what is installed against the lock."""

import importlib.util
import re
import runpy
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from lockmatrix.stack.builds import TRITON_NAMES, accelerator_in_version_file, competing_tritons
from lockmatrix.stack.probes._floors import broken_floors
from lockmatrix.stack.probes._import_faults import Findings, dotted
from lockmatrix.stack.probes._installed import (
    installed_versions,
    normalise,
    recorded_files,
)
from lockmatrix.stack.probes._loading import Loader
from lockmatrix.stack.probes._loading_child import MODEL
from lockmatrix.stack.probes._modules import modules_of, program_of, side_modules
from lockmatrix.stack.probes._names import Names
from lockmatrix.stack.protocol import ABSENT, NOTE, SHARED_WITH, WARNING, Outcome, Request, Status
from lockmatrix.stack.wording import some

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
#: Any other file of a project may be for an optional feature.
_SURE_TO_RUN = re.compile(r"(main|app|(src/)?\w+/__(init|main)__)\.py:")
REPORTED_VERSIONS = ("torch", "xgrammar", "apache-tvm-ffi", "transformers")


def run(request: Request) -> Outcome:
    """Compare the environment with the request, and import what the project uses."""
    installed = installed_versions()
    providers = triton_providers(installed)
    build = torch_build()
    if request.stand_in and build == "cpu":  # as it may be in an environment of the user's
        request = replace(request, is_swapped=True)
    native = {
        module: distribution
        for module, distribution in NATIVE_PACKAGES.items()
        if distribution in installed or _folder_of(module) or (module == "triton" and providers)
    }
    modules, not_shown = choose_modules(request, installed, native)
    named = [module for module in modules if modules[module] in request.packages]
    names = Names(request, named, installed, build)
    found = Findings(request, modules, native, names, not_shown)
    root = Path(request.project_root)
    folders = [str(root), str(root / "src")] if request.imports else []
    loader = Loader(request, folders, found.is_explained)
    faults = loader.find_faults(
        [module for module in modules if module in native],
        [module for module in modules if module not in native],
        names.steps,
    )
    # A package that cannot load takes its dependants with it, so those come last.
    for fault in sorted(faults, key=lambda fault: (fault.is_of_name, _blame_order(fault.module))):
        (found.add_name if fault.is_of_name else found.add_module)(fault)
    others = [*find_wrong_build(request, build), *find_triton_clash(providers, installed)]
    needed = names.needed_and_absent() if request.is_users else {}
    unmet = _unmet_requirements(request, installed, needed)
    unknown = []
    for module, place in sorted(needed.items()):
        if module in unmet:
            others.append(
                f"{place}: `{unmet[module]}` is asked for and imported, and is not installed"
            )
        elif _SURE_TO_RUN.match(place):
            others.append(f"{place}: `{module}` is imported, and nothing here provides it")
        else:
            unknown.append(module)
    problems = [*others, *found.problems()]

    versions = {name: installed[name] for name in REPORTED_VERSIONS if name in installed}
    if providers:
        versions["triton"] = installed[providers[0]]
    failed = found.failed_names()
    unloaded = {*not_shown, *failed, *(fault.module for fault in found.optional)}
    loaded = [module for module in modules if module not in unloaded]
    warnings = [*found.warnings(), *broken_floors(installed)]
    if unknown:
        warnings.append(f"the project imports {some(unknown)}, which nothing here provides")
    absent = dict.fromkeys(sorted(names.absent), ABSENT)
    facts = {
        "installed": installed,
        "versions": versions,
        "torch_build": build,
        "triton_providers": providers,
        "imported": list(dict.fromkeys([*loaded, *found.used_modules()])),
        "not_shown": _without_modules(request, modules) | absent | not_shown,
        "faults": [*failed, *(["environment"] if others else [])],
        "causes": [*(["environment"] for _ in others), *found.names_by_cause()],
        "excused": [dotted(fault) for fault in (*found.optional, *found.doubts)],
        "warnings": warnings,
        **found.first_place(),
        **({"unmet": sorted(unmet.values())} if unmet else {}),
    }
    if loader.loaded_for and request.target not in loader.loaded_for:
        facts[SHARED_WITH] = min(loader.loaded_for)
    notes = [*(WARNING + warning for warning in warnings), *_notes_on(not_shown)]
    if not (problems or found.lacking):
        summary = _summarise(build, loaded, found.names_that_load(), not_shown)
        return Outcome("passed", "\n".join([summary, *notes]), facts)
    summary, *rest = "\n".join(problems or found.lacking).splitlines()
    more = f" (and {len(problems) - 1} more)" if len(problems) > 1 else ""
    may_be_unused = found.lacking or any(fault.module not in native for fault in found.failures)
    if may_be_unused and not request.is_users:
        rest.append("hint: to leave a module out, give a reason under `[engine] skip-imports`")
    status: Status = "failed" if problems else "incomplete"
    return Outcome(status, "\n".join([summary + more, *rest, *notes]), facts)


def choose_modules(
    request: Request, installed: Mapping[str, str], native: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """The modules to import, each with its package. Also what is left out, each with a reason."""
    packages, not_shown = dict(native), {}
    for name in request.packages:
        if name in request.left_out:
            not_shown[name] = "the stand-in leaves it out"
        elif name in installed and name not in native.values():
            packages |= dict.fromkeys(modules_of(name), name)
            packages |= dict.fromkeys(program_of(name) if request.is_users else (), name)
    if "transformers" in installed and "torch" in native:
        packages[MODEL] = "transformers"
    elif "transformers" in installed:
        not_shown[MODEL] = "there is no torch"
    packages |= {module: "" for module in request.imports if module not in packages}
    for name in (each for each in request.dependencies if each in installed):
        own = modules_of(name)
        main = (each for each in own if each not in side_modules(name, own))
        packages |= {module: name for module in main if module not in packages}
    for skipped, reason in request.skip_imports.items():
        for module, package in list(packages.items()):
            if package == normalise(skipped) or f"{module}.".startswith(f"{skipped}."):
                not_shown[skipped] = f"skip-imports: {reason}"
                del packages[module]
    return packages, not_shown


def _unmet_requirements(
    request: Request, installed: Mapping[str, str], modules: Collection[str]
) -> dict[str, str]:
    """By absent module, the package that is asked for and is named like it, as PyYAML is."""
    absent = [name for name in request.packages if name not in installed]
    pairs = ((module, name) for module in modules for name in absent)
    return {module: name for module, name in pairs if normalise(module) in name}


def _without_modules(request: Request, modules: Mapping[str, str]) -> dict[str, str]:
    """The module that each named package would have, if neither it nor any other has one."""
    names = (name.replace("-", "_") for name in request.packages if name not in modules.values())
    return {name: ABSENT for name in names if not importlib.util.find_spec(name)}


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
    return {"torch": 0, "xgrammar": 2}.get(module, 1 if module in NATIVE_PACKAGES else 3)


def _notes_on(not_shown: Mapping[str, str]) -> Iterator[str]:
    for why in dict.fromkeys(not_shown.values()):
        names = [name for name in not_shown if not_shown[name] == why]
        yield f"{NOTE}not shown: {some(names)} ({why})"


def _summarise(
    build: str | None, loaded: list[str], used: int, not_shown: Mapping[str, str]
) -> str:
    shown = []
    if build:
        shown.append(f"torch is a {build} build")
    native = [module for module in loaded if module in NATIVE_PACKAGES]
    others = [module for module in loaded if module not in (*native, MODEL)]
    if len(native) > 1:
        shown.append(f"{', '.join(native)} load alone and together")
    elif native or not (others or used):
        shown.append(f"{native[0]} loads" if native else "no native package to load")
    if others:
        shown.append(f"{len(others)} other modules load" if others[1:] else f"{others[0]} loads")
    if MODEL in loaded:
        shown.append("so does a transformers model")
    if used:
        shown.append(f"of what the project imports, {used} load{'' if used > 1 else 's'}")
    if not_shown:
        shown.append(f"not shown: {some(list(not_shown))}")
    return "; ".join(shown)
