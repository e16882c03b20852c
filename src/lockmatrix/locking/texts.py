"""Turn resolved locks into the texts to write, with their hashes, needs and digests."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from lockmatrix.audit.releases import Releases, fetch_releases, needs_hashes
from lockmatrix.checks.hashes import hashed_lines
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.lock_header import description_of
from lockmatrix.formats.locks import (
    edited_pins,
    has_settings_of,
    with_digests,
)
from lockmatrix.locking.all_targets import AllTargets
from lockmatrix.locking.hashing import with_hashes
from lockmatrix.locking.needs import NeedsFinder
from lockmatrix.locking.strangers import Strangers
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Target
from lockmatrix.model.state import TargetState
from lockmatrix.system.redaction import without_login

_log = logging.getLogger(__name__)


def changed_texts(
    all_targets: AllTargets, drafts: list[TargetState]
) -> tuple[dict[str, str], Releases]:
    """By path, the texts of the drafts that differ from the old ones; and the files looked up."""
    session, project = all_targets.session, all_targets.project
    unchanged: Releases = {draft.target.name: {} for draft in drafts}
    drafts = [draft for draft in drafts if not _is_settled(all_targets, draft)]
    trusted = {draft.target.name: _trusted(all_targets, draft) for draft in drafts}
    releases = unchanged | _look_up_releases(all_targets, drafts, trusted)
    texts = {}
    for draft in drafts:
        target, name = draft.target, draft.target.name
        lock = with_hashes(session, project, draft, releases[name], trusted[name])
        hashed = replace(draft, lock=lock)
        if lock.whole_text is None:
            strangers = Strangers(session, all_targets.options, all_targets.states[name])
            strangers.refuse_new_hashes(lock)
            if draft.lock is not all_targets.old[name]:  # which is up to date, needs and all
                lock = NeedsFinder(session, hashed, releases[name], trusted[name]).lock_with_needs()
            lock = with_digests(replace(draft, lock=lock), project.root)
        text = format_of(target).render(lock, project.root, target)
        is_new = text != all_targets.states[name].text or name in all_targets.options.merged
        if is_new and target.output not in texts:
            texts[target.output or ""] = text
            _warn_of_dropped_options(target, all_targets.old[name], lock)
            _warn_of_hidden_urls(target, lock)
    return texts, releases


def _is_settled(all_targets: AllTargets, draft: TargetState) -> bool:
    """Whether the solver handed back the old lock, whose very text is on record as the answer."""
    name, options = draft.target.name, all_targets.options
    is_asked = options.upgrade or options.upgrade_packages or name in options.merged
    return draft.lock is all_targets.old[name] and not is_asked and draft.lock.whole_text is None


def _trusted(all_targets: AllTargets, draft: TargetState) -> Lock:
    """The old pins whose hashes we wrote ourselves, for the same platform and sources."""
    old = all_targets.old[draft.target.name]
    if old.header.get("target") != description_of(draft.target):
        return Lock()
    routed = {pin.name for pin in draft.lock.pins if pin.from_torch_index}
    edited = {pin.name for pin in edited_pins(old)}
    pins = [pin for pin in old.pins if pin.name not in edited]
    pins = [pin for pin in pins if not (pin.source and all_targets.options.upgrades(pin.name))]
    pins = [pin for pin in pins if pin.from_torch_index == (pin.name in routed)]
    indexes = {pin.name: pin.index for pin in draft.lock.pins}
    pins = [pin for pin in pins if pin.index == indexes.get(pin.name)]
    if has_settings_of(old, draft.target, draft.inputs):
        return Lock(tuple(pins))
    # The indexes that the project names are among its settings, and may be what changed.
    if old.options or draft.lock.options:
        return Lock()
    return Lock(tuple(pin for pin in pins if not pin.from_torch_index))


def _look_up_releases(
    all_targets: AllTargets, drafts: list[TargetState], trusted: Mapping[str, Lock]
) -> Releases:
    """Fetch the files of the pins that have moved, need hashes, or have files to be checked."""
    project, options = all_targets.project, all_targets.options

    def needs_lookup(state: TargetState, pin: Pin) -> bool:
        old_lock = all_targets.old[state.target.name]
        known = trusted[state.target.name] if needs_hashes(state) else old_lock
        old = known.by_name.get(pin.name)
        if old is None or not pin.same_release(old):
            return True
        if needs_hashes(state) and (not old.hashes or options.upgrades(pin.name)):
            return True
        if state.lock is old_lock:  # the solver hands back a lock that is up to date
            return False
        needs_wheel = pin.name in state.target.require_wheels
        return needs_wheel or bool(hashed_lines(project, state, pin.name))

    asked_for = [demand.name for demand in options.upgrade_packages]
    return fetch_releases(all_targets.session, drafts, needs_lookup, hash_anew=asked_for)


def _warn_of_dropped_options(target: Target, old: Lock, new: Lock) -> None:
    for option, value in old.options:
        if option not in dict(new.options):
            line = f"{option} {value}".strip()
            _log.warning("`%s` leaves %s, as no input has it", line, target.output)


def _warn_of_hidden_urls(target: Target, lock: Lock) -> None:
    files = (file for pin in lock.pins for file in pin.artifacts if file.public_url)
    if format_of(target).lists_files and any(f.public_url != without_login(f.url) for f in files):
        _log.warning(
            "%s has its files' URLs without what may be a secret, so pip and uv may be unable to "
            "install it; `lockmatrix sync` can. If it is no secret, name the index in an input "
            "and not in the settings",
            target.output,
        )
