"""Get the native code of the wheels that a target would install, with no environment."""

import threading
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from lockmatrix.errors import UnavailableError
from lockmatrix.locking.wheel_choice import wheel_for
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.binaries import KERNELS_OF_TORCH, NativeCode, gpu_code_in, libraries_in
from lockmatrix.model.locks import Pin
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import is_toolkit_part
from lockmatrix.resolvers.session import Session
from lockmatrix.system.progress import Progress
from lockmatrix.system.threads import in_parallel
from lockmatrix.verify.contents import provided_torch_wheel

#: Vendors' wheels are built for this glibc or an older one, though their tags may claim less.
_GLIBC_OF_TOOLKITS = 28
#: After this many, the index is taken to be down, and no other wheel waits out its time-outs.
_MOST_OUT_OF_REACH = 8
_READERS = 4
_PROGRESS_STEPS = 10
_MEGABYTE = 10**6


@dataclass
class LockCode:
    """The native code of a lock's packages, as far as it could be read."""

    code: dict[str, NativeCode] = field(default_factory=dict)
    #: By package, why there is no wheel to read.
    without_wheel: dict[str, str] = field(default_factory=dict)
    #: By package, why its wheel could not be fetched.
    out_of_reach: dict[str, UnavailableError] = field(default_factory=dict)


class CodeReader:
    """Fills a `LockCode` for one target, from the cache and then from the indexes."""

    def __init__(self, session: Session, state: TargetState) -> None:
        self._session = session
        self._state = state
        self._wheels = session.wheels
        self.found = LockCode()

    def read_pins(self) -> None:
        """Read the wheel of every pin."""
        pins = [pin for pin in self._state.lock.pins if not self._recall(pin)]
        if pins:
            with self._session.progress(f"listing the wheels of {self._state.target.name}"):
                wheels = in_parallel(self._look_up, pins)
            self._fetch({pin.name: each for pin, each in zip(pins, wheels, strict=True) if each})

    def read_provided_torch(self) -> None:
        """Read the build that stands for a provided torch, if the target says where one is."""
        try:
            wheel = provided_torch_wheel(self._session, self._state)
            if wheel and not self._take_known("torch", wheel):
                self._fetch({"torch": wheel})
        except UnavailableError as error:
            self.found.out_of_reach["torch"] = error

    def torch_gpu_code(self) -> list[str]:
        """The GPU code of the target's torch, fetching only its kernels. Empty if it is unknown."""
        state = self._state
        pin = next((pin for pin in state.lock.pins if pin.name == "torch"), None)
        if pin and self._recall(pin):
            return gpu_code_in(self.found.code["torch"], KERNELS_OF_TORCH)
        if pin is None and not state.target.torch.provided:
            return []
        label = f"reading which GPUs the torch of {state.target.name} is for"
        with suppress(UnavailableError), self._session.progress(label):
            session = self._session
            wheel = wheel_for(session, state, pin) if pin else provided_torch_wheel(session, state)
            if wheel:
                return self._wheels.gpu_code(wheel, KERNELS_OF_TORCH)
        return []

    def _recall(self, pin: Pin) -> bool:
        """Take a pin's code from the cache, if its hashes tell which wheel is meant."""
        sha256 = self._wheels.recall(self._question(pin)) if pin.hashes else None
        code = sha256 and self._wheels.kept_code(sha256, names_only=self._names_suffice(pin.name))
        if code:
            self.found.code[pin.name] = code
        return bool(code)

    def _question(self, pin: Pin) -> object:
        platform, options = self._state.target.platform, self._state.inputs.options
        return [pin.name, sorted(pin.hashes), platform.name, platform.python, options]

    def _look_up(self, pin: Pin) -> Artifact | None:
        """Find a pin's wheel and its file list. Gives the wheel if more must be fetched."""
        errors = list(self.found.out_of_reach.values())
        if len(errors) >= _MOST_OUT_OF_REACH:
            self.found.out_of_reach[pin.name] = errors[0]
            return None
        try:
            wheel = wheel_for(self._session, self._state, pin)
            if wheel is None:
                self.found.without_wheel[pin.name] = "built from source"
                return None
            if wheel.hash in pin.hashes:
                self._wheels.remember(self._question(pin), wheel)
            return None if self._take_known(pin.name, wheel) else wheel
        except UnavailableError as error:
            self.found.out_of_reach[pin.name] = error
            return None

    def _take_known(self, name: str, wheel: Artifact) -> bool:
        code = self._wheels.known_code(wheel, names_only=self._names_suffice(name))
        if code:
            self.found.code[name] = code
        return bool(code)

    def _names_suffice(self, name: str) -> bool:
        """Whether a package is part of a vendor's toolkit, whose gigabytes need not be fetched."""
        glibc = self._state.target.platform.glibc or 0
        torch = self._state.lock.by_name.get("torch")
        is_built_on_torch = torch is not None and name in torch.parents
        return is_toolkit_part(name) and not is_built_on_torch and glibc >= _GLIBC_OF_TOOLKITS

    def _fetch(self, wheels: dict[str, Artifact]) -> None:
        """Fetch and read these packages' libraries, the largest first."""
        sizes = {}
        for name, wheel in wheels.items():
            listing = self._wheels.listing(wheel)
            sizes[name] = sum(listing[path].packed_size for path in libraries_in(listing))
        if not sizes:
            return
        label = f"reading the libraries of {self._state.target.name}"
        with _ByteCount(self._session.progress, label, sum(sizes.values())) as count:

            def read(name: str) -> None:
                try:
                    self.found.code[name] = self._wheels.read_code(wheels[name], count.add)
                except UnavailableError as error:
                    self.found.out_of_reach[name] = error

            in_parallel(read, sorted(sizes, key=lambda name: -sizes[name]), workers=_READERS)


class _ByteCount(ExitStack):
    """Shows how many of the bytes have been read, in a few steps, so that a CI log stays short."""

    def __init__(self, progress: Progress, label: str, total: int) -> None:
        super().__init__()
        self._progress, self._label, self._total = progress, label, total
        self._step = max(total / _PROGRESS_STEPS, 10 * _MEGABYTE)
        self._done = self._shown = 0.0
        self._lock = threading.Lock()
        self._show()

    def add(self, count: float) -> None:
        """Count bytes, from any thread."""
        with self._lock:
            self._done += count
            if self._done >= self._shown + self._step:
                self._show()

    def _show(self) -> None:
        self.close()
        self._shown = self._done
        unit, size = ("MB", _MEGABYTE) if self._total >= 10 * _MEGABYTE else ("kB", 1000)
        amount = f"{self._done / size:,.0f} of {self._total / size:,.0f} {unit}"
        self.enter_context(self._progress(f"{self._label}: {amount}"))
