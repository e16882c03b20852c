"""The compatibility matrix as JUnit XML: a suite per target and a case per probe."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, indent

from lockmatrix.ci.merge import Report, Row
from lockmatrix.model.results import ProbeResult
from lockmatrix.reports.compatibility import remarks
from lockmatrix.reports.elements import element, serialize

_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(report: Report) -> str:
    """The XML document, with the counts of cases on each suite and on the root."""
    root = element("testsuites", *map(_suite, report.rows), name="lockmatrix")
    for node in (root, *root):
        node.attrib |= {key: str(len(node.findall(f".//{tag}"))) for key, tag in _COUNTED.items()}
    indent(root)
    return serialize(root, "xml", '<?xml version="1.0" encoding="utf-8"?>')


def _suite(row: Row) -> Element:
    result = row.result
    facts = {
        "standing": row.standing,
        "family": row.family,
        "evidence": result.evidence,
        "platform": result.platform,
        "device": result.device,
        **{f"version.{name}": version for name, version in result.versions.items()},
    }
    listed = (element("property", name=name, value=value) for name, value in facts.items() if value)
    return element("testsuite", element("properties", *listed), *_cases(row), name=row.result.title)


def _cases(row: Row) -> Iterator[Element]:
    """A case for each probe. A row that is not current gets an error and its failures alone."""
    is_current = row.standing == "current"
    # A target with no case would count as green.
    if not (is_current and row.result.probes_that_ran):
        reason = "; ".join(remarks(row)) or "nothing ran"
        outcome = element("skipped" if is_current else "error", message=reason)
        yield element("testcase", outcome, classname=row.result.title, name="result")
    for probe in row.result.probes if is_current else row.failures:
        names = {"classname": row.result.title, "name": probe.name}
        yield element("testcase", _outcome(row, probe), **names, time=probe.seconds)


def _outcome(row: Row, probe: ProbeResult) -> Element:
    """What goes inside a probe's case. A known failure counts as skipped."""
    summary = probe.summary
    if probe.status == "passed":
        return element("system-out", probe.detail)
    if probe in row.new_failures:
        return element("failure", probe.detail, message=summary)
    if probe.status == "failed":
        summary = f"known failure: {summary}"
    return element("skipped", probe.detail, message=summary)
