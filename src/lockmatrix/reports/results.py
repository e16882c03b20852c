"""Render what `verify` showed, in each format."""

import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any

from lockmatrix.model.results import BINARIES, ProbeResult, TargetResult
from lockmatrix.reports.findings import path_in_checkout
from lockmatrix.reports.markup import (
    annotation,
    annotations,
    bullets,
    json_document,
    markdown_block,
    paragraphs,
    table,
)
from lockmatrix.stack.protocol import NOTE, PROBES, SHARED_WITH, WARNING

MARKS = {"passed": "pass", "failed": "FAIL", "skipped": "skip", "incomplete": "PART"}


def result_json(result: TargetResult) -> dict[str, Any]:
    """One target's result as a JSON object."""
    return {"name": result.name, "status": result.status, **dataclasses.asdict(result)}


def render_results(
    results: Sequence[TargetResult], style: str, root: Path = Path(), lead: str = ""
) -> str:
    """The output of `verify`: any `lead`, the failures, a table of results, and the details."""
    if style == "json":
        return json_document({"targets": [result_json(result) for result in results]})
    failed = [result for result in results if result.status == "failed"]
    failures = paragraphs(*(_details(result, failures=True) for result in failed))
    failures = paragraphs(lead, failures)
    details = paragraphs(*(_details(result, failures=False) for result in results))
    summary = _sweep(results, style) if is_sweep(results) else probe_table(results, style)
    if style == "markdown":
        return paragraphs(failures and markdown_block(failures), summary, markdown_block(details))
    commands = annotations(_annotations(results, root)) if style == "github" else ""
    return paragraphs(commands, failures, summary, details)


def is_sweep(results: Sequence[TargetResult]) -> bool:
    """Whether the results compare several choices of `--with` versions."""
    return len({result.tried for result in results}) > 1


def probe_names(results: Sequence[TargetResult]) -> list[str]:
    """The probes in any of the results: the built-in ones in their order, then the others."""
    names = dict.fromkeys(probe.name for result in results for probe in result.probes)
    built_in = [name for name in (BINARIES, *PROBES) if name in names]
    others = [name for name in names if name not in built_in]
    return built_in + others


def probe_table(results: Sequence[TargetResult], style: str) -> str:
    """A table with a row for each target and a column for each probe."""
    names = probe_names(results)
    rows = []
    for result in results:
        marks = {probe.name: MARKS[probe.status] for probe in result.probes}
        evidence = result.evidence or "none"
        cells = [marks.get(name, "-") for name in names]
        rows.append([result.name, result.status, evidence, *cells])
    return table(style, ["target", "status", "evidence", *names], rows)


def evidence_text(results: Sequence[TargetResult], style: str) -> str:
    """The table of probes, and under it what limits the results. Empty if there are none."""
    return paragraphs(probe_table(results, style), bullets(style, _limits_of(results)))


def _limits_of(results: Sequence[TargetResult]) -> Iterator[str]:
    """Each result's note and warnings, and what each of its incomplete probes has not shown."""
    for result in results:
        if result.note:
            yield f"{result.name}: {'; '.join(result.note.splitlines())}"
        for probe in result.probes:
            if probe.status == "incomplete":
                yield f"{result.name}: {probe.name} is incomplete: {probe.summary}"
            for warning in probe.facts.get("warnings", ()):
                yield f"{result.name}: warning: {warning}"


def _sweep(results: Sequence[TargetResult], style: str) -> str:
    """A grid of verdicts, with the last package that varies across.

    The target and the other packages go down.
    """
    variants = [set(column) for column in zip(*(result.tried for result in results), strict=True)]
    across = max(index for index, versions in enumerate(variants) if len(versions) > 1)
    rows: dict[str, dict[str, str]] = {}
    for result in results:
        down = " ".join([result.name, *result.tried[:across], *result.tried[across + 1 :]])
        rows.setdefault(down, {})[result.tried[across]] = _verdict(result)
    columns = list(next(iter(rows.values())))
    return table(style, ["", *columns], [[down, *cells.values()] for down, cells in rows.items()])


def _verdict(result: TargetResult) -> str:
    if result.evidence is None:
        return "does not resolve"
    failed = ", ".join(probe.name for probe in result.failures)
    if result.status == "skipped":
        if any(probe.status == "passed" for probe in result.probes):
            return "passes"
        return "has wheels" if result.evidence == "wheels" else "not run"
    return {"passed": "passes", "failed": f"fails ({failed})"}.get(result.status, result.status)


def _details(result: TargetResult, *, failures: bool) -> str:
    """A target's heading, and under it either the probes that failed or its note and the others."""
    versions = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    device = result.device if result.evidence == "device" else ""
    lines = [f"{result.title}: {'; '.join(filter(None, [result.platform, device, versions]))}"]
    # The bars keep a CI runner from reading what packages print as its own commands.
    if result.note and not failures:
        lines.append("  " + result.note.replace("\n", "\n  | "))
    order = probe_names([result])
    probes = [probe for probe in result.probes if (probe.status == "failed") == failures]
    width = max((len(probe.name) for probe in probes), default=0)
    shared: dict[str, list[str]] = {}
    for probe in sorted(probes, key=lambda each: order.index(each.name)):
        owner = probe.facts.get(SHARED_WITH)
        # `imports` shares only the loading, and has a verdict of its own.
        if owner and probe.name != "imports" and not failures:
            shared.setdefault(owner, []).append(probe.name)
        else:
            lines.append(_probe_lines(probe, width))
    lines += [f"  shared with {owner}: {', '.join(names)}" for owner, names in shared.items()]
    return "\n".join(lines) if lines[1:] or result.status != "failed" else ""


def _probe_lines(probe: ProbeResult, width: int) -> str:
    """A probe's summary, and under it all of a failure's detail, or else only the notes."""
    summary, _, rest = probe.detail.partition("\n")
    if owner := probe.facts.get(SHARED_WITH):
        summary += f"  (shared with {owner})"
    if probe.status in ("passed", "skipped"):
        rest = "\n".join(line for line in rest.splitlines() if line.startswith((WARNING, NOTE)))
    elif owner and probe.name != "imports":  # the rest stands under that target
        rest = "\n".join(line for line in rest.splitlines() if line.startswith("hint: "))
    first = f"  {MARKS[probe.status]}  {probe.name:{width}}  {summary}"
    return "\n".join(filter(None, [first, indent(rest, "        | ")]))


def _annotations(results: Sequence[TargetResult], root: Path) -> Iterator[str]:
    for result in results:
        for probe in result.probes:
            if probe.status in ("failed", "incomplete"):
                file = probe.facts.get("file") and path_in_checkout(root, probe.facts["file"])
                line, title = probe.facts.get("line"), f"{result.title}: {probe.name}"
                yield annotation("error", probe.detail, file=file, line=line, title=title)
            for warning in probe.facts.get("warnings", ()):
                yield annotation("warning", warning, title=f"{result.title}: {probe.name}")
        if result.incomplete or result.unavailable:
            yield annotation("error", result.note, title=f"{result.title}: incomplete")
