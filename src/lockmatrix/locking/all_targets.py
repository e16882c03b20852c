"""Resolve all the chosen targets under one steering, layered ones after their bases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter

from lockmatrix.checks.agreement import locks_of
from lockmatrix.errors import InputError
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.formats.pip_lock import render_pip_lock
from lockmatrix.formats.state import read_states
from lockmatrix.locking import up_to_date
from lockmatrix.locking.one_target import TargetSolver, UnsolvableError, satisfies
from lockmatrix.locking.options import LockOptions
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import InputLine, Location
from lockmatrix.model.project import Project
from lockmatrix.model.requirements import Demand, from_runtime
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.protocol import ResolutionError
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.system.files import Files
from lockmatrix.system.threads import in_parallel


@dataclass(frozen=True)
class Steering:
    """What is added to the targets' own inputs, to bring their locks together."""

    #: On every target.
    constraints: tuple[Demand, ...] = ()
    #: By target.
    preferred: Mapping[str, tuple[Pin, ...]] = field(default_factory=dict)
    #: Packages whose pins are set aside.
    released: frozenset[str] = frozenset()

    def adding(self, constraint: Demand) -> "Steering":
        """A copy with one more constraint on every target."""
        return replace(self, constraints=(*self.constraints, constraint))

    def preferring(self, preferred: Mapping[str, tuple[Pin, ...]]) -> "Steering":
        """A copy in which the given targets prefer these pins, in place of earlier ones."""
        return replace(self, preferred={**self.preferred, **preferred})


class AllTargets:
    """A project's targets and their old locks, to be resolved under one steering after another.

    Answers are remembered, so a target that a steering does not affect is resolved only once.
    """

    def __init__(
        self,
        session: Session,
        project: Project,
        files: Files,
        chosen: Sequence[str],
        options: LockOptions,
    ) -> None:
        self.session = session
        self.project = project
        self.files = files
        self.options = options
        states = read_states(project, files)
        self.states = {state.target.name: state for state in states}
        self.old = locks_of(states)
        self.chosen = list(chosen)
        #: By uv.lock, the targets that are views of it. The others are resolved one by one.
        self._shared: dict[str | None, list[TargetState]] = {}
        self._bases: dict[str, list[str]] = {}
        for name in chosen:
            state = self.states[name]
            if state.target.is_view:
                self._shared.setdefault(state.target.output, []).append(state)
            else:
                self._bases[name] = self._bases_of(state)
        self._solved: dict[Problem, Lock] = {}

    def resolve(self, steering: Steering) -> dict[str, Lock]:
        """Resolve the chosen targets, and give every target's lock. Raises UnsolvableError.

        Those not chosen keep their old locks.
        """
        locks = dict(self.old)
        for states in self._shared.values():
            locks |= self._resolve_shared(states, steering)

        def attempt(name: str) -> Lock | UnsolvableError:
            try:
                return self._resolve_one(self.state_over(name, locks), steering)
            except UnsolvableError as error:
                return error

        for layer in self._layers():
            answers = in_parallel(attempt, layer, workers=4)
            failures: list[tuple[Problem, ResolutionError]] = []
            for name, answer in zip(layer, answers, strict=True):
                if isinstance(answer, UnsolvableError):
                    failures += answer.failures
                else:
                    locks[name] = answer
            if failures:
                raise UnsolvableError(*failures)
        return locks

    def state_over(self, name: str, locks: Mapping[str, Lock]) -> TargetState:
        """The target's state, reading the planned locks where its inputs name them."""
        state = self.states[name]
        if not self._bases.get(name):
            return state
        # A lock that does not exist yet reads as an empty file.
        overlay = {each.target.output or "": "" for each in self.states.values() if not each.text}
        for base in self._bases[name]:
            output = self.states[base].target.output or ""
            if list(map(str, locks[base].pins)) != list(map(str, self.old[base].pins)):
                overlay[output] = render_pip_lock(locks[base], output, self.project.root)
        inputs = read_inputs(self.files.with_planned(overlay), state.target)
        # A lock that is only planned has no line to point at.
        demands = tuple(
            _without_line(demand) if demand.file in overlay else demand for demand in inputs.demands
        )
        return replace(state, inputs=replace(inputs, demands=demands))

    def _asked_of(self, state: TargetState) -> tuple[Demand, ...]:
        """What the command's options demand of a target."""
        options = self.options
        asked = (*options.upgrade_packages, *options.held.get(state.target.name, ()))
        if options.upgrade or options.align:
            asked += _runtime_bounds(state)
        return asked

    def _resolve_shared(self, states: list[TargetState], steering: Steering) -> dict[str, Lock]:
        from lockmatrix.locking.shared_lock import SharedSolver  # other projects need not load it

        asked = {s.target.name: (*self._asked_of(s), *steering.constraints) for s in states}
        rules, released = self.project.rules, steering.released
        solver = SharedSolver(
            self.session, self.files, rules, self.options, states, asked, released
        )
        with self.session.progress(f"resolving {states[0].target.output}"):
            return solver.solve()

    def _resolve_one(self, state: TargetState, steering: Steering) -> Lock:
        name, options = state.target.name, self.options
        problem = Problem(
            state.target,
            (*state.inputs.demands, *self._asked_of(state)),
            state.inputs.options,
            kept=tuple(
                pin
                for pin in state.lock.by_name.values()
                if not options.upgrades(pin.name) and pin.name not in steering.released
            ),
            preferred=tuple(
                pin for pin in steering.preferred.get(name, ()) if pin.name not in steering.released
            ),
        )
        # Most constraints are there for some other target, and cost this one no second run.
        lock = self._solve(state, problem)
        if not satisfies(lock, *steering.constraints):
            lock = self._solve(state, problem.adding(*steering.constraints))
        return lock

    def _solve(self, state: TargetState, problem: Problem) -> Lock:
        if problem not in self._solved:
            is_up_to_date = up_to_date.is_up_to_date(self.session, state)
            solver = TargetSolver(
                self.session, self.project.rules, self.options, state.lock, is_up_to_date
            )
            with self.session.progress(f"resolving {state.target.name}"):
                self._solved[problem] = solver.solve(problem)
        return self._solved[problem]

    def _bases_of(self, state: TargetState) -> list[str]:
        """The chosen targets whose locks this one reads. Refuses a lock that will not exist."""
        for name, base in self.states.items():
            is_missing = base.text is None and name not in self.chosen
            if is_missing and base.target.output in state.inputs.files:
                raise InputError(
                    f"`{state.target.name}` reads {base.target.output}, which does not exist",
                    hint=f"lock it too: add `-t {name}`",
                )
        return [
            name for name in self.chosen if self.states[name].target.output in state.inputs.files
        ]

    def _layers(self) -> list[tuple[str, ...]]:
        """The chosen targets in groups, each of which reads only the locks of earlier groups."""
        sorter = TopologicalSorter(self._bases)
        try:
            sorter.prepare()
        except CycleError as error:
            raise InputError(
                f"the targets' inputs and locks form a cycle: {' -> '.join(error.args[1])}",
                hint="remove one of the `-r` or `-c` lines that name a lock",
            ) from error
        layers = []
        while sorter.is_active():
            layers.append(sorter.get_ready())
            sorter.done(*layers[-1])
        return layers


def _runtime_bounds(state: TargetState) -> tuple[Demand, ...]:
    """The runtime lines that the lock meets today, as constraints.

    A move that nobody asked for by name must not break one of them.
    """
    bounds = []
    for demand in state.runtime.demands:
        version = state.lock.version_of(demand.name)
        if not demand.specifier or version is None:
            continue
        if demand.allows(version) and demand not in state.inputs.demands:
            bounds.append(replace(from_runtime(demand), role="constraint"))
    return tuple(bounds)


def _without_line(demand: Demand) -> Demand:
    """The same demand, located at its file alone."""
    origin = demand.origin
    assert isinstance(origin, InputLine)
    return replace(demand, origin=replace(origin, location=Location(origin.location.file)))
