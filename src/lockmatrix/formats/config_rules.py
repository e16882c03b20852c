"""The entries of `[[rules]]` and `[[accept]]`: what is wrong with them, and what they say."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from packaging.utils import canonicalize_name

from lockmatrix.formats.requirements import demand_from
from lockmatrix.model.origins import ConfiguredRule, Location
from lockmatrix.model.project import Acceptance, Rule, Target, Together, no_such_target
from lockmatrix.system.files import line_of

Entry = Mapping[str, Any]


def problems_of(key: str, written: Any, targets: Sequence[Target]) -> Iterator[tuple[str, str]]:
    """Each problem with its key, in entries as they were written: the malformed ones count."""
    for number, entry in enumerate(written):
        if not isinstance(entry, dict):
            continue
        if key == "rules" and (problem := _problem_of_rule(entry)):
            yield f"rules[{number}].{'together' if 'together' in entry else 'require'}", problem
        names = entry.get("targets")
        for name in map(str, names if isinstance(names, list) else ()):
            if problem := no_such_target(name, targets):
                yield f"{key}[{number}].targets", problem


def _problem_of_rule(entry: Entry) -> str:
    """What keeps a rule from being either a bound or a group. Empty if nothing does."""
    group = entry.get("together")
    if group is None:
        return "" if "require" in entry else "is required"
    if entry.keys() & {"require", "when"}:
        return "goes in a rule of its own, with no `require` or `when`"
    if isinstance(group, list) and len({canonicalize_name(str(name)) for name in group}) < 2:
        return "must name at least two packages"
    return ""


def rules_in(
    entries: Sequence[Entry], targets: Sequence[Target], text: str, file: str
) -> Iterator[Rule | Together]:
    """Build the rules, each with the line of its `require` or its `together` in the file."""
    for number, entry in enumerate(entries):
        # Pass the heading of each earlier rule, and stop at this one's.
        headings = ["rules]]", "\n"] * number + ["rules]]"]
        key = "together" if "together" in entry else "require"
        line = line_of(text, *headings, key) or line_of(text, "rules")
        origin = ConfiguredRule(Location(file, line), entry.get("reason", ""))
        if "together" in entry:
            yield Together(entry["together"], origin, _names_in(entry, targets))
        elif "require" in entry:
            when = demand_from(entry["when"], origin, "constraint") if "when" in entry else None
            require = demand_from(entry["require"], origin, "constraint")
            yield Rule(require, origin.reason, when, _names_in(entry, targets))


def acceptances_in(entries: Sequence[Entry], targets: Sequence[Target]) -> Iterator[Acceptance]:
    """Build the accepted findings."""
    for entry in entries:
        names = _names_in(entry, targets)
        yield Acceptance(entry["code"], entry["reason"], entry.get("package"), names)


def _names_in(entry: Entry, targets: Sequence[Target]) -> tuple[str, ...]:
    """The names that an entry's `targets` stand for."""
    patterns = entry.get("targets", ())
    return tuple(target.name for target in targets if any(map(target.answers_to, patterns)))
