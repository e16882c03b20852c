"""What `verify` showed, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from lockmatrix.stack.protocol import Status

#: A lock that cannot be installed fails under this name, as if it were a probe's.
INSTALL = "install"

#: The most that was shown, from least to most.
Evidence = Literal["resolved", "wheels", "stand-in", "device"]


@dataclass(frozen=True)
class ProbeResult:
    """The outcome of one probe on one target."""

    name: str
    status: Status
    #: The first line stands alone.
    detail: str
    seconds: float = 0.0
    facts: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class TargetResult:
    """What `verify` showed for one target: its level of evidence, and each probe's outcome."""

    name: str
    accelerator: str
    platform: str
    #: None if the versions asked for with `--with` do not resolve.
    evidence: Evidence | None
    probes: tuple[ProbeResult, ...] = ()
    #: Why no probe ran, or what else limits the result.
    note: str = ""
    device: str | None = None
    #: Identifies the lock that was proved. None if the environment was not that lock's.
    lock: str | None = None
    #: Of the packages that matter most.
    versions: Mapping[str, str] = field(default_factory=dict)
    #: The requirements given with `--with`.
    tried: tuple[str, ...] = ()
    #: An index or an interpreter was out of reach.
    unavailable: bool = False

    @property
    def status(self) -> Status:
        """Failed if any probe failed, else passed if any passed.

        A target on which nothing ran has not passed: it is skipped.
        """
        statuses = {probe.status for probe in self.probes}
        if "failed" in statuses:
            return "failed"
        return "passed" if "passed" in statuses else "skipped"
