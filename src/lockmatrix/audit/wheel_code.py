"""Get the native code of the wheels that a target would install, with no environment."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from lockmatrix.audit.table import Need
from lockmatrix.audit.wheel_choice import provided_torch_wheel, wheel_among, wheel_for
from lockmatrix.checks.facts import Facts, Release
from lockmatrix.errors import UnavailableError
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.binaries import (
    KERNELS_OF_TORCH,
    Listing,
    NativeCode,
    gpu_code_in,
    libraries_in,
)
from lockmatrix.model.locks import Pin
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import is_toolkit_part
from lockmatrix.resolvers.session import Session
from lockmatrix.system.progress import Progress
from lockmatrix.system.threads import in_parallel

#: Vendors' wheels are built for this glibc or an older one, though their tags may claim less.
_GLIBC_OF_TOOLKITS = 28
#: After this many, the index is taken to be down, and no other wheel waits out its time-outs.
_MOST_OUT_OF_REACH = 8
_READERS = 4
_PROGRESS_STEPS = 10
_MEGABYTE = 10**6


def from_wheels(session: Session, facts: Facts, depth: Need) -> Facts:
    """The facts, with what the target's wheels hold, as far as they can be fetched."""
    reader = CodeReader(session, facts, facts.releases)
    if Need.LIBRARIES in depth:
        reader.read_pins()
        if facts.target.torch.provided and replace(facts, code=reader.code).linker.links_torch():
            reader.read_provided_torch()
    if Need.LISTINGS in depth:
        reader.list_pins()
    return replace(facts, listings=reader.listings, code=reader.code, unread=reader.unread)


class CodeReader:
    """Reads the wheels of one target, from the cache and then from the indexes."""

    def __init__(
        self, session: Session, state: TargetState, releases: Sequence[Release] = ()
    ) -> None:
        self._session = session
        self._state = state
        self._wheels = session.wheels
        self._files = {release.pin.name: release.files for release in releases}
        self.listings: dict[str, Listing] = {}
        self.code: dict[str, NativeCode] = {}
        #: By package, why its wheel could not be fetched.
        self.unread: dict[str, str] = {}

    def list_pins(self) -> None:
        """Get the table of contents of every pin's wheel."""
        pins = []
        for pin in self._state.lock.pins:
            key = self._wheels.recall(self._question(pin)) if pin.hashes else None
            if key and (listing := self._wheels.kept_listing(key)):
                self.listings[pin.name] = listing
            elif pin.name not in self.unread:
                pins.append(pin)
        self._look_up_all(pins)

    def read_pins(self) -> None:
        """Read the wheel of every pin."""
        pins = [pin for pin in self._state.lock.pins if not self._recall(pin)]
        wheels = self._look_up_all(pins)
        self._fetch({name: each for name, each in wheels if not self._take_known(name, each)})

    def read_provided_torch(self) -> None:
        """Read the build that stands for a provided torch, if the target says where one is."""
        try:
            wheel = provided_torch_wheel(self._session, self._state)
            if wheel and not self._take_known("torch", wheel):
                self._fetch({"torch": wheel})
        except UnavailableError as error:
            self.unread["torch"] = str(error)

    def torch_gpu_code(self) -> list[str]:
        """The GPU code of the target's torch, fetching only its kernels. Empty if it is unknown."""
        state = self._state
        pin = next((pin for pin in state.lock.pins if pin.name == "torch"), None)
        if pin and self._recall(pin):
            return gpu_code_in(self.code["torch"], KERNELS_OF_TORCH)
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
        key = self._wheels.recall(self._question(pin)) if pin.hashes else None
        code = key and self._wheels.kept_code(key, names_only=self._names_suffice(pin.name))
        if code:
            self.code[pin.name] = code
        return bool(code)

    def _question(self, pin: Pin) -> object:
        platform, options = self._state.target.platform, self._state.inputs.options
        return [pin.name, sorted(pin.hashes), platform.name, platform.python, options]

    def _look_up_all(self, pins: Sequence[Pin]) -> list[tuple[str, Artifact]]:
        if not pins:
            return []
        with self._session.progress(f"listing the wheels of {self._state.target.name}"):
            wheels = in_parallel(self._look_up, pins)
        return [(pin.name, wheel) for pin, wheel in zip(pins, wheels, strict=True) if wheel]

    def _look_up(self, pin: Pin) -> Artifact | None:
        """Find a pin's wheel and its table of contents. None if either is not to be had."""
        errors = list(self.unread.values())
        if len(errors) >= _MOST_OUT_OF_REACH:
            self.unread[pin.name] = errors[0]
            return None
        try:
            if pin.name in self._files:
                wheel = wheel_among(self._session, self._state, pin, self._files[pin.name])
            else:
                wheel = wheel_for(self._session, self._state, pin)
            if wheel:
                self.listings[pin.name] = self._wheels.listing(wheel)
            if wheel and wheel.hash in pin.hashes:
                self._wheels.remember(self._question(pin), wheel)
        except UnavailableError as error:
            self.unread[pin.name] = str(error)
            return None
        return wheel

    def _take_known(self, name: str, wheel: Artifact) -> bool:
        code = self._wheels.known_code(wheel, names_only=self._names_suffice(name))
        if code:
            self.code[name] = code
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
                    self.code[name] = self._wheels.read_code(wheels[name], count.add)
                except UnavailableError as error:
                    self.unread[name] = str(error)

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
