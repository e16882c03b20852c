"""Refuse to carry or push a lock that a job may have changed after `lock` wrote it."""

import re
from collections.abc import Iterable
from contextlib import suppress

from lockmatrix.checks.freshness import find_edits
from lockmatrix.errors import InputError, LockmatrixError
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.lock_header import has_header
from lockmatrix.formats.locks import parse_lock
from lockmatrix.index.settings import Settings
from lockmatrix.model.locks import Lock
from lockmatrix.model.project import Project, Target
from lockmatrix.model.sources import Repository, Source
from lockmatrix.model.state import TargetState
from lockmatrix.system.redaction import without_credentials

_HINT = "find out what changed the file; if the change is right, commit it by hand"


def refuse_tampered(project: Project, state: TargetState, before: str | None) -> None:
    """Raise if a lock that has changed since `before` is edited, or fetches from a new place.

    Anyone can compute a checksum, so the places are held against the inputs and the old text too.
    """
    target, lock = state.target, state.lock
    if state.text == before:
        return
    for finding in find_edits(state):
        raise LockmatrixError(f"{finding.location}: {finding.message}", hint=_HINT)
    old = Lock()
    with suppress(InputError):
        old = parse_lock(before, project.root, target) if before else old
    if old.header and not (lock.header and has_header(state.text or "")):
        raise LockmatrixError(f"{target.output} has lost lockmatrix's header", hint=_HINT)
    known = _places_in(target, old)
    # A read-only target's inputs are given its lock's options, and a view's its lock's roots.
    options = () if target.is_read_only else state.inputs.options
    known |= {_place(f"{option} {value}") for option, value in options}
    known |= {_place(value) for _, value in options}
    lines = [each for each in state.inputs.demands if each.file != target.output]
    known |= {_place(each.source or each.index) for each in lines}
    if format_of(target).is_uv_project:
        settings = Settings(project.root)
        known |= {_place(settings.default_index.url), settings.public_index}
    places = _places_in(target, lock)
    strange = places - known
    # An index that is new to the lock may keep its files anywhere.
    if before and places <= _places_in(target, old):
        strange |= _hosts_in(state.text or "") - _hosts_in(before) - _hosts_of(known)
    is_new = before is None and not lock.header  # nothing says where another tool may look
    for place in [] if is_new else sorted(strange):
        raise LockmatrixError(
            f"{target.output} has `{place}`, which neither its inputs nor the old lock have",
            hint=_HINT,
        )


def _places_in(target: Target, lock: Lock) -> set[str]:
    """The options of a lock, and its pins' indexes and sources."""
    places = {_place(f"{option} {value}") for option, value in lock.options}
    pins = (*lock.pins, *format_of(target).all_pins(lock, target))
    with_source = {pin.name for pin in lock.pins if pin.source}
    # A package from a repository or a folder may have dependencies by URL of its own.
    brought = {pin.name for pin in lock.pins if with_source.intersection(pin.parents)}
    places |= {_place(pin.source or pin.index) for pin in pins if pin.name not in brought}
    return places - {""}


def _hosts_in(text: str) -> set[str]:
    """Where a uv.lock or a pylock file has its files."""
    return _hosts_of(re.findall(r"""\burl\s*=\s*["']([^"']+)""", text))


def _hosts_of(urls: Iterable[str]) -> set[str]:
    return set(re.findall(r"\w+://[^/\s]+", " ".join(map(without_credentials, urls))))


def _place(where: Source | str | None) -> str:
    text = where.address if isinstance(where, Repository) else str(where or "")
    return without_credentials(text).strip().rstrip("/").removesuffix(".git")
