"""Keep a pin from going over to a stranger's package of the same name.

A lock does not name its default index. The sign that it was made on another is that this one has
the name, and not the locked release or not its files. A deleted release looks the same, so the
releases that this checkout has found on this default index are kept on record.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from pathlib import Path

from lockmatrix.audit.releases import fetch_releases
from lockmatrix.errors import InputError
from lockmatrix.formats.checksums import digest
from lockmatrix.formats.locks import edited_pins, has_settings_of
from lockmatrix.index.catalog import Catalog
from lockmatrix.locking.options import LockOptions
from lockmatrix.model.locks import Lock, Pin, reachable
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import comes_with_torch
from lockmatrix.resolvers.session import Session
from lockmatrix.system.files import write_to_cache
from lockmatrix.system.threads import in_parallel


def replaced_error(pins: Sequence[Pin]) -> InputError:
    """The error for releases whose files are not the locked ones."""
    asking = " ".join(f"-P {pin}" for pin in pins)
    return InputError(
        f"the index has other files for `{pins[0]}` than were locked, which may be a stranger's",
        hint=f"check the index; if it is right, run `lockmatrix lock {asking}`",
    )


@dataclass(frozen=True)
class Strangers:
    """Holds one target's old pins against the indexes that it has now, after `look_up_pins`."""

    session: Session
    options: LockOptions
    state: TargetState
    _absent: set[Pin] = field(default_factory=set)
    _replaced: set[Pin] = field(default_factory=set)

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
        new = [pin for pin in self._free(lock) if str(pin) not in self._found]
        if found := set(map(str, compress(new, in_parallel(self._is_from_default, new)))):
            write_to_cache(self._record, " ".join(sorted(self._found | found)).encode())

    def refuse_new_hashes(self, lock: Lock) -> None:
        """Raise InputError if a pin gains a hash, while one that it had has left the index."""
        gaining = set()
        for old in self._unasked if self._are_hashes_binding else ():
            new = lock.by_name.get(old.name)
            if new and new.same_release(old) and not new.from_torch_index:
                has, had = set(new.hashes), set(old.hashes)
                if has - had and had - has:
                    gaining.add(old.name)
        releases = fetch_releases(self.session, [self.state], lambda _, pin: pin.name in gaining)
        replaced = []
        for _, release in sorted(releases[self.state.target.name].items()):
            is_own = any(file.url.startswith("file:") for file in release.files)
            if not is_own and release.pin.hashes_not_among(release.files):
                replaced.append(release.pin)
        if replaced:
            raise replaced_error(replaced)

    def _refuse(self, names: Collection[str]) -> None:
        pins = [pin for pin in self._unasked if pin.name in names]
        if absent := [pin for pin in pins if pin in self._absent]:
            asking = " ".join(f"-P {pin.name}" for pin in absent)
            raise InputError(
                f"`{absent[0]}` may be locked from another index: this one has only other "
                "releases of that name, which may be a stranger's",
                hint="check that the index it is from is among the project's, and still has it; "
                f"or, if the release was deleted, run `lockmatrix lock {asking}`",
            )
        if replaced := [pin for pin in pins if pin in self._replaced]:
            raise replaced_error(replaced)

    def pins_to_look_up(self) -> list[Pin]:
        """The old pins that are not on record. An upgrade's first plan takes nothing on trust."""
        is_thorough = self.options.upgrade and not self.options.held
        return [pin for pin in self._unasked if is_thorough or str(pin) not in self._found]

    def look_up(self, pin: Pin) -> None:
        """Note whether an old pin is a stranger here."""
        if str(pin) not in self._found and self._is_absent(pin):
            self._absent.add(pin)
        elif self._are_hashes_binding and self._has_no_locked_file(pin):
            self._replaced.add(pin)

    def _is_absent(self, pin: Pin) -> bool:
        """Whether the indexes have a pin's name and not its release, for no innocent reason."""
        catalog = self._catalog
        versions = {file.version for file in catalog.all_artifacts(pin.name)}
        assert pin.version
        if not versions or pin.version in versions:
            return False
        # Nightly builds are pruned, and a vendor's are replaced by those for another CUDA.
        is_pruned = pin.version.is_prerelease and any(each.is_prerelease for each in versions)
        is_rebuilt = pin.version.local and any(each.local for each in versions)
        # No index that is asked before the project's first can have lost the name.
        is_own = any(catalog.client.artifacts(index, pin.name) for index in catalog.extras[:1])
        return not (is_pruned or is_rebuilt or is_own or comes_with_torch(pin.name))

    def _has_no_locked_file(self, pin: Pin) -> bool:
        """Whether the index's own hashes show that. A folder, which is the user's own, has none."""
        files = self._catalog.artifacts_of(pin)
        is_known = bool(files and pin.sha256_hashes) and all(file.sha256 for file in files)
        return is_known and pin.sha256_hashes.isdisjoint(file.hash for file in files)

    def _is_from_default(self, pin: Pin) -> bool:
        catalog = self._catalog
        return not any(catalog.client.artifacts(index, pin.name) for index in catalog.extras)

    def _free(self, lock: Lock) -> list[Pin]:
        """The pins that are looked for by name. Offline, none can be."""
        pins = () if self.session.settings.offline else lock.pins
        return [pin for pin in pins if pin.version and not (pin.index or pin.from_torch_index)]

    @cached_property
    def _unasked(self) -> list[Pin]:
        """The old pins that nobody has asked to come from elsewhere."""
        inputs, lock = self.state.inputs, self.state.lock
        asked = {demand.name for demand in inputs.demands if demand.index or demand.source}
        asked |= {demand.name for demand in self.options.upgrade_packages}
        asked |= {pin.name for pin in edited_pins(lock)} if lock.header else set()
        if (torch := self.state.target.torch).index:  # whether or not the old lock says so
            asked |= {*torch.packages, *filter(comes_with_torch, lock.by_name)}
        return [pin for pin in self._free(lock) if pin.name not in asked]

    @cached_property
    def _are_hashes_binding(self) -> bool:
        """They are not, if the project itself may have changed its indexes."""
        state = self.state
        names_some = state.lock.options or state.inputs.options
        return not names_some or has_settings_of(state.lock, state.target, state.inputs)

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


def look_up_pins(targets: Iterable[Strangers]) -> None:
    """Look up the targets' old pins, fetching each package's page once for all of them."""
    by_package = defaultdict(list)
    for target in targets:
        for pin in target.pins_to_look_up():
            by_package[pin.name].append((target, pin))

    def look_up(uses: Iterable[tuple[Strangers, Pin]]) -> None:
        for target, pin in uses:
            target.look_up(pin)

    in_parallel(look_up, by_package.values())
