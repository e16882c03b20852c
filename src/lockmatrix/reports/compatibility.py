"""The compatibility matrix: its words, and its text, Markdown and JSON forms."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from lockmatrix.ci.merge import Report, Row
from lockmatrix.model.results import ProbeResult
from lockmatrix.reports.markup import (
    annotation,
    annotations,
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


#: How a label should strike the reader. The HTML page has a colour for each.
Tone = Literal["bad", "doubt", "known", "good", "quiet"]

_TONE_OF_STATUS: dict[str, Tone] = {"passed": "good", "failed": "bad", "incomplete": "doubt"}


@dataclass(frozen=True)
class Label:
    """What a cell of the matrix says, and in which tone."""

    text: str
    tone: Tone


def verdict(row: Row) -> Label:
    """The label for a whole row: a new failure, else a doubtful standing, else its status."""
    if row.new_failures:
        return Label("failed", "bad")
    if row.standing != "current":
        return Label(row.standing.replace("-", " "), "doubt")
    if row.failures:
        return Label("known failure", "known")
    return Label(row.status, _TONE_OF_STATUS.get(row.status, "quiet"))


def mark(row: Row, probe: ProbeResult) -> Label:
    """The label for one probe of a row, in brackets if it cannot be said of the present lock.

    Beside the marks of `verify`, it is `known` for a failure that the baseline has, and `fixed` for
    a pass where the baseline failed.
    """
    plain = MARKS[probe.status]
    if probe in row.new_failures:
        return Label(plain, "bad")
    if probe in row.failures:
        return Label("known", "known")
    if row.standing not in ("current", "incomplete"):
        return Label(f"({plain})", "quiet")
    if probe.status == "passed" and probe.name in row.failed_before:
        return Label("fixed", "good")
    return Label(plain, _TONE_OF_STATUS.get(probe.status, "quiet"))


def headline(rows: Sequence[Row]) -> str:
    """Count the rows by verdict, as in `1 failed, 2 passed`. Those that need attention lead."""
    counts = Counter(map(verdict, rows))
    rank = {"bad": 0, "doubt": 1, "known": 1, "good": 2, "quiet": 2}
    ordered = sorted(counts, key=lambda label: rank[label.tone])
    return ", ".join(f"{counts[label]} {label.text}" for label in ordered) or "no results"


def remarks(row: Row) -> list[str]:
    """Why the row is in doubt, and the result's own note, where there are any."""
    return [text for text in (row.doubt, row.result.note) if text]


def render_text(report: Report) -> str:
    """The matrix for a terminal: details first, then the tables and the headline."""
    tables = [text_table(headings, rows) for headings, rows in _tables(report)]
    caveat = "" if report.has_locks else WITHOUT_LOCKS
    return paragraphs(*_details(report), *tables, caveat, f"Targets: {headline(report.rows)}.")


def render_github(report: Report) -> str:
    """The text form, after a GitHub Actions annotation for each doubt and failure."""
    lines = []
    for row in report.rows:
        if row.standing != "current":
            lines.append(annotation("error", row.doubt or row.result.note, title=row.result.title))
        for probe in row.failures:
            level = "error" if probe in row.new_failures else "warning"
            lines.append(annotation(level, probe.detail, title=f"{row.result.title}: {probe.name}"))
    return paragraphs(annotations(lines), render_text(report))


def render_markdown(report: Report) -> str:
    """The matrix in Markdown, cut between blocks to stay within `MARKDOWN_LIMIT`."""
    text = f"## Compatibility matrix: {markdown_text(headline(report.rows))}"
    blocks = [
        "" if report.has_locks else WITHOUT_LOCKS,
        *(markdown_table(headings, rows) for headings, rows in _tables(report)),
        *(markdown_block(_shortened(detail)) for detail in _details(report)),
    ]
    for block in blocks:
        if len(paragraphs(text, block, _LEFT_OUT)) >= MARKDOWN_LIMIT:
            return paragraphs(text, _LEFT_OUT)
        text = paragraphs(text, block)
    return text


def render_json(report: Report) -> str:
    """The matrix as a JSON document."""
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
        "family": row.family,
        "new_failures": [probe.name for probe in row.new_failures],
        "known_failures": [probe.name for probe in row.failures if probe not in row.new_failures],
    }


def _tables(report: Report) -> Iterator[tuple[list[str], list[list[str]]]]:
    """The headings and rows of two tables: targets by probes, then what each ran on.

    Side by side they would fit no terminal.
    """
    results = [row.result for row in report.rows]
    probes = probe_names(results)
    packages = list(dict.fromkeys(name for result in results for name in result.versions))
    outcomes, settings = [], []
    for family, rows in report.groups:
        if family:
            outcomes.append([f"{family} (all)", headline(rows), "", *("" for _ in probes)])
        for row in rows:
            result = row.result
            marks = {probe.name: mark(row, probe).text for probe in result.probes}
            cells = (marks.get(name, "-") for name in probes)
            name = f"  {result.title}" if family else result.title
            outcomes.append([name, verdict(row).text, result.evidence or "-", *cells])
            versions = (result.versions.get(name, "-") for name in packages)
            settings.append([result.title, result.platform or "-", result.device or "-", *versions])
    if outcomes:
        yield ["target", "status", "evidence", *probes], outcomes
    if any(cell != "-" for cells in settings for cell in cells[1:]):
        yield ["target", "platform", "device", *packages], settings


def _details(report: Report) -> Iterator[str]:
    """A block for each failure, then one of notes. The most urgent lead, as the last may be cut."""
    for row in report.rows:
        for probe in row.new_failures:
            yield _quoted(f"{row.result.title}: {probe.name} failed", probe.detail)
    for row in report.rows:
        for probe in row.failures:
            if probe not in row.new_failures:
                yield _quoted(
                    f"{row.result.title}: {probe.name} failed, as in the baseline", probe.detail
                )
    notes: list[str] = []
    for row in report.rows:
        notes.extend(_quoted(row.result.title, text) for text in remarks(row))
    for row in report.rows:
        for probe in row.result.probes:
            if probe.status == "skipped" and row.standing == "current":
                notes.append(_quoted(f"{row.result.title}: {probe.name} skipped", probe.summary))
    if notes:
        yield "\n".join(notes)


def _quoted(heading: str, text: str) -> str:
    # The bar keeps a CI runner from reading a probe's output as its own commands.
    return "\n  | ".join(": ".join(filter(None, [heading, text])).splitlines())


def _shortened(text: str) -> str:
    """The text, without its middle if it is too long."""
    half = _LONGEST_DETAIL // 2
    return text if len(text) <= _LONGEST_DETAIL else f"{text[:half]} [...] {text[-half:]}"
