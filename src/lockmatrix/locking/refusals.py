"""Refuse to lock where that would lose a file, pass over a word, or take a stranger's package."""

import logging
from collections.abc import Collection
from pathlib import Path

from packaging.version import Version

from lockmatrix.errors import InputError
from lockmatrix.formats.locks import has_settings_of, refuse_hand_written
from lockmatrix.formats.uv_defaults import refuse_unobeyed
from lockmatrix.index.catalog import Catalog
from lockmatrix.locking.all_targets import AllTargets
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import public
from lockmatrix.system.threads import in_parallel

_log = logging.getLogger(__name__)


def refuse_unlockable(root: Path, state: TargetState) -> None:
    """Raise InputError for what `lock` cannot obey or keep. Warn of what uv only warns of."""
    target, inputs = state.target, state.inputs
    refuse_hand_written(target, state.text or "", state.lock)
    refuse_unobeyed(root, target)
    for option in ("--all-releases", "--only-final"):
        if inputs.values_of(option):
            raise InputError(
                f"an input of `{target.name}` has `{option}`, which cannot be obeyed",
                hint="write `--pre`, or set `prerelease-package` under `[tool.uv]`",
            )
    defaults = list(dict.fromkeys(url.rstrip("/") for url in inputs.values_of("--index-url")))
    if defaults[1:]:
        raise InputError(
            f"the inputs of `{target.name}` give `--index-url` twice: {' and '.join(defaults)}",
            hint="keep one, and make the other an `--extra-index-url`",
        )
    for option, location in inputs.unused:
        if option != "--require-hashes" or not (target.hashes or target.is_pylock):
            _log.warning("%s: `%s` is not applied to the lock", location, option)


def refuse_strangers(all_targets: AllTargets, names: Collection[str]) -> None:
    """Raise InputError if one of these pins was locked from an index that is no longer asked.

    A lock does not name its default index. The sign is that the present one has the name, and yet
    neither the locked release nor any before it.
    """
    pins: dict[tuple[str, Version, object], Catalog] = {}
    names = {name for name in names if not all_targets.options.asks_for(name)}
    for state in (all_targets.states[name] for name in all_targets.chosen if names):
        if not (state.lock.header and has_settings_of(state.lock, state.target, state.inputs)):
            continue  # the project itself may have changed its indexes
        catalog = all_targets.session.catalog_of(state)
        for pin in state.lock.pins:
            is_routed = bool(pin.index or pin.from_torch_index or pin.source)
            is_routed = is_routed or any(d.index for d in state.inputs.by_name.get(pin.name, ()))
            # Nightly builds are pruned, oldest first.
            if pin.name in names and pin.version and not (is_routed or pin.version.is_prerelease):
                pins[pin.name, pin.version, catalog.indexes] = catalog

    def is_strange(key: tuple[str, Version, object]) -> bool:
        files = pins[key].all_artifacts(key[0])
        return bool(files) and all(public(file.version) > public(key[1]) for file in files)

    keys = sorted(pins, key=lambda key: key[:2])
    for (name, version, _), is_found in zip(keys, in_parallel(is_strange, keys), strict=True):
        if is_found:
            raise InputError(
                f"`{name}=={version}` seems to be locked from another index: this one has only "
                "later releases of that name, which may be a stranger's",
                hint="list the index that it is from under `extra-indexes`; or, if this one is "
                f"right, run `lockmatrix lock -P {name}`",
            )
