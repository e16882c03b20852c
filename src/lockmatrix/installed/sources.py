"""Where an environment's other releases come from, and which packages have to stay."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from packaging.version import Version

from lockmatrix.errors import UnavailableError
from lockmatrix.formats.requirements import parse_lines
from lockmatrix.index.machine import is_on
from lockmatrix.installed.command import installer_of
from lockmatrix.installed.scratch import install_site
from lockmatrix.model.installed import Distribution
from lockmatrix.model.origins import Strategy
from lockmatrix.model.project import TorchSource
from lockmatrix.model.requirements import Demand, Inputs, Role
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY, is_torch_index_for
from lockmatrix.resolvers.session import Session
from lockmatrix.system.files import read_bytes, to_text
from lockmatrix.verify.interpreter import Interpreter


def with_sources(
    session: Session, interpreter: Interpreter, state: TargetState, nowhere: Path
) -> tuple[TargetState, dict[str, str]]:
    """The environment with each pin's index; and by package, why some may not be replaced.

    The index of such a pin is the empty folder `nowhere`.

    Only wheels are tried. The installer's constraints and the project's overrides bind the search,
    and the project's other lines do not.
    """
    options = tuple(each for each in state.inputs.options if not each[0].endswith("-binary"))
    if is_on(session.settings.find("no-index")[1]):
        links = (each.url for each in session.settings.find_links)
        options += (("--no-index", ""), *(("--find-links", url) for url in links))
    overrides = tuple(each for each in state.inputs.demands if each.role == "override")
    indexes = {each.name: each.index for each in state.inputs.demands if each.index}
    fixed = {n: _why_fixed(interpreter, each) for n, each in state.lock.installed.items()}
    bounds = []
    for setting, demand in _installers_bounds(session, installer_of(interpreter, state.lock)):
        if demand.role == "override":
            fixed[demand.name] = f"{setting} would choose its version"
        elif state.target.platform.matches(demand.marker):
            bounds.append(demand)
    options += (("--only-binary", ":all:"),)
    state = replace(state, inputs=Inputs((*overrides, *bounds), options=options))
    torch = state.lock.version_of("torch")
    if torch and torch.local and not fixed["torch"] and "torch" not in indexes:
        state = _with_torch_index(session, state, torch)
        if not state.target.torch.index:
            indexes |= _places_with_builds(session, torch.local)
        if not (state.target.torch.index or "torch" in indexes):
            fixed["torch"] = f"no index that could be reached has its builds for {torch.local}"
    indexes |= {name: str(nowhere) for name in fixed if fixed[name]}
    pins = [replace(pin, index=indexes.get(pin.name)) for pin in state.lock.pins]
    # What this machine's other indexes have of their own comes from there, and from nowhere else.
    shadows = session.shadows(state.target, session.catalog_of(state))
    private = {pin.name: each.place(session.root) for pin, each in shadows.find(pins)}
    pins = [replace(pin, index=pin.index or private.get(pin.name)) for pin in pins]
    state = replace(state, lock=replace(state.lock, pins=tuple(pins)))
    return state, {name: why for name, why in fixed.items() if why}


def _installers_bounds(session: Session, tool: str) -> Iterator[tuple[str, Demand]]:
    """The constraints and overrides that an installer's settings lay on every command of it."""
    roles: tuple[Role, ...] = ("constraint", "override")
    for layer, role in product((e for e in session.settings.layers if e.tool == tool), roles):
        key = f"{role}-dependencies"
        session.settings.obeyed |= {role, key}
        lines = [line for line in layer.settings.get(key, ()) if isinstance(line, str)]
        texts = {layer.name_of(key): "\n".join(lines)}
        for file in str(layer.settings.get(role, "")).split():
            text = to_text(read_bytes(session.root, file) or b"")
            texts[layer.name_of(role)] = f"{texts.get(layer.name_of(role), '')}\n{text}"
        for setting, text in texts.items():
            for line in parse_lines(text, setting, session.root):
                if line.demand:
                    yield setting, replace(line.demand, origin=Strategy.FIX, role=role)


def _why_fixed(interpreter: Interpreter, each: Distribution) -> str:
    own = install_site(interpreter)
    if each.origin:
        return "it is not from an index"
    if each.is_of_system and (each.library_files or not each.listing) and each.site == own:
        return f"{each.installer or 'the system'} built it"
    if each.site in interpreter.folders_before(own):
        return f"it is in {each.site}, which comes first"
    return "" if each.listing or each.site != own else "it has no record of its files"


def _with_torch_index(session: Session, state: TargetState, torch: Version) -> TargetState:
    """The state with the index that torch's label names, if that is PyTorch's and answers."""
    if is_torch_index_for(torch.local or "", state.target.accelerator):
        source = TorchSource(index="nightly/" * torch.is_devrelease + str(torch.local))
        routed = replace(state, target=replace(state.target, torch=source))
        with suppress(UnavailableError):
            if session.catalog_of(routed).all_artifacts("torch", from_torch_index=True):
                return routed
    return state


def _places_with_builds(session: Session, label: str) -> dict[str, str]:
    """By member of the torch family, a place of the user's that has builds with this label."""
    places = {}
    for declared, name in product(session.settings.indexes[::-1], TORCH_FAMILY):
        with suppress(UnavailableError):
            files = session.client.artifacts(session.settings.index_of(declared), name)
            if any(file.version.local == label for file in files):
                places[name] = declared.place(session.root)
    return places
