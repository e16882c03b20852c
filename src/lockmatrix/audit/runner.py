"""Run the checks whose facts a verb asks for, and leave out what the project accepts."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from lockmatrix.audit.table import Need, checks_at
from lockmatrix.checks.facts import Facts, Release
from lockmatrix.formats.cargo import read_crates
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Freshness
from lockmatrix.model.project import Project
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.system.files import Files

if TYPE_CHECKING:
    from lockmatrix.resolvers.session import Session

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Audit:
    """What the checks found on some targets."""

    project: Project
    #: Those that were audited, with what their wheels hold if those were read.
    targets: Mapping[str, Facts] = field(default_factory=dict)
    #: As the checks made them.
    made: Sequence[Finding] = ()

    @cached_property
    def findings(self) -> list[Finding]:
        """Those that are not accepted: each once, with all its targets, the gravest first."""
        accepts = self.project.accepts
        merged: dict[Finding, tuple[str, ...]] = {}
        for finding in self.made:
            at_fault = tuple(name for name in finding.targets if not accepts(finding, name))
            if finding.targets:
                concerned = {*at_fault, *finding.compared_with}
                is_shown = bool(at_fault) and not concerned.isdisjoint(self.targets)
            else:
                is_shown = not accepts(finding, None)
            if is_shown:
                key = replace(finding, targets=())
                merged[key] = tuple(dict.fromkeys((*merged.get(key, ()), *at_fault)))
        shown = [replace(finding, targets=targets) for finding, targets in merged.items()]
        return sorted(shown, key=lambda each: ("error", "warning", "note").index(each.severity))

    @property
    def errors(self) -> list[Finding]:
        """The findings that are errors."""
        return [finding for finding in self.findings if finding.severity == "error"]


def audit(
    project: Project,
    chosen: Sequence[TargetState],
    depth: Need,
    session: "Session | None" = None,
    *,
    beside: Sequence[TargetState] = (),
    releases: Mapping[str, Mapping[str, Release]] | None = None,
    judged: Collection[str] | None = None,
) -> Audit:
    """Audit targets. Any depth beyond the files, or an environment, takes a session.

    They are compared with the other targets in `beside`. If `releases` are given, by target and
    package, no other pin is looked up. If `judged` is given, no other package's native code is.
    """
    states = {state.target.name: state for state in (*beside, *chosen)}
    known = [Facts(**vars(state), project=project, judged=judged) for state in chosen]
    made: list[Finding] = []
    if Need.ALL_LOCKS in depth and known:
        whole = replace(known[0], states=list(states.values()), crates=read_crates(project))
        made += _run(whole, Need.ALL_LOCKS)
    if Need.TEXT in depth and Need.DRAFT not in depth:
        known = [replace(facts, freshness=freshness_of(project, facts)) for facts in known]
    for facts in known:
        if facts.freshness and facts.freshness.status == "unknown":
            file, reason = facts.target.output, facts.freshness.reason
            _log.warning("the freshness of %s was not checked: %s", file, reason)
    if depth & Need.INDEX:
        from lockmatrix.audit.gathering import from_indexes  # an offline `check` starts fast

        assert session is not None
        known = from_indexes(session, known, depth, releases)
    targets = {}
    for facts in known:
        made += _run(facts, depth & ~Need.ALL_LOCKS & ~Need.WHEELS)
        if depth & Need.WHEELS:
            from lockmatrix.audit.wheel_code import from_environment, from_wheels

            if session is None:
                facts = from_environment(facts)
            else:
                facts = from_wheels(session, over_base(facts), depth)
            made += _run(facts, depth & Need.WHEELS)
        targets[facts.target.name] = facts
    return Audit(project, targets, made)


def freshness_of(project: Project, state: TargetState) -> Freshness | None:
    """What uv says of a view's file. None for any other lock, or a text that is not on disk."""
    file, text = state.target.output or "", state.lock.whole_text
    if text is None:
        return None
    if (file, text) not in project.freshness and Files(project.root).text(file) == text:
        from lockmatrix.resolvers.uv_check import ask_uv  # other projects need not load it

        project.freshness[file, text] = ask_uv(project.root, file, text)
    return project.freshness.get((file, text))


def _run(facts: Facts, depth: Need) -> Iterator[Finding]:
    for check in checks_at(depth):
        yield from check(facts)
