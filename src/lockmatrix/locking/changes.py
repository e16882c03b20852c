"""What differs between two locks of a target."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.vendors import public

Kind = Literal[
    "downgraded", "source-changed", "upgraded", "added", "removed", "hashes-changed", "reinstalled"
]

_FIRST_YEAR = 2000


@dataclass(frozen=True)
class Change:
    """One package's move on one target. `old` is None if it is added, `new` if it is removed."""

    target: str
    package: str
    old: Pin | None
    new: Pin | None
    reason: str = ""

    @property
    def kind(self) -> Kind:
        """Which way the package moved."""
        old, new = self.old, self.new
        if old is None or new is None:
            return "added" if old is None else "removed"
        if old.same_release(new):
            return "reinstalled" if old is new else "hashes-changed"
        if not old.version or not new.version or public(old.version) == public(new.version):
            return "source-changed"
        return "upgraded" if new.version > old.version else "downgraded"

    @property
    def is_major_upgrade(self) -> bool:
        """Whether the first number of the version rose, unless that number is a year."""
        if not (self.old and self.old.version and self.new and self.new.version):
            return False
        old, new = self.old.version, self.new.version
        return self.kind == "upgraded" and old.major != new.major and old.major < _FIRST_YEAR


def changes_between(target: str, old: Lock, new: Lock) -> Iterator[Change]:
    """What differs between two locks of a target, by package and with no reasons yet.

    Provided packages count only where both locks say which version they expect.
    """
    both = old.by_name.keys() & new.by_name.keys()
    for name in sorted(both.union(pin.name for pin in (*old.pins, *new.pins))):
        before, after = old.by_name.get(name), new.by_name.get(name)
        if before is None or after is None or not before.same_release(after):
            yield Change(target, name, before, after)
        elif before in old.provided and after not in new.provided:
            yield Change(target, name, None, after)
        elif before not in old.provided and after in new.provided:
            yield Change(target, name, before, None)
        elif before.hashes and not set(after.hashes) <= set(before.hashes):
            yield Change(target, name, before, after)
