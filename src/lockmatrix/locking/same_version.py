"""Steer the targets to one version of each `same-version` package."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from lockmatrix.locking.all_targets import AllTargets, Steering
from lockmatrix.locking.steering import UnsolvableError
from lockmatrix.model.locks import Lock, versions_of
from lockmatrix.model.origins import Location, SameVersion, UnchosenTarget
from lockmatrix.model.requirements import Demand


class DisagreementError(Exception):
    """Each target resolves, but not at a version of this package that the others can have."""

    def __init__(self, name: str, locks: Mapping[str, Lock]) -> None:
        self.name = name
        self.locks = locks


def bound_by_unchosen(all_targets: AllTargets) -> Steering:
    """A steering that keeps `same-version` packages at the versions of the unchosen targets."""
    steering = Steering()
    unchosen = {
        name: lock for name, lock in all_targets.old.items() if name not in all_targets.chosen
    }
    for name in all_targets.project.same_version:
        if versions := versions_of(name, unchosen):
            version = Counter(versions.values()).most_common(1)[0][0]
            target = next(target for target in versions if versions[target] == version)
            is_read_only = all_targets.states[target].target.is_read_only
            origin = UnchosenTarget(unchosen[target].by_name[name].location, target, is_read_only)
            steering = steering.adding(Demand.constraint(name, f"=={version}", origin))
    return steering


def agree(all_targets: AllTargets, steering: Steering) -> Steering:
    """A steering under which the chosen targets agree. Backtracks, as packages are coupled."""
    chosen = _chosen_locks(all_targets, steering)
    for name in all_targets.project.same_version:
        if len(set(versions_of(name, chosen).values())) > 1:
            return _agree_on(name, all_targets, steering, chosen)
    return steering


def _chosen_locks(all_targets: AllTargets, steering: Steering) -> dict[str, Lock]:
    locks = all_targets.resolve(steering)
    return {name: locks[name] for name in all_targets.chosen}


def _agree_on(
    name: str, all_targets: AllTargets, steering: Steering, locks: Mapping[str, Lock]
) -> Steering:
    """Try one version of a package after another, until the targets agree on everything."""
    deeper = None
    for version in _candidates(name, all_targets, steering, locks):
        constraint = _everywhere(all_targets, name, f"=={version}")
        earlier = [each for each in steering.constraints if isinstance(each.origin, SameVersion)]
        if not all(all_targets.budget.allows(t, earlier, [constraint]) for t in all_targets.chosen):
            break
        try:
            return agree(all_targets, steering.adding(constraint))
        except UnsolvableError:
            continue
        except DisagreementError as disagreement:
            deeper = deeper or disagreement
    raise deeper or DisagreementError(name, locks)


def _everywhere(all_targets: AllTargets, name: str, specifier: str) -> Demand:
    """A constraint that `same-version` puts on every target."""
    return Demand.constraint(
        name, specifier, SameVersion(Location(all_targets.project.config_file or ""))
    )


def _candidates(
    name: str, all_targets: AllTargets, steering: Steering, locks: Mapping[str, Lock]
) -> Iterator[Version]:
    """The versions to try: the targets' own, fewest moves first; then others, newest first."""
    options = all_targets.options
    # For each version, the number of targets that would not have to move.
    staying: Counter[Version] = Counter()
    if not options.upgrades(name):
        staying.update(versions_of(name, all_targets.old).values())
    present = set(versions_of(name, locks).values())
    if all_targets.session.cooldown and not options.asks_for(name):
        # A target that stops short of the others may be waiting on the cooldown.
        yield from sorted(present)
    else:
        yield from sorted(present, key=lambda version: (staying[version], version), reverse=True)
    free = bounded = replace(steering, released=steering.released | {name})
    with suppress(UnsolvableError):
        while versions := versions_of(name, _chosen_locks(all_targets, bounded)):
            # No common version is above the lowest of the targets' newest.
            lowest = min(versions.values())
            if lowest not in present:
                yield lowest
            bounded = free.adding(_everywhere(all_targets, name, f"<={lowest},!={lowest}"))
