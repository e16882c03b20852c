"""Choose the names to load, and judge those that fail: the project's own, and the public ones."""

import importlib.util
import os
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Literal

from lockmatrix.stack.causes import DROPPED_MODULES, Missing, missing_in
from lockmatrix.stack.lacks import what_is_lacking
from lockmatrix.stack.probes._loading import Fault
from lockmatrix.stack.probes._loading_child import MODEL
from lockmatrix.stack.probes._modules import is_skipped
from lockmatrix.stack.probes._source import GUARDED, UNGUARDED, Use, read_source
from lockmatrix.stack.protocol import Request

Verdict = Literal["failure", "warning", "not shown", "optional"]

_ENTRIES = ("main.py", "app.py", "__.py")
_ABSENT = "is not installed"
_FOR_A_GPU = re.compile(r"(?<![a-z])((?i:cuda|cudnn|nccl|hip|rocm|[nthx]pu|xccl|mps))(?![a-z])")
#: By build of torch, the words of that kind in the names that it has.
_WORDS_OF_BUILD = {"cuda": "cuda cudnn nccl", "rocm": "cuda hip rocm nccl", "xpu": "xpu xccl"}
_ASKS_FOR_PACKAGE = re.compile(r"install|No package metadata|DistributionNotFound", re.I)
_ASKS_FOR_VERSION = re.compile(r"[<>=]= ?\d|upgrade|version", re.I)
#: The words of a package that has to be set up before it is imported, as Django has.
_ASKS_FOR_SETUP = re.compile(
    r"raised (\w*(Configured|NotReady)\w*:|KeyError: '[A-Z][A-Z\d_]+'$)"
    r"|not (been )?configured|environment variable|outside of \w+ context|X connection|DISPLAY"
)
#: What an interface that has changed raises, besides the errors for a missing name.
_OF_CHANGED_INTERFACE = re.compile(r"raised (Type|Attribute|Value)Error|undefined symbol")


class Names:
    """The names that one environment is to load, once its modules have been."""

    def __init__(
        self,
        request: Request,
        modules: Collection[str],
        installed: Mapping[str, str],
        build: str | None,
    ) -> None:
        """The public names of the `modules` are loaded too. `build` is that of torch."""
        is_cpu = request.accelerator == "cpu"
        # One source serves every target, so a CPU target excuses what needs a GPU.
        self._request = replace(request, stand_in=True, is_swapped=True) if is_cpu else request
        self._installed = installed
        self._build = build
        self._main_files = set(request.sources)
        self.source = read_source(request.project_root, (*request.sources, *request.side_sources))
        #: By step, the places that use it, the surest first.
        self.places: dict[str, list[Use]] = defaultdict(list)
        #: The modules that the project imports and the environment lacks.
        self.absent: set[str] = set()
        for use in sorted(self.source.uses, key=lambda use: not self._is_sure(use)):
            if use.guard == GUARDED or self._is_left_alone(use):
                continue
            if _is_installed(use.top, request.project_root) or self._was_dropped(use.top):
                self.places[f"{use.module}:{use.name}"].append(use)
            else:
                self.absent.add(use.top)
        self.steps = [*self.places, *(f"{module}:*" for module in modules if module != MODEL)]

    def needed_and_absent(self) -> dict[str, str]:
        """The absent modules that the project's main files import at their top, each at a place."""
        uses = (use for use in self.source.uses if self._is_sure(use) and not use.function)
        outermost_last = sorted(uses, key=lambda use: (use.file.endswith(_ENTRIES), -len(use.file)))
        return {
            use.top: f"{use.file}:{use.line}" for use in outermost_last if use.top in self.absent
        }

    def _is_sure(self, use: Use) -> bool:
        return use.guard == UNGUARDED and use.file in self._main_files

    def _is_left_alone(self, use: Use) -> bool:
        parts = use.dotted.split(".")
        prefixes = (".".join(parts[:length]) for length in range(2, len(parts) + 1))
        if "__main__" in parts or not self.source.tested.isdisjoint(prefixes):
            return True
        return any(is_skipped(use.dotted, name) for name in self._request.skip_imports)

    def _was_dropped(self, module: str) -> bool:
        return DROPPED_MODULES.get(module) in self._installed

    def lack_behind(self, fault: Fault) -> str | None:
        """What the machine or the build lacks, or which optional package is absent."""
        missing = missing_in(fault.how)
        if missing and self._is_of_other_build(str(missing)):
            return "another build of torch"
        if lack := what_is_lacking(fault.error, self._request, fault.module):
            return lack
        if self.asks_for_setup(fault):
            return "the project's own settings"
        if missing:
            return f"`{missing}`, which {_ABSENT}" if self._is_absent(missing) else None
        is_prose = _ASKS_FOR_PACKAGE.search(fault.how) and not _ASKS_FOR_VERSION.search(fault.how)
        return f"a package that {_ABSENT}" if is_prose else None

    def is_of_changed_interface(self, fault: Fault) -> bool:
        """Whether packages that are there do not fit together."""
        is_such = missing_in(fault.how) or _OF_CHANGED_INTERFACE.search(fault.how)
        return bool(is_such) and not self.lack_behind(fault)

    def asks_for_setup(self, fault: Fault) -> bool:
        """Whether it failed only because the project has not configured the package."""
        if (missing := missing_in(fault.how)) is None:
            is_of_version = _ASKS_FOR_VERSION.search(fault.how)
            return not is_of_version and _ASKS_FOR_SETUP.search(fault.how) is not None
        # A variable such as DJANGO_SETTINGS_MODULE sends the package to the project's code.
        named = {value.partition(".")[0] for value in os.environ.values()}
        own = {Path(part).stem for file in self._main_files for part in Path(file).parts}
        return str(missing) in named & own

    def _is_of_other_build(self, name: str) -> bool:
        if not name.startswith("torch.") or name.startswith("torch.cuda."):  # any build has that
            return False
        own = _WORDS_OF_BUILD.get(self._build or "", "").split()
        return any(word.lower() not in own for word in _FOR_A_GPU.findall(name))

    def _is_absent(self, missing: Missing) -> bool:
        """Whether it is a package of its own, and not a part of one that is installed."""
        if not missing.module:
            return not self._was_dropped(missing.name)
        # Many packages share a namespace such as `google.cloud`, and none is named like a class.
        parts = missing.module.split(".")
        folders = [Path(each, *parts) for each in sys.path]
        around = (
            each for folder in folders for each in (folder, *folder.parents[: len(parts) - 1])
        )
        is_package = any((folder / "__init__.py").exists() for folder in around)
        return any(map(Path.is_dir, folders)) and not (is_package or missing.name[0].isupper())

    def verdict_on(self, fault: Fault) -> Verdict:
        """What the failure of a name comes to.

        A name that the project's main source uses with no guard fails the probe; one in a side
        file, or that only a guard leads to, is a warning. A public name that the source does not
        use is only a warning, unless there is no source, or it takes names from that module by `*`
        or `getattr`.
        """
        missing, lack = missing_in(fault.how), self.lack_behind(fault)
        if uses := self.places.get(fault.module):
            if not lack:
                return "failure" if self._is_sure(uses[0]) else "warning" if missing else "optional"
            # A file that needs an absent package at its top cannot be imported at all.
            is_needed = any(self._is_sure(use) and not use.function for use in uses)
            is_own_import = missing and f"{uses[0].dotted}.".startswith(f"{missing}.")
            is_unmet = lack.endswith(_ABSENT) and not is_own_import
            return "failure" if is_needed and is_unmet else "not shown"
        module = fault.module.partition(":")[0]
        if lack or not (missing or _OF_CHANGED_INTERFACE.search(fault.how) or not fault.error):
            return "optional"
        if missing and missing.module.partition(".")[0] == module.partition(".")[0]:
            return "optional"  # it lists a name that it does not have, beside any other package
        is_unused = self._main_files and module not in self.source.open_ended
        return "warning" if is_unused else "failure"


@cache
def _is_installed(module: str, root: str) -> bool:
    """Whether a package has this top-level module. The project's own folders are none."""
    spec = importlib.util.find_spec(module)
    places = [*(spec.submodule_search_locations or [spec.origin or ""])] if spec else []
    paths = (Path(place) for place in places)
    return any("site-packages" in path.parts or not path.is_relative_to(root) for path in paths)
