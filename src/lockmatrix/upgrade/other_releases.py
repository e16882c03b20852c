"""The releases that a search may put in a lock, and which of them to try first."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from itertools import accumulate, pairwise

from packaging.version import Version

from lockmatrix.formats.builds import must_be_built
from lockmatrix.model.locks import Pin
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session

#: Of a package with no more other releases than this, each is tried.
FEW = 6


class OtherReleases:
    """One target's choice: final releases that have a wheel for it and are past the cooldown."""

    def __init__(self, session: Session, state: TargetState) -> None:
        self._session = session
        self._state = state
        self._catalog = session.catalog_of(state)
        self._dates: dict[tuple[str, str | None], dict[Version, datetime | None]] = {}

    def dates_of(self, pin: Pin) -> dict[Version, datetime | None]:
        """Those of a pin's package and build, the oldest first, each with its upload date."""
        key = pin.name, pin.version.local if pin.version else None
        if pin.source or must_be_built(self._state.inputs.options, pin.name):
            return {}
        if key not in self._dates:
            catalog, cooldown = self._catalog, self._session.cooldown
            ages = cooldown and cooldown.ages(self._state.target, catalog, pin)
            waiting = cooldown.waiting(pin.name, ages) if cooldown and ages else {}
            found: dict[Version, datetime | None] = {}
            for file in sorted(catalog.releases_beside(pin), key=lambda each: each.version):
                is_final = not (
                    file.yanked or file.version.is_prerelease or file.version in waiting
                )
                if is_final and catalog.fits(file) and file.version.local == key[1]:
                    found.setdefault(file.version, file.uploaded)
            self._dates[key] = found
        return self._dates[key]

    def uploaded(self, pin: Pin) -> datetime | None:
        """When a pin's release came out, if its index says."""
        files = self._catalog.artifacts_of(pin) if pin.version else []
        return min((file.uploaded for file in files if file.uploaded), default=None)

    def current_on(self, date: datetime, pin: Pin, among: Collection[Version]) -> Version | None:
        """The newest of some releases on a date; or else the oldest, if the dates are known."""
        dated = {v: day for v, day in self.dates_of(pin).items() if day and v in among}
        return max((v for v in dated if dated[v] <= date), default=min(dated, default=None))

    def has_wheel(self, pin: Pin) -> bool:
        """Whether a pin installs with no build."""
        is_forced = must_be_built(self._state.inputs.options, pin.name)
        return not is_forced and any(map(self._catalog.fits, self._catalog.artifacts_of(pin)))


def likeliest_break(versions: Sequence[Version]) -> Version:
    """The version between the first and the last that best halves the chance of a break.

    An interface most often changes with the first number, and seldom with the third.
    """
    chances = list(accumulate(_chance_of_break(*pair) for pair in pairwise(versions)))
    half = chances[-1] / 2
    return versions[1 + min(range(len(versions) - 2), key=lambda n: (abs(chances[n] - half), -n))]


def _chance_of_break(older: Version, newer: Version) -> float:
    if older.major != newer.major:
        return 10
    return 1 if older.minor != newer.minor else 0.1


def spread_over(versions: Sequence[Version]) -> list[Version]:
    """A few versions that sample a range, the newer ones first. Of a few, all."""
    if len(versions) <= FEW:
        return list(reversed(versions))
    middle = likeliest_break(versions)
    place = versions.index(middle)
    halves = (versions[place:], versions[: place + 1])
    upper, lower = (likeliest_break(half) if half[2:] else middle for half in halves)
    return list(dict.fromkeys([versions[-1], upper, middle, lower, versions[0]]))


def series_of(versions: Iterable[Version]) -> list[Version]:
    """The newest release of each minor version, given them in order."""
    return list({(each.major, each.minor): each for each in versions}.values())
