"""The compatibility matrix as one HTML page, which loads nothing and runs nothing."""

import itertools
from collections.abc import Iterator
from importlib import resources
from xml.etree.ElementTree import Element

from lockmatrix.ci.merge import Report, Row
from lockmatrix.model.results import BINARIES
from lockmatrix.reports.compatibility import WITHOUT_LOCKS, Label, headline, mark, remarks, verdict
from lockmatrix.reports.elements import element, serialize
from lockmatrix.reports.results import probe_names

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_LEGEND = {
    "device": "ran on the target's own hardware",
    "stand-in": "ran without the target's GPU, with kernels compiled for it",
    "wheels": "nothing ran; every pin can be installed there",
    "resolved": "nothing ran; the lock resolves",
    "known, fixed": "failed in the baseline, and still does or no longer does",
    "(pass)": "in brackets: not shown for the present lock",
}
_COVERS = {
    "native": Label("native", "good"),
    "ptx": Label("PTX only", "known"),
    "none": Label("none", "doubt"),
}
_WORST_FIRST = ("bad", "doubt", "known", "good")


def render_page(report: Report) -> str:
    """The whole page: the headline, the table, a legend, and a section for each row."""
    style = resources.files("lockmatrix.reports").joinpath("page.css").read_text(encoding="utf-8")
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", **{"http-equiv": "Content-Security-Policy"}, content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", f"Compatibility matrix: {headline(report.rows)}"),
        element("style", style),
    )
    tones = {verdict(row).tone for row in report.rows}
    worst = next((tone for tone in _WORST_FIRST if tone in tones), "quiet")
    caveat = [] if report.has_locks else [element("p", WITHOUT_LOCKS)]
    # Rows with new failures come first, and keep the numbers that the table links to.
    numbered = sorted(enumerate(report.rows), key=lambda each: not each[1].new_failures)
    legend = (element("li", element("b", term), f" {words}") for term, words in _LEGEND.items())
    body = element(
        "body",
        element("h1", "Compatibility matrix"),
        element("p", headline(report.rows), class_=f"headline {worst}"),
        *caveat,
        element("div", _table(report), class_="scroll"),
        element("ul", *legend, class_="legend"),
        *(_section(number, row) for number, row in numbered),
    )
    return serialize(element("html", head, body, lang="en"), "html", "<!DOCTYPE html>")


def _badge(label: Label) -> Element:
    return element("span", label.text, class_=f"badge {label.tone}")


def _table(report: Report) -> Element:
    probes = probe_names([row.result for row in report.rows])
    headings = ["target", "status", "evidence", *probes, "versions"]
    head = element("tr", *(element("th", heading, scope="col") for heading in headings))
    table = element("table", element("thead", head))
    numbers = itertools.count()
    for family, rows in report.groups:
        body = element("tbody")
        if family:
            text = f"{family}: {headline(rows)}"
            heading = element("th", text, scope="rowgroup", colspan=len(headings))
            body.append(element("tr", heading, class_="family"))
        body.extend([element("tr", *_cells(next(numbers), row, probes)) for row in rows])
        table.append(body)
    return table


def _cells(number: int, row: Row, probes: list[str]) -> Iterator[Element]:
    result = row.result
    # Green at full strength is kept for the target's own hardware.
    strength = "" if result.evidence == "device" else " partial"
    link = element("a", row.result.title, href=f"#row-{number}")
    yield element("th", link, element("small", result.platform), scope="row")
    label = verdict(row)
    yield element("td", label.text, class_=f"status {label.tone}{strength}")
    yield element("td", result.evidence or "-", element("small", result.device or ""))
    marks = {probe.name: mark(row, probe) for probe in result.probes}
    for name in probes:
        if name in marks:
            link = element("a", marks[name].text, href=f"#row-{number}-{name}")
            yield element("td", link, class_=f"probe {marks[name].tone}{strength}")
        else:
            yield element("td", "-", class_="probe absent")
    versions = (
        element("li", f"{name} ", element("b", version))
        for name, version in result.versions.items()
    )
    yield element("td", element("ul", *versions), class_="versions")


def _section(number: int, row: Row) -> Element:
    """The details of one row: its remarks, then each probe's output, failures first."""
    badge = _badge(verdict(row))
    section = element("section", element("h2", f"{row.result.title} ", badge), id=f"row-{number}")
    section.extend([element("p", text) for text in remarks(row)])
    for probe in sorted(row.result.probes, key=lambda each: each.status != "failed"):
        summary, _, rest = probe.detail.partition("\n")
        line = [
            _badge(mark(row, probe)),
            element("b", probe.name),
            element("span", summary),
            element("small", f"{probe.seconds:g} s" if probe.seconds else ""),
        ]
        entry = element("div", *line, class_="outcome", id=f"row-{number}-{probe.name}")
        if rest:
            output = element("details", element("summary", "output"), element("pre", rest))
            if probe in row.new_failures:
                output.set("open", "")
            entry.append(output)
        section.append(entry)
        if probe.name == BINARIES:
            section.extend(list(_archs_table(probe.facts.get("archs"))))
    return section


def _archs_table(covers: object) -> Iterator[Element]:
    """The table of packages by GPU architectures, if the facts of a saved result hold one."""
    if not isinstance(covers, dict):
        return
    rows = {package: row for package, row in covers.items() if isinstance(row, dict)}
    archs = list(dict.fromkeys(arch for row in rows.values() for arch in row))
    if not archs:
        return
    head = element("tr", *(element("th", text, scope="col") for text in ["GPU code", *archs]))
    body = element("tbody")
    for package, row in rows.items():
        labels = (_COVERS.get(str(row.get(arch)), Label("-", "quiet")) for arch in archs)
        cells = (
            element("td", label.text, class_=f"probe {label.tone} partial") for label in labels
        )
        body.append(element("tr", element("th", package, scope="row"), *cells))
    yield element("div", element("table", element("thead", head), body), class_="scroll archs")
