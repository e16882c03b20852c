"""The report of `fix`: what was wrong, what cures it, and how to keep it cured."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from textwrap import indent
from typing import Any

from lockmatrix.checks.wording import place_of
from lockmatrix.formats.lock_format import format_of
from lockmatrix.locking.changes import Change
from lockmatrix.model.locks import Pin
from lockmatrix.model.state import over_base
from lockmatrix.reports.changes import change_json, changes_table
from lockmatrix.reports.culprits import doubts_json, doubts_text
from lockmatrix.reports.findings import finding_json, render_findings
from lockmatrix.reports.markup import block, bullets, counted, json_document, paragraphs, prose
from lockmatrix.reports.results import evidence_text, result_json
from lockmatrix.reports.upgrades import config_text
from lockmatrix.stack.causes import without_paths
from lockmatrix.stack.wording import some
from lockmatrix.upgrade.fix import Fix, Unsolved
from lockmatrix.upgrade.nearest import Cure

_LONGEST_ERROR = 200


def render_fix(found: Fix, style: str, command: tuple[str, Sequence[str]] | None = None) -> str:
    """The output of `fix`. `command` is the name and the words of one that was given after `--`."""
    rules = _rules(found)
    entry = ""
    if command and found.cures:
        entry = config_text(found.project, {"commands": {command[0]: list(command[1])}})
    if style == "json":
        return json_document(fix_json(found, rules, entry))
    is_mended = found.plan is not None and not found.unsolved
    parts = [prose(style, _summary(found))]
    if found.unsolved:
        parts.append(unsolved_text(found.unsolved, style))
        parts.append(prose(style, "These moves cure what failed before it:" if found.cures else ""))
    parts.append(changes_table(_changes(found), style))
    parts += [bullets(style, _obstacles(found)), render_findings(found.findings, style)]
    if rules and is_mended:
        lead = f"To make this permanent, add to {found.project.config_file}:"
        parts += [prose(style, lead), block(style, rules, "toml")]
    if entry and is_mended:
        lead = "`refresh` keeps a fix for as long as a probe shows the fault. For this one, add:"
        parts += [prose(style, lead), block(style, entry, "toml")]
    if not found.unsolved:
        lead = "With those versions:" if found.results and not is_mended else ""
        parts += [
            prose(style, lead),
            evidence_text(found.results, style),
            doubts_text(found.known, (), style),
        ]
    return paragraphs(*parts)


def _summary(found: Fix) -> str:
    after = f", after {counted(found.runs, 'search run')}" if found.runs else ""
    if found.unsolved:
        return f"No lock was written{after}: {why_unsolved(found.unsolved)}"
    if found.plan is None:
        return f"No lock was written{after}: these versions pass, and `fix` may not take them."
    if found.plan.is_blocked:
        return "No lock was written: see the findings."
    if any(result.unavailable for result in found.results):
        return "No lock was written: the proof is incomplete."
    if not found.plan.texts and "incomplete" in found.statuses:
        return "Nothing that ran has failed, but not everything could be shown."
    if not found.plan.texts:
        return "Nothing fails, so there is nothing to fix."
    moved = counted(len({change.package for change in found.plan.changes}), "package")
    verb = "Changed" if found.was_written else "Would change"
    summary = f"{verb} {moved} in {counted(len(found.plan.texts), 'lock')}{after}."
    return summary + (
        "" if found.is_newest else " The budget ran out: newer releases may pass too."
    )


def unsolved_text(unsolved: Unsolved, style: str) -> str:
    """The failure's own words, and how it fails once all is cured that could be."""
    detail = unsolved.clues.result.detail
    quoted = block(style, detail if style == "markdown" else indent(detail, "| "))
    return paragraphs(quoted, prose(style, _further(unsolved)))


def why_unsolved(unsolved: Unsolved) -> str:
    """What fails, and why it is left so."""
    clues = unsolved.clues
    failure = f"{clues.result.name} fails on {clues.target}"
    return {
        "machine": f"{failure} for want of {unsolved.lack}, which no version supplies.",
        "project": f"{failure} in the project's own code, at {clues.raised_in}.",
        "finding": f"{failure}, and no version can cure that.",
        "flaky": f"{failure} in some runs only, so a search would prove nothing.",
        "copy": f"{failure}, and not in a copy of the environment, where a cure is proved.",
        "budget": f"{failure}, and the budget ran out. Raise it with --budget.",
        "no version": f"{failure}, and no version that was tried helps.",
    }[unsolved.reason]


def _further(unsolved: Unsolved) -> str:
    if unsolved.further is None:
        return ""
    moves = [f"{name} {new}" for (_, name), new in unsolved.further.candidate.moves.items()]
    error = without_paths(unsolved.further.clues.error)[:_LONGEST_ERROR]
    return f"With {some(moves)} it fails in another way: {error}"


def _changes(found: Fix) -> list[Change]:
    if found.plan:
        return with_reasons(found.plan.changes, found.cures)
    return with_reasons(found.candidate.changes if found.candidate else [], found.cures)


def with_reasons(changes: Sequence[Change], cures: Sequence[Cure]) -> list[Change]:
    """The changes, in which those that are cures have what they cure as their reason."""
    reasons = {(cure.package, cure.new): sentence_for(cure) for cure in cures}
    return [
        replace(each, reason=reasons.get((each.package, each.new.version), each.reason))
        if each.new and each.new.version
        else each
        for each in changes
    ]


def sentence_for(cure: Cure) -> str:
    """Who needs what, and the first release that lacks it."""
    clues, missing, needer = cure.clues, cure.clues.missing, _needer_of(cure)
    who = f"{needer.name} {needer.release}" if isinstance(needer, Pin) else needer
    if who is None or who.startswith("<"):
        who = f"`{clues.result.name}`"
    release = f"{cure.package} {cure.first_failing or cure.old}"
    if clues.result.facts.get("findings") and clues.error.startswith("`"):
        return clues.error.partition("  [")[0].replace("`", "").replace("==", " ")
    if missing and clues.supplier == cure.package:
        verb = "uses" if clues.error.startswith("AttributeError") else "imports"
        lacks = "removed" if cure.first_failing else "lacks"
        lacker = release if cure.old or cure.first_failing else ""
        return f"{who} {verb} {missing}, which " + (f"{lacker} {lacks}" if lacker else "is absent")
    if missing and clues.supplier and cure.package in clues.suspects:
        verb = "is the first to need" if cure.first_failing else "needs"
        return f"{release} {verb} {missing}, which {clues.supplier} lacks"
    verb = "is the first to break" if cure.first_failing else "breaks"
    return f"{release} {verb} {who}: {without_paths(clues.error)[:_LONGEST_ERROR]}"


def _needer_of(cure: Cure) -> Pin | str | None:
    """The code that calls on the package which moves. None if that package is the caller."""
    if cure.clues.supplier not in (None, cure.package):
        return None
    others = (f for f in cure.clues.frames if not (isinstance(f, Pin) and f.name == cure.package))
    return next(others, None)


def requirement_for(cure: Cure) -> str:
    """The bound that keeps a cure."""
    if cure.old and cure.new > cure.old:
        return f"{cure.package}>={cure.new.public}"
    if cure.first_failing:
        return f"{cure.package}<{cure.first_failing.public}"
    return f"{cure.package}<={cure.new.public}"


def _rules(found: Fix) -> str:
    """The TOML of a rule for each cure. One holds only while the package that needs it stays."""
    if found.candidate is None:
        return ""
    rules: dict[str, dict[str, Any]] = {}
    for cure in found.cures:
        rule: dict[str, Any] = {"require": requirement_for(cure)}
        needer, state = _needer_of(cure), found.candidate.states[cure.target]
        while state.base and cure.package not in state.lock.by_name:  # which an overlay takes
            state = state.base
        if isinstance(needer, Pin) and (version := over_base(state).lock.version_of(needer.name)):
            rule = {"when": f"{needer.name}=={version.public}", **rule}
        rule = rules.setdefault(str(rule), rule | {"reason": sentence_for(cure), "targets": []})
        rule["targets"] = list(dict.fromkeys([*rule["targets"], state.target.name]))
        if cure.package in found.project.same_version:
            rule["targets"] = [target.name for target in found.project.targets]
    for rule in rules.values():
        if len(rule["targets"]) == len(found.project.targets):
            del rule["targets"]
    return config_text(found.project, {"rules": list(rules.values())}) if rules else ""


def _obstacles(found: Fix) -> Iterator[str]:
    """For a cure that cannot be written, each line to change."""
    if found.plan or found.candidate is None:
        return
    new = {each.package: each.new.release for each in found.candidate.changes if each.new}
    for demand in found.in_the_way:
        proved = f"{demand.name}=={new.get(demand.name)}"
        yield f"{place_of(demand)} asks for `{demand}`; change it to allow `{proved}`"
    for name in found.left_out:
        yield f"the lock of `{name}` has to move too; add `-t {name}`"
    for cure in found.cures:
        target, name = found.candidate.states[cure.target].target, cure.package
        if cure.old is None:
            file = next(iter(target.inputs), target.output)
            yield f"nothing asks for {name}; add `{requirement_for(cure)}` to {file}"
        elif target.is_read_only:
            release, file = f"{name}=={cure.new}", target.output or target.name
            if found.project.config_file or not format_of(target).is_writable:
                yield f"another tool writes {file}; {format_of(target).how_to_take(release)}"
            else:
                yield f"with no configuration, `fix` does not write {file}; pin `{release}`"


def fix_json(found: Fix, rules: str = "", entry: str = "") -> dict[str, Any]:
    """The report as a JSON object, with the TOML of its rules and its command."""
    unsolved = None
    if found.unsolved:
        clues = found.unsolved.clues
        unsolved = {"target": clues.target, "probe": clues.result.name}
        unsolved |= {"reason": found.unsolved.reason, "detail": clues.result.detail}
    is_mended = found.plan is not None and not found.unsolved
    return {
        "written": found.was_written,
        "summary": _summary(found),
        "files": list(found.plan.texts) if found.plan and is_mended else [],
        "changes": list(map(change_json, _changes(found))) if is_mended else [],
        "cures": list(map(_cure_json, found.cures)),
        "rules": rules or None,
        "commands": entry or None,
        "in_the_way": list(_obstacles(found)),
        "unsolved": unsolved,
        "known": doubts_json(found.known, ())["known"],
        "search_runs": found.runs,
        "findings": list(map(finding_json, found.findings)),
        "targets": list(map(result_json, found.results)),
    }


def _cure_json(cure: Cure) -> dict[str, Any]:
    return {
        "target": cure.target,
        "package": cure.package,
        "version": str(cure.new),
        "first_failing": cure.first_failing and str(cure.first_failing),
        "probe": cure.clues.result.name,
        "reason": sentence_for(cure),
        "requirement": requirement_for(cure),
    }
