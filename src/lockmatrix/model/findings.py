"""Findings, and their stable codes. The manual explains each code."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self

from lockmatrix.model.origins import Location

CODES = (
    "absent-package",
    "archived",
    "bad-combination",
    "broken-rule",
    "conflict",
    "crate-skew",
    "damaged-install",
    "dead-path",
    "drift",
    "dropped-package",
    "edited-lock",
    "file-clash",
    "foreign-runtime",
    "fork",
    "glibc-too-new",
    "marker-without-wheel",
    "missing-hash",
    "missing-library",
    "missing-lock",
    "missing-symbol",
    "mixed-builds",
    "no-gpu-code",
    "no-wheel",
    "not-closed",
    "old-driver",
    "quarantined",
    "runtime-conflict",
    "shadowed",
    "stale-lock",
    "two-cuda-majors",
    "two-tritons",
    "unhashable",
    "unmatched",
    "unmet-requirement",
    "unread-wheel",
    "upstream-release",
    "vanished",
    "version-skew",
    "wrong-build",
    "wrong-hash",
    "yanked",
)


#: The errors that another release of some package may cure.
CURABLE = (
    *("bad-combination", "crate-skew", "file-clash", "foreign-runtime", "glibc-too-new"),
    *("missing-library", "missing-symbol", "mixed-builds", "no-gpu-code", "no-wheel"),
    *("old-driver", "two-cuda-majors", "unmet-requirement", "vanished"),
)

#: The code of a warning that leaves a verdict incomplete.
UNREAD = "unread-wheel"

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    """Something that a check found, and the next step."""

    code: str
    severity: Severity
    #: The first line stands alone; later ones are its details.
    message: str
    hint: str
    #: Those at fault.
    targets: tuple[str, ...] = ()
    package: str | None = None
    location: Location | None = None
    #: Targets that are not at fault, and that the others are measured against.
    compared_with: tuple[str, ...] = ()

    @classmethod
    def from_facts(cls, fields: Mapping[str, Any]) -> Self:
        """The finding that a probe's facts hold."""
        return cls(**fields)

    @property
    def subjects(self) -> set[str]:
        """Its package, and all else that its first line names. A new one makes it a new fault."""
        return {
            self.package or self.code,
            *re.findall(r"(?<!\S)`([\w.-]+)", self.message.split("\n")[0]),
        }
