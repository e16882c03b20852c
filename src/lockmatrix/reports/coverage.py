"""Render what `check` read, what it skipped and what it guessed."""

from collections import defaultdict
from typing import Any

from lockmatrix.diagnose.check import CheckReport
from lockmatrix.reports.findings import tally
from lockmatrix.reports.markup import counted
from lockmatrix.stack.wording import some

#: How many lines of each kind the text has. JSON has them all.
_MOST_LINES = 5


def coverage_json(report: CheckReport) -> dict[str, Any]:
    """The keys `read`, `skipped` and `guessed`."""
    read = [
        {"target": state.target.name, "file": state.target.output, "pins": len(state.lock.pins)}
        for state in report.locks
    ]
    guessed = []
    for state in report.states:
        for guess in state.target.guesses:
            facts = {"key": guess.key, "value": guess.value, "reason": guess.reason}
            guessed.append({"target": state.target.name, **facts})
    skipped = [{"file": each.file, "reason": each.reason} for each in report.skipped]
    for each in report.unchecked:
        skipped.append({"file": each.file, "reason": f"freshness was not checked: {each.reason}"})
    return {"read": read, "skipped": skipped, "guessed": guessed}


def render_coverage(report: CheckReport) -> list[str]:
    """A few lines on each of the three."""
    by_file = defaultdict(list)
    for state in report.locks:
        pins = counted(len(state.lock.pins), "pin")
        by_file[state.target.output].append(f"{state.target.name} ({pins})")
    read = [f"{file} as {some(views, 8)}" for file, views in by_file.items()]

    by_reason = defaultdict(list)
    for skipped in sorted(report.skipped, key=lambda each: not each.is_fault):
        by_reason[skipped.reason.splitlines()[0]].append(skipped.file)
    passed_over = [f"{some(files, 3)}: {reason}" for reason, files in by_reason.items()]

    by_guess = defaultdict(list)
    for state in report.states:
        for guess in state.target.guesses:
            if guess.key != "index":  # it matters only to findings, which name it
                by_guess[guess.key, guess.value, guess.reason].append(state.target.name)
    guessed = [
        f"{key} {value} ({reason}) for {some(names, 3)}"
        for (key, value, reason), names in by_guess.items()
    ]
    return [*_first("Read", read), *_first("Skipped", passed_over), *_first("Guessed", guessed)]


def _first(verb: str, lines: list[str]) -> list[str]:
    shown = [f"{verb} {line}" for line in lines[:_MOST_LINES]]
    if more := len(lines[_MOST_LINES:]):
        shown.append(f"{verb} {more} more, which `--format json` lists")
    return shown


def render_summary(report: CheckReport) -> str:
    """The last line: how much was found, in how much. It never calls an unread lock clean."""
    locks = len({state.target.output for state in report.states} - {None})
    loose = len([state for state in report.states if state.target.output is None])
    found = tally(report.findings)
    if not locks:
        inputs = f"{found} in" if found else "Nothing contradicts itself in"
        return f"No lock was read. {inputs} {counted(loose, 'requirement file')}."
    scope = counted(locks, "lock")
    if loose:
        scope += f" and {counted(loose, 'other requirement file')}"
    if unread := {each.file for each in report.skipped if each.is_fault}:
        lacking = f"{counted(len(unread), 'file')} could not be read"
        return f"{found or 'Nothing'} found in {scope}, but {lacking}."
    if report.unchecked:
        scope += (
            f", but the freshness of {some([e.file for e in report.unchecked])} was not checked"
        )
    return f"{found or 'No findings'} in {scope}."
