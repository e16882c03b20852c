"""Keep a guess from causing an error. An error stays one if it holds under every alternative."""

import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from lockmatrix.adopt.scan import nearest
from lockmatrix.audit.runner import audit
from lockmatrix.audit.table import Need
from lockmatrix.errors import LockmatrixError
from lockmatrix.formats.state import read_state
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import versions_of
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Guess, Project, Target
from lockmatrix.model.state import TargetState, locks_of
from lockmatrix.system.files import Files

Check = Callable[[TargetState], Iterable[Finding]]

#: These compare targets, so checking one target again says nothing about them.
_ACROSS_TARGETS = ("version-skew", "crate-skew")


def soften_offline(
    findings: Iterable[Finding], project: Project, files: Files, states: Sequence[TargetState]
) -> list[Finding]:
    """The offline checks' findings on an inferred project, with no error that rests on a guess."""
    findings = list(_soften_skew(findings, project, states))
    for state in states:
        findings = soften(
            findings, files, state, lambda other: audit(project, [other], Need.FILES).made
        )
    return findings


def soften(
    findings: Iterable[Finding], files: Files, state: TargetState, check: Check
) -> list[Finding]:
    """The findings, with a warning for each error on the target that rests on a guess."""
    findings = list(findings)
    for guess in state.target.guesses:
        for alternative in guess.alternatives:
            errors = [each for each in findings if _is_own_error(each, state)]
            if not errors:
                return findings
            try:
                again = check(read_state(files, _assuming(state.target, guess.key, alternative)))
                remaining = {
                    (each.code, each.package) for each in again if each.severity == "error"
                }
            except LockmatrixError:
                continue  # it cannot be the lock's true setting
            unsure = [each for each in errors if (each.code, each.package) not in remaining]
            findings = [_as_warning(each, guess) if each in unsure else each for each in findings]
    return findings


def soften_for_index(findings: Iterable[Finding], state: TargetState) -> Iterator[Finding]:
    """The findings of the online checks, as warnings if the lock may be from another index."""
    guess = next((each for each in state.target.guesses if each.key == "index"), None)
    for finding in findings:
        yield _as_warning(finding, guess) if guess and _is_own_error(finding, state) else finding


def _soften_skew(
    findings: Iterable[Finding], project: Project, states: Sequence[TargetState]
) -> Iterator[Finding]:
    """The findings, with a warning for skew between locks that may never be shipped together."""
    folders = {}
    for state in states:
        file = nearest(project.root, state.target.output or "", "pyproject.toml", "setup.py")
        folders[state.target.name] = posixpath.dirname(file or "")
    guess = Guess("same-version", "xgrammar", "the locks belong to different projects")
    for finding in findings:
        if finding.code == "version-skew":
            versions = versions_of(finding.package or "", locks_of(states))
            folder = folders[finding.targets[0]]
            if len({version for name, version in versions.items() if folders[name] == folder}) == 1:
                finding = _as_warning(finding, guess)
        yield finding


def _as_warning(finding: Finding, guess: Guess) -> Finding:
    """The finding as a warning, which names the guess that it rests on."""
    doubt = f"this rests on a guess: {guess.key} {guess.value} ({guess.reason})"
    return replace(finding, severity="warning", message=f"{finding.message}\n  {doubt}")


def _is_own_error(finding: Finding, state: TargetState) -> bool:
    is_own = finding.targets == (state.target.name,) and finding.code not in _ACROSS_TARGETS
    return is_own and finding.severity == "error"


def _assuming(target: Target, key: str, value: str) -> Target:
    """The target with another value for a guessed key."""
    platform = target.platform
    if key == "accelerator":
        return replace(target, accelerator=value)
    if key == "python":
        return replace(target, platform=Platform.parse(platform.name, value))
    if key == "platform":
        return replace(target, platform=Platform.parse(value, platform.python))
    return replace(target, inputs=(), constraints=(), overrides=(), runtime=())
