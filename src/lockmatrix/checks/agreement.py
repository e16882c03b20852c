"""Checks on versions: rules, absences, and agreement between the targets."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from packaging.version import Version

from lockmatrix.checks.wording import describe, place_of, spread
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock
from lockmatrix.model.project import LockedCrate, Project, Rule, Target
from lockmatrix.model.requirements import Demand, first_line_of
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import public


def versions_of(name: str, locks: Mapping[str, Lock]) -> dict[str, Version]:
    """By target. Builds of one release count as one version."""
    versions = {target: lock.version_of(name) for target, lock in locks.items()}
    return {target: public(version) for target, version in versions.items() if version}


def differing(locks: Mapping[str, Lock]) -> list[str]:
    """The packages that are at different versions on different targets."""
    versions = defaultdict(set)
    for lock in locks.values():
        for name, pin in lock.by_name.items():
            versions[name].update([public(pin.version)] if pin.version else [])
    return sorted(name for name in versions if len(versions[name]) > 1)


def locks_of(states: Sequence[TargetState]) -> dict[str, Lock]:
    return {state.target.name: state.lock for state in states}


def find_version_skew(project: Project, states: Sequence[TargetState]) -> Iterator[Finding]:
    for name in project.same_version:
        versions = versions_of(name, locks_of(states))
        counts = Counter(versions.values())
        usual = max(counts, key=lambda version: (counts[version], version), default=None)
        others = {target: version for target, version in versions.items() if version == usual}
        for state in states:
            target = state.target.name
            if versions.get(target, usual) != usual:
                yield Finding(
                    "version-skew",
                    "error",
                    f"`{name}` is {versions[target]} on {target}, but {spread(others)}",
                    "run `lockmatrix lock` for all targets together",
                    (target,),
                    name,
                    state.lock.by_name[name].location,
                    compared_with=tuple(others),
                )


def find_drift(project: Project, states: Sequence[TargetState]) -> Iterator[Finding]:
    counts = Counter(name for state in states for name in state.lock.by_name)
    if drifting := set(differing(locks_of(states))) - set(project.same_version):
        shared = sum(count > 1 for count in counts.values())
        yield Finding(
            "drift",
            "note",
            f"{len(drifting)} of {shared} shared packages are at different versions",
            "`lockmatrix lock --align` removes the differences that nothing forces",
        )


def broken_rules(rules: Sequence[Rule], target: Target, lock: Lock) -> Iterator[Rule]:
    for rule in rules:
        when = rule.when
        holds = when is None or ((version := lock.version_of(when.name)) and when.allows(version))
        is_met = rule.require.allows(lock.version_of(rule.require.name))
        if holds and rule.covers(target) and not is_met:
            yield rule


def find_broken_rules(project: Project, state: TargetState) -> Iterator[Finding]:
    for rule in broken_rules(project.rules, state.target, state.lock):
        pin = state.lock.by_name[rule.require.name]
        condition = f" that holds with `{rule.when}`" if rule.when else ""
        yield state.finding(
            "broken-rule",
            f"`{pin}` breaks a rule{condition}{describe([rule.require])}",
            hint="run `lockmatrix lock`, which resolves within the rules",
            package=pin.name,
        )


def find_unexpected_packages(project: Project, state: TargetState) -> Iterator[Finding]:
    for name, reason in state.target.absent.items():
        if name in state.lock.by_name:
            yield state.finding(
                "absent-package",
                f"`{name}` is declared absent ({reason}), but the lock of `{state.target.name}` "
                f"has it: {' -> '.join(state.lock.chain_to(name))}",
                hint="give its input line a marker, add it to `exclude`, or drop the declaration",
                package=name,
            )


def find_crate_skew(
    crates: Sequence[LockedCrate], states: Sequence[TargetState]
) -> Iterator[Finding]:
    """A crate that mirrors a package names the release in its build metadata."""
    for crate in crates:
        release = re.search(rf"\+{re.escape(crate.tracks)}\.(\d+\.\d+\.\d+)\b", crate.version)
        tracked = Version(release[1] if release else re.split(r"[-+]", crate.version)[0])
        versions = versions_of(crate.tracks, locks_of(states))
        if others := {t: v for t, v in versions.items() if v.release != tracked.release}:
            yield Finding(
                "crate-skew",
                "error",
                f"the crate `{crate.name}` {crate.version} tracks {crate.tracks} {tracked}, "
                f"but the locks have {spread(others)}",
                f"move the crate and `{crate.tracks}` together",
                tuple(others),
                crate.tracks,
                crate.location,
            )


def difference_finding(
    name: str,
    versions: Mapping[str, Version],
    obstacles: Mapping[str, list[Demand]],
    *,
    is_allowed: bool,
) -> Finding:
    """The targets cannot share a version. `obstacles` keep each from those of the others."""
    demands = [demand for each in obstacles.values() for demand in each]
    # Targets reach one line by different includes, so lines are compared by what they say.
    bound = defaultdict(list)
    for target, each in obstacles.items():
        for said in dict.fromkeys((place_of(demand), str(demand)) for demand in each):
            bound[said].append(target)
    reasons = describe(demands, {each: bound[place_of(each), str(each)] for each in demands})
    reasons = reasons or "\n  the other versions have no file for some target, or move more"
    location = first_line_of(demands)
    if is_allowed:
        message = f"`{name}` still differs: {spread(versions)}{reasons}"
        hint = f"`lockmatrix why {name}` shows each target's window"
        return Finding("drift", "note", message, hint, tuple(versions), name, location)
    message = f"no one version of `{name}` fits every target: {spread(versions)}{reasons}"
    hint = f"loosen one of these, or take `{name}` out of `same-version`"
    return Finding("version-skew", "error", message, hint, tuple(versions), name, location)
