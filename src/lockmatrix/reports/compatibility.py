"""The compatibility matrix: its words, and its text, Markdown and JSON forms."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from lockmatrix.ci.merge import Report, Row
from lockmatrix.model.results import ProbeResult
from lockmatrix.reports.markup import (
    annotation,
    json_document,
    markdown_block,
    markdown_table,
    markdown_text,
    paragraphs,
    text_table,
)
from lockmatrix.reports.results import MARKS, probe_names, result_json

#: Leaves room in a pull request's body for the report of `refresh`.
MARKDOWN_LIMIT = 20_000
WITHOUT_LOCKS = "There is no project here, so the results were not compared with any lock."

_LONGEST_DETAIL = 3_000
_LEFT_OUT = "The rest is left out for length; `lockmatrix report --format html` has all of it."


def title(row: Row) -> str:
    return row.result.name + "".join(f" with {each}" for each in row.result.tried)


def verdict(row: Row) -> str:
    if row.new_failures:
        return "failed"
    if row.standing != "current":
        return row.standing.replace("-", " ")
    return "known failure" if row.failures else row.status


def mark(row: Row, probe: ProbeResult) -> str:
    """In brackets if it cannot be said of the lock."""
    plain = MARKS[probe.status]
    if probe in row.failures:
        return plain if probe in row.new_failures else "known"
    if row.standing != "current":
        return f"({plain})"
    return "fixed" if probe.status == "passed" and probe.name in row.failed_before else plain


def headline(report: Report) -> str:
    counts = Counter(map(verdict, report.rows))
    ordered = sorted(counts, key=lambda word: (word != "failed", word in ("passed", "skipped")))
    return ", ".join(f"{counts[word]} {word}" for word in ordered) or "no results"


def remarks(row: Row) -> list[str]:
    return [text for text in (row.doubt, row.result.note) if text]


def render_text(report: Report) -> str:
    tables = [text_table(*each) for each in _tables(report)]
    caveat = "" if report.has_locks else WITHOUT_LOCKS
    return paragraphs(*_details(report), *tables, caveat, f"Targets: {headline(report)}.")


def render_github(report: Report) -> str:
    lines = []
    for row in report.rows:
        lines += [annotation("error", row.doubt, title=title(row))] if row.doubt else []
        for probe in row.failures:
            level = "error" if probe in row.new_failures else "warning"
            lines.append(annotation(level, probe.detail, title=f"{title(row)}: {probe.name}"))
    return paragraphs("\n".join(lines), render_text(report))


def render_markdown(report: Report) -> str:
    text = f"## Compatibility matrix: {markdown_text(headline(report))}"
    blocks = [
        "" if report.has_locks else WITHOUT_LOCKS,
        *(markdown_table(*each) for each in _tables(report)),
        *(markdown_block(_shortened(each)) for each in _details(report)),
    ]
    for block in blocks:
        if len(paragraphs(text, block, _LEFT_OUT)) >= MARKDOWN_LIMIT:
            return paragraphs(text, _LEFT_OUT)
        text = paragraphs(text, block)
    return text


def render_json(report: Report) -> str:
    return json_document(
        {
            "complete": report.is_complete,
            "compared_with_locks": report.has_locks,
            "targets": [_row_json(row) for row in report.rows],
        }
    )


def _row_json(row: Row) -> dict[str, Any]:
    return result_json(row.result) | {
        "status": row.status,
        "standing": row.standing,
        "new_failures": [probe.name for probe in row.new_failures],
        "known_failures": [probe.name for probe in row.failures if probe not in row.new_failures],
    }


def _tables(report: Report) -> Iterator[tuple[list[str], list[list[str]]]]:
    """Targets by probes, then what each ran on: side by side they fit no terminal."""
    results = [row.result for row in report.rows]
    probes = probe_names(results)
    packages = list(dict.fromkeys(name for result in results for name in result.versions))
    outcomes, settings = [], []
    for row, result in zip(report.rows, results, strict=True):
        marks = {probe.name: mark(row, probe) for probe in result.probes}
        cells = (marks.get(name, "-") for name in probes)
        outcomes.append([title(row), verdict(row), result.evidence or "-", *cells])
        versions = (result.versions.get(name, "-") for name in packages)
        settings.append([title(row), result.platform or "-", result.device or "-", *versions])
    if outcomes:
        yield ["target", "status", "evidence", *probes], outcomes
    if any(cell != "-" for cells in settings for cell in cells[1:]):
        yield ["target", "platform", "device", *packages], settings


def _details(report: Report) -> Iterator[str]:
    """The most urgent first, since the last may be cut."""
    for is_new, words in [(True, "failed"), (False, "failed, as in the baseline")]:
        for row in report.rows:
            for probe in row.failures:
                if (probe in row.new_failures) == is_new:
                    yield _quoted(f"{title(row)}: {probe.name} {words}", probe.detail)
    notes = [_quoted(title(row), text) for row in report.rows for text in remarks(row)]
    notes += [
        _quoted(f"{title(row)}: {probe.name} skipped", probe.detail.partition("\n")[0])
        for row in report.rows
        for probe in row.result.probes
        if mark(row, probe) == "skip"
    ]
    if notes:
        yield "\n".join(notes)


def _quoted(heading: str, text: str) -> str:
    # The bar keeps a CI runner from reading a probe's output as its own commands.
    return "\n  | ".join(": ".join(filter(None, [heading, text])).splitlines())


def _shortened(text: str) -> str:
    half = _LONGEST_DETAIL // 2
    return text if len(text) <= _LONGEST_DETAIL else f"{text[:half]} [...] {text[-half:]}"
