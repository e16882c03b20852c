"""A script that imports modules in order, and says how far it got as it goes.

Among the modules, `a.b:c.d` stands for a name that is taken from one, and `a:*` for all of them.
"""

from __future__ import annotations

import faulthandler
import gc
import importlib.util
import json
import os
import re
import sys
import time
import traceback
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

MARK = "lockmatrix-progress "
#: Stands among the modules for a model class, which `import transformers` alone does not load.
MODEL = "transformers.models"

_MODEL_CLASSES = ("LlamaForCausalLM", "BertModel")
_MOST_CAUSES = 10
_OUTPUT, _ERRORS = 1, 2
_SECONDS_BETWEEN_NEWS = 5


class HeadStart:
    """An audit hook that notes which modules began to load with nothing native there before."""

    def __init__(self, modules: list[str]) -> None:
        self.modules = modules
        self.alone: list[str] = []
        self.over = False

    def __call__(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.over:
            return
        if event == "ctypes.dlopen":
            self.over = arguments[0] is not None
        elif event == "import":
            module, extension_file = arguments[:2]
            if extension_file:
                self.over = "lib-dynload" not in extension_file
            elif module in self.modules and all(map(_is_still_loading, self.alone)):
                self.alone.append(module)


def _is_still_loading(module: str) -> bool:
    spec = getattr(sys.modules.get(module), "__spec__", None)
    return getattr(spec, "_initializing", False)


def announce(**progress: object) -> None:
    """Write a line of JSON for the parent, past whatever an import has made of `sys.stdout`."""
    with open(_OUTPUT, "w", encoding="utf-8", closefd=False) as output:
        output.write(f"\n{MARK}{json.dumps(progress)}\n")


def statement_for(step: str) -> str:
    """The Python that loads a module or a name, for a message."""
    if step == MODEL:
        return f"from transformers import {_MODEL_CLASSES[0]}"
    module, _, name = step.partition(":")
    if "." in name:
        return f"{module}.{name}"
    return f"from {module} import {name}" if name else f"import {module}"


def load(module: str) -> None:
    """Import a module, or a model class of transformers."""
    if module != MODEL:
        loaded = __import__(module)
        # A torch that was built for NumPy 1 only warns as it is imported beside NumPy 2.
        if module == "torch" and hasattr(loaded, "empty") and importlib.util.find_spec("numpy"):
            loaded.empty(0).numpy()
        return
    transformers = __import__("transformers")
    name = next((each for each in _MODEL_CLASSES if each in dir(transformers)), _MODEL_CLASSES[0])
    # If transformers rejects the torch, it gives a placeholder that raises when it is used.
    getattr(getattr(transformers, name), "from_pretrained", None)


def take(found: Any, names: list[str]) -> None:
    """Follow attributes for as long as they are modules. The rest may depend on what has run."""
    for name in names:
        is_module = issubclass(type(found), ModuleType)  # `isinstance` would wake a lazy proxy
        if not is_module or sys.modules.get(found.__name__) is not found:
            return
        try:
            found = getattr(found, name)
        except AttributeError:
            inner = f"{found.__name__}.{name}"
            if hasattr(found, "__path__") and importlib.util.find_spec(inner):
                found = importlib.import_module(inner)
            elif is_set_later(found, name):
                return
            else:
                raise


def is_set_later(module: ModuleType, name: str) -> bool:
    """Whether a package sets a variable only when it is used, as its source or its stub shows."""
    declared = re.compile(rf"(?m)^{name}: [^=\n]+$|^ +global (\w+, )*{name}\b".encode())
    source = Path(vars(module).get("__file__") or "none")
    files = (source.with_suffix(suffix) for suffix in (".py", ".pyi"))
    if any(file.is_file() and declared.search(file.read_bytes()) for file in files):
        return True
    return f"{module.__name__}.{name}".encode() in _assigned_in(module.__name__.partition(".")[0])


@cache
def _assigned_in(package: str) -> set[bytes]:
    """The package's own attributes that its functions assign to, each by its whole name."""
    assignment = re.compile(rf"\n[ \t]+({package}\.[\w.]+) = ".encode())
    found = set()
    for folder in getattr(sys.modules.get(package), "__path__", ()):
        for file in Path(folder).rglob("*.py"):
            if "test" not in str(file.relative_to(folder)):
                found.update(assignment.findall(file.read_bytes()))
    return found


def lazy_names(module: ModuleType) -> list[str]:
    """The public names that a module has yet to load."""
    if not (hasattr(type(module), "__getattr__") or "__getattr__" in vars(module)):
        return []
    names = dict.fromkeys([*vars(module).get("__all__", ()), *dir(module)])
    public = (name for name in names if str(name).isidentifier() and not name.startswith("_"))
    return [name for name in public if name not in vars(module)]


def account_of(error: BaseException) -> dict[str, str]:
    """What the parent is told of an exception. Packages often wrap the one that matters."""
    cause = error
    for _ in range(_MOST_CAUSES):
        frames = traceback.extract_tb(cause.__traceback__, -1)
        is_reworded = frames and str(frames[0].line).startswith("raise ")
        is_wrapper = is_reworded and not cause.__suppress_context__
        hidden = cause.__context__ if isinstance(cause.__context__, ImportError) else None
        cause = cause.__cause__ or (hidden if is_wrapper else None) or cause
    return {
        "error": describe(error),
        "cause": describe(cause).splitlines()[0],
        "traceback": "".join(traceback.format_exception(cause, limit=-4)),
    }


def describe(error: BaseException | None) -> str:
    """An exception and its causes, each with the line that raised it."""
    lines = []
    for _ in range(_MOST_CAUSES):
        if error is None:
            break
        lines.append(f"{type(error).__name__}: {str(error).strip()}")
        lines += [f"    {frame.line}" for frame in traceback.extract_tb(error.__traceback__, -1)]
        error = error.__cause__ or error.__context__
    return "\n".join(lines)


class Steps:
    """Takes each step in turn, and goes on after an exception."""

    def __init__(self, seconds: int, news: tuple[int, str] | None) -> None:
        """A step may take `seconds`. `news` is a descriptor for progress, and its lines' mark."""
        self._seconds = seconds
        self._news = news
        self._said_at = time.monotonic()
        #: By module, the account of its failure.
        self._failed: dict[str, dict[str, str]] = {}

    def take(self, step: str, place: str) -> None:
        """Load what a step stands for, and announce each failure."""
        module, is_name, name = step.partition(":")
        announce(module=step)
        self._begin(f"{module} ({place})")
        known = self._failed.get(module) or self._failed.get(module.partition(".")[0])
        if is_name and known:
            announce(module=step, **known)
            return
        try:
            (__import__ if is_name else load)(module)
        except BaseException as error:
            self._failed[module] = account_of(error)
            announce(module=step, **self._failed[module])
            return
        try:
            if name == "*":
                self._take_public_names(module)
            elif name:
                take(sys.modules[module], name.split("."))
        except BaseException as error:
            announce(module=step, **account_of(error))

    def _take_public_names(self, module: str) -> None:
        names = lazy_names(sys.modules[module])
        for number, name in enumerate(names, 1):
            self._begin(f"the public names of {module} ({number} of {len(names)})")
            try:
                getattr(sys.modules[module], name)
            except BaseException as error:
                announce(public=f"{module}:{name}", **account_of(error))

    def _begin(self, what: str) -> None:
        faulthandler.dump_traceback_later(self._seconds, exit=True, file=_ERRORS)
        if self._news and time.monotonic() - self._said_at > _SECONDS_BETWEEN_NEWS:
            self._said_at = time.monotonic()
            descriptor, mark = self._news
            os.write(descriptor, f"\n{mark}loading {what}\n".encode())


def main(
    modules: list[str], folders: list[str], seconds: int, news: tuple[int, str] | None
) -> None:
    """Import each module in turn."""
    # Collecting garbage is a fifth of the time that importing torch takes.
    gc.disable()
    sys.path[:] = [each for each in sys.path if Path(each) != Path(__file__).resolve().parent]
    sys.path += folders
    head_start, steps = HeadStart(modules), Steps(seconds, news)
    sys.addaudithook(head_start)
    for number, module in enumerate(modules, 1):
        steps.take(module, f"{number} of {len(modules)}")
    announce(alone=head_start.alone)
    gc.freeze()


if __name__ == "__main__":
    main(**json.load(sys.stdin))
