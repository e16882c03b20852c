"""Turn a resolver's refusal into the lines, and the packages' requirements, that cause it.

Resolvers name no file or line, and word a constraint as if a package had asked for it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from packaging.version import Version

from lockmatrix.audit.bounds import dependents_demands
from lockmatrix.checks.conflicts import clashing
from lockmatrix.checks.facts import Conflict
from lockmatrix.checks.inputs import provided_torch
from lockmatrix.errors import UnavailableError
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import PackageMetadata
from lockmatrix.model.project import TorchSource
from lockmatrix.model.requirements import Demand
from lockmatrix.resolvers.protocol import BuildError, ConflictError, ResolutionError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.system.minimal_subset import minimal_subset


def trace_conflict(session: Session, problem: Problem, error: ResolutionError) -> Conflict:
    """Find a smallest set of the problem's lines that fails. A failed build is raised again."""
    if not isinstance(error, ConflictError):
        raise error
    with session.progress("tracing the conflict"):
        return _Tracer(session, problem, error).conflict()


class _Tracer:
    """Resolves parts of a problem that fails, to see which lines it fails for."""

    def __init__(self, session: Session, problem: Problem, error: ResolutionError) -> None:
        self._session = session
        # uv answers these many small questions far faster than pip-tools.
        self._problem = replace(problem, target=replace(problem.target, resolver="uv"))
        self._overrides = tuple(d for d in problem.demands if d.role == "override")
        lines = [demand for demand in problem.demands if demand.role != "override"]
        mentioned = [demand for demand in lines if demand.name in error.words]
        suspects = next(filter(self._fails, [mentioned, lines]), [])
        self.lines = minimal_subset(suspects, self._fails) if suspects else mentioned
        self._error = self._failure(self.lines) or error

    def conflict(self) -> Conflict:
        """The lines at fault, with the overrides and packages' requirements involved."""
        package, clash = next(self._clashes(), (None, []))
        overrides = [demand for demand in self._overrides if demand.name in self._error.words]
        demands = dict.fromkeys([*self.lines, *overrides, *clash])
        message = "\n".join([str(self._error), *self._quarantines()])
        return Conflict(tuple(self.lines), tuple(demands), package, message)

    def _quarantines(self) -> Iterator[str]:
        """A quarantined project has no files, which is all that a resolver says of it."""
        catalog = self._session.catalog(self._problem.target, self._problem.options)
        for name in dict.fromkeys(re.findall(r"no\s+versions?\s+of\s+([\w.-]+)", str(self._error))):
            with suppress(UnavailableError):
                status = catalog.status_of(Pin(name, None))
                if status and status.word == "quarantined":
                    yield f"The index marks `{name}` as quarantined: it may be malware."

    def _problem_with(self, lines: list[Demand]) -> Problem:
        """The problem cut down to these lines and the overrides."""
        return replace(self._problem, demands=(*lines, *self._overrides))

    def _failure(self, lines: list[Demand]) -> ResolutionError | None:
        """The conflict that these lines alone run into, if any."""
        try:
            self._session.resolve(self._problem_with(lines))
        except ConflictError as error:
            return error
        except BuildError:
            return None  # these lines get further than the conflict
        return None

    def _fails(self, lines: list[Demand]) -> bool:
        return self._failure(lines) is not None

    def _near_misses(self) -> Iterator[Lock]:
        """What resolves when one of the lines is set aside."""
        problems = []
        for set_aside in self.lines:
            others = [line for line in self.lines if line is not set_aside]
            problems.append(self._problem_with(others))
        if self._problem.target.torch.provided and "torch" in self._error.words:
            floating = replace(self._problem.target, torch=TorchSource())
            problems.append(replace(self._problem_with(self.lines), target=floating))
        for problem in problems:
            with suppress(ResolutionError):
                yield self._session.resolve(problem)

    def _clashes(self) -> Iterator[tuple[str, list[Demand]]]:
        """Packages in the resolver's message, each with demands that leave it no version."""
        target = self._problem.target
        catalog = self._session.catalog(target, self._problem.options)
        demands = defaultdict(list)
        for demand in (*self.lines, *self._problem.demands, *provided_torch(target)):
            if demand.name in self._error.words:
                demands[demand.name].append(demand)
        # One release of each dependent: two would clash with each other, and mean nothing.
        first_seen: dict[tuple[str, str], Version] = {}
        for lock in self._near_misses():
            for name in sorted(self._error.words & lock.by_name.keys()):
                for need in dependents_demands(catalog, lock, name):
                    assert isinstance(need.origin, PackageMetadata)
                    parent, version = need.origin.package, need.origin.version
                    on_parent = [line for line in self.lines if line.name == parent]
                    is_possible = parent in self._error.words and lock.satisfies(*on_parent)
                    if is_possible and first_seen.setdefault((parent, name), version) == version:
                        demands[name].append(need)
        for name, group in demands.items():
            if clash := clashing(list(dict.fromkeys(group))):
                yield name, clash
