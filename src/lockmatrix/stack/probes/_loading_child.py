"""A script that imports its arguments in order, and says how far it got as it goes."""

from __future__ import annotations

import gc
import json
import sys
import traceback
from typing import Any

MARK = "lockmatrix-progress "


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
    """Print a line of JSON for the parent, flushed so that it survives a crash."""
    sys.stdout.write(f"\n{MARK}{json.dumps(progress)}\n")
    sys.stdout.flush()


def main(modules: list[str]) -> int:
    """Import each module in turn. Return 1 at the first that raises, otherwise 0."""
    # Collecting garbage is a fifth of the time that importing torch takes.
    gc.disable()
    head_start = HeadStart(modules)
    sys.addaudithook(head_start)
    for module in modules:
        announce(module=module)
        try:
            __import__(module)
        except Exception as error:
            announce(module=module, error=f"{type(error).__name__}: {str(error).strip()}")
            traceback.print_exc(limit=-4)
            return 1
    announce(alone=head_start.alone)
    gc.freeze()
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
