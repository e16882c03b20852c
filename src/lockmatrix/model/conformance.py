"""A project's schemas with their examples, and the cases that a grammar back end gets wrong."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from packaging.version import Version

#: Where `verify --record` writes, in the project's root.
RECORD_FILE = "lockmatrix-conformance.json"

#: How a case is wrong. A schema that hangs or crashes is one case, which stands for its examples.
Wrong = Literal["admits-invalid", "rejects-valid", "refuses-schema", "hangs", "crashes"]
#: By file, and then by the name of the case.
WrongCases = Mapping[str, Mapping[str, Wrong]]
#: By back end, and then by its version.
Record = Mapping[str, Mapping[str, WrongCases]]


@dataclass(frozen=True)
class Example:
    """A JSON text, and whether its schema allows it."""

    #: The schema's description and its own. No other case in the file has this name.
    name: str
    text: str
    is_valid: bool


@dataclass(frozen=True)
class Schema:
    """A JSON schema and its examples."""

    file: str
    name: str
    text: str
    examples: tuple[Example, ...]


def recorded_version(record: Record, back_end: str, version: str) -> str | None:
    """The recorded version to judge one by: the newest that is not newer, or else the oldest."""
    recorded = sorted(record.get(back_end, ()), key=Version)
    not_newer = [each for each in recorded if Version(each) <= Version(version)]
    return not_newer[-1] if not_newer else next(iter(recorded), None)
