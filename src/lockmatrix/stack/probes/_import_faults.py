"""Sort the imports that failed, and word each cause once."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from lockmatrix.stack.causes import DROPPED_MODULES, missing_in
from lockmatrix.stack.lacks import what_is_lacking
from lockmatrix.stack.probes._loading import Fault, by_cause
from lockmatrix.stack.probes._loading_child import MODEL
from lockmatrix.stack.probes._modules import side_modules
from lockmatrix.stack.probes._names import Names
from lockmatrix.stack.probes._source import Use
from lockmatrix.stack.protocol import Request
from lockmatrix.stack.wording import some

_OF_THE_SYSTEM = re.compile(r"system library|libstdc|^Python's")


def dotted(fault: Fault) -> str:
    """The module or the name that failed."""
    return fault.module.replace(":", ".").rstrip(".")


@dataclass
class Findings:
    """The faults of one environment, by what they come to."""

    request: Request
    #: The modules that were imported, each with its package.
    modules: Mapping[str, str]
    #: Those of them that make up torch's stack.
    native: Collection[str]
    names: Names
    #: By module or name, why it could not be tried.
    not_shown: dict[str, str]
    failures: list[Fault] = field(default_factory=list)
    doubts: list[Fault] = field(default_factory=list)
    #: They need a package that is absent, and the project is not known to need them.
    optional: list[Fault] = field(default_factory=list)
    #: A sentence for each module that was asked for, and needs what the machine lacks.
    lacking: list[str] = field(default_factory=list)
    _steps: set[str] = field(default_factory=set)

    def is_explained(self, fault: Fault) -> bool:
        """Whether trying it again in a process of its own would tell nothing."""
        if fault.is_of_name:
            return bool(missing_in(fault.how)) or self.names.verdict_on(fault) != "failure"
        is_excused = self._needs_extra(fault) or self._is_optional(fault)
        return is_excused or self._lack_behind(fault) is not None

    def _is_optional(self, fault: Fault) -> bool:
        """Whether it is of a mere dependency, which may be meant to be imported in another way."""
        is_dependency = self.modules.get(fault.module) in self.request.dependencies
        is_mere = is_dependency and fault.module not in (*self.native, MODEL)
        return is_mere and not self.names.is_of_changed_interface(fault)

    def add_module(self, fault: Fault) -> None:
        """Judge the fault of a module."""
        request, module = self.request, fault.module
        lack = self._lack_behind(fault)
        is_named = self.modules.get(module) in request.packages and not self._is_beside(module)
        is_asked_for = is_named or module in request.imports
        is_systems = lack is not None and _OF_THE_SYSTEM.search(lack)
        if self._needs_extra(fault):
            self.optional.append(fault)
        elif self._is_optional(fault):
            self.not_shown[module] = "it does not load by itself, and nothing here asks for that"
        elif lack is None and request.is_users and self._is_of_strangers(fault):
            self.doubts.append(fault)
        elif lack is None or (request.is_users and is_asked_for and is_systems):
            self.failures.append(fault)
        else:
            self.not_shown[module] = f"it needs {lack}"
            if is_asked_for and not (request.stand_in or request.is_users):
                self.lacking.append(f"`{module}` cannot be imported here: it needs {lack}")

    def _is_of_strangers(self, fault: Fault) -> bool:
        """Whether it loads alone, and fails after modules that nothing is known to use with it."""
        together = {fault.module, *fault.after}
        used = {*self.native, *self.request.imports, *(use.top for use in self.names.source.uses)}
        return bool(fault.after) and not together <= used

    def _lack_behind(self, fault: Fault) -> str | None:
        if self._is_beside(fault.module) and "No module named" in fault.error:
            return "a package that its own does not require"
        lack = what_is_lacking(fault.error, self.request, fault.module)
        if lack or not self.request.is_users:
            return lack
        # Nobody has said that this very module is used, as an input or the source would.
        return "the project's own settings" if self.names.asks_for_setup(fault) else None

    def _needs_extra(self, fault: Fault) -> bool:
        """Whether a package's inner module, such as its program, needs one that is absent."""
        is_inner = "." in fault.module and fault.module not in (*self.request.imports, MODEL)
        missing = missing_in(fault.how)
        is_such = self.request.is_users and is_inner and missing
        return bool(
            is_such and str(missing) not in DROPPED_MODULES and self.names.lack_behind(fault)
        )

    def _is_beside(self, module: str) -> bool:
        """Whether it comes beside its package's main module."""
        package = self.modules.get(module, "")
        return module in side_modules(package, [m for m, p in self.modules.items() if p == package])

    def add_name(self, fault: Fault) -> None:
        """Judge the fault of a name. Those of the modules are to be there already."""
        module = fault.module.partition(":")[0]
        is_repeat = fault.module in self._steps
        self._steps.add(fault.module)
        if is_repeat or module in self.not_shown or module.partition(".")[0] in self.not_shown:
            return
        if fault.module.endswith(":*") and module in self.failed_names():
            return
        verdict = self.names.verdict_on(fault)
        if verdict == "not shown":
            self.not_shown[dotted(fault)] = f"it needs {self.names.lack_behind(fault)}"
        else:
            lists = {"failure": self.failures, "warning": self.doubts, "optional": self.optional}
            lists[verdict].append(fault)

    def failed_names(self) -> list[str]:
        """The modules and names that fail the probe."""
        return list(dict.fromkeys(map(dotted, self.failures)))

    def names_by_cause(self) -> list[list[str]]:
        """The same, in a list for each cause."""
        return [list(map(dotted, alike)) for alike in by_cause(self.failures)]

    def used_modules(self) -> list[str]:
        """The top-level modules that the project imports, and that are there."""
        tops = {uses[0].top for uses in self.names.places.values()}
        return sorted(tops.difference(self.not_shown, self.failed_names()))

    def names_that_load(self) -> int:
        """How many of the project's own imports load."""
        return len(self.names.places.keys() - self._steps)

    def first_place(self) -> dict[str, object]:
        """The facts `file` and `line`, if the project itself imports something that fails."""
        uses = self._uses(self.failures)
        return {"file": uses[0].file, "line": uses[0].line} if uses else {}

    def problems(self) -> Iterator[str]:
        """An account of each cause of failure, with its traceback."""
        for alike in by_cause(self.failures):
            summary, _, traceback = self._account(alike).partition("\n")
            later = [f"{use.file}:{use.line}" for use in self._uses(alike)]
            if not alike[0].is_of_name and later:
                traceback += f"\n  the project imports it at {some(list(dict.fromkeys(later)), 3)}"
            yield f"{summary}\n{traceback}".rstrip()

    def warnings(self) -> Iterator[str]:
        """A line for each other cause, and for each file that could not be read."""
        reported = {fault.cause for fault in self.failures}
        for alike in by_cause(fault for fault in self.doubts if fault.cause not in reported):
            summary = self._account(alike).partition("\n")[0]
            yield f"{summary}; the project is not seen to need it"
        for file, why in self.names.source.unread.items():
            yield f"the imports of {file} were not read: {why}"

    def _account(self, alike: list[Fault]) -> str:
        """The first of the faults, with the project's line for it and a count of the others."""
        first = alike[0]
        summary, _, traceback = str(first).partition("\n")
        if uses := self._uses([first]):
            summary = f"{uses[0].file}:{uses[0].line}: {summary}"
        same = dict.fromkeys(dotted(f) for f in (*alike, *self.doubts) if f.cause == first.cause)
        others = [name for name in list(same)[1:] if name.rpartition(".")[0] not in same]
        if others:
            traceback = f"  also {some(others, 3)}\n{traceback}"
            summary += f" [{len(others) + 1} names]"
        return f"{summary}\n{traceback}"

    def _uses(self, faults: Iterable[Fault]) -> list[Use]:
        return [use for fault in faults for use in self.names.places.get(fault.module, ())]
