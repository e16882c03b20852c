"""Find the guards in the configuration that match nothing, and so guard nothing."""

import re
from collections.abc import Iterator

from packaging.utils import canonicalize_name

from lockmatrix.checks.facts import Facts
from lockmatrix.errors import did_you_mean
from lockmatrix.model.findings import Finding
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Project

_HINT = "correct it or remove it"
#: How alike two names must be for one to be taken for a slip of the other.
_NEARLY_THE_SAME = 0.85


def find_unmatched(facts: Facts) -> Iterator[Finding]:
    """Warn of a key that no target has a use for, and of a name that no lock has."""
    project, states = facts.project, facts.states
    if project.config_file is None:
        return
    file = Location(project.config_file)
    for key, reason in project.idle_keys:
        message = f"`{key}` matches nothing: {reason}"
        yield Finding("unmatched", "warning", message, _HINT, location=file)
    if len(states) < len(project.targets) or any(state.text is None for state in states):
        return
    known: set[str] = set()
    for state in states:
        known.update(state.lock.by_name, state.inputs.by_name, state.lock.omitted)
        known.update(pin.name for pin in state.lock.projects)
        known.update(line.name for line in state.inputs.dropped)
    for name, what, location in dict.fromkeys(_names_to_find(project, file)):
        if name not in known:
            yield _finding(name, what, location, did_you_mean(name, known))
    for name, what in dict.fromkeys(_names_that_may_be_absent(project)):
        if name in known:
            continue
        if advice := did_you_mean(name, _unlike(name, known), _NEARLY_THE_SAME):
            yield _finding(name, what, file, advice)


def _finding(name: str, what: str, location: Location, advice: str) -> Finding:
    message = f"`{name}` in {what} matches nothing: no lock has it{advice}"
    return Finding("unmatched", "warning", message, _HINT, package=name, location=location)


def _names_to_find(project: Project, file: Location) -> Iterator[tuple[str, str, Location]]:
    for name in project.same_version:
        yield name, "`same-version`", file
    for rule in project.rules:
        for demand in filter(None, (rule.require, rule.when)):
            yield demand.name, "a rule", demand.location or file
    for group in project.together:
        for name in group.packages:
            yield name, "a rule", group.origin.location
    for target in project.targets:
        for name in target.require_wheels:
            yield name, "`require-wheels`", file


def _names_that_may_be_absent(project: Project) -> Iterator[tuple[str, str]]:
    """Names that may rightly be in no lock, or a module's. Only a near miss tells of a slip."""
    for name in project.engine.skip_imports:
        yield canonicalize_name(name.partition(".")[0]), "`skip-imports`"
    for target in project.targets:
        no_build = target.builds.no_build
        for name in no_build if isinstance(no_build, tuple) else ():
            yield name, "`no-build`"
        for name in target.absent:
            yield name, "`absent`"


def _unlike(name: str, known: set[str]) -> list[str]:
    """The names that differ by more than `cupy-cuda13x` from `cupy-cuda12x`, or by a `py`."""
    stem = re.sub(r"\d|^py-?", "", name)
    return [each for each in known if re.sub(r"\d|^py-?", "", each) != stem]
