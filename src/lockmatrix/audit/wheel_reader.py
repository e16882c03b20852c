"""Read the wheels that one target would install, from the cache and then from the indexes."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack

from packaging.requirements import Requirement
from packaging.version import Version

from lockmatrix.audit.upload_dates import UploadDates
from lockmatrix.audit.wheel_choice import provided_torch_wheel, wheel_among, wheel_for
from lockmatrix.checks.facts import Release
from lockmatrix.errors import UnavailableError
from lockmatrix.formats.requirements import demand_from
from lockmatrix.index.errors import UnreachableError
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.binaries import Listing, NativeCode, libraries_in
from lockmatrix.model.gpus import in_order
from lockmatrix.model.installed import Distribution
from lockmatrix.model.locks import Pin
from lockmatrix.model.origins import PackageMetadata
from lockmatrix.model.requirements import Demand
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.system.progress import Progress
from lockmatrix.system.threads import in_parallel

#: After this many, the index is taken to be down, and no other wheel waits out its time-outs.
_MOST_OUT_OF_REACH = 8
#: Each may connect to two hosts, and some name servers stall at a larger burst of questions.
_WORKERS = 10
_PROGRESS_STEPS = 10
_MEGABYTE = 10**6


class TargetWheels:
    """What has been read of one lock's wheels. One that is out of reach is noted in `unread`."""

    def __init__(
        self, session: Session, state: TargetState, releases: Sequence[Release] = ()
    ) -> None:
        self._session = session
        self._state = state
        self._wheels = session.wheels
        self._files = {release.pin.name: release.files for release in releases}
        self._found: dict[str, Artifact | None] = {}
        self._keys: dict[str, str] = {}
        #: The pins that were read in an environment, and need no wheel.
        self._installed: dict[str, Distribution] = {}
        self.listings: dict[str, Listing] = {}
        self.code: dict[str, NativeCode] = {}
        #: By package, why its wheel could not be fetched.
        self.unread: dict[str, str] = {}

    def list_files(self, names: Iterable[str]) -> None:
        """Get the tables of contents of these packages. A provided torch may be among them."""
        pins = []
        for pin in map(self._pin, sorted(set(names) - self._keys.keys() - self.unread.keys())):
            key = self._wheels.recall(self._question(pin)) if pin.hashes else None
            if installed := self._state.lock.as_installed(pin.name):
                self._installed[pin.name] = installed
            elif key and self._wheels.listing(key):
                self._keys[pin.name] = key
            else:
                pins.append(pin)
        if pins:
            with self._session.progress(f"listing the wheels of {self._state.target.name}"):
                in_parallel(self._list, pins, workers=_WORKERS)
        self.listings = {name: self._wheels.listing(key) for name, key in self._keys.items()}
        self.listings |= {name: each.listing for name, each in self._installed.items()}

    def read(self, wanted: Mapping[str, Sequence[str]]) -> None:
        """Read these libraries of packages that are listed, the largest wheels first."""
        self.code |= {name: each.code for name, each in self._installed.items() if name in wanted}
        wanted = {name: paths for name, paths in wanted.items() if name not in self._installed}
        sizes = {}
        for name, paths in wanted.items():
            if unread := self._wheels.unread(self._keys[name], paths):
                sizes[name] = sum(self.listings[name][path].packed_size for path in unread)
        if sizes:
            whose = self._pin(*sizes) if len(sizes) == 1 else self._state.target.name
            label = f"reading the libraries of {whose}"
            with _ProgressBar(self._session.progress, label, sum(sizes.values())) as bar:

                def fetch(name: str) -> None:
                    try:
                        self._wheels.read(self._wheel(name), wanted[name], bar.add)
                    except UnavailableError as error:
                        self.unread[name] = str(error)

                in_parallel(fetch, sorted(sizes, key=lambda name: -sizes[name]), workers=_WORKERS)
        for name in wanted.keys() - self.unread.keys():
            self.code[name] = self._wheels.code(self._keys[name], wanted[name])

    def gpu_code(self, name: str, endings: tuple[str, ...] = ("",)) -> list[str] | None:
        """The GPU code in a package's libraries with these endings. None if it is unknown."""
        self.list_files([name])
        if name in self.listings:
            self.read({name: [p for p in libraries_in(self.listings[name]) if p.endswith(endings)]})
        code = self.code.get(name)
        if code is None or code.damaged or any(each.gpu_code_error for each in code.libraries):
            return None
        return in_order(each for library in code.libraries for each in library.gpu_code)

    def requirements(self, name: str) -> list[Demand]:
        """A listed wheel's own requirements, whatever their markers."""
        if name in self._installed:
            return list(self._installed[name].requires)
        lines: list[str] = []
        if name in self._keys:
            try:
                lines = self._wheels.answer(
                    ["requirements", self._keys[name]],
                    lambda: list(map(str, self._session.client.requirements(self._wheel(name)))),
                )
            except UnavailableError as error:
                self.unread[name] = str(error)
        origin = PackageMetadata(name, self._pin(name).version or Version("0"))
        return [demand_from(Requirement(line), origin, "package") for line in lines]

    def torch_at_upload(self, name: str, torch: Version) -> Version | None:
        """The newest torch when a listed wheel was uploaded, if the indexes' dates tell."""
        catalog, pin = self._session.catalog_of(self._state), self._pin(name)

        def ask() -> str:
            return str(UploadDates(catalog, torch).torch_at_upload(pin) or "")

        try:
            question = [
                self._keys.get(name, str(pin)),
                torch,
                [index.url for index in catalog.indexes],
            ]
            found = self._wheels.answer(question, ask, anew=not pin.hashes)
        except UnavailableError as error:
            self.unread[name] = str(error)
            return None
        return Version(found) if found else None

    def _pin(self, name: str) -> Pin:
        return self._state.lock.by_name.get(name) or Pin(name, self._state.target.torch.provided)

    def _question(self, pin: Pin) -> object:
        platform, options = self._state.target.platform, self._state.inputs.options
        return [pin.name, sorted(pin.hashes), platform.name, platform.python, options]

    def _list(self, pin: Pin) -> None:
        errors = list(self.unread.values())
        if len(errors) >= _MOST_OUT_OF_REACH:
            self.unread[pin.name] = errors[0]
            return
        try:
            if wheel := self._find(pin):
                self._keys[pin.name] = self._wheels.key_of(wheel)
            if wheel and wheel.hash in pin.hashes:
                self._wheels.remember(self._question(pin), wheel)
        except UnavailableError as error:
            self.unread[pin.name] = str(error)

    def _find(self, pin: Pin) -> Artifact | None:
        """A pin's wheel, if it has one. Raises UnavailableError."""
        session, state = self._session, self._state
        if pin.name not in self._found:
            if pin.name == "torch" and state.target.torch.provided:
                wheel = provided_torch_wheel(session, state)
            elif pin.name in self._files:
                wheel = wheel_among(session, state, pin, self._files[pin.name])
            else:
                wheel = wheel_for(session, state, pin) if pin.version or pin.source else None
            self._found[pin.name] = wheel
        return self._found[pin.name]

    def _wheel(self, name: str) -> Artifact:
        """The wheel of a package that is listed, perhaps from the cache alone."""
        wheel = self._find(self._pin(name))
        if wheel is None or self._wheels.key_of(wheel) != self._keys[name]:
            raise UnreachableError(f"the index no longer has the locked wheel of {name}")
        return wheel


class _ProgressBar(ExitStack):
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
        self._shown, label = self._done, self._label
        if self._total > self._step:
            bar = "#" * round(_PROGRESS_STEPS * self._done / self._total)
            label += f": {self._done / _MEGABYTE:,.0f} of {self._total / _MEGABYTE:,.0f} MB"
            label += f" [{bar:.<{_PROGRESS_STEPS}}]"
        self.enter_context(self._progress(label))
