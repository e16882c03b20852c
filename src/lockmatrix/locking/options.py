"""What a plan may move, beyond what its inputs force."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

from lockmatrix.model.requirements import Demand


@dataclass(frozen=True)
class LockOptions:
    upgrade: bool = False
    #: Released from their pins, and held to these specifiers.
    upgrade_packages: tuple[Demand, ...] = ()
    align: bool = False
    #: No pin moves to a release that is newer, unless `upgrade_packages` names it.
    uploaded_before: datetime | None = None
    #: Further constraints, by target.
    held: Mapping[str, tuple[Demand, ...]] = field(default_factory=dict)

    def asks_for(self, name: str) -> bool:
        return any(demand.name == name for demand in self.upgrade_packages)

    def upgrades(self, name: str) -> bool:
        return self.upgrade or self.asks_for(name)
