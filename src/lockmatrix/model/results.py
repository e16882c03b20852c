"""What `verify` showed, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from lockmatrix.stack.protocol import Status

#: A lock that cannot be installed fails under this name, as if it were a probe's.
INSTALL = "install"
#: The probe that reads a lock's wheels. It needs no environment, and runs nothing.
BINARIES = "binaries"
#: The probes of the project's own matcher and schemas.
ENGINE, CONFORMANCE = "engine", "conformance"

_UNNAMED = ""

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

    @property
    def faults(self) -> frozenset[str]:
        """What it failed on, where the probe tells faults apart. Empty unless it failed."""
        if self.status != "failed":
            return frozenset()
        listed = self.facts.get("faults")
        return frozenset(map(str, listed) if listed and isinstance(listed, list) else [_UNNAMED])

    @property
    def summary(self) -> str:
        """The first line of its detail."""
        return self.detail.partition("\n")[0]

    def fails_beyond(self, known: frozenset[str]) -> bool:
        """Whether it failed on anything but the known faults. An unnamed one may be any of them."""
        return _UNNAMED not in known and not self.faults <= known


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

        A target on which nothing ran has not passed: it is skipped, whatever `binaries` read.
        """
        if self.failures:
            return "failed"
        has_passed = any(probe.status == "passed" for probe in self.probes_that_ran)
        return "passed" if has_passed else "skipped"

    @property
    def title(self) -> str:
        """The target's name, with any versions that were tried through `--with`."""
        return self.name + "".join(f" with {requirement}" for requirement in self.tried)

    @property
    def failures(self) -> list[ProbeResult]:
        """The probes that failed."""
        return [probe for probe in self.probes if probe.status == "failed"]

    @property
    def probes_that_ran(self) -> list[ProbeResult]:
        """The probes but for `binaries`, which runs nothing."""
        return [probe for probe in self.probes if probe.name != BINARIES]
