"""The command that changes an environment, for the installer that made it."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence

from lockmatrix.index.indexes import Index
from lockmatrix.installed.scratch import install_site
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.system.redaction import MASK, public_url
from lockmatrix.verify.interpreter import Interpreter

_PIPS_OPTIONS = ("--index-url", "--extra-index-url")


def installer_of(interpreter: Interpreter, lock: Lock) -> str:
    """`uv` if it has installed most, or there is no pip. It cannot install for the user alone."""
    counts = Counter(each.installer for each in lock.installed.values() if not each.is_of_system)
    is_uv = counts["uv"] > counts["pip"] or "pip" not in lock.installed
    return "uv" if is_uv and install_site(interpreter) == interpreter.own_site else "pip"


def install_command(
    session: Session, interpreter: Interpreter, old: Lock, state: TargetState
) -> str:
    """What takes the environment from the old lock to the state's, with no resolver in between.

    It names every package that changes and has `--no-deps`, so it gives exactly what was proved.
    """
    lock, python = state.lock, str(interpreter.path)
    is_user = install_site(interpreter) != interpreter.own_site
    tool = installer_of(interpreter, old)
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
