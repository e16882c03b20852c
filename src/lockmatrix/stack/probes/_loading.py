"""Import modules together, and apart to name the one that does not survive it."""

from __future__ import annotations

import json
import os
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from lockmatrix.stack.causes import without_paths
from lockmatrix.stack.probes import _loading_child
from lockmatrix.stack.probes._children import TIME_LIMIT, Exit, concurrently, run_python
from lockmatrix.stack.protocol import NEWS, Request
from lockmatrix.stack.wording import some

#: Each costs at least a child process. Any further ones are reported as they were first seen.
_MOST_FAULTS_TRACED = 8
#: By task, the target for which a child carried it out, and how that child ended. The targets
#: that one process answers have the same packages, so no task needs to be done twice.
_done: dict[str, tuple[str, Exit]] = {}


@dataclass(frozen=True)
class Fault:
    """An import that raised, crashed or hung, with the modules that were imported before it."""

    module: str
    after: tuple[str, ...]
    how: str
    stderr: str
    at_exit: bool = False
    #: What was raised, with its causes. Empty for a crash.
    error: str = ""

    @property
    def is_of_name(self) -> bool:
        """Whether it is that of a name which is taken from a module, and not of a module."""
        return ":" in self.module

    @property
    def cause(self) -> str:
        """The same for all the faults that one thing causes. Each crash has its own."""
        return without_paths(self.how) if self.error else f"{self.module} {self.how}"

    def __str__(self) -> str:
        company = f" after {some(self.after, 6)}" if self.after else " alone"
        statement = _loading_child.statement_for(self.module)
        summary = f"`{statement}`{'' if self.is_of_name else company} {self.how}"
        return f"{summary}\n{textwrap.indent(self.stderr, '  ')}"


@dataclass
class Attempt:
    """The result of one child process that imported some modules in order."""

    faults: list[Fault] = field(default_factory=list)
    #: Those of the public names that a step `a:*` has loaded.
    public: list[Fault] = field(default_factory=list)
    #: The modules that were tried with no other native code in the process.
    alone: Sequence[str] = ()
    #: Those that a crash kept from being tried.
    untried: tuple[str, ...] = ()


@dataclass(frozen=True)
class Loader:
    """Imports modules in child processes."""

    request: Request
    #: Searched after the environment's own folders.
    folders: Sequence[str]
    #: Whether a fault needs no further tracing, as when the machine is its cause.
    is_explained: Callable[[Fault], object]
    #: The targets for which the children that it has relied on were run.
    loaded_for: set[str] = field(default_factory=set)

    def find_faults(
        self, native: Sequence[str], others: Sequence[str], names: Sequence[str]
    ) -> list[Fault]:
        """Import all of the modules together and then the names, and the native ones alone as well.

        Two children import the native ones forwards and backwards, which tries each pair in both
        orders. One gets a child of its own only if neither began with it. xgrammar begins by
        importing tvm_ffi, which begins with torch, so one child shows all three alone.
        """
        orders = [(*native, *others, *names), tuple(reversed(native)) if native[1:] else ()]
        # Nothing begins with torch's own extensions, so their children need not wait.
        orders += [(each,) for each in native[1:-1] if each.startswith("torch") and each != "torch"]
        attempts = self._load_each(filter(None, orders))
        last = attempts[0] if attempts else Attempt()
        while untried := _worth_trying(last, native):
            last = self._load(untried)
            attempts.append(last)
        tried_alone = {module for attempt in attempts for module in attempt.alone}
        faults = [fault for attempt in attempts for fault in (*attempt.faults, *attempt.public)]
        of_modules = self._traced([f for f in faults if not f.is_of_name], native, tried_alone)
        return [*of_modules, *self._confirmed([f for f in faults if f.is_of_name], of_modules)]

    def _first_of_each_cause(self, faults: Iterable[Fault]) -> list[Fault]:
        """The faults that are to be traced."""
        groups = by_cause(fault for fault in faults if not self.is_explained(fault))
        return [alike[0] for alike in groups[:_MOST_FAULTS_TRACED]]

    def _confirmed(self, faults: list[Fault], known: list[Fault]) -> list[Fault]:
        """The faults of names, less those that came only from loading so much in one process."""
        causes = {fault.cause for fault in known}
        firsts = self._first_of_each_cause(fault for fault in faults if fault.cause not in causes)
        alone = self._load_each((fault.module,) for fault in firsts)
        unreal = {f.cause for f, again in zip(firsts, alone, strict=True) if not again.faults}
        return [fault for fault in faults if fault.cause not in unreal]

    def _traced(
        self, faults: list[Fault], native: Sequence[str], tried_alone: set[str]
    ) -> list[Fault]:
        """The faults of modules, each with as few modules before it as it needs."""
        suspects = [f.module for f in self._first_of_each_cause(faults) if not f.at_exit]
        singles = [(m,) for m in dict.fromkeys([*native, *suspects]) if m not in tried_alone]
        faults += [fault for attempt in self._load_each(singles) for fault in attempt.faults]

        alone = {fault.module: fault for fault in faults if not fault.after}
        together = {fault.module: fault for fault in faults if fault.module not in alone}
        if any(fault.at_exit for fault in alone.values()):
            together = {module: fault for module, fault in together.items() if not fault.at_exit}
        found, unreal = list(alone.values()), set()
        for fault in together.values():
            is_traced = fault.at_exit or fault.module in (*native, *suspects)
            narrowed = self._narrow(fault) if is_traced and not self.is_explained(fault) else fault
            if narrowed is None:
                unreal.add(fault.cause)
            elif is_traced or fault.cause not in unreal:
                found.append(narrowed)
        return found

    def _narrow(self, fault: Fault) -> Fault | None:
        """Halve the earlier imports for as long as the fault stays.

        None if an exception came only from the remains of another import that had failed.
        """
        while len(fault.after) > 1 or (fault.at_exit and fault.after):
            # At exit, the last module is no likelier to be the cause than any other.
            suspects = (*fault.after, fault.module) if fault.at_exit else fault.after
            last = () if fault.at_exit else (fault.module,)
            middle = len(suspects) // 2
            halves = [(*suspects[:middle], *last), (*suspects[middle:], *last)]
            again = [each for half in self._load_each(halves) for each in half.faults]
            smaller = next((each for each in again if _is_same(each, fault)), None)
            if smaller is None:
                break
            fault = smaller
        if fault.error:
            again = self._load((*fault.after, fault.module)).faults
            return next((each for each in again if _is_same(each, fault)), None)
        return fault

    def _load_each(self, orders: Iterable[tuple[str, ...]]) -> list[Attempt]:
        return concurrently(self._load, orders, self.request.device)

    def _run_child(self, order: tuple[str, ...]) -> Exit:
        """Import the modules in a new process, unless that was done for another target."""
        task = {"modules": order, "folders": self.folders, "seconds": TIME_LIMIT}
        key = json.dumps(task)
        if key not in _done or _done[key][0] == self.request.target:
            fds = [_own_stderr()] if os.name == "posix" else []
            text = json.dumps({**task, "news": [fds[0], NEWS] if fds else None})
            child = run_python(_loading_child.__file__, imports=len(order) + 1, task=text, fds=fds)
            _done[key] = self.request.target, child
        target, child = _done[key]
        self.loaded_for.add(target)
        return child

    def _load(self, order: tuple[str, ...]) -> Attempt:
        """Import the modules in one child, and work out from its output where it failed."""
        child = self._run_child(order)
        reports = [
            json.loads(text.splitlines()[0]) for text in child.stdout.split(_loading_child.MARK)[1:]
        ]
        attempt = Attempt(alone=order[:1])
        modules = tuple(step for step in order if ":" not in step)
        loaded = list(modules)
        for report in reports:
            if "error" not in report:
                continue
            module = report.get("public") or report["module"]
            how, stderr = f"raised {report['cause']}", _last_lines(report["traceback"])
            fault = Fault(module, (), how, stderr, error=report["error"])
            if module in loaded:
                # With only failed imports before it, it has not been tried alone.
                after = tuple(loaded[: loaded.index(module)]) or modules[: modules.index(module)]
                fault = replace(fault, after=after)
                loaded.remove(module)
            (attempt.public if "public" in report else attempt.faults).append(fault)
        last = next((each for each in reversed(reports) if "public" not in each), None)
        last = last or {"module": order[0]}
        stderr = _last_lines(child.stderr)
        if "module" in last:
            place = order.index(last["module"])
            attempt.faults.append(Fault(order[place], modules[:place], _ending(child), stderr))
            attempt.untried = order[place + 1 :]
        elif child.status != 0 and loaded:
            how = f"succeeded, but at exit Python {_ending(child)}"
            if modules != order:  # the names are more than any one program would load
                attempt.faults += [each for each in self._load(modules).faults if each.at_exit]
            else:
                *before, module = loaded
                attempt.faults.append(Fault(module, tuple(before), how, stderr, at_exit=True))
            attempt.alone = ()  # any of them may be the one that cannot be unloaded
        elif len(loaded) == len(modules):
            attempt.alone = [order[0], *last["alone"]]
        return attempt


def by_cause(faults: Iterable[Fault]) -> list[list[Fault]]:
    """The faults in a list for each cause."""
    groups: dict[str, list[Fault]] = {}
    for fault in faults:
        groups.setdefault(fault.cause, []).append(fault)
    return list(groups.values())


def _worth_trying(attempt: Attempt, native: Sequence[str]) -> tuple[str, ...]:
    """What a crash kept from being tried, but for the names of the package that crashed."""
    crashed = re.split(r"[.:]", attempt.faults[-1].module)[0] if attempt.untried else None
    steps = (step for step in attempt.untried if step not in native)
    return tuple(step for step in steps if ":" not in step or re.split(r"[.:]", step)[0] != crashed)


@cache
def _own_stderr() -> int:
    """A descriptor for this process's stderr, under a number that a child can inherit."""
    return os.dup(2)


def _is_same(one: Fault, other: Fault) -> bool:
    return one.at_exit == other.at_exit and (one.at_exit or one.module == other.module)


def _ending(child: Exit) -> str:
    """How a child ended. Its watchdog ends it with status 1, after this heading."""
    return replace(child, status=None).how if "Timeout (" in child.stderr else child.how


def _last_lines(output: str) -> str:
    # Our own frames and the import machinery's would crowd out the ones that say something.
    output = re.sub(r'(?m)^ +File ".*(<frozen |_loading_child.py").*\n(    .*\n)*', "", output)
    lines = [line[:500] for line in output.splitlines() if line]
    return "\n".join(lines[-20:])
