"""Render each target's explanation of a package."""

from collections.abc import Sequence
from textwrap import indent
from typing import Any

from packaging.version import Version

from lockmatrix.checks.wording import describe, place_of
from lockmatrix.diagnose.why import Explanation, fitting_all
from lockmatrix.model.project import LockedCrate
from lockmatrix.model.requirements import Demand
from lockmatrix.reports.markup import json_document, markdown_block, paragraphs


def render_why(
    name: str, explanations: Sequence[Explanation], crates: Sequence[LockedCrate], style: str
) -> str:
    """The output of `why`: each explanation, the package's crates, and what fits every target."""
    shared = fitting_all(explanations)
    if style == "json":
        targets = [_json(explanation) for explanation in explanations]
        document = {"package": name, "targets": targets, "fits_all": list(map(str, shared))}
        return json_document(document | {"crates": list(map(_crate_json, crates))})
    names = ", ".join(explanation.target for explanation in explanations)
    scope = f"{names} at once" if len(explanations) > 1 else names
    ending = f"Fits {scope}, as the dependents stand: {_listed(shared)}."
    texts = [_text(name, explanation) for explanation in explanations]
    text = paragraphs(*texts, *map(_crate_text, crates), ending)
    return markdown_block(text) if style == "markdown" else text


def _crate_text(crate: LockedCrate) -> str:
    return (
        f"crate: {crate.name} {crate.version}, at {crate.location}\n"
        f"  tracks:  {crate.tracks} {crate.release}, so the two move together"
    )


def _crate_json(crate: LockedCrate) -> dict[str, Any]:
    place = {"file": crate.location.file, "line": crate.location.line}
    return {"crate": crate.name, "version": crate.version, "release": str(crate.release), **place}


def _listed(versions: Sequence[Version]) -> str:
    """The versions one by one, or their number and range if there are many."""
    if len(versions) > 6:
        return f"{len(versions)} releases from {versions[0]} to {versions[-1]}"
    return ", ".join(map(str, versions)) or "no release"


def _text(name: str, explanation: Explanation) -> str:
    pin = explanation.pin
    lines = [
        f"{explanation.target}: {pin or f'{name}, in the runtime only'}",
        f"  chain:   {' -> '.join(explanation.chain)}",
        f"  asked:{indent(describe(explanation.demands), '  ') or '   nothing'}",
        f"  window:  {explanation.window} ({_listed(explanation.fitting)})",
    ]
    if explanation.blockers:
        blockers = "; ".join(f"{place_of(demand)} ({demand})" for demand in explanation.blockers)
        lines.append(f"  newest:  {explanation.newest}, blocked by {blockers}")
    elif explanation.load_fault:
        lines.append(f"  newest:  {explanation.newest}, which {explanation.load_fault}")
    elif pin and pin.version and explanation.newest and pin.version < explanation.newest:
        lines.append(
            f"  newest:  {explanation.newest}; nothing blocks it: `lockmatrix lock -P {name}`"
        )
    elif explanation.newest:
        lines.append(f"  newest:  {explanation.newest}")
    return "\n".join([*lines, *(f"  note:    {note}" for note in explanation.notes)])


def _json(explanation: Explanation) -> dict[str, Any]:
    return {
        "name": explanation.target,
        "version": explanation.pin.release if explanation.pin else None,
        "chain": explanation.chain,
        "demands": list(map(_demand_json, explanation.demands)),
        "window": explanation.window,
        "fitting": list(map(str, explanation.fitting)),
        "newest": str(explanation.newest) if explanation.newest else None,
        "blockers": list(map(_demand_json, explanation.blockers)),
        "load_fault": explanation.load_fault or None,
        "notes": explanation.notes,
    }


def _demand_json(demand: Demand) -> dict[str, str]:
    return {"from": place_of(demand), "kind": demand.role, "requirement": str(demand)}
