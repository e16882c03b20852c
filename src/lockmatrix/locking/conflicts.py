"""Turn a resolver's refusal into the lines, and the packages' requirements, that cause it.

Resolvers name no file or line, and word a constraint as if a package had asked for it.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from textwrap import indent

from lockmatrix.checks.inputs import conflict_finding, provided_torch
from lockmatrix.checks.wording import clashing, describe
from lockmatrix.locking.bounds import dependents_demands
from lockmatrix.locking.minimal_subset import minimal_subset
from lockmatrix.locking.one_target import satisfies
from lockmatrix.model.findings import Finding
from lockmatrix.model.locks import Lock
from lockmatrix.model.project import TorchSource
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.protocol import ConflictError
from lockmatrix.resolvers.session import Problem, Session


class Conflict:
    """A smallest set of a problem's lines that cannot hold together."""

    def __init__(self, session: Session, problem: Problem, error: ConflictError) -> None:
        self._session = session
        # uv answers these many small questions far faster than pip-tools.
        self._problem = replace(problem, target=replace(problem.target, resolver="uv"))
        self._overrides = tuple(d for d in problem.demands if d.role == "override")
        lines = [demand for demand in problem.demands if demand.role != "override"]
        mentioned = [demand for demand in lines if demand.name in error.words]
        suspects = next((each for each in (mentioned, lines) if self._failure(each)), None)
        self.lines = minimal_subset(suspects, self._fails) if suspects else mentioned
        self._error = self._failure(self.lines) or error
        #: The package that is left with no version, and the demands on it; if one stands out.
        nothing: tuple[str | None, list[Demand]] = None, []
        self.subject, self.clash = next(self._clashes(), nothing)

    def finding(self, state: TargetState) -> Finding:
        if self.subject:
            return conflict_finding(state, self.subject, self.demands)
        account = indent(str(self._error), "    ")
        return state.finding(
            "conflict",
            f"target `{state.target.name}` does not resolve{describe(self.demands)}"
            f"\n  the resolver's account:\n{account}",
            hint="check the spelling and versions above, or leave the package out on this target",
            package=self.lines[0].name if self.lines else None,
            location=next((demand.origin for demand in self.lines if demand.origin.line), None),
        )

    @property
    def demands(self) -> list[Demand]:
        overrides = [demand for demand in self._overrides if demand.name in self._error.words]
        return list(dict.fromkeys([*self.lines, *overrides, *self.clash]))

    def _of(self, lines: list[Demand]) -> Problem:
        return replace(self._problem, demands=(*lines, *self._overrides))

    def _failure(self, lines: list[Demand]) -> ConflictError | None:
        try:
            self._session.resolve(self._of(lines))
        except ConflictError as error:
            return error
        return None

    def _fails(self, lines: list[Demand]) -> bool:
        return self._failure(lines) is not None

    def _near_misses(self) -> Iterator[Lock]:
        """What resolves when one of the lines is set aside."""
        problems = [self._of([d for d in self.lines if d is not line]) for line in self.lines]
        if self._problem.target.torch.provided and "torch" in self._error.words:
            floating = replace(self._problem.target, torch=TorchSource())
            problems.append(replace(self._of(self.lines), target=floating))
        for problem in problems:
            with suppress(ConflictError):
                yield self._session.resolve(problem)

    def _clashes(self) -> Iterator[tuple[str, list[Demand]]]:
        target = self._problem.target
        catalog = self._session.catalog(target, self._problem.options)
        demands = defaultdict(list)
        for demand in (*self.lines, *self._problem.demands, *provided_torch(target)):
            if demand.name in self._error.words:
                demands[demand.name].append(demand)
        # One release of each dependent: two would clash with each other, and mean nothing.
        speakers: dict[tuple[str, str], str] = {}
        for lock in self._near_misses():
            for name in sorted(self._error.words & lock.by_name.keys()):
                for need in dependents_demands(catalog, lock, name):
                    parent, version = need.origin.file.split()
                    is_possible = parent in self._error.words and satisfies(
                        lock, *(d for d in self.lines if d.name == parent)
                    )
                    if is_possible and speakers.setdefault((parent, name), version) == version:
                        demands[name].append(need)
        for name, group in demands.items():
            if clash := clashing(list(dict.fromkeys(group))):
                yield name, clash
