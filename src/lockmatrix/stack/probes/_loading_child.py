"""A script that imports modules in order, and says how far it got as it goes."""

from __future__ import annotations

import faulthandler
import gc
import json
import sys
import traceback
from typing import Any

MARK = "lockmatrix-progress "
#: Stands among the modules for a model class, which `import transformers` alone does not load.
MODEL = "transformers.models"

_MODEL_CLASSES = ("LlamaForCausalLM", "BertModel")
_MOST_CAUSES = 10
_OUTPUT, _ERRORS = 1, 2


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


def statement_for(module: str) -> str:
    """The Python that loads a module, for a message."""
    return (
        f"from transformers import {_MODEL_CLASSES[0]}" if module == MODEL else f"import {module}"
    )


def load(module: str) -> None:
    """Import a module, or a model class of transformers."""
    if module != MODEL:
        __import__(module)
        return
    transformers = __import__("transformers")
    name = next((each for each in _MODEL_CLASSES if each in dir(transformers)), _MODEL_CLASSES[0])
    # If transformers rejects the torch, it gives a placeholder that raises when it is used.
    getattr(getattr(transformers, name), "from_pretrained", None)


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


def main(modules: list[str], folders: list[str], seconds: int) -> None:
    """Import each module in turn, going on after an exception. Each may take `seconds`."""
    # Collecting garbage is a fifth of the time that importing torch takes.
    gc.disable()
    sys.path += folders
    head_start = HeadStart(modules)
    sys.addaudithook(head_start)
    for module in modules:
        announce(module=module)
        faulthandler.dump_traceback_later(seconds, exit=True, file=_ERRORS)
        try:
            load(module)
        except BaseException as error:
            announce(module=module, error=describe(error), traceback=traceback.format_exc(-4))
    announce(alone=head_start.alone)
    gc.freeze()


if __name__ == "__main__":
    main(**json.loads(sys.argv.pop()))
