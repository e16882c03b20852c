"""Keep a pin from going over to a stranger's package of the same name.

A lock does not name its default index. The sign that it was made on another is that this one has
the name, and not the locked release or not its files. A deleted release looks the same, so the
releases that this checkout has found on these indexes are kept on record.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.formats.checksums import digest
from lockmatrix.formats.locks import edited_pins, has_settings_of
from lockmatrix.index.catalog import Catalog
from lockmatrix.locking.options import LockOptions
from lockmatrix.locking.releases import fetch_releases
from lockmatrix.model.artifacts import Artifact
from lockmatrix.model.locks import Lock, Pin, reachable
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import comes_with_torch
from lockmatrix.resolvers.session import Session
from lockmatrix.system.files import write_to_cache
from lockmatrix.system.threads import in_parallel


def is_replaced(old: Collection[str], new: Collection[str]) -> bool:
    """Whether, of a release's hashes, one has gone and another has come."""
    return bool(set(old) - set(new) and set(new) - set(old))


def replaced_error(pins: Sequence[Pin]) -> InputError:
    """The error for releases whose files are not the locked ones."""
    asking = " ".join(f"-P {pin}" for pin in pins)
    return InputError(
        f"the index has other files for `{pins[0]}` than were locked, which may be a stranger's",
        hint=f"check the index; if it is right, run `lockmatrix lock {asking}`",
    )


@dataclass(frozen=True)
class Strangers:
    """Holds one target's old pins against the indexes that it has now."""

    session: Session
    options: LockOptions
    state: TargetState

    def refuse_before_resolving(self) -> None:
        """Raise InputError for a stranger that the inputs still lead to, before it can be built."""
        state = self.state
        roots = {demand.name for demand in state.inputs.requirements}
        # A lock that does not say what needs a pin gives no reason to think that nothing does.
        roots |= {pin.name for pin in state.lock.pins if not (pin.parents or pin.named_in)}
        self._refuse(reachable(state.lock.pins, roots))

    def accept(self, lock: Lock) -> None:
        """Raise InputError if a new lock has a stranger. Otherwise put its releases on record."""
        self._refuse(lock.by_name)
        if new := {str(pin) for pin in lock.pins if pin.version} - self._found:
            write_to_cache(self._record, " ".join(sorted(self._found | new)).encode())

    def _refuse(self, names: Collection[str]) -> None:
        pins = [pin for pin in self._unconfirmed if pin.name in names]
        if absent := list(compress(pins, in_parallel(self._is_absent, pins))):
            asking = " ".join(f"-P {pin.name}" for pin in absent)
            raise InputError(
                f"`{absent[0]}` may be locked from another index: this one has only other "
                "releases of that name, which may be a stranger's",
                hint="list the index that it is from under `extra-indexes`; or, if the release "
                f"was deleted, run `lockmatrix lock {asking}`",
            )
        if replaced := list(compress(pins, in_parallel(self._has_other_files, pins))):
            raise replaced_error(replaced)

    @cached_property
    def _unconfirmed(self) -> list[Pin]:
        """The old pins to look up, of those that nobody has asked to come from elsewhere."""
        state, lock = self.state, self.state.lock
        asked = {demand.name for demand in state.inputs.demands if demand.index or demand.source}
        asked |= {demand.name for demand in self.options.upgrade_packages}
        asked |= {pin.name for pin in edited_pins(lock)} if lock.header else set()
        pins = []
        for pin in () if self.session.settings.offline else lock.pins:
            is_free = pin.version and not (pin.index or pin.from_torch_index or pin.name in asked)
            if is_free and (self.options.upgrade or str(pin) not in self._found):
                pins.append(pin)
        return pins

    def _is_absent(self, pin: Pin) -> bool:
        """Whether the indexes have a pin's name, and are not known ever to have had its release."""
        # Another tool's lock does not say where its torch is from.
        if str(pin) in self._found or comes_with_torch(pin.name):
            return False
        versions = {file.version for file in self._catalog.all_artifacts(pin.name)}
        assert pin.version
        # Nightly builds are pruned, and a vendor's are replaced by those for another CUDA.
        is_pruned = pin.version.is_prerelease and any(each.is_prerelease for each in versions)
        is_rebuilt = pin.version.local and any(each.local for each in versions)
        return bool(versions) and not (pin.version in versions or is_pruned or is_rebuilt)

    def _has_other_files(self, pin: Pin) -> bool:
        """Whether a release's files have been replaced."""
        state = self.state
        if not pin.hashes or self._may_have_other_indexes:
            return False
        files: Sequence[Artifact] = self._catalog.artifacts_of(pin)
        if self.options.upgrade:  # it would take new hashes, also where the index gives none
            releases = fetch_releases(self.session, [state], lambda _, each: each is pin)
            files = releases[state.target.name][pin.name].files
        usable = self._catalog.installable(files)
        if any(file.url.startswith("file:") or not file.sha256 for file in usable):
            return False  # a folder is the user's own
        now = {file.hash for file in files if file in usable or file.hash in pin.hashes}
        return is_replaced(pin.hashes, now)

    @cached_property
    def _may_have_other_indexes(self) -> bool:
        """Whether the project itself may have changed its indexes since the lock was made."""
        state = self.state
        names_some = state.lock.options or state.inputs.options or not state.lock.header
        return bool(names_some) and not has_settings_of(state.lock, state.target, state.inputs)

    @cached_property
    def _catalog(self) -> Catalog:
        return self.session.catalog_of(self.state)

    @cached_property
    def _record(self) -> Path:
        urls = [index.url for index in self._catalog.indexes]
        facts = [self.session.root, self.state.target.name, urls]
        return self.session.settings.cache / "found" / digest(facts)

    @cached_property
    def _found(self) -> set[str]:
        return set(self._record.read_bytes().decode().split()) if self._record.exists() else set()
