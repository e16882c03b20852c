"""What a plan may move, beyond what its inputs force."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from lockmatrix.model.locks import Lock
from lockmatrix.model.requirements import Demand


@dataclass(frozen=True)
class LockOptions:
    """Which pins a plan may move, and how far. By default, only those that must."""

    upgrade: bool = False
    #: Released from their pins, and limited to these specifiers.
    upgrade_packages: tuple[Demand, ...] = ()
    align: bool = False
    #: Read no wheel, and so leave it unknown whether the locks load.
    resolve_only: bool = False
    #: By target, the constraints with which `refresh` holds pins back.
    held: Mapping[str, tuple[Demand, ...]] = field(default_factory=dict)
    #: By target whose lock git left half merged, the sides' moves. They are kept if they fit.
    merged: Mapping[str, tuple[Demand, ...]] = field(default_factory=dict)
    #: By uv.lock that git left half merged, a text with the releases that uv is to prefer.
    seeds: Mapping[str, str] = field(default_factory=dict)

    def holds(self, target: str, name: str) -> bool:
        """Whether `refresh` holds a target's package back."""
        return any(demand.name == name for demand in self.held.get(target, ()))

    def moves_to_keep(self, target: str) -> list[Demand]:
        """The moves that a merge brings to a target, of packages that are not being upgraded."""
        return [move for move in self.merged.get(target, ()) if not self.upgrades(move.name)]

    def moves_of_other_locks(self, lock: Lock) -> list[Demand]:
        """Those of any target's moves that a lock has already, as when git merged it cleanly."""
        moves = dict.fromkeys(move for name in self.merged for move in self.moves_to_keep(name))
        return [m for m in moves if lock.version_of(m.name) and m.allows(lock.version_of(m.name))]

    def asks_for(self, name: str) -> bool:
        """Whether `upgrade_packages` names the package, as `-P` does."""
        return any(demand.name == name for demand in self.upgrade_packages)

    def upgrades(self, name: str) -> bool:
        """Whether the package is to be upgraded, by name or along with all others."""
        return self.upgrade or self.asks_for(name)
