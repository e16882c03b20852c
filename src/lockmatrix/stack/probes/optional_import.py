"""The project's modules import without their optional packages, and load the lazy ones late."""

import dataclasses
import json
import tempfile
from importlib.util import find_spec
from pathlib import Path, PurePosixPath

from lockmatrix.stack.probes import _optional_child
from lockmatrix.stack.probes._children import concurrently, run_python
from lockmatrix.stack.probes._installed import normalise, recorded_files
from lockmatrix.stack.probes._optional_child import Site, Task
from lockmatrix.stack.protocol import Outcome, ProbeSkippedError, Request
from lockmatrix.stack.wording import some

#: Import names that differ from the distribution's, for when it is not installed.
IMPORT_NAMES = {"apache-tvm-ffi": "tvm_ffi"}


def run(request: Request) -> Outcome:
    """Import the listed modules in child processes, and report each line that needs a package."""
    tasks = _plan(request)
    if not tasks:
        raise ProbeSkippedError("no module is listed under [optional-imports]")
    found = []
    for task, sites in zip(tasks, concurrently(_find_sites, tasks, request.device), strict=True):
        for site in sites:
            found.append((task, site))
    facts = {"sites": [{"package": t.package, **dataclasses.asdict(site)} for t, site in found]}
    if not found:
        return Outcome("passed", "; ".join(map(_describe_pass, tasks)), facts)

    lines = []
    for task, site in found:
        presence = "with" if task.mode == "present" else "without"
        lines.append(f"{site.place}: {presence} {task.package}: {site.cause}")
    if len(found) > 1:
        places = list(dict.fromkeys(site.place for _, site in found))
        packages = " or ".join(dict.fromkeys(task.package for task, _ in found))
        lines.insert(0, f"{packages} is not optional at {some(places, 3)}")
    return Outcome("failed", "\n".join(lines), facts)


def _plan(request: Request) -> list[Task]:
    lazy = {normalise(package) for package in request.lazy_imports}
    root = str(Path(request.project_root).resolve())
    tasks = []
    for package, modules in request.optional_imports.items():
        if modules:
            task = Task("missing", package, _import_names(package, modules), modules, root)
            tasks.append(task)
            if normalise(package) in lazy:
                tasks.append(dataclasses.replace(task, mode="present"))
    return tasks


def _import_names(package: str, modules: list[str]) -> list[str]:
    """The modules that `package` installs at top level, and the one that its name suggests."""
    paths = [PurePosixPath(file) for file in recorded_files(package)]
    folders = {path.parent for path in paths if path.name == "__init__.py"}
    # The outermost packages: `google.protobuf`, and not the `google` that others share.
    names = {".".join(folder.parts) for folder in folders if folders.isdisjoint(folder.parents)}
    for path in paths:
        if len(path.parts) == 1 and path.suffix in (".py", ".so", ".pyd"):
            names.add(path.name.partition(".")[0])
    # A stray `tests` or `utils` in a wheel must not hide the project's own.
    names -= {module.partition(".")[0] for module in modules}
    names.add(IMPORT_NAMES.get(normalise(package), package.replace("-", "_")))
    return sorted(names)


def _find_sites(task: Task) -> list[Site]:
    sites = _run_child(task)
    # The verdict comes from the modules as they are. Only then are they altered, to see past
    # the first error.
    if sites and task.mode == "missing":
        # A site with no line is a crash or an import that failed, which the first run has shown.
        found = [site for site in _run_child(dataclasses.replace(task, mode="scan")) if site.line]
        sites = [*found, *(site for site in sites if not _is_explained(site, found))]
    return sorted(set(sites), key=lambda site: (site.file, site.line or 0, site.cause))


def _is_explained(site: Site, found: list[Site]) -> bool:
    """Whether the scan found the error at which an import stopped, or an earlier one there."""
    return any(each.file == site.file and (each.line or 0) <= (site.line or 0) for each in found)


def _run_child(task: Task) -> list[Site]:
    with tempfile.TemporaryDirectory() as folder:
        answer = Path(folder, "sites.json")
        child = run_python(_optional_child.__file__, json.dumps(vars(task)), str(answer))
        if answer.exists():
            return [Site(**site) for site in json.loads(answer.read_text(encoding="utf-8"))]
    cause = "\n  ".join([f"Python {child.how}", *child.stderr.strip().splitlines()[:8]])
    return [Site(", ".join(task.modules), None, cause)]


def _describe_pass(task: Task) -> str:
    if task.mode == "present":
        # Where it is absent an attempt still shows, but not one behind a `find_spec`.
        installed = any(find_spec(name.partition(".")[0]) for name in task.import_names)
        note = "" if installed else " (nor installed)"
        return f"{task.package} is not imported eagerly{note}"
    count = len(task.modules)
    subject = f"{task.modules[0]} imports" if count == 1 else f"{count} modules import"
    return f"{subject} without {task.package}"
