"""Where an environment's other releases come from, and the command that installs some there."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lockmatrix.errors import UnavailableError
from lockmatrix.index.indexes import Index
from lockmatrix.installed.scratch import install_site
from lockmatrix.model.installed import Distribution
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import TorchSource
from lockmatrix.model.requirements import Inputs, merged_options
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY, is_torch_index_for
from lockmatrix.resolvers.session import Session
from lockmatrix.resolvers.shadowing import unsearched
from lockmatrix.system.redaction import MASK, public_url
from lockmatrix.verify.interpreter import Interpreter


def with_sources(
    session: Session, interpreter: Interpreter, state: TargetState, nowhere: Path
) -> tuple[TargetState, dict[str, str]]:
    """The environment with its indexes; and by package, why some may not be replaced from them.

    Such a pin's `index` is the empty folder `nowhere`. All that this machine is set to ask counts.
    """
    own = tuple(each for each in state.inputs.options if not each[0].endswith("-binary"))
    more = []
    for each in unsearched(session.settings, session.catalog(state.target, own)):
        more.append(
            (each.option if each.is_flat else "--extra-index-url", each.place(session.root))
        )
    options = merged_options(own, (*more, ("--only-binary", ":all:")))
    overrides = tuple(each for each in state.inputs.demands if each.role == "override")
    state = replace(state, inputs=Inputs(overrides, options=options))
    fixed = {n: _why_fixed(interpreter, each) for n, each in state.lock.installed.items()}
    torch = state.lock.version_of("torch")
    if torch and torch.local and not fixed["torch"]:
        state, fixed["torch"] = _with_torch_index(session, state, torch.local, torch.is_devrelease)
    pins = (replace(p, index=str(nowhere)) if fixed[p.name] else p for p in state.lock.pins)
    state = replace(state, lock=replace(state.lock, pins=tuple(pins)))
    return state, {name: why for name, why in fixed.items() if why}


def _why_fixed(interpreter: Interpreter, each: Distribution) -> str:
    sites, own = list(interpreter.sites), install_site(interpreter)
    if each.origin:
        return "it is not from an index"
    if each.is_of_system and (each.library_files or not each.listing) and each.site == own:
        return f"{each.installer or 'the system'} built it"
    if each.site != own and not (each.site in sites and own in sites[: sites.index(each.site)]):
        return f"it is in {each.site}, which comes first"
    return "" if each.listing or each.site != own else "it has no record of its files"


def _with_torch_index(
    session: Session, state: TargetState, label: str, is_nightly: bool
) -> tuple[TargetState, str]:
    """The state with the index that torch's label names; or why no other such build can be had."""
    why = "it is somebody's own build"
    if is_torch_index_for(label, state.target.accelerator):
        source = TorchSource(index="nightly/" * is_nightly + label)
        routed = replace(state, target=replace(state.target, torch=source))
        why = f"PyTorch's index for {label} is out of reach"
        try:
            if session.catalog_of(routed).all_artifacts("torch", from_torch_index=True):
                return routed, ""
        except UnavailableError:
            pass
    files = session.catalog_of(state).all_artifacts("torch")
    builds = {file.version for file in files if file.version.local == label}
    return state, "" if builds - {state.lock.version_of("torch")} else why


def install_command(
    session: Session, interpreter: Interpreter, old: Lock, state: TargetState
) -> str:
    """What takes the environment from the old lock to the state's, with no resolver in between."""
    lock, python = state.lock, str(interpreter.path)
    installers = Counter(e.installer for e in old.installed.values() if not e.is_of_system)
    is_user = install_site(interpreter) != interpreter.own_site
    has_pip = "pip" in old.installed
    is_uv = not is_user and (installers["uv"] > installers["pip"] or not has_pip)
    force = ["--break-system-packages"] * interpreter.is_managed

    def run(verb: str, *words: str) -> str:
        start = ["uv", "pip", verb, "--python", python] if is_uv else [python, "-m", "pip", verb]
        return shlex.join([*start, *force, *words])

    steps = []
    if gone := [name for name in old.by_name if name not in lock.by_name]:
        steps.append(run("uninstall", *["--yes"] * (not is_uv), *gone))
    if new := [pin for pin in lock.pins if lock.as_installed(pin.name) is None]:
        options = ["--user"] * is_user + ["--no-deps"]
        # To an installer, 2.13.0+cpu is a 2.13.0 already.
        if any(p.name in old.by_name and p.as_demand().allows(old.version_of(p.name)) for p in new):
            options.append("--reinstall" if is_uv else "--force-reinstall")
        options += _index_options(session, state, new, "uv" if is_uv else "pip")
        steps.append(run("install", *options, *map(str, new)))
    return " && ".join(steps)


def _index_options(
    session: Session, state: TargetState, pins: Sequence[Pin], tool: str
) -> list[str]:
    """The options for those of the pins' indexes that the installer does not know of by itself."""
    settings, catalog = session.settings, session.catalog_of(state)
    serving: dict[Index, None] = {}
    for pin in pins:
        is_routed = catalog.torch and (pin.from_torch_index or pin.name in TORCH_FAMILY)
        indexes = [catalog.torch] if catalog.torch and is_routed else catalog.indexes
        having = (index for index in indexes if catalog.only(index).artifacts_of(pin))
        serving[next(having, indexes[-1])] = None
    own = [each for each in settings.indexes if each.layer.tool == tool]
    known = {settings.index_of(each).url for each in own if not each.layer.is_committed}
    if not any(each.is_default for each in own):
        known.add(settings.public_index)
    options = []
    for index in serving:
        url = public_url(index.url, index.secrets).replace(MASK, "TOKEN")
        if index.url in known:
            continue
        if index.flat:
            options += ["--find-links", url]
        elif index == catalog.default or len(serving) == 1:
            options += ["--index-url", url]
        else:
            options += ["--extra-index-url", url]
    if "--extra-index-url" in options and tool == "uv":  # which has old copies of common packages
        options += ["--index-strategy", "unsafe-first-match"]
    return options
