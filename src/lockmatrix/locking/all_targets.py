"""Resolve all the chosen targets under one steering, layered ones after their bases."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import chain

from lockmatrix.errors import InputError
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.pip_lock import render_pip_lock
from lockmatrix.formats.state import read_states, with_base
from lockmatrix.locking import up_to_date
from lockmatrix.locking.budget import Budget
from lockmatrix.locking.layers import WayOut, ways_out
from lockmatrix.locking.new_code import NewCode
from lockmatrix.locking.one_target import TargetSolver
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.steering import UnsolvableError
from lockmatrix.locking.strangers import Strangers, look_up_pins
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import InputLine, Location
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand, from_runtime
from lockmatrix.model.state import TargetState, locks_of, over_base
from lockmatrix.resolvers.protocol import ConflictError, ResolutionError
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
    #: By target, the constraints that make room for those that are layered on it.
    for_layers: Mapping[str, tuple[Demand, ...]] = field(default_factory=dict)

    def bounding(self, base: str, constraints: tuple[Demand, ...]) -> "Steering":
        """A copy with more constraints on one target, for the sake of its layers."""
        bounds = (*self.for_layers.get(base, ()), *constraints)
        return replace(self, for_layers={**self.for_layers, base: bounds})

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
        self.budget = Budget()
        states = read_states(project, files)
        self.states = {state.target.name: state for state in states}
        self.old = locks_of(states)
        self.chosen = list(chosen)
        #: By uv.lock, the targets that are views of it. The others are resolved one by one.
        self._shared: dict[str | None, list[TargetState]] = {}
        self._bases: dict[str, list[str]] = {}
        for name in chosen:
            state = self.states[name]
            if format_of(state.target).is_uv_project:
                self._shared.setdefault(state.target.output, []).append(state)
            else:
                self._bases[name] = self._bases_of(state)
        #: By target, the judge of the native code that its new lock brings in.
        self.new_code: dict[str, NewCode] = {}
        for name, state in self.states.items():
            is_affected = any(each.target.name in chosen for each in (state, *state.bases))
            if is_affected and state.target.platform.system == "linux" and not options.resolve_only:
                own_options = options if name in chosen else LockOptions()
                self.new_code[name] = NewCode(session, project, own_options, state)
        self._solved: dict[tuple[Problem, Lock | None], Lock] = {}
        self._views: dict[object, Mapping[str, Lock]] = {}
        self._strangers: dict[str, Strangers] = {}
        self._looking_up = threading.Lock()
        #: By target, what its layers asked of it in the latest answer.
        self.asked_by_layers: Mapping[str, tuple[Demand, ...]] = {}

    def resolve(self, steering: Steering) -> dict[str, Lock]:
        """Resolve the chosen targets, and give every target's lock. Raises UnsolvableError.

        Those not chosen keep their old locks. Where a layer does not fit its bases, they yield.
        """
        start = dict(self.old)
        for states in self._shared.values():
            start |= self._resolve_shared(states, steering)
        pending = [steering]
        errors: list[UnsolvableError] = []
        while pending:
            steering, locks = pending.pop(), dict(start)
            if errors:
                layer = errors[-1].failures[0][0].target.name
                if not self.budget.allows(layer, (), [*chain(*steering.for_layers.values())]):
                    break
            try:
                self._resolve_layers(steering, locks)
            except UnsolvableError as error:
                errors.append(error)
                ways = self._ways_out(steering, locks, *error.failures[0])
                pending += [steering.bounding(*way) for way in reversed(ways)]
            else:
                self.asked_by_layers = steering.for_layers
                return locks
        raise errors[0]

    def _ways_out(
        self, steering: Steering, locks: Mapping[str, Lock], failed: Problem, cause: ResolutionError
    ) -> list[WayOut]:
        """How the bases of a target that failed could make room for it."""
        name = failed.target.name
        bases = {self.states[base].target.output: base for base in self._bases[name]}
        if not bases or not isinstance(cause, ConflictError):
            return []
        state = self.state_over(name, locks)
        problem = self._problem_of(state, steering).adding(*steering.constraints)
        solver = self._solver_of(state)
        return ways_out(solver.attempt, solver.with_plain_rules(problem), bases, cause.words)

    def _resolve_layers(self, steering: Steering, locks: dict[str, Lock]) -> None:
        """Put each chosen target's lock in `locks`, the bases first. Raises UnsolvableError."""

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

    def state_over(self, name: str, locks: Mapping[str, Lock]) -> TargetState:
        """The target's state, reading the planned locks where its inputs name them."""
        state = self.states[name]
        if state.base or self._overlaid_by(state):

            def planned(base: Target) -> TargetState:
                return replace(self.states[base.name], lock=locks[base.name])

            state = with_base(self.project, state, planned)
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

    def _resolve_shared(self, states: list[TargetState], steering: Steering) -> Mapping[str, Lock]:
        from lockmatrix.locking.shared_lock import SharedSolver  # other projects need not load it

        problems = [self._problem_of(s, steering).adding(*steering.constraints) for s in states]
        solver = SharedSolver(self.session, self.files, self.options, states, steering.released)
        key = *problems, steering.released
        if key not in self._views:
            with self.session.progress(f"resolving {states[0].target.output}"):
                self._views[key] = solver.solve(self.project, self.budget, problems, self.new_code)
        return self._views[key]

    def _problem_of(self, state: TargetState, steering: Steering) -> Problem:
        name, options = state.target.name, self.options
        return Problem(
            state.target,
            (*state.inputs.demands, *self._asked_of(state), *steering.for_layers.get(name, ())),
            state.inputs.options,
            kept=tuple(
                pin
                for pin in self._pins_to_keep(state)
                if (not options.upgrades(pin.name) and pin.name not in steering.released)
                or (pin.source and options.holds(name, pin.name))  # no bound can name a commit
            ),
            preferred=tuple(
                pin for pin in steering.preferred.get(name, ()) if pin.name not in steering.released
            ),
        )

    def _pins_to_keep(self, state: TargetState) -> list[Pin]:
        """A target's old pins, and those of its layers, which it would move by taking others."""
        pins = dict(state.lock.by_name)
        for layer in self.states.values():
            if state.target.output in layer.inputs.files:
                for pin in layer.lock.pins:
                    if pin.version and not pin.version.local:
                        pins.setdefault(pin.name, pin)
        return list(pins.values())

    def _resolve_one(self, state: TargetState, steering: Steering) -> Lock:
        problem = self._problem_of(state, steering)
        # Most constraints are there for some other target, and cost this one no second run.
        lock = self._solve(state, problem)
        if not lock.satisfies(*steering.constraints):
            lock = self._solve(state, problem.adding(*steering.constraints))
        return lock

    def _solver_of(self, state: TargetState) -> TargetSolver:
        settings = self.session, self.project.rules, self.project.together, self.options
        if code := self.new_code.get(state.target.name):
            code.state = state
        return TargetSolver(*settings, state.lock, budget=self.budget, new_code=self.new_code)

    def _solve(self, state: TargetState, problem: Problem) -> Lock:
        key = problem, over_base(state.base).lock if state.base else None
        if key not in self._solved:
            is_up_to_date = up_to_date.is_up_to_date(self.session, state)
            solver = replace(self._solver_of(state), is_up_to_date=is_up_to_date)
            with self.session.progress(f"resolving {state.target.name}"):
                if self.options.upgrade or not is_up_to_date:
                    self._strangers_of(state).refuse_before_resolving()
                lock = solver.solve(problem)
                if lock is not state.lock:
                    self._strangers_of(state).accept(lock)
                self._solved[key] = lock
        return self._solved[key]

    def _strangers_of(self, state: TargetState) -> Strangers:
        """The first target to ask has the old pins of all looked up."""
        with self._looking_up:
            if not self._strangers:
                found = {
                    n: Strangers(self.session, self.options, self.states[n]) for n in self._bases
                }
                look_up_pins(found.values())
                self._strangers = found
        return self._strangers[state.target.name]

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

    def _overlaid_by(self, state: TargetState) -> list[str]:
        """The targets being resolved one by one that this one may be installed over."""
        names = []
        for name in self._bases if state.target.left_out or state.target.no_deps else ():
            other = self.states[name]
            is_mutual = state.target.output in other.runtime.files | other.inputs.files
            if other.target.output in state.runtime.files and not is_mutual:
                names.append(name)
        return names

    def _layers(self) -> list[tuple[str, ...]]:
        """The chosen targets in groups, each of which reads only the locks of earlier groups."""
        sorter = TopologicalSorter(self._bases)
        for name in self._bases:
            sorter.add(name, *self._overlaid_by(self.states[name]))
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
