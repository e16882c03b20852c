"""Read and render a target's lock in whichever format its `output` asks for."""

from dataclasses import replace
from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.formats.includes import INCLUDES
from lockmatrix.formats.lock_header import render_header, with_header
from lockmatrix.formats.pip_lock import parse_pip_lock, render_pip_lock
from lockmatrix.model.locks import Lock
from lockmatrix.model.origins import Location
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Options
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY, is_vendor_triton
from lockmatrix.system.files import line_of
from lockmatrix.system.redaction import without_credentials


def parse_lock(text: str, root: Path, target: Target) -> Lock:
    """Read a lock of ours or of another tool, as far as it applies to the target."""
    assert target.output is not None
    if target.is_view:
        from lockmatrix.formats.uv_views import parse_view  # other projects need not load it

        return parse_view(text, target)
    lock = with_header(_parse_body(text, root, target), text, target.output)
    if lock.header:
        return lock
    for option, value in lock.options:
        if option in INCLUDES:
            line = line_of(text, value)
            raise InputError(
                f"{Location(target.output, line)}: includes {value}, so it is not a lock",
                hint=f"list it in the `inputs` of `{target.name}`, and give `output` another path",
            )
    if not target.torch.index:
        return lock
    # Another tool's lock does not mark the pins that came from the torch index.
    routed = {p.name for p in lock.pins if p.name in TORCH_FAMILY or is_vendor_triton(p.name)}
    routed.update(target.torch.packages)
    return replace(
        lock, pins=tuple(replace(p, from_torch_index=p.name in routed) for p in lock.pins)
    )


def _parse_body(text: str, root: Path, target: Target) -> Lock:
    assert target.output is not None
    if not target.is_pylock:
        return parse_pip_lock(text, target.output, target, root)
    from lockmatrix.formats.pylock import parse_pylock  # it would add a tenth to every `check`

    return parse_pylock(text, target.output, target, root)


def render_lock(lock: Lock, root: Path, target: Target, inputs_digest: str) -> str:
    """The whole text of a lock, with its header."""
    assert target.output is not None
    if lock.whole_text is not None:  # uv has written it
        return lock.whole_text
    if target.is_pylock:
        from lockmatrix.formats.pylock import render_pylock

        body = render_pylock(lock, target.output, target, root)
        if any(pin.source for pin in lock.pins):
            # This format respells paths and repositories, and the checksum is of what is read.
            lock = replace(lock, pins=_parse_body(body, root, target).pins)
    else:
        body = render_pip_lock(lock, target.output, root)
    return f"{render_header(target, lock, inputs_digest)}\n{body}"


def is_as_written(state: TargetState, root: Path) -> bool:
    """Whether a lock's text is exactly what lockmatrix writes, down to its comments."""
    recorded = state.lock.header.get("inputs")
    return bool(recorded) and state.text == render_lock(
        state.lock, root, state.target, recorded or ""
    )


def options_for_lock(options: Options) -> Options:
    """The options of a target's inputs as its lock holds them, with no credential spelt out."""
    return tuple((option, without_credentials(value)) for option, value in options)
