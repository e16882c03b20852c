"""Checks on versions: rules, absences, and agreement between the targets."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from packaging.version import Version

from lockmatrix.checks.facts import Facts
from lockmatrix.checks.wording import describe, place_of, spread
from lockmatrix.model.findings import Finding
from lockmatrix.model.hints import move_crate, relock
from lockmatrix.model.locks import Lock, differing, versions_of
from lockmatrix.model.project import Rule, Target, Together
from lockmatrix.model.requirements import Demand, first_line_of
from lockmatrix.model.state import TargetState, locks_of


def find_version_skew(facts: Facts) -> Iterator[Finding]:
    """Report targets whose version of a `same-version` package is not the commonest one."""
    for name in facts.project.same_version:
        versions = versions_of(name, locks_of(facts.states))
        counts = Counter(versions.values())
        usual = max(counts, key=lambda version: (counts[version], version), default=None)
        others = {target: version for target, version in versions.items() if version == usual}
        for state in facts.states:
            target = state.target.name
            if versions.get(target, usual) != usual:
                yield Finding(
                    "version-skew",
                    "error",
                    f"`{name}` is {versions[target]} on {target}, but {spread(others)}",
                    _skew_hint(state.target),
                    (target,),
                    name,
                    state.lock.by_name[name].location,
                    compared_with=tuple(others),
                )


def _skew_hint(target: Target) -> str:
    if target.is_read_only:
        return f"{relock(target)}, at the version that the others have"
    return "run `lockmatrix lock` for all targets together"


def find_drift(facts: Facts) -> Iterator[Finding]:
    """Note how many packages outside `same-version` differ between the targets."""
    counts = Counter(name for state in facts.states for name in state.lock.by_name)
    if drifting := set(differing(locks_of(facts.states))) - set(facts.project.same_version):
        shared = [name for name, count in counts.items() if count > 1]
        yield Finding(
            "drift",
            "note",
            f"{len(drifting)} of {len(shared)} shared packages are at different versions",
            "`lockmatrix lock --align` removes the differences that nothing forces",
        )


def broken_rules(rules: Sequence[Rule], target: Target, lock: Lock) -> Iterator[Rule]:
    """The rules that apply to the target's lock, and that it does not meet."""
    for rule in rules:
        if rule.applies(target, lock) and not lock.satisfies(rule.require):
            yield rule


def find_broken_rules(facts: Facts) -> Iterator[Finding]:
    """Report pins that break one of the project's rules."""
    for rule in broken_rules(facts.project.rules, facts.target, facts.lock):
        pin = facts.lock.by_name[rule.require.name]
        condition = f" that holds with `{rule.when}`" if rule.when else ""
        yield facts.finding(
            "broken-rule",
            f"`{pin}` breaks a rule{condition}{describe([rule.require])}",
            hint=f"{relock(facts.target)}, within the rules",
            package=pin.name,
        )


def split_groups(groups: Sequence[Together], target: Target, lock: Lock) -> Iterator[Together]:
    """The `together` rules whose packages the target's lock has at different versions."""
    for group in groups:
        if group.covers(target) and len(set(group.versions_in(lock).values())) > 1:
            yield group


def find_split_groups(facts: Facts) -> Iterator[Finding]:
    """Report packages that must have one version, and do not."""
    for group in split_groups(facts.project.together, facts.target, facts.lock):
        versions = group.versions_in(facts.lock)
        pins = ", ".join(f"`{facts.lock.by_name[name]}`" for name in versions)
        behind = min(versions, key=versions.__getitem__)
        rule = [each for each in group.at(max(versions.values())) if each.name == behind]
        yield facts.finding(
            "broken-rule",
            f"{pins} must have one version{describe(rule)}",
            hint=f"{relock(facts.target)}, within the rules",
            package=behind,
        )


def find_unexpected_packages(state: TargetState) -> Iterator[Finding]:
    """Report locked packages that the target declares `absent`."""
    for name, reason in state.target.absent.items():
        if name in state.lock.by_name:
            yield state.finding(
                "absent-package",
                f"`{name}` is declared absent ({reason}), but the lock of `{state.target.name}` "
                f"has it: {' -> '.join(state.lock.chain_to(name))}",
                hint="give its input line a marker, add it to `exclude`, or drop the declaration",
                package=name,
            )


def find_crate_skew(facts: Facts) -> Iterator[Finding]:
    """Report Rust crates that track another release of a package than the locks have."""
    for crate in facts.crates:
        tracked = crate.release
        versions = versions_of(crate.tracks, locks_of(facts.states))
        others = {
            target: version
            for target, version in versions.items()
            if Version(version.base_version) != Version(tracked.base_version)
        }
        if others:
            yield Finding(
                "crate-skew",
                "error",
                f"the crate `{crate.name}` {crate.version} tracks {crate.tracks} {tracked}, "
                f"but the locks have {spread(others)}",
                move_crate(crate, max(others.values())),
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
    """The finding for a package whose version the targets cannot share.

    `obstacles` are, by target, the demands that keep it from the others' versions. An allowed
    difference is only a note.
    """
    demands: list[Demand] = []
    # Targets reach one line by different includes, so lines are compared by what they say.
    targets_by_line = defaultdict(list)
    for target, own in obstacles.items():
        demands += own
        for line in dict.fromkeys((place_of(demand), str(demand)) for demand in own):
            targets_by_line[line].append(target)
    bound = {demand: targets_by_line[place_of(demand), str(demand)] for demand in demands}
    reasons = describe(demands, bound)
    if not reasons:
        reasons = "\n  the other versions have no file for some target, or move more"
    location = first_line_of(demands)
    if is_allowed:
        message = f"`{name}` still differs: {spread(versions)}{reasons}"
        hint = f"`lockmatrix why {name}` shows each target's window"
        return Finding("drift", "note", message, hint, tuple(versions), name, location)
    message = f"no one version of `{name}` fits every target: {spread(versions)}{reasons}"
    hint = f"loosen one of these, or take `{name}` out of `same-version`"
    return Finding("version-skew", "error", message, hint, tuple(versions), name, location)
