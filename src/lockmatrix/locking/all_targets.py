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
from lockmatrix.resolvers.session import Problem, Session
from lockmatrix.system.files import Files
from lockmatrix.system.threads import in_parallel


@dataclass(frozen=True)
class Steering:
    #: On every target.
    constraints: tuple[Demand, ...] = ()
    #: By target.
    preferred: Mapping[str, tuple[Pin, ...]] = field(default_factory=dict)
    #: Packages whose pins are set aside.
    released: frozenset[str] = frozenset()

    def adding(self, constraint: Demand) -> "Steering":
        return replace(self, constraints=(*self.constraints, constraint))

    def preferring(self, preferred: Mapping[str, tuple[Pin, ...]]) -> "Steering":
        return replace(self, preferred={**self.preferred, **preferred})


class AllTargets:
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
        self._bases = {name: self._bases_of(self.states[name]) for name in chosen}
        self._solved: dict[Problem, Lock] = {}

    def resolve(self, steering: Steering) -> dict[str, Lock]:
        """Every target's lock; those not chosen keep theirs. Raises UnsolvableError."""
        locks = dict(self.old)

        def attempt(name: str) -> Lock | UnsolvableError:
            try:
                return self._resolve_one(self.state_over(name, locks), steering)
            except UnsolvableError as error:
                return error

        for layer in self._layers():
            answers = dict(zip(layer, in_parallel(attempt, layer, workers=4), strict=True))
            errors = [answer for answer in answers.values() if isinstance(answer, UnsolvableError)]
            if errors:
                raise UnsolvableError(*(each for error in errors for each in error.failures))
            locks |= {name: lock for name, lock in answers.items() if isinstance(lock, Lock)}
        return locks

    def state_over(self, name: str, locks: Mapping[str, Lock]) -> TargetState:
        """The target's state, reading the planned locks where its inputs name them."""
        state = self.states[name]
        if not self._bases.get(name):
            return state
        overlay = {
            state.target.output or "": "" for state in self.states.values() if not state.text
        }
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

    def _resolve_one(self, state: TargetState, steering: Steering) -> Lock:
        name, options = state.target.name, self.options
        asked = (*options.upgrade_packages, *options.held.get(name, ()))
        asked += _runtime_bounds(state) if options.upgrade or options.align else ()
        problem = Problem(
            state.target,
            (*state.inputs.demands, *asked),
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
        for name, base in self.states.items():
            is_missing = base.text is None and name not in self.chosen
            if is_missing and base.target.output in state.inputs.files:
                raise InputError(
                    f"`{state.target.name}` reads {base.target.output}, which does not exist",
                    hint=f"lock it too: add `-t {name}`",
                )
        return [n for n in self.chosen if self.states[n].target.output in state.inputs.files]

    def _layers(self) -> list[tuple[str, ...]]:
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
    """A move that nobody asked for by name must not break a runtime line that holds today."""
    return tuple(
        replace(from_runtime(demand), role="constraint")
        for demand in state.runtime.demands
        if demand.specifier and (version := state.lock.version_of(demand.name))
        if demand.allows(version) and demand not in state.inputs.demands
    )


def _without_line(demand: Demand) -> Demand:
    origin = demand.origin
    assert isinstance(origin, InputLine)
    return replace(demand, origin=replace(origin, location=Location(origin.location.file)))
