"""A target together with what its files say."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from lockmatrix.model.findings import Finding, Severity
from lockmatrix.model.locks import Lock
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Target, TorchSource
from lockmatrix.model.requirements import Inputs, merged_options


class Words(NamedTuple):
    """What messages call the parts of a target, which may be an installed environment."""

    lock: str
    target: str
    machine: str
    system: str


@dataclass(frozen=True)
class TargetState:
    """A target, with its inputs, its runtime files and its lock as they were read."""

    target: Target
    inputs: Inputs
    runtime: Inputs
    #: Empty when there is none.
    lock: Lock
    #: The text of the lock's file. None when there is none.
    text: str | None
    #: The target whose lock this one is installed over, if it only overlays another.
    base: "TargetState | None" = None

    @property
    def bases(self) -> list["TargetState"]:
        """Its base, that one's base, and so on."""
        return [self.base, *self.base.bases] if self.base else []

    @property
    def words(self) -> Words:
        """How to speak of it."""
        if self.lock.installed:
            return Words("the environment", "the environment", "this machine", "the system")
        return Words("the lock", "the target", f"target `{self.target.name}`", "`system-libraries`")

    def with_lock(self, lock: Lock) -> "TargetState":
        """The target with another lock, and with that lock's torch if torch is provided."""
        return replace(self, target=self.target.providing(lock.version_of("torch")), lock=lock)

    def finding(
        self,
        code: str,
        message: str,
        *,
        hint: str,
        package: str | None = None,
        location: Location | None = None,
        severity: Severity = "error",
    ) -> Finding:
        """A finding on this target, placed at the package's pin unless told otherwise."""
        pin = self.lock.by_name.get(package or "")
        location = location or (pin and pin.location) or Location(self.target.output or "")
        return Finding(code, severity, message, hint, (self.target.name,), package, location)


State = TypeVar("State", bound=TargetState)


def locks_of(states: Iterable[TargetState]) -> dict[str, Lock]:
    """Each state's lock, by the name of its target."""
    return {state.target.name: state.lock for state in states}


def over_base(state: State) -> State:
    """The target with all that its environment holds: its base's pins, and its own over them."""
    if state.base is None:
        return state
    base, target = over_base(state.base), state.target
    target = replace(
        target,
        torch=base.target.torch if target.torch == TorchSource() else target.torch,
        exclude=(*base.target.exclude, *target.exclude),
        archs=target.archs or base.target.archs,
        driver=target.driver or base.target.driver,
        system_libraries=(*base.target.system_libraries, *target.system_libraries),
        allow={**base.target.allow, **target.allow},
        builds=target.builds.over(base.target.builds),
    )
    inputs = replace(
        state.inputs,
        demands=(*state.inputs.demands, *base.inputs.demands),
        options=merged_options(base.inputs.options, state.inputs.options),
    )
    return replace(
        state, target=target, inputs=inputs, lock=_lock_over(base.lock, state.lock), base=None
    )


def _lock_over(base: Lock, overlay: Lock) -> Lock:
    """One lock with the packages of both. Where both have one, it is the overlay's."""
    pins = {pin.name: pin for pin in (*base.pins, *overlay.pins)}
    provided = {pin.name: pin for pin in (*base.provided, *overlay.provided)}
    return replace(
        base,
        pins=tuple(pins[name] for name in sorted(pins)),
        provided=tuple(pin for name, pin in provided.items() if name not in pins),
        omitted=tuple(sorted({*base.omitted, *overlay.omitted} - pins.keys())),
        options=merged_options(base.options, overlay.options),
    )
