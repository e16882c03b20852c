"""Candidate locks, which take some of the changes from an old lock to a new one."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from lockmatrix.locking.changes import Change, changes_between
from lockmatrix.locking.one_target import TargetSolver
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.steering import UnsolvableError
from lockmatrix.locking.tried_versions import loosened, with_known_hashes
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import Strategy
from lockmatrix.model.project import Rule, Together
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState, over_base
from lockmatrix.resolvers.session import Problem, Session


@dataclass(frozen=True)
class CandidateLocks:
    """Builds one target's candidate locks, from its old lock and its new one."""

    session: Session
    old: Lock
    #: With the new lock, and the inputs that it answers.
    new: TargetState
    #: The rules that both locks keep. A mix that breaks one is known to be bad, and proves nothing.
    rules: Sequence[Rule] = ()
    together: Sequence[Together] = ()
    #: Those of the base, if the target only overlays one. Its changes are the target's too.
    base: "CandidateLocks | None" = None

    @classmethod
    def of(
        cls,
        session: Session,
        old_locks: Mapping[str, Lock],
        new: TargetState,
        rules: Sequence[Rule] = (),
        together: Sequence[Together] = (),
    ) -> "CandidateLocks":
        """The candidates of a target and its base, given the old lock of each target."""
        base = cls.of(session, old_locks, new.base, rules, together) if new.base else None
        return cls(session, old_locks.get(new.target.name, new.lock), new, rules, together, base)

    @property
    def old_state(self) -> TargetState:
        """The target with its old lock, and with that lock's torch if torch is provided."""
        base = self.base.old_state if self.base else None
        return replace(self.new.with_lock(self.old), base=base)

    @property
    def changes(self) -> list[str]:
        """The packages whose changes can be made by themselves.

        A dependency that comes or goes with the move of another package is left out.
        """
        return sorted({*self._own_changes, *(self.base.changes if self.base else ())})

    @property
    def _own_changes(self) -> list[str]:
        return [*self._moves, *self._unexplained]

    @cached_property
    def _moves(self) -> list[str]:
        names = []
        for change in changes_between("", self.old, self.new.lock):
            is_move = (change.old and change.new) or _is_requested(change.old or change.new)
            if is_move and change.kind != "hashes-changed":
                names.append(change.package)
        return names

    @cached_property
    def _unexplained(self) -> list[str]:
        """The dependencies that come or go even if nothing moves, as when an extra changes."""
        old, new = ({pin.name: pin for pin in lock.pins} for lock in (self.old, self.new.lock))
        names = (old.keys() ^ new.keys()) - set(self._moves)
        if names and (unmoved := self._resolved(self._moves, ())):
            names &= old.keys() ^ {pin.name for pin in unmoved.lock.pins}
            return sorted(n for n in names if not names >= set((old | new)[n].parents))
        return []

    def changes_to(self, state: TargetState) -> list[Change]:
        """What differs between the old lock and a candidate, their bases included."""
        old, new = over_base(self.old_state).lock, over_base(state).lock
        return list(changes_between(state.target.name, old, new))

    def made_in(self, state: TargetState) -> list[str]:
        """The changes that a candidate has: more than were asked for, if they are coupled."""
        made = {change.package for change in self.changes_to(state)}
        return [name for name in self.changes if name in made]

    def state(self, taken: Collection[str]) -> TargetState | None:
        """The target with only the changes in `taken`, or None if that does not resolve.

        It is resolved anew, so that coupled packages move together.
        """
        own = self._resolved(self._own_changes, taken)
        if own is None or self.base is None:
            return own
        base = self.base.state(taken)
        return base and replace(own, base=base)

    def _resolved(self, changes: list[str], taken: Collection[str]) -> TargetState | None:
        old, new = self.old.by_name, self.new.lock.by_name
        if set(taken) >= set(changes):
            return self.new
        wanted = {name: (new if name in taken else old).get(name) for name in changes}
        demands = [
            demand for demand in loosened(self.new.inputs, changes) if wanted.get(demand.name, True)
        ]
        for name, pin in wanted.items():
            if pin and (name in taken or pin.source or name not in new):
                is_root = pin.source or _is_requested(pin) or name not in self._moves
                demands.append(pin.as_demand("requirement" if is_root else "constraint"))
            elif pin:
                demands += _in_range(pin, new[name])
        torch = wanted.get("torch")
        target = self.new.target.providing(torch.version if torch else None)
        kept = tuple(pin for name, pin in old.items() if name not in taken)
        added = tuple(pin for name, pin in new.items() if name not in old)
        absent = (name for name in changes if name not in self._moves and not wanted[name])
        without = replace(target, exclude=(*target.exclude, *absent))
        problem = Problem(without, tuple(demands), self.new.inputs.options, kept, added)
        solver = TargetSolver(self.session, self.rules, self.together, LockOptions(), self.old)
        try:
            lock = solver.solve(problem)
        except UnsolvableError:
            return None
        return replace(
            self.new, target=target, lock=with_known_hashes(lock, self.old, self.new.lock)
        )


def _is_requested(pin: Pin | None) -> bool:
    """Whether a pin is there for its own sake, and not only as a dependency.

    Unlike `Pin.is_root`, this does not count an override, which brings no package in.
    """
    return pin is not None and (
        not pin.parents or any(file.role == "requirement" for file in pin.named_in)
    )


def _in_range(old: Pin, new: Pin) -> list[Demand]:
    """Constrain a pin that is dragged along to go no further than the new lock took it."""
    if not (old.version and new.version):
        return []
    low, high = (version.public for version in sorted([old.version, new.version]))
    return [Demand.constraint(old.name, f">={low},<={high}", Strategy.SEARCH)]
