"""The report of `fix --python`: the cause, and the one command that cures it."""

from collections.abc import Iterator
from itertools import chain

from lockmatrix.checks.inputs import declared_demands
from lockmatrix.checks.wording import place_of
from lockmatrix.installed.diagnosis import Diagnosis
from lockmatrix.model.vendors import TORCH_FAMILY
from lockmatrix.reports.changes import change_json, changes_table
from lockmatrix.reports.fixes import fix_json, unsolved_text, why_unsolved, with_reasons
from lockmatrix.reports.markup import block, bullets, counted, json_document, paragraphs, prose
from lockmatrix.reports.results import evidence_text
from lockmatrix.stack.wording import some
from lockmatrix.upgrade.installed_fix import Prescription


def render_prescription(found: Prescription, diagnosis: Diagnosis, cause: str, style: str) -> str:
    """The output of `fix --python`. The command comes last, on a line of its own."""
    fix, changes = found.fix, with_reasons(found.changes, found.fix.cures)
    notes = list(_notes(found, diagnosis))
    if style == "json":
        own = {"summary": _summary(found), "changes": list(map(change_json, changes))}
        return json_document(
            fix_json(fix) | own | {"command": found.command or None, "in_the_way": notes}
        )
    parts = [block(style, cause) if style == "markdown" else cause]
    if fix.unsolved:
        parts += [prose(style, _summary(found)), unsolved_text(fix.unsolved, style)]
    parts += [changes_table(changes, style), bullets(style, notes)]
    if fix.unsolved:
        left = [f"{each.name}: {each.summary}" for each in fix.results[-1].failures]
        if found.command:
            parts += [prose(style, "With those changes, a copy still fails:"), bullets(style, left)]
            parts.append(prose(style, "This cures the rest:"))
    else:
        parts += [evidence_text(fix.results, style), prose(style, _summary(found))]
    return paragraphs(*parts, found.command and block(style, found.command, "sh"))


def _summary(found: Prescription) -> str:
    fix = found.fix
    after = f", after {counted(fix.runs, 'search run')}" if fix.runs else ""
    if fix.unsolved:
        return f"No whole cure was found{after}: {why_unsolved(fix.unsolved)}"
    is_whole = all(result.status != "incomplete" for result in fix.results)
    if found.known:
        names = some([f"`{probe.name}`" for probe in found.known])
        rest = f"{names}, which was not asked for, fails as before"
        return f"On a copy this cures what was asked for; {rest}:" if found.command else f"{rest}."
    if not found.command:
        partly = "Nothing that ran has failed, but not everything could be shown."
        return "Nothing fails, so there is nothing to fix." if is_whole else partly
    outcome = "passes" if is_whole else "no longer fails, though not everything could be shown,"
    return f"A copy of the environment {outcome} with this{after}. Yours was not changed:"


def _notes(found: Prescription, diagnosis: Diagnosis) -> Iterator[str]:
    """What was not tried, and what would undo the cure."""
    state, failures = diagnosis.of_project, [found.fix.unsolved, *found.fix.cures]
    suspects = [name for each in failures if each for name in each.clues.suspects]
    for name in dict.fromkeys([*suspects, *["torch"] * (not TORCH_FAMILY.isdisjoint(suspects))]):
        if name in found.fixed:
            yield f"no other release of `{name}` was tried: {found.fixed[name]}"
    new = {change.package: change.new for change in found.changes if change.new}
    demands = declared_demands(diagnosis.verifier.project, state).values() if state else ()
    for demand in chain.from_iterable(demands):
        if demand.name in new and not demand.unlabelled.allows(new[demand.name].version):
            yield f"{place_of(demand)} asks for `{demand}`; change it to allow `{new[demand.name]}`"
    locked = state.lock.by_name if state else {}
    if state and (names := [n for n in new if n in locked and not new[n].same_release(locked[n])]):
        yield f"{state.target.output} pins {some(names)} otherwise, so a sync would undo this"
    installed = diagnosis.state.lock.installed
    if names := [
        name for name in new if name in installed and installed[name].installer == "conda"
    ]:
        yield f"conda installed {some(names)}, and may put its own back when it next runs"
