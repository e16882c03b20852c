"""Show an audit's findings among the probes of a result."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from lockmatrix.model.findings import Finding
from lockmatrix.model.results import CHECK, ProbeResult, TargetResult, status_of
from lockmatrix.system.redaction import redact_foreign, redact_within

_MOST_SHOWN = 20


def as_probe(name: str, findings: Sequence[Finding]) -> ProbeResult:
    """The result that findings amount to, the gravest of which comes first."""
    lines: list[str] = []
    for finding in findings[:_MOST_SHOWN]:
        summary, *details = finding.message.splitlines()
        more = f" (and {len(findings) - 1} more)" if findings[1:] and not lines else ""
        place = [f"  at {finding.location}"] if finding.location and name.startswith(CHECK) else []
        lines += [f"{summary}  [{finding.code}]{more}", *place, *details, f"  hint: {finding.hint}"]
    facts: dict[str, Any] = {
        "faults": sorted({name for finding in findings for name in finding.subjects}),
        "findings": as_facts(findings),
    }
    if name.startswith(CHECK) and findings[0].location:
        facts |= asdict(findings[0].location)
    detail = redact_foreign("\n".join(lines))
    return ProbeResult(name, status_of(findings[0]), detail, facts=facts)


def as_facts(findings: Iterable[Finding]) -> Any:
    """The findings as a probe's JSON has them."""
    keys = ("code", "severity", "package", "message", "hint")
    return redact_within([{key: getattr(finding, key) for key in keys} for finding in findings])


def errors_in(probe: ProbeResult) -> list[Finding]:
    """The errors among the findings that a probe's facts hold."""
    findings = map(Finding.from_facts, probe.facts.get("findings", ()))
    return [finding for finding in findings if finding.severity == "error"]


def with_findings(result: TargetResult, findings: Iterable[Finding]) -> TargetResult:
    """The result, with `check: CODE` for each kind that bears on the verdict and is not in it."""
    listed = (probe.facts.get("findings") for probe in result.probes)
    shown = [each for findings in listed if isinstance(findings, list) for each in findings]
    by_name = defaultdict(list)
    for finding in findings:
        if status_of(finding) != "passed" and as_facts([finding])[0] not in shown:
            by_name[CHECK + finding.code].append(finding)
    others = (probe for probe in result.probes if probe.name not in by_name)
    return replace(result, probes=(*others, *map(as_probe, by_name, by_name.values())))
