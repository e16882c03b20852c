"""Ask the indexes what a lock does not say: the glibc of its wheels, and where its torch is."""

from contextlib import suppress
from dataclasses import replace

from lockmatrix.adopt.glibc import with_glibc_for
from lockmatrix.adopt.guesses import with_platform
from lockmatrix.errors import UnavailableError
from lockmatrix.formats.lock_format import format_of
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import is_torch_index_for
from lockmatrix.resolvers.session import Session
from lockmatrix.system.threads import in_parallel


def index_for_label(session: Session, state: TargetState) -> str | None:
    """The index of PyTorch's that torch's label names, if none of the lock's own has that build."""
    target, torch = state.target, state.lock.by_name.get("torch")
    if torch is None or torch.version is None or torch.index or target.torch.index:
        return None
    name = "nightly/" * torch.version.is_devrelease + (torch.version.local or "")
    if not is_torch_index_for(name, target.accelerator):
        return None
    with suppress(UnavailableError):
        return None if session.catalog_of(state).artifacts_of(torch) else name
    return None if state.inputs.options else name


def with_glibc_of_pins(session: Session, state: TargetState) -> TargetState:
    """The state with the glibc that its pins' wheels need, if its platform is a guess.

    Raises UnavailableError if an index does not answer.
    """
    target = state.target
    is_guessed = any(guess.key == "platform" for guess in target.guesses)
    if not is_guessed or format_of(target).lists_files:
        return state
    catalog = session.catalog_of(state)
    with session.progress(f"looking up the wheels of {target.output}"):
        releases = in_parallel(catalog.artifacts_of, [p for p in state.lock.pins if p.version])
    filenames = ([file.filename for file in files] for files in releases)
    platform = with_glibc_for(target.platform, filenames)
    if platform == target.platform:
        return state
    guesses = tuple(with_platform(guess, platform) for guess in target.guesses)
    return replace(state, target=replace(target, platform=platform, guesses=guesses))
