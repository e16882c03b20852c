"""Find the bounds that take a lock to the releases which load."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain

from lockmatrix.audit.bounds import demands_on
from lockmatrix.checks.facts import Facts
from lockmatrix.loading.advice import audit_with
from lockmatrix.loading.faults import in_short, is_native_fault, may_move_itself, suppliers_at_fault
from lockmatrix.loading.search import ReleaseSearch
from lockmatrix.locking.new_code import NewCode
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import Strategy
from lockmatrix.model.requirements import Demand, binding
from lockmatrix.model.vendors import minor_of, public
from lockmatrix.resolvers.session import Problem
from lockmatrix.system.threads import in_parallel

#: How many releases are tried of a package that is not itself at fault.
_MOST_OF_OTHERS = 8


#: Resolves with one more demand. Gives the bound that was needed for it, and the lock.
Resolve = Callable[[Demand], tuple[Demand, Lock] | None]


def ways_to_load(
    code: NewCode, problem: Problem, lock: Lock, resolve: Resolve
) -> Generator[tuple[Demand, ...], None, list[Pin]]:
    """Bounds that may rid a lock of its native faults. At its end, the pins that none helped.

    Other releases of the faulty packages come first, so that torch stays as new as it can.

    Each is judged in the lock's place without resolving, so that the resolver runs only for
    releases that are likely to stay. Next come other releases of what a package links, and then of
    what holds it. A warning leads only to the package's own releases from this torch's time.
    """
    found = code.audit(lock, problem.target)
    facts = found.targets[problem.target.name]
    faults: dict[str, Finding] = {}
    errors: list[str] = []  # the others are mended only where that is easy
    for fault in filter(is_native_fault, found.findings):
        pin = facts.lock.by_name[fault.package or ""]
        is_due = code.must_mend(fault, pin)
        is_meant = fault.code == "two-cuda-majors"  # `system-libraries` asks for the second
        if (is_due or code.options.upgrade) and not is_meant and str(pin) not in code.given_up:
            faults.setdefault(pin.name, fault)
            if is_due and fault.severity == "error" and pin.name not in errors:
                errors.append(pin.name)
    if "torch" in errors:  # whatever is built on it has to wait
        errors, faults = ["torch"], {"torch": faults["torch"]}
    bounds = _BoundFinder(code, lock, facts, faults, problem.demands, resolve)
    own = {name: bounds.releases_that_load(name) for name in faults}
    firsts = in_parallel(lambda releases: next(releases, None), own.values(), workers=4)
    best = {name: release for name, release in zip(own, firsts, strict=True) if release}
    stuck = [name for name in errors if name not in best]
    if best and not stuck:
        yield tuple(bounds.noted(_bound_to(best[name]), name) for name in best)
        stuck = errors[:1]
        for name in stuck:  # one at a time, then
            for release in chain([best[name]], own[name]):
                if resolved := resolve(_bound_to(release)):
                    yield (bounds.noted(resolved[0], name),)
    for name in stuck[:1]:
        yield from ((bound,) for bound in bounds.on_others(name))
    return [facts.lock.by_name[name] for name in stuck]


@dataclass(frozen=True)
class _BoundFinder:
    """Looks for what could move, to mend the faults of one lock."""

    code: NewCode
    lock: Lock
    facts: Facts
    #: By package, its gravest fault.
    faults: Mapping[str, Finding]
    #: All that the resolver was given for this lock.
    demands: Sequence[Demand]
    resolve: Resolve

    def releases_that_load(self, name: str) -> Iterator[Pin]:
        """The other releases of a package that its demands allow, and that load with this torch."""
        fault, code = self.faults[name], self.code
        if name not in self.lock.by_name or not may_move_itself(self.facts, fault):
            return
        search = ReleaseSearch(code.session, self.facts, name)
        releases = search.releases(self._demands_on(name))
        locked = code.old_version(name)
        staying = [each for each in releases if each.version == locked]
        if fault.severity != "error":
            releases = search.of_this_torch(releases)
        trial = partial(audit_with, code.session, self.facts, name)
        # An upgrade ends no lower than it began, if it can.
        onwards = [each for each in releases if locked and each.version and each.version > locked]
        found = chain(
            search.loading(onwards, trial),
            search.loading(staying, trial),
            search.loading(releases, trial),
            (each for each in staying if code.may_stay(name, self.facts)),
        )
        seen = set()
        for release in found:
            if release not in seen:
                seen.add(release)
                yield release

    def on_others(self, name: str) -> Iterator[Demand]:
        """Bounds that move what a package links, and then what holds it at its release."""
        suppliers = suppliers_at_fault(self.facts, self.faults[name])
        version = self.facts.lock.version_of(name)
        holders = reversed(self.facts.lock.chain_to(name)[:-1])
        for other in dict.fromkeys([*suppliers, *holders]):
            pin = self.lock.by_name.get(other)
            if pin is None or pin.version is None or pin in self.lock.provided:
                continue
            search = ReleaseSearch(self.code.session, self.facts, other)
            releases = search.for_sake_of(name, self._demands_on(other))
            locked = self.code.old_version(other)
            staying = [each for each in releases if each.version == locked]
            for release in dict.fromkeys([*releases[:_MOST_OF_OTHERS], *staying]):
                needs = self.code.session.catalog_of(self.facts).demands_of(release)
                if version and any(n.name == name and n.exact_version == version for n in needs):
                    continue
                if (resolved := self.resolve(_bound_to(release))) is None:
                    continue
                bound, lock = resolved
                if name in lock.by_name:
                    helps = other in suppliers or self._is_cure(lock.by_name[name])
                else:  # to do without the package is a cure only for a lock that did so before
                    helps = bool(locked and release.version and release.version >= locked)
                if helps:
                    yield self.noted(bound, name)

    def _is_cure(self, release: Pin) -> bool:
        """Whether a release is another than the faulty one, and loads in its place."""
        session, name = self.code.session, release.name
        if release.version is None or release.same_release(self.facts.lock.by_name[name]):
            return False
        search = ReleaseSearch(session, self.facts, name)
        has_wheel = release.version in (each.version for each in search.releases())
        is_locked = release.version == self.code.old_version(name)
        trial = partial(audit_with, session, self.facts, name)
        return is_locked or (has_wheel and search.loads(release, trial))

    def _demands_on(self, name: str) -> list[Demand]:
        """What binds a package. Its dependents count, but for torch's, which move with it."""
        demands = [demand for demand in self.demands if demand.name == name]
        if name != "torch":
            catalog = self.code.session.catalog_of(self.facts)
            demands += demands_on(name, self.facts.project, self.facts, catalog)
        return binding(demands)

    def noted(self, bound: Demand, faulty: str) -> Demand:
        """The bound, once the reason for it has been kept."""
        pin, reason = self.facts.lock.by_name[faulty], in_short(self.facts, self.faults[faulty])
        release = pin.release if faulty == bound.name else f"{faulty} {pin.release}"
        self.code.note(bound, self.lock.by_name[bound.name], f"{release} {reason}", faulty)
        return bound


def _bound_to(release: Pin) -> Demand:
    """A constraint that gives this release; for torch, whichever of its patch releases fits."""
    assert release.version is not None
    version = public(release.version) if release.from_torch_index else release.version
    wanted = f"=={minor_of(version)}.*" if release.name == "torch" else f"=={version}"
    return Demand.constraint(release.name, wanted, Strategy.LOADING)
