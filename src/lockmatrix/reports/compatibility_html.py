"""The compatibility matrix as one HTML page, which loads nothing and runs nothing."""

from collections.abc import Iterator
from importlib import resources
from xml.etree.ElementTree import Element

from lockmatrix.ci.merge import Report, Row
from lockmatrix.reports.compatibility import WITHOUT_LOCKS, headline, mark, remarks, title, verdict
from lockmatrix.reports.elements import element, serialize
from lockmatrix.reports.results import probe_names

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_EVIDENCE = {
    "device": "ran on the target's own hardware",
    "stand-in": "ran on a CPU torch, with kernels compiled for the target",
    "wheels": "nothing ran; every pin can be installed there",
    "resolved": "nothing ran; the lock resolves",
}
_LEGEND = {
    **_EVIDENCE,
    "known, fixed": "failed in the baseline, and still does or no longer does",
    "(pass)": "in brackets: not shown for the present lock",
}
_TONES = {
    **dict.fromkeys(["passed", "pass", "fixed"], "good"),
    **dict.fromkeys(["failed", "FAIL"], "bad"),
    **dict.fromkeys(["known failure", "known"], "known"),
    **dict.fromkeys(["missing", "stale", "unconfirmed", "no device"], "doubt"),
}


def render_page(report: Report) -> str:
    style = resources.files("lockmatrix.reports").joinpath("page.css").read_text(encoding="utf-8")
    head = element(
        "head",
        element("meta", charset="utf-8"),
        element("meta", **{"http-equiv": "Content-Security-Policy"}, content=_POLICY),
        element("meta", name="viewport", content="width=device-width, initial-scale=1"),
        element("title", f"Compatibility matrix: {headline(report)}"),
        element("style", style),
    )
    tones = {_tone(verdict(row)) for row in report.rows}
    worst = next((tone for tone in ("bad", "doubt", "known", "good") if tone in tones), "quiet")
    numbered = sorted(enumerate(report.rows), key=lambda each: not each[1].new_failures)
    legend = (element("li", element("b", term), f" {words}") for term, words in _LEGEND.items())
    body = element(
        "body",
        element("h1", "Compatibility matrix"),
        element("p", headline(report), class_=f"headline {worst}"),
        *[element("p", WITHOUT_LOCKS)] * (not report.has_locks),
        element("div", _table(report), class_="scroll"),
        element("ul", *legend, class_="legend"),
        *(_section(number, row) for number, row in numbered),
    )
    return f"<!DOCTYPE html>\n{serialize(element('html', head, body, lang='en'), 'html')}"


def _tone(word: str) -> str:
    return _TONES.get(word, "quiet")


def _table(report: Report) -> Element:
    probes = probe_names([row.result for row in report.rows])
    headings = ["target", "status", "evidence", *probes, "versions"]
    head = element("tr", *(element("th", each, scope="col") for each in headings))
    rows = (element("tr", *_cells(number, row, probes)) for number, row in enumerate(report.rows))
    return element("table", element("thead", head), element("tbody", *rows))


def _cells(number: int, row: Row, probes: list[str]) -> Iterator[Element]:
    result = row.result
    # Green at full strength is kept for the target's own hardware.
    strength = "" if result.evidence == "device" else " partial"
    link = element("a", title(row), href=f"#row-{number}")
    yield element("th", link, element("small", result.platform), scope="row")
    yield element("td", verdict(row), class_=f"status {_tone(verdict(row))}{strength}")
    yield element("td", result.evidence or "-", element("small", result.device or ""))
    marks = {probe.name: mark(row, probe) for probe in result.probes}
    for name in probes:
        if name in marks:
            link = element("a", marks[name], href=f"#row-{number}-{name}")
            yield element("td", link, class_=f"probe {_tone(marks[name])}{strength}")
        else:
            yield element("td", "-", class_="probe absent")
    versions = (element("li", f"{name} ", element("b", v)) for name, v in result.versions.items())
    yield element("td", element("ul", *versions), class_="versions")


def _section(number: int, row: Row) -> Element:
    badge = element("span", verdict(row), class_=f"badge {_tone(verdict(row))}")
    section = element("section", element("h2", f"{title(row)} ", badge), id=f"row-{number}")
    section.extend([element("p", text) for text in remarks(row)])
    for probe in sorted(row.result.probes, key=lambda each: each.status != "failed"):
        word, (summary, _, rest) = mark(row, probe), probe.detail.partition("\n")
        line = [
            element("span", word, class_=f"badge {_tone(word)}"),
            element("b", probe.name),
            element("span", summary),
            element("small", f"{probe.seconds:g} s" if probe.seconds else ""),
        ]
        entry = element("div", *line, class_="outcome", id=f"row-{number}-{probe.name}")
        if rest:
            is_open = {"open": ""} if probe in row.new_failures else {}
            output = [element("summary", "output"), element("pre", rest)]
            entry.append(element("details", *output, **is_open))
        section.append(entry)
    return section
