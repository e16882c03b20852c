"""Refuse to lock where that would lose a file, or pass over a word."""

import logging
from pathlib import Path

from lockmatrix.audit.releases import needs_hashes
from lockmatrix.errors import InputError
from lockmatrix.formats.locks import refuse_hand_written
from lockmatrix.formats.uv_defaults import refuse_unobeyed
from lockmatrix.model.state import TargetState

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
        if option != "--require-hashes" or not (target.hashes or needs_hashes(state)):
            _log.warning("%s: `%s` is not applied to the lock", location, option)
