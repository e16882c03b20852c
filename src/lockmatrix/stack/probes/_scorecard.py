"""Collect a probe's many small checks, so that one run reports every failure."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from lockmatrix.stack.decoding import DecodingError, UnsupportedError
from lockmatrix.stack.protocol import Outcome, Status

_FAILURES_SHOWN = 20


@dataclass
class Scorecard:
    """A running tally of checks, failures, unsupported parts and known faults of xgrammar."""

    checks: int = 0
    failures: list[str] = field(default_factory=list)
    #: The parts that could not run, by reason.
    unsupported: dict[str, list[str]] = field(default_factory=dict)
    known_gaps: list[str] = field(default_factory=list)
    fixed_gaps: list[str] = field(default_factory=list)

    def expect(self, label: str, actual: object, expected: object) -> None:
        """Count one check, and record a failure under `label` if the two values differ."""
        self.checks += 1
        if actual != expected:
            self.failures.append(f"{label}: expected {expected!r}, got {actual!r}")

    def gap(self, description: str, *, present: bool) -> None:
        """Record whether a known fault of xgrammar's is present. Neither answer fails the probe."""
        if present:
            self.known_gaps.append(description)
        else:
            self.fixed_gaps.append(description)

    @contextlib.contextmanager
    def part(self, label: str) -> Iterator[None]:
        """Record the library's errors under `label`, and go on with the next part."""
        try:
            yield
        except UnsupportedError as reason:
            self.unsupported.setdefault(str(reason).partition(";")[0], []).append(label)
        except DecodingError as error:
            self.checks += 1
            self.failures.append(f"{label}: {error}")

    def outcome(self, summary: str, **facts: Any) -> Outcome:
        """Sum up: failed if any check failed, skipped if none ran, else passed with `summary`."""
        status: Status = "passed"
        lines = [summary]
        if self.failures:
            status = "failed"
            first, *others = self.failures[:_FAILURES_SHOWN]
            lines = [f"{len(self.failures)} of {self.checks} checks failed; {first}", *others]
        elif not self.checks:
            status = "skipped"
            lines = ["this xgrammar supports nothing that the probe checks"]
        elif self.unsupported:
            lines[0] += f"; skipped {sum(map(len, self.unsupported.values()))} as unsupported"
        for reason, labels in self.unsupported.items():
            lines.append(f"skipped {', '.join(labels)}: {reason}")
        lines += [f"known upstream gap: {gap}" for gap in self.known_gaps]
        lines += [f"upstream gap fixed in this xgrammar: {gap}" for gap in self.fixed_gaps]
        return Outcome(
            status,
            "\n".join(lines),
            {
                "checks": self.checks,
                "unsupported": self.unsupported,
                "known_gaps": self.known_gaps,
                "fixed_gaps": self.fixed_gaps,
                **facts,
            },
        )
