"""Import native packages alone and together, and name the one that does not survive it."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

from lockmatrix.stack.probes import _loading_child
from lockmatrix.stack.probes._children import concurrently, run_python


@dataclass(frozen=True)
class Fault:
    """An import that raised, crashed or hung, with the modules that were imported before it."""

    module: str
    after: tuple[str, ...]
    how: str
    stderr: str
    at_exit: bool = False

    def __str__(self) -> str:
        company = f"after {', '.join(self.after)}" if self.after else "alone"
        return f"`import {self.module}` {company} {self.how}\n{textwrap.indent(self.stderr, '  ')}"


@dataclass(frozen=True)
class Attempt:
    """The result of one child process that imported some modules in order."""

    fault: Fault | None
    #: The modules that were tried with no other native code in the process.
    alone: Sequence[str]


def find_faults(modules: Sequence[str]) -> list[Fault]:
    """Import `modules` alone and together in child processes, and return what went wrong.

    Two children import everything, forwards and backwards, which tries each pair in both orders. A
    module gets a child of its own only if neither of those began with it. xgrammar begins by
    importing tvm_ffi, which begins with torch, so one child shows all three alone.
    """
    if not modules:
        return []
    orders = [tuple(modules)]
    if len(modules) > 1:
        orders.append(tuple(reversed(modules)))
    attempts = concurrently(_load, orders)
    tried_alone: set[str] = set()
    for attempt in attempts:
        tried_alone.update(attempt.alone)
    attempts += concurrently(_load, [(module,) for module in modules if module not in tried_alone])

    faults = [attempt.fault for attempt in attempts if attempt.fault]
    alone = {fault.module: fault for fault in faults if not fault.after}
    together = {fault.module: fault for fault in faults if fault.module not in alone}
    if any(fault.at_exit for fault in alone.values()):
        together = {module: fault for module, fault in together.items() if not fault.at_exit}
    return [*alone.values(), *map(_narrow, together.values())]


def _narrow(fault: Fault) -> Fault:
    """Find one earlier import that is enough to cause the fault, if there is one."""
    if len(fault.after) > 1:
        for pair in concurrently(_load, [(earlier, fault.module) for earlier in fault.after]):
            if pair.fault and pair.fault.module == fault.module:
                return pair.fault
    return fault


def _load(order: tuple[str, ...]) -> Attempt:
    """Import the modules of `order` in one child, and work out from its output where it failed."""
    child = run_python(_loading_child.__file__, *order)
    _, marked, rest = child.stdout.rpartition(_loading_child.MARK)
    progress = json.loads(rest.splitlines()[0]) if marked else {"module": order[0]}
    if "module" not in progress and child.status == 0:
        return Attempt(None, [order[0], *progress["alone"]])

    # Frames of the import machinery would crowd out the ones that say something.
    lines = [line for line in child.stderr.splitlines() if line and "<frozen " not in line]
    stderr = "\n".join(lines[-20:])
    if "module" not in progress:
        how = f"succeeded, but at exit Python {child.how}"
        # Any of them may be the one that cannot be unloaded, so each still needs a try alone.
        return Attempt(Fault(order[-1], order[:-1], how, stderr, at_exit=True), ())
    how = f"raised {progress['error'].splitlines()[0]}" if "error" in progress else child.how
    module = progress["module"]
    return Attempt(Fault(module, order[: order.index(module)], how, stderr), order[:1])
