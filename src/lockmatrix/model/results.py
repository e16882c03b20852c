"""What `verify` showed, as plain data, and the verdict that a command ends with."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from lockmatrix.errors import ExitStatus
from lockmatrix.model.findings import UNREAD, Finding
from lockmatrix.stack.protocol import ABSENT, Status

#: A lock that cannot be installed fails under this name, as if it were a probe's.
INSTALL = "install"
#: The probe that reads a lock's wheels. It needs no environment, and runs nothing.
BINARIES = "binaries"
#: The probes of the project's own matcher and schemas.
ENGINE, CONFORMANCE = "engine", "conformance"

#: The errors of one code fail under this and the code, as if that were a probe.
CHECK = "check: "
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

    @property
    def hides_faults(self) -> bool:
        """Whether it failed so that further faults would not show: unnamed, or by stopping."""
        return _UNNAMED in self.faults or bool(self.faults and self.facts.get("ends_in_failure"))

    @property
    def is_plain_pass(self) -> bool:
        """Whether it passed so that no older run can have shown more."""
        has_gaps = self.facts.get("not_shown") or self.facts.get("unbuilt")
        return self.status == "passed" and not has_gaps and "tests_passed" not in self.facts

    def losses_since(self, old: "ProbeResult") -> dict[str, str]:
        """What an older run showed and this one does not, each with the reason."""
        if self.status == "skipped" and old.status in ("passed", "incomplete"):
            return {self.name: self.summary}
        unbuilt = set(self.facts.get("unbuilt", ())).intersection(old.facts.get("wheels", ()))
        lost = dict.fromkeys(sorted(unbuilt), "it has no wheel for the target")
        if old.status == "skipped" or _UNNAMED in old.faults:
            return lost
        shown = old.facts.get("imported", old.facts.get("borrowed"))  # a test has no such list
        unshown = {*old.facts.get("not_shown", ()), *old.facts.get("excused", ())}
        for name, reason in self.facts.get("not_shown", {}).items():
            # What the project takes from a module is listed only if it does not load.
            is_listed = shown is None or name in shown or name.partition(".")[0] in shown
            is_loss = reason == ABSENT if name in old.faults else is_listed
            if is_loss and name not in unshown:
                lost[name] = reason
        before, now = (each.facts.get("tests_passed") for each in (old, self))
        if not lost and before and now is not None and now < before:
            lost["tests"] = f"{now} pass, where {before} did"
        return lost

    def is_worse_than(self, old: "ProbeResult") -> bool:
        """Whether it has a fault that an older run had not, or has lost anything."""
        return self.name == old.name and (
            self.fails_beyond(old.faults) or bool(self.losses_since(old))
        )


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
    #: Something else that was asked for was not shown, and the note says what.
    incomplete: bool = False
    #: The probes that apply, and that `--probe` left out.
    left_out: tuple[str, ...] = ()

    @property
    def status(self) -> Status:
        """Failed if any probe failed, else incomplete if anything is, else passed if any passed.

        A target on which nothing ran has not passed: it is skipped, whatever `binaries` read.
        """
        if self.failures:
            return "failed"
        if self.unavailable or self.incomplete or "incomplete" in (p.status for p in self.probes):
            return "incomplete"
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

    def noting(self, note: str, *, incomplete: bool = False) -> "TargetResult":
        """The result with one more line in its note, which may say what was not shown."""
        note = "\n".join(filter(None, [self.note, note]))
        return replace(self, note=note, incomplete=self.incomplete or incomplete)


def unless_run(results: Sequence[TargetResult], asked: Sequence[str] = ()) -> list[TargetResult]:
    """The results; as incomplete ones if none shows anything, or none has a probe asked for."""
    ran = {probe.name for each in results for probe in each.probes if probe.status != "skipped"}
    missing = [f"`{name}`" for name in asked if name not in ran]
    if not (ran or asked or any(each.evidence == "wheels" for each in results)):
        missing = ["any probe"]
    if not missing:
        return list(results)
    note = f"not shown: no target ran {' or '.join(missing)}"
    return [
        r.noting(note, incomplete=True) if r.status in ("passed", "skipped") else r for r in results
    ]


def verdict(findings: Iterable[Finding] = (), statuses: Iterable[Status] = ()) -> ExitStatus:
    """The exit status of every command that judges: 0 only if all that was asked was shown."""
    seen = {*statuses, *map(status_of, findings)}
    if "failed" in seen:
        return ExitStatus.FINDING
    return ExitStatus.COULD_NOT_TELL if "incomplete" in seen else ExitStatus.OK


def status_of(finding: Finding) -> Status:
    """What a finding means for a verdict."""
    if finding.severity == "error":
        return "failed"
    return "incomplete" if finding.code == UNREAD else "passed"
