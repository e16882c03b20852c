"""Read and render a target's lock in whichever format its `output` asks for."""

from dataclasses import replace
from pathlib import Path

from lockmatrix.formats.lock_header import render_header, with_header
from lockmatrix.formats.pip_lock import parse_pip_lock, render_pip_lock
from lockmatrix.model.locks import Lock
from lockmatrix.model.project import Target
from lockmatrix.model.vendors import TORCH_FAMILY, is_vendor_triton
from lockmatrix.system.files import read_text


def is_pylock(target: Target) -> bool:
    return (target.output or "").endswith(".toml")


def read_lock_text(root: Path, target: Target) -> str | None:
    if target.output is None or not (root / target.output).exists():
        return None
    return read_text(root, target.output)


def parse_lock(text: str, root: Path, target: Target) -> Lock:
    assert target.output is not None
    parse = parse_pip_lock
    if is_pylock(target):
        # Imported only here, as it would add a tenth to every `check`.
        from lockmatrix.formats.pylock import parse_pylock as parse
    lock = with_header(parse(text, target.output, target, root), text, target.output)
    if lock.header or not target.torch.index:
        return lock
    # Another tool's lock does not mark the pins that came from the torch index.
    routed = {p.name for p in lock.pins if p.name in TORCH_FAMILY or is_vendor_triton(p.name)}
    return replace(
        lock, pins=tuple(replace(p, from_torch_index=p.name in routed) for p in lock.pins)
    )


def render_lock(lock: Lock, root: Path, target: Target, inputs_digest: str) -> str:
    assert target.output is not None
    if is_pylock(target):
        from lockmatrix.formats.pylock import render_pylock

        body = render_pylock(lock, target.output, target, root)
    else:
        body = render_pip_lock(lock, target.output)
    return f"{render_header(target, lock, inputs_digest)}\n{body}"
