"""Where an environment's other releases come from, and the command that installs some there."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path

from packaging.version import Version

from lockmatrix.errors import UnavailableError
from lockmatrix.formats.requirements import parse_lines
from lockmatrix.index.indexes import Index
from lockmatrix.index.machine import is_on
from lockmatrix.installed.scratch import install_site
from lockmatrix.model.installed import Distribution
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.origins import Strategy
from lockmatrix.model.project import TorchSource
from lockmatrix.model.requirements import Demand, Inputs, Role
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY, is_torch_index_for
from lockmatrix.resolvers.session import Session
from lockmatrix.system.files import read_bytes, to_text
from lockmatrix.system.redaction import MASK, public_url
from lockmatrix.verify.interpreter import Interpreter

_PIPS_OPTIONS = ("--index-url", "--extra-index-url")


def with_sources(
    session: Session, interpreter: Interpreter, state: TargetState, nowhere: Path
) -> tuple[TargetState, dict[str, str]]:
    """The environment with each pin's index; and by package, why some may not be replaced.

    The index of such a pin is the empty folder `nowhere`.
    """
    options = tuple(each for each in state.inputs.options if not each[0].endswith("-binary"))
    if is_on(session.settings.find("no-index")[1]):
        links = (each.url for each in session.settings.find_links)
        options += (("--no-index", ""), *(("--find-links", url) for url in links))
    overrides = tuple(each for each in state.inputs.demands if each.role == "override")
    indexes = {each.name: each.index for each in state.inputs.demands if each.index}
    fixed = {n: _why_fixed(interpreter, each) for n, each in state.lock.installed.items()}
    bounds = []
    for setting, demand in _installers_bounds(session, _installer_of(interpreter, state.lock)):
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


def _installer_of(interpreter: Interpreter, lock: Lock) -> str:
    """`uv` if it has installed most, or there is no pip. It cannot install for the user alone."""
    counts = Counter(each.installer for each in lock.installed.values() if not each.is_of_system)
    is_uv = counts["uv"] > counts["pip"] or "pip" not in lock.installed
    return "uv" if is_uv and install_site(interpreter) == interpreter.own_site else "pip"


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


def install_command(
    session: Session, interpreter: Interpreter, old: Lock, state: TargetState
) -> str:
    """What takes the environment from the old lock to the state's, with no resolver in between."""
    lock, python = state.lock, str(interpreter.path)
    is_user = install_site(interpreter) != interpreter.own_site
    tool = _installer_of(interpreter, old)
    is_uv = tool == "uv"
    force = ["--break-system-packages"] * interpreter.is_managed

    def run(verb: str, *words: str) -> str:
        start = ["uv", "pip", verb, "--python", python] if is_uv else [python, "-m", "pip", verb]
        return shlex.join([*start, *force, *words])

    steps = []
    if gone := [name for name in old.by_name if name not in lock.by_name]:
        steps.append(run("uninstall", *["--yes"] * (not is_uv), *gone))
    # An installer that is given several indexes may take a private name from a public one.
    by_index = defaultdict(list)
    for pin in lock.pins:
        if lock.as_installed(pin.name) is None:
            by_index[pin.index].append(pin)
    for new in by_index.values():
        options = ["--user"] * is_user + ["--no-deps"]
        # To an installer, 2.13.0+cpu is a 2.13.0 already.
        if any(p.name in old.by_name and p.as_demand().allows(old.version_of(p.name)) for p in new):
            options.append("--reinstall" if is_uv else "--force-reinstall")
        options += _index_options(session, state, new, tool)
        steps.append(run("install", *options, *map(str, new)))
    return " && ".join(steps)


def _index_options(
    session: Session, state: TargetState, pins: Sequence[Pin], tool: str
) -> list[str]:
    """The options for those of the pins' indexes that the installer does not know of by itself."""
    settings, catalog = session.settings, session.catalog_of(state)
    serving: dict[Index, None] = {}
    for pin in pins:
        indexes = [catalog.torch] if catalog.torch and pin.from_torch_index else catalog.indexes
        indexes = [catalog.index_at(pin.index)] if pin.index else indexes
        having = (index for index in indexes if catalog.only(index).artifacts_of(pin))
        serving[next(having, indexes[-1])] = None
    own = [each for each in settings.indexes if each.layer.tool == tool]
    known = {settings.index_of(each).url for each in own if not each.layer.is_committed}
    if not any(each.is_default for each in own):
        known.add(settings.public_index)
    only, extra = ("--default-index", "--index") if tool == "uv" else _PIPS_OPTIONS
    options = []
    for index in serving:
        url = public_url(index.url, index.secrets).replace(MASK, "TOKEN")
        if index.url in known and not pins[0].index:
            continue
        if index.flat:
            options += ["--no-index"] * bool(pins[0].index) + ["--find-links", url]
        elif index == catalog.default or len(serving) == 1:
            options += [only, url]
        else:
            options += [extra, url]
    if "--index" in options:  # PyTorch's have old copies of common packages
        options += ["--index-strategy", "unsafe-first-match"]
    return options
