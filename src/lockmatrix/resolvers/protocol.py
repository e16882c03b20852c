"""What a back end is asked, and how it answers."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from packaging.utils import canonicalize_name

from lockmatrix.errors import LockmatrixError
from lockmatrix.formats.requirements import requirement_text
from lockmatrix.index.catalog import Catalog
from lockmatrix.model.locks import Pin
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Role
from lockmatrix.system.redaction import expand_url, redact


class ConflictError(LockmatrixError):
    """No set of versions fits. The message is the resolver's own."""

    def __init__(self, message: str) -> None:
        super().__init__(redact(message.strip()))

    @property
    def words(self) -> set[str]:
        """A superset of the packages involved."""
        words = re.findall(r"(?<![\w.-])[A-Za-z0-9](?:[\w.-]*[A-Za-z0-9])?", str(self), re.ASCII)
        return {canonicalize_name(word) for word in words if re.search("[A-Za-z]", word)}


@dataclass(frozen=True)
class Request:
    root: Path
    target: Target
    catalog: Catalog
    demands: tuple[Demand, ...]
    options: tuple[tuple[str, str], ...] = ()
    #: To be taken where they fit.
    preferred: tuple[Pin, ...] = ()
    #: Pins that are staying, so that a cached index page will do for them.
    kept: frozenset[tuple[str, str]] = frozenset()
    #: Not needed. A back end that cannot leave them out may return them.
    excluded: frozenset[str] = frozenset()
    #: To be required, and taken from the torch index alone.
    routed: frozenset[str] = frozenset()

    def text_of(self, role: Role) -> str:
        """The demands of one role as a requirements file."""
        lines = []
        for demand in self.demands:
            if demand.role == role:
                name = (
                    re.split(r"[ <>=!~]", str(demand))[0] if role != "constraint" else demand.name
                )
                lines.append(self._line(demand, name))
        if role == "requirement":
            lines += [f"{name} {value}" for name, value in self.options if name.endswith("-binary")]
        return "".join(f"{line}\n" for line in lines)

    def _line(self, demand: Demand, name_and_extras: str) -> str:
        if demand.url is None:
            return f"{name_and_extras}{demand.specifier}"
        url = expand_url(demand.url)
        url = url if "://" in url else str((self.root / url).resolve())
        return requirement_text(name_and_extras, url, editable=demand.editable)


class Resolver(Protocol):
    def resolve(self, request: Request) -> list[Pin]:
        """Pins with their parents. Raises ConflictError or UnavailableError."""


def seed_text(pins: tuple[Pin, ...]) -> str:
    """Preferences, as the output of an earlier run. No hashes: resolvers copy even wrong ones."""
    return "".join(f"{pin}\n" for pin in pins if pin.version)
