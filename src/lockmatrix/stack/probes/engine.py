"""The project's own matcher keeps the contract, on drafts that hold a stop token and under load.

A wrong answer is cut down to a short sequence of calls. A crash or a hang fails with none.
"""

import importlib
import importlib.util
import sys
import time
from pathlib import Path

from lockmatrix.stack.probes._contract import (
    FILLED_ROW,
    OPTIONAL_METHODS,
    REQUIRED_METHODS,
    Adapter,
    Breach,
    Call,
    Stream,
    describe,
    find_breaches,
    spell,
)
from lockmatrix.stack.probes._load import Load
from lockmatrix.stack.probes._scenarios import draft_calls, load_calls, mixed_calls
from lockmatrix.stack.probes._shrinking import shorten
from lockmatrix.stack.protocol import Outcome, ProbeFailedError, ProbeSkippedError, Request

_SECONDS_TO_SHORTEN = 30
_SEQUENCES_SHOWN = 4
_CALLS_SHOWN = 12
_CALLS_IN_SUMMARY = 5


def run(request: Request) -> Outcome:
    """Make the calls of each scenario on the project's matcher, and judge every answer."""
    if request.matcher is None:
        raise ProbeSkippedError("`[engine] matcher` is not set")
    load = Load()
    compiled = load.compiler.compile(load.kinds[0].grammar)
    try:
        adapter = load_adapter(request.matcher, Path(request.project_root))
        sample = adapter(compiled.native, compiled.vocabulary.size)
    except Exception as error:
        detail = f"{request.matcher} makes no matcher: {describe(error)}"
        return Outcome("failed", detail, {"loads": False})
    offered = _offered_methods(sample, request.matcher)
    batch, total = 0, 0
    for scenario in (draft_calls, mixed_calls, load_calls):
        calls = scenario(load, offered)
        if breaches := find_breaches(adapter, calls):
            return _failure(adapter, calls, breaches)
        batch, total = len({call.stream for call in calls}), total + len(calls)
    summary = f"{request.matcher} keeps the contract in {total:,} calls"
    summary += f", with {batch:,} requests at a time"
    if absent := [method for method in OPTIONAL_METHODS if method not in offered]:
        summary += f"; it has no {', '.join(absent)}"
    facts = {"methods": offered, "requests": batch, "calls": total}
    return Outcome("passed", summary, facts)


def load_adapter(address: str, root: Path) -> Adapter:
    """Import what `path/to/file.py:name` or `package.module:name` stands for."""
    where, _, name = address.rpartition(":")
    sys.path += [str(root), str(root / "src")]
    if where.endswith(".py"):
        file = root / where
        sys.path.append(str(file.parent))
        # Under a name of ours, since an installed module may have the file's.
        spec = importlib.util.spec_from_file_location("lockmatrix_adapter", file)
        assert spec is not None
        assert spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    else:
        module = importlib.import_module(where)
    adapter: Adapter | None = getattr(module, name, None)
    if not callable(adapter):
        raise AttributeError(f"{where} has no function or class `{name}`")
    return adapter


def _offered_methods(matcher: object, address: str) -> list[str]:
    offered = []
    for method in (*REQUIRED_METHODS, *OPTIONAL_METHODS):
        if callable(getattr(matcher, method, None)):
            offered.append(method)
        elif method in REQUIRED_METHODS:
            kind = type(matcher).__name__
            raise ProbeFailedError(f"{address} returns a {kind}, which has no method `{method}`")
    return offered


def _failure(adapter: Adapter, calls: list[Call], breaches: list[Breach]) -> Outcome:
    """Shorten a sequence for each kind of breach, and show the shortest ones."""
    kinds = _one_of_each_kind(calls, breaches)
    deadline = time.monotonic() + _SECONDS_TO_SHORTEN
    shortened = [shorten(adapter, calls, breach, deadline) for breach in kinds.values()]
    shortened.sort(key=lambda each: (len(each[0]), each[1].symptom.endswith("warns")))
    distinct: dict[object, tuple[list[Call], Breach]] = {}
    for sequence, breach in shortened:
        distinct.setdefault(
            (*(call.method for call in sequence), breach.symptom), (sequence, breach)
        )

    shown = list(distinct.values())[:_SEQUENCES_SHOWN]
    sequence, breach = shown[0]
    story = ", then ".join(map(_as_code, sequence[-_CALLS_IN_SUMMARY:]))
    if len(sequence) > _CALLS_IN_SUMMARY:
        story = f"the last of {len(sequence):,} calls are {story}"
    lines = [f"{story}: expected {breach.expected}, got {breach.got.splitlines()[0]}"]
    for sequence, breach in shown:
        lines += _as_program(sequence, breach)
    return Outcome("failed", "\n".join(lines), {"faults": sorted(kinds)})


def _one_of_each_kind(calls: list[Call], breaches: list[Breach]) -> dict[str, Breach]:
    """The first breach with each symptom, after each method that may have caused it."""
    at_place = {breach.place: breach for breach in breaches}
    last_change: dict[Stream, str] = {}
    kinds: dict[str, Breach] = {}
    for place, call in enumerate(calls):
        if place in at_place:
            cause = f" after {last_change[call.stream]}" if call.stream in last_change else ""
            kinds.setdefault(at_place[place].symptom + cause, at_place[place])
        if call.method not in ("is_terminated", "fill"):
            last_change[call.stream] = call.method
    return kinds


def _as_program(calls: list[Call], breach: Breach) -> list[str]:
    """The lines of a program that makes the calls, with what went wrong under the last."""
    lines = [f"# {len(calls) - _CALLS_SHOWN:,} calls come before"] if calls[_CALLS_SHOWN:] else []
    names: dict[Stream, str] = {}
    for call in calls[-_CALLS_SHOWN:]:
        if call.stream not in names:
            names[call.stream] = "abcdefghijkl"[len(names)]
            grammar = call.stream.reference.grammar
            lines.append(f"{names[call.stream]} = matcher(<{grammar.kind} {grammar.source:.70}>)")
        lines.append(f"{names[call.stream]}.{_as_code(call)}")
    return [*lines, f"    expected {breach.expected}, got {breach.got}"]


def _as_code(call: Call) -> str:
    if call.method in ("accept", "validate"):
        return f"{call.method}({spell(call.argument, call.stream.reference.vocabulary)})"
    if call.method == "fill":
        return f"fill(bitmask, {FILLED_ROW})"
    return f"{call.method}({call.argument or ''})"
