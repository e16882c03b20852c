"""Tell which wheel an installer would take for a pin on a target."""

from collections.abc import Sequence
from urllib.parse import urldefrag

from lockmatrix.formats.builds import must_be_built
from lockmatrix.formats.state import source_with_login
from lockmatrix.index.errors import UnreachableError
from lockmatrix.model.artifacts import Artifact, artifact_named, filename_in
from lockmatrix.model.locks import Pin
from lockmatrix.model.sources import is_archive
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY, public
from lockmatrix.resolvers.own_torch import build_of_wheel, in_find_links
from lockmatrix.resolvers.session import Session
from lockmatrix.system.addresses import as_url


def wheel_for(session: Session, state: TargetState, pin: Pin) -> Artifact | None:
    """The pin's wheel on the target's oldest system. None if it would be built from source.

    Raises UnavailableError if its index does not answer, or does not have it.
    """
    if pin.source:
        if not is_archive(pin.source):
            return None
        url = urldefrag(as_url(source_with_login(state, pin), session.root)).url
        file = artifact_named(filename_in(url), url)
        return file if file and file.tags else None
    catalog = session.catalog_of(state)
    files = catalog.artifacts_of(pin)
    if not catalog.installable(files):
        raise UnreachableError(f"the index has no file of {pin} for {state.target.platform}")
    return wheel_among(session, state, pin, files)


def wheel_among(
    session: Session, state: TargetState, pin: Pin, files: Sequence[Artifact]
) -> Artifact | None:
    """The same, given the files that the index has of the pin's release."""
    if must_be_built(state.inputs.options, pin.name):
        return None
    catalog = session.catalog_of(state)
    locked = list(filter(pin.lists, files))
    return catalog.best_wheel(locked if catalog.installable(locked) else files)


def family_of(state: TargetState) -> list[Pin]:
    """The torch family that the target runs on, whether locked or provided."""
    family = {name: pin for name, pin in state.lock.by_name.items() if name in TORCH_FAMILY}
    if provided := state.target.torch.provided:
        family.setdefault("torch", Pin("torch", provided))
    return list(family.values())


def provided_torch_wheel(session: Session, state: TargetState) -> Artifact | None:
    """The wheel that stands for a provided torch, as `sync` would take it.

    That is the user's find-links', else `torch.index`'s, else for CUDA the default index's.
    """
    target = state.target
    torch = next(pin for pin in family_of(state) if pin.name == "torch")
    catalog = session.catalog(target)
    if found := in_find_links(session.settings, catalog, [torch], target.accelerator):
        catalog, torch = catalog.only(found[0]), found[1][0]
    if catalog.torch is None:
        if target.accelerator != "cuda" or torch.version is None:
            return None
        catalog = session.catalog_of(state)
        wheel = catalog.best_wheel(catalog.artifacts_of(Pin("torch", public(torch.version))))
        return wheel if wheel and build_of_wheel(catalog, "torch", wheel) == "cuda" else None
    files = catalog.all_artifacts("torch", from_torch_index=True)
    wheel = catalog.best_wheel(file for file in files if torch.as_demand().allows(file.version))
    if wheel is None:
        raise UnreachableError(f"{catalog.torch.url} has no {torch} for {target.platform}")
    return wheel
