"""Look for the release that mends a native fault, starting beside the likeliest answer."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from packaging.version import Version

from lockmatrix.audit.runner import Audit
from lockmatrix.audit.upload_dates import UploadDates
from lockmatrix.checks.binaries import cuda_majors_linked
from lockmatrix.checks.facts import Facts
from lockmatrix.checks.linker import Linked
from lockmatrix.checks.toolkits import label_mismatch
from lockmatrix.checks.torch_pairs import built_for
from lockmatrix.loading.faults import is_native_fault
from lockmatrix.model.artifacts import usable_versions
from lockmatrix.model.locks import Pin
from lockmatrix.model.requirements import Demand
from lockmatrix.model.vendors import cuda_major_of, minor_of
from lockmatrix.resolvers.session import Session

_log = logging.getLogger(__name__)
#: One search tries between so many releases. It ends early once their wheels come to the bytes.
_FEWEST_RELEASES, _MOST_RELEASES = 3, 30
_MOST_BYTES = 600 * 10**6

#: Audits a package in the lock that has this release of it. None if there is no such lock.
Trial = Callable[[Pin], Audit | None]


class ReleaseSearch:
    """Goes through the releases of one package of a lock that has been audited."""

    def __init__(
        self, session: Session, facts: Facts, name: str, *, is_strict: bool = False
    ) -> None:
        """If it `is_strict`, a release with a warning does not count as one that loads."""
        self._is_strict = is_strict
        self._catalog = session.catalog_of(facts)
        self._facts = facts
        self._pin = facts.lock.by_name[name]
        self._torch = facts.target.torch_version(facts.lock)
        self._dates = UploadDates(self._catalog, self._torch) if self._torch else None
        #: By version, the interface of torch that it calls if it loads, and else None.
        self._tried: dict[Version | None, str | None] = {}
        self._read = self._bytes = 0

    def releases(self, demands: Sequence[Demand] = ()) -> list[Pin]:
        """The others that the demands allow and that have a wheel for the target, newest first."""
        pin = self._pin
        wheels = filter(self._catalog.fits, self._catalog.releases_beside(pin))
        found = []
        for version in sorted(usable_versions(wheels) - {pin.version}, reverse=True):
            is_mislabelled = pin.name != "torch" and label_mismatch(
                self._facts, version.local or ""
            )
            if not is_mislabelled and all(each.unlabelled.allows(version) for each in demands):
                found.append(replace(pin, version=version, hashes=(), artifacts=(), checksum=""))
        if pin.name == "torch":  # its patch releases are built alike
            same_build = [p for p in found if _version(p).local == _version(pin).local]
            by_minor = {minor_of(_version(p)): p for p in reversed(same_build or found)}
            return list(reversed(by_minor.values()))
        return found

    def of_this_torch(self, releases: Sequence[Pin]) -> list[Pin]:
        """Those that were uploaded while the lock's torch, or a patch of it, was the newest."""
        if not (self._torch and self._dates and self._pin.name in self._facts.torch_at_upload):
            return []
        then: list[Pin] = []
        later: list[Pin] = []
        for release in releases:
            torch = self._dates.torch_at_upload(release)
            if torch and minor_of(torch) == minor_of(self._torch):
                (then if torch <= self._torch else later).append(release)
        return [*then, *later]

    def loading(self, releases: Sequence[Pin], trial: Trial) -> Iterator[Pin]:
        """Those of the releases that load, the best first.

        That is the newest from the time of the lock's torch. If that one does not call the C++
        interface, later ones need not be tied to a torch either, so the newest is looked for.
        """
        of_this_torch = self.of_this_torch(releases)
        first = max(map(_version, of_this_torch), default=None)
        older = [each for each in releases if first and _version(each) < first]
        for release in dict.fromkeys([*of_this_torch, *older, *releases]):
            if self.loads(release, trial):
                newer = [each for each in releases if _version(each) > _version(release)]
                if self._tried[release.version] != "C++":
                    yield from filter(None, [self._newest_that_loads(newer, trial)])
                yield release

    def _newest_that_loads(self, releases: list[Pin], trial: Trial) -> Pin | None:
        """Bisect releases, of which the newer are taken to fail and the older to load."""
        best = None
        while releases:
            middle = len(releases) // 2
            if (
                self.loads(releases[middle], trial)
                and self._tried[releases[middle].version] != "C++"
            ):
                best, releases = releases[middle], releases[:middle]
            else:
                releases = releases[middle + 1 :]
        return best

    def loads(self, release: Pin, trial: Trial) -> bool:
        """Whether a release is seen to load. False for each new one once the search `is_spent`.

        An older release that has no native code, where the locked one has some, does not count.
        """
        if release.version not in self._tried:
            if self.is_spent or not self._takes_the_torch(release):
                return False
            self._tried[release.version] = self._outcome(release, trial(release))
        return self._tried[release.version] is not None

    @property
    def is_spent(self) -> bool:
        """Whether it has tried as much as one search may."""
        is_costly = self._bytes >= _MOST_BYTES
        return len(self._tried) >= _MOST_RELEASES or (is_costly and self._read >= _FEWEST_RELEASES)

    def _takes_the_torch(self, release: Pin) -> bool:
        if self._torch is None or release.name == "torch":
            return True
        needs = (need for need in self._catalog.demands_of(release) if need.name == "torch")
        matches = self._catalog.platform.matches
        return all(need.unlabelled.allows(self._torch) for need in needs if matches(need.marker))

    def _outcome(self, release: Pin, found: Audit | None) -> str | None:
        name = self._facts.target.name
        if found is None:
            _log.debug("%s: no lock with %s", name, release)
            return None
        facts = found.targets[name]
        if release.name in facts.code:
            wheel = self._catalog.best_wheel(self._catalog.artifacts_of(release))
            self._read += 1
            self._bytes += (wheel and wheel.size) or 0
        if faults := list(
            filter(is_native_fault, found.findings) if self._is_strict else found.errors
        ):
            _log.debug("%s: %s", name, faults[0].message.partition("\n")[0])
            return None
        has_no_code = release.name in facts.code and not facts.code[release.name].paths
        had_code = self._pin.name in self._facts.linked
        if has_no_code and had_code and _version(release) < _version(self._pin):
            _log.debug("%s: %s is from before it had native code", name, release)
            return None
        return facts.linked.get(release.name, Linked()).torch_interface

    def for_sake_of(self, package: str, demands: Sequence[Demand] = ()) -> list[Pin]:
        """The releases that could supply what another package needs, the likeliest first."""
        facts, releases = self._facts, self.releases(demands)
        linked = facts.linked.get(package, Linked())
        if self._pin.name != "torch":
            numbers = {lack.name.partition(".so.")[2] for lack in linked.lacks}
            return sorted(releases, key=lambda each: str(_version(each).major) not in numbers)
        built = built_for(facts, package) if linked.torch_interface == "C++" else None
        majors = cuda_majors_linked(facts, package)

        def misfits(torch: Pin) -> tuple[bool, bool]:
            is_of_other_time = built is not None and minor_of(_version(torch)) != built.torch
            stated = self.cuda_stated_by(torch) if majors else None
            return is_of_other_time, stated is not None and stated not in majors

        return sorted(releases, key=misfits)

    def cuda_stated_by(self, release: Pin) -> int | None:
        """The major version of CUDA that a release's label or its requirements state."""
        matches = self._catalog.platform.matches
        needs = (need for need in self._catalog.demands_of(release) if matches(need.marker))
        majors = (cuda_major_of(need.name, need.exact_version) for need in needs)
        return cuda_major_of(release.name, release.version) or next(filter(None, majors), None)


def _version(pin: Pin) -> Version:
    assert pin.version is not None
    return pin.version
