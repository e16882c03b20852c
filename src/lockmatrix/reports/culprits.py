"""Render what a search found: culprits, known failures and flaky probes."""

from collections.abc import Sequence
from textwrap import indent
from typing import Any

from lockmatrix.locking.changes import Change
from lockmatrix.model.hints import FIX
from lockmatrix.model.results import ProbeResult
from lockmatrix.reports.changes import change_json
from lockmatrix.reports.markup import (
    block,
    bullets,
    counted,
    json_document,
    paragraphs,
    prose,
    section,
)
from lockmatrix.reports.results import evidence_text, result_json
from lockmatrix.reports.risks import tags_section
from lockmatrix.upgrade.bisect import Bisection
from lockmatrix.upgrade.culprits import Culprit
from lockmatrix.verify.curable import is_curable

_MOST_DETAIL = 1500


def culprit_json(culprit: Culprit) -> dict[str, Any]:
    """One culprit as a JSON object."""
    return {
        "target": culprit.fault.target,
        "probe": culprit.fault.name,
        "detail": culprit.fault.cause.detail,
        "changes": list(map(change_json, culprit.changes)),
        "along": list(map(change_json, culprit.along)),
        "certain": culprit.is_certain,
    }


def culprit_text(culprit: Culprit, style: str) -> str:
    """A sentence that says which changes break what, then the start of the failure's output."""
    fault = culprit.fault
    moves, what = _moves(culprit.changes), f"{fault.name} on {fault.target}"
    if fault.is_reported:
        what += ", as `bisect` found on another machine"
    if not culprit.changes:
        claim = "No upgrade is to blame: it fails with the least that the inputs ask for."
    elif not culprit.is_certain:
        why = "The budget ran out" if fault.shows_in or fault.is_reported else "It did not recur"
        claim = f"{why}. Still suspected of breaking {what}: {moves}."
    elif len(culprit.changes) > 1:
        claim = f"{moves} together break {what}."
    else:
        claim = f"{moves} breaks {what}."
    if culprit.along:
        claim += f" That comes with {_moves(culprit.along)}."
    detail = fault.cause.detail[:_MOST_DETAIL]
    # The bars keep a CI runner from reading what packages print as its own commands.
    output = detail if style == "markdown" else indent(detail, "| ")
    return paragraphs(prose(style, claim), block(style, output))


def _moves(changes: Sequence[Change]) -> str:
    """The changes as a phrase: `a 1 -> 2, b 3 -> 4 and c (added)`."""
    moves = []
    for change in changes:
        if change.old and change.new:
            moves.append(f"{change.package} {change.old.release} -> {change.new.release}")
        else:
            moves.append(f"{change.package} ({change.kind})")
    if len(moves) > 1:
        return f"{', '.join(moves[:-1])} and {moves[-1]}"
    return "".join(moves)


def doubts_json(
    known: Sequence[tuple[str, ProbeResult]], flaky: Sequence[tuple[str, str]]
) -> dict[str, Any]:
    """The JSON keys for failures that no change is blamed for: known ones and flaky ones."""
    return {
        "known": [
            {"target": target, "probe": probe.name, "detail": probe.detail}
            for target, probe in known
        ],
        "flaky": [{"target": target, "probe": probe} for target, probe in flaky],
    }


def doubts_text(
    known: Sequence[tuple[str, ProbeResult]], flaky: Sequence[tuple[str, str]], style: str
) -> str:
    """A section for known failures and one for flaky probes, each left out if empty."""
    summaries = []
    for target, probe in known:
        summaries.append(f"{probe.name} on {target}: {probe.summary}")
    hint = f"hint: {FIX}" if any(is_curable(probe) for _, probe in known) else ""
    listed = paragraphs(bullets(style, summaries), prose(style, hint))
    retried = (f"{probe} on {target}" for target, probe in flaky)
    return paragraphs(
        section(style, "Known failures, which the old locks have too", listed),
        section(
            style, "Flaky probes, which both failed and passed on one lock", bullets(style, retried)
        ),
    )


def render_bisection(found: Bisection, style: str) -> str:
    """The output of `bisect`."""
    if style == "json":
        return json_document(
            {
                "culprits": list(map(culprit_json, found.culprits)),
                **doubts_json(found.known, found.flaky),
                "changed_tags": list(map(str, found.changed_tags)),
                "unexplained": found.unexplained,
                "complete": found.is_complete,
                "search_runs": found.runs,
                "targets": list(map(result_json, found.results)),
            }
        )
    if not found.results:
        return "No pin has changed."
    ending = [f"The search took {counted(found.runs, 'probe run')}."] if found.culprits else []
    if not found.is_complete:
        ending.append("There may be more to find: raise --budget.")
    if found.unexplained:
        ending.append(f"No changed pin is to blame for {', '.join(found.unexplained)}.")
    return paragraphs(
        *(culprit_text(culprit, style) for culprit in found.culprits),
        doubts_text(found.known, found.flaky, style),
        tags_section(found.changed_tags, style),
        evidence_text(found.results, style),
        " ".join(ending) or "No probe that ran fails newly.",
    )
