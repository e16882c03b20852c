"""Keep a uv.lock on the indexes that it has. uv would move it to this machine's, and write them."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from lockmatrix.errors import InputError
from lockmatrix.formats.uv_config import DeclaredIndex, layer_in, uv_project_indexes
from lockmatrix.formats.uv_lock import parse_uv_lock, pins_in
from lockmatrix.index.machine import is_on
from lockmatrix.locking.strangers import replaced_error
from lockmatrix.model.locks import Pin
from lockmatrix.model.requirements import Demand
from lockmatrix.model.sources import parse_source
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.build_gate import BuildGate
from lockmatrix.resolvers.session import Session
from lockmatrix.resolvers.shadowing import Shadows, declaration_of
from lockmatrix.system.addresses import as_url
from lockmatrix.system.redaction import secret_parts, without_credentials, without_login


@dataclass
class UvIndexes:
    """The indexes of one uv.lock, held against those that the project and the machine name."""

    session: Session
    #: Any view of the old lock.
    state: TargetState
    #: The packages that `-P` names, which may move.
    asked_for: Collection[str]
    #: Those of all its views.
    lines: Sequence[Demand]
    #: The text whose hashes must stay: the old one, or that of a merge.
    hashed: str | None

    def refuse_before_locking(self) -> None:
        """Raise InputError for what uv must not even try."""
        self._refuse_hidden_project()
        for declared in self._machines:
            self._refuse_token_in(declared)
        names = {each.name for each in self.state.inputs.requirements} - self._sourced
        self._shadows.refuse(Pin(name, None) for name in sorted(names))

    def refuse_lost(self, names: Collection[str]) -> None:
        """Raise InputError if one of these cannot come from the index that it came from."""
        for pin in self._at_risk:
            if pin.name not in names:
                continue
            if self._url_at(pin.index) not in self._offered:
                raise self._moved(pin, "which no setting names here")
            if not self.session.catalog_of(self.state).releases_beside(pin):
                raise InputError(
                    f"{self._file} has `{pin.name}` from {pin.index}, which no longer has it",
                    hint="check that index and your access; to look for it elsewhere, "
                    f"run `lockmatrix lock -P {pin.name}`",
                )

    def refuse_unasked(self, text: str) -> None:
        """Raise InputError if a new text has a pin from an index that nobody asked for."""
        declared = set(map(self._url, self._projects))
        known = declared | {self._url_at(pin.index) for pin in self._old_pins}
        extras = {self._url(each): each for each in self._machines if not each.is_default}
        asked = {*self._routed_in(text), *self._routed_before, *self.asked_for}
        pins = [pin for pin in pins_in(text, self._file) if pin.index]
        for pin in pins:
            url = self._url_at(pin.index)
            before = [old for old in self._old_pins if old.name == pin.name]
            has_moved = before and all(self._url_at(old.index) != url for old in before)
            if pin.name not in asked and (has_moved or url not in self._offered):
                self.refuse_lost([pin.name])
            was_machines = any(self._url_at(old.index) in extras for old in before)
            if has_moved and pin.name not in asked and (was_machines or url not in declared):
                raise self._moved(before[0], f"and uv would now take it from {url}")
            if (extra := extras.get(url)) and url not in known:
                index = self.session.settings.index_of(extra)
                raise InputError(
                    f"uv would take `{pin.name}` from {url}, which only "
                    f"{extra.layer.name_of(extra.key)} names",
                    hint=f"put {declaration_of(index, self.state.target)}, or unset that",
                )
        self._refuse_replaced(text)
        routed = self._sourced | self._routed_in(text)
        self._shadows.refuse(Pin(pin.name, pin.version) for pin in pins if pin.name not in routed)

    def _refuse_replaced(self, text: str) -> None:
        if self.hashed is None or self.hashed == text:
            return
        new = {(p.pin.index, str(p.pin)): p for p in parse_uv_lock(text, self._file).packages}
        replaced = []
        for old in parse_uv_lock(self.hashed, self._file).packages:
            same = new.get((old.pin.index, str(old.pin)))
            if same and old.pin.name not in self.asked_for:
                had, has = old.hashes, same.hashes
                if any(had[file] != has[file] for file in had.keys() & has.keys()):
                    replaced.append(old.pin)
        if replaced:
            raise replaced_error(replaced)

    @cached_property
    def gate(self) -> BuildGate | None:
        """Holds uv's builds, where a name may come from another index than it should."""

        def approve(names: Collection[str]) -> None:
            self.refuse_lost(names)
            self._shadows.refuse_to_run(names)

        is_needed = self._at_risk or self._shadows.is_needed
        gate = BuildGate(approve, set(self._sourced), self._shadows.buildable)
        return gate if is_needed else None

    @cached_property
    def _offered(self) -> set[str]:
        """The indexes that uv may be given here."""
        offered = {self._url(each) for each in (*self._projects, *self._machines)}
        has_mirror = any(each.is_default for each in self._machines)
        return offered if has_mirror else {*offered, self.session.settings.public_index}

    @cached_property
    def _at_risk(self) -> list[Pin]:
        """The old pins that uv would look for on another index, if their own failed it."""
        defaults = {self._url(d) for d in (*self._projects, *self._machines) if d.is_default}
        last = self._offered & {*defaults, self.session.settings.public_index}
        routed = (each.name for each in self.lines if each.index)
        asked = {*routed, *self._routed_before, *self.asked_for}
        pins = [pin for pin in self._old_pins if pin.name not in asked]
        lost = {index for index in {pin.index for pin in pins} if self._url_at(index) not in last}
        return [pin for pin in pins if pin.index in lost]

    def _moved(self, pin: Pin, why: str) -> InputError:
        index = self.session.settings.named_index(pin.index or "")
        return InputError(
            f"{self._file} has `{pin.name}` from {pin.index}, {why}",
            hint=f"put {declaration_of(index, self.state.target)}, and unset any other index of "
            f"your own; to move it on purpose, run `lockmatrix lock -P {pin.name}` or `uv lock`",
        )

    def _refuse_hidden_project(self) -> None:
        settings = self.session.settings
        layer = layer_in(settings.root, settings.root / self.state.target.lock_folder)
        name = "UV_NO_CONFIG" if is_on(os.environ.get("UV_NO_CONFIG")) else "UV_CONFIG_FILE"
        is_set = name == "UV_NO_CONFIG" or os.environ.get(name)
        if layer and is_set and any(each.option for each in self._projects):
            raise InputError(f"{name} hides the indexes in {layer.file} from uv", hint="unset it")

    def _refuse_token_in(self, declared: DeclaredIndex) -> None:
        url = without_login(declared.entry["url"])
        has_token = url.startswith("http") and secret_parts(url, guess_tokens=True)
        is_written = url.rstrip("/") in (self.state.text or "")
        if (has_token or without_credentials(url) != url) and not is_written:
            raise InputError(
                f"the URL of {declared.layer.name_of(declared.key)} seems to hold a token, "
                f"which uv would write into {self._file}",
                hint="give the token as the URL's login; or, if it is no secret, name the index "
                f"under `[tool.uv]` in {self.state.target.pyproject}",
            )

    @cached_property
    def _shadows(self) -> Shadows:
        """uv searches its own indexes, and knows nothing of pip's: not even of its default."""
        state, settings = self.state, self.session.settings
        catalog = self.session.catalog_of(state)
        shadows = self.session.shadows(state.target, catalog, self.lines)
        others = [each for each in shadows.others if each.layer.tool == "pip"]
        default = settings.declared_default
        if default and default.layer.tool == "pip" and catalog.default == settings.default_index:
            catalog = replace(catalog, default=settings.named_index(settings.public_index))
            others += [default] if catalog.default != settings.default_index else []
        return replace(shadows, catalog=catalog, others=others)

    @cached_property
    def _sourced(self) -> set[str]:
        return {each.name for each in self.lines if each.index or each.source}

    @property
    def _file(self) -> str:
        return self.state.target.output or ""

    @cached_property
    def _old_pins(self) -> list[Pin]:
        return [pin for pin in pins_in(self.state.text, self._file) if pin.index]

    @cached_property
    def _projects(self) -> list[DeclaredIndex]:
        return uv_project_indexes(self.session.root, self.state.target.lock_folder)

    @cached_property
    def _machines(self) -> list[DeclaredIndex]:
        """The indexes that only this machine has uv search."""
        own = set(map(self._url, self._projects))
        settings = self.session.settings
        return [
            each
            for each in settings.indexes
            if each.layer.tool == "uv"
            and (each is settings.declared_default or each.option not in ("", "--index-url"))
            and self._url(each) not in own
        ]

    @cached_property
    def _routed_before(self) -> set[str]:
        return self._routed_in(self.state.text)

    def _routed_in(self, text: str | None) -> set[str]:
        """The packages for which a text of the lock records a source with an index."""
        if not text:
            return set()
        whole = parse_uv_lock(text, self._file)
        entries = []
        for table in (whole.manifest, *(each.table.get("metadata", {}) for each in whole.packages)):
            for value in table.values():
                lists = value.values() if isinstance(value, dict) else [value]
                entries += [entry for each in lists if isinstance(each, list) for entry in each]
        return {each["name"] for each in entries if isinstance(each, dict) and "index" in each}

    def _url(self, declared: DeclaredIndex) -> str:
        return self._url_at(declared.place(self.session.root))

    def _url_at(self, place: str | None) -> str:
        source = parse_source(without_credentials(place or ""))
        return as_url(source, self.session.root).rstrip("/")
