"""A script that imports a project's modules while a package is hidden, or watched.

It imports nothing from `lockmatrix`, which may be the very project under test.
"""

from __future__ import annotations

import builtins
import importlib
import inspect
import json
import os
import re
import runpy
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, SourceFileLoader
from pathlib import Path
from types import FrameType
from typing import Any, Literal


@dataclass(frozen=True)
class Task:
    """One child's work: import `modules` while `package` is hidden or watched."""

    #: "missing" hides the package. "scan" hides it too, and carries on after each error.
    #: "present" leaves it in place and notes each statement that imports it.
    mode: Literal["missing", "scan", "present"]
    package: str
    import_names: list[str]
    modules: list[str]
    root: str

    def covers(self, module: str) -> bool:
        """Whether `module` belongs to the optional package."""
        return any(f"{module}.".startswith(f"{name}.") for name in self.import_names)

    def project_path(self, module: str, file: str) -> str | None:
        """How to show a module's file, or None if it is not the project's."""
        path = Path(file).resolve()
        top = module.partition(".")[0]
        # The environment, and even Python itself, may lie under the project's root.
        installed = "site-packages" in path.parts or top in sys.stdlib_module_names
        if path.is_relative_to(self.root) and not installed:
            return path.relative_to(self.root).as_posix()
        if top not in {name.partition(".")[0] for name in self.modules}:
            return None
        depth = module.count(".") + (2 if path.stem == "__init__" else 1)
        relative = "/".join(path.parts[-depth:])
        # An installed copy is mended in the checkout that it came from.
        return f"src/{relative}" if Path(self.root, "src", relative).exists() else relative


@dataclass(frozen=True)
class Site:
    """A place where the project needs the optional package at import, and what happened there."""

    #: A path in the project or, where no line of the project is to blame, a module's name.
    file: str
    line: int | None
    cause: str

    @property
    def place(self) -> str:
        """`file:line`, or only the file when there is no line."""
        return self.file if self.line is None else f"{self.file}:{self.line}"


class HidingFinder:
    """Wraps a finder of `sys.meta_path`, so that the package seems not to be installed."""

    def __init__(self, finder: Any, task: Task, loader: Callable[[str, str], Any] | None) -> None:
        self._finder = finder
        self._task = task
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._finder, name)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        """Find any module but the package's. In a scan, the project's get the scan's loader."""
        if self._task.covers(name) or not hasattr(self._finder, "find_spec"):
            return None
        spec: ModuleSpec | None = self._finder.find_spec(name, path, target)
        if self._loader and spec and type(spec.loader) is SourceFileLoader:
            file = spec.loader.path
            if self._task.project_path(name, file):
                spec.loader = self._loader(name, file)
        return spec

    def find_distributions(self, *args: Any, **kwargs: Any) -> Iterator[Any]:
        """Yield every distribution but the package's, to hide it from `importlib.metadata`."""
        if not hasattr(self._finder, "find_distributions"):
            return
        hidden = {_squash(name) for name in (self._task.package, *self._task.import_names)}
        for distribution in self._finder.find_distributions(*args, **kwargs):
            name = re.search(r"^Name: (\S+)", distribution.read_text("METADATA") or "", re.M)
            if not name or _squash(name[1]) not in hidden:
                yield distribution


def _squash(name: str) -> str:
    return re.sub(r"[-_.]", "", name).lower()


class Inspection:
    """Carries out a task in this process, and collects the sites that it finds."""

    def __init__(self, task: Task) -> None:
        self.task = task
        self.sites: list[Site] = []

    def hide_package(self) -> None:
        """Make every later import of the package fail, as if it were not installed."""
        for name in list(sys.modules):
            if self.task.covers(name):
                del sys.modules[name]
        loader = None
        if self.task.mode == "scan":
            # By path, for the same reason that this script is run by path.
            scan = runpy.run_path(str(Path(__file__).with_name("_optional_scan.py")))
            names = [self.task.package, *self.task.import_names]
            loader = scan["loader_reporting_to"](self.record_error, names)
        sys.meta_path[:] = [HidingFinder(finder, self.task, loader) for finder in sys.meta_path]

    def watch_package(self) -> None:
        """Record a site for every later import of the package.

        This wraps the import functions, because a finder would hear only of the first import.
        """
        plain_import = builtins.__import__
        plain_import_module = importlib.import_module

        def watched_import(
            name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
        ) -> Any:
            if level == 0:
                submodules = [f"{name}.{item}" for item in fromlist or ()]
                self._record_import([name, *submodules])
            return plain_import(name, globals, locals, fromlist, level)

        def watched_import_module(name: str, package: str | None = None) -> Any:
            self._record_import([name])
            return plain_import_module(name, package)

        builtins.__import__ = watched_import
        importlib.import_module = watched_import_module

    def import_modules(self) -> None:
        """Import each of the task's modules, and record a site for each that raises."""
        for module in self.task.modules:
            try:
                importlib.import_module(module)
            except (Exception, SystemExit) as error:
                if not self.record_error(error):
                    self.sites.append(Site(module, None, _describe(error)))

    def record_error(self, error: BaseException, line: int | None = None) -> bool:
        """Record the project's statement that led to `error`; return whether there is one.

        `line` replaces the line number of the traceback's outermost frame.
        """
        frames = list(traceback.walk_tb(error.__traceback__))
        if line is not None:
            frames[0] = (frames[0][0], line)
        return self._record(reversed(frames), _describe(error))

    def _record_import(self, names: list[str]) -> None:
        if any(map(self.task.covers, names)):
            self._record(traceback.walk_stack(sys._getframe()), "imported eagerly")

    def _record(self, innermost_first: Iterable[tuple[FrameType, int]], cause: str) -> bool:
        """Blame the project's nearest statement that runs at import, not a function it calls."""
        for frame, line in innermost_first:
            module = frame.f_globals.get("__name__", "")
            is_function = frame.f_code.co_flags & inspect.CO_OPTIMIZED
            if is_function or module == "__main__" or frame.f_code.co_filename.startswith("<"):
                continue
            if file := self.task.project_path(module, frame.f_code.co_filename):
                self.sites.append(Site(file, line, cause))
                return True
        return False


def _describe(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]


def main(task_json: str, answer_file: str) -> None:
    """Carry out a task, write its sites to `answer_file` as JSON, and end the process."""
    inspection = Inspection(Task(**json.loads(task_json)))
    root = inspection.task.root
    sys.path[:] = [each for each in sys.path if Path(each) != Path(__file__).resolve().parent]
    sys.path += [root, str(Path(root, "src"))]
    if inspection.task.mode == "present":
        inspection.watch_package()
    else:
        inspection.hide_package()
    inspection.import_modules()
    sites = [vars(site) for site in dict.fromkeys(inspection.sites)]
    Path(answer_file).write_text(json.dumps(sites), encoding="utf-8")
    # A thread that the project started must not keep us waiting.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
