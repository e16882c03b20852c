"""Make an environment equal to a lock: decide what it should hold, and then build it."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.formats.builds import must_be_built
from lockmatrix.formats.checksums import digest
from lockmatrix.formats.state import addresses_of
from lockmatrix.model.project import Project, Target
from lockmatrix.model.sources import is_on_disk
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.system.mutex import exclusive
from lockmatrix.verify.contents import decide_contents
from lockmatrix.verify.environments import clear_environment, create_environment, not_an_environment
from lockmatrix.verify.identity import Identity
from lockmatrix.verify.installer import Installer
from lockmatrix.verify.interpreter import Interpreter, python_in
from lockmatrix.verify.local_sources import ignored_digests
from lockmatrix.verify.records import (
    Record,
    read_record,
    remove_record,
    scan_installed,
    write_record,
)

WORK_FOLDER = ".lockmatrix"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Environment:
    """An environment that holds a lock."""

    folder: Path
    #: By package, the version that should be installed.
    versions: Mapping[str, str]
    was_reused: bool = False

    @property
    def python(self) -> Path:
        """Its interpreter."""
        return python_in(self.folder)


def sync(
    session: Session,
    project: Project,
    state: TargetState,
    folder: Path | None = None,
    *,
    exact: bool = True,
) -> Environment:
    """Install a lock in the user's folder, or else in our own. Without `exact`, strangers stay."""
    target = state.target
    if not target.platform.runs_here():
        raise InputError(
            f"target `{target.name}` ({target.platform}) cannot be installed on this machine",
            hint=f"`lockmatrix verify -t {target.name}` shows from here that it has wheels",
        )
    identity = Identity.of(project, target, state.lock)
    if folder is None:
        with own_environment(session, state, identity) as environment:
            return environment
    if folder.exists() and not folder.is_dir():
        raise not_an_environment(folder)
    folder.mkdir(parents=True, exist_ok=True)
    with exclusive(folder, session.progress), session.progress(f"installing {target.name}"):
        image = create_environment(session, target, folder)
        contents = decide_contents(session, state, image=image)
        installer = Installer(session, state, contents, folder)
        _name_losses(installer, image, exact=exact)
        record = _fill(installer, identity, read_record(folder), image.versions, exact=exact)
        write_record(folder, record)
        return Environment(folder, record.versions)


@contextmanager
def own_environment(
    session: Session,
    state: TargetState,
    identity: Identity,
    *,
    stand_in: bool = False,
    is_trial: bool = False,
) -> Iterator[Environment]:
    """Our environment for a lock, kept from other commands while it is in use.

    It is reused if it was built for the same identity and none of its files has changed. A trial
    has a folder of its own, so that the written lock's environment stays.
    """
    target = state.target
    folder = _own_folder(session.root, target, stand_in=stand_in, is_trial=is_trial)
    base = _base_of(state, identity, folder)
    with exclusive(folder, session.progress):
        record = _usable_record(folder, base)
        if record and _is_current(record, identity, folder, session.root):
            yield Environment(folder, record.versions, was_reused=True)
            return
        with session.progress(f"installing {target.name}{' on a CPU torch' if stand_in else ''}"):
            contents = decide_contents(session, state, stand_in=stand_in)
            installer = Installer(session, state, contents, folder)
            if last := read_record(folder):
                for name in sorted(scan_installed(folder).files.keys() - last.pins.keys()):
                    _log.info("removing %s, which was added to %s by hand", name, folder.name)
            remove_record(folder)
            if record is None:
                clear_environment(folder)
                create_environment(session, target, folder)
            record = _fill(installer, identity, record)
            write_record(folder, replace(record, base=base))
        yield Environment(folder, record.versions)


def _name_losses(installer: Installer, image: Interpreter, *, exact: bool) -> None:
    """Name what leaves the user's environment, before it does. A build may not be had again."""
    removed = installer.strangers_among(image.versions) if exact else set()
    wanted = {pin.name for pin in installer.contents.pins if not pin.source}
    for name, version in sorted(image.versions.items()):
        origin = image.by_name[name].direct_url.get("url")
        what = f"{name} {version}" + (f", installed from {origin}" if origin else "")
        if name in removed:
            _log.info("removing %s", what)
        elif origin and name in wanted:
            _log.info("replacing %s", what)


def is_environment_current(
    session: Session, state: TargetState, identity: Identity, *, stand_in: bool, is_trial: bool
) -> bool:
    """Whether `own_environment` would now find nothing to install."""
    folder = _own_folder(session.root, state.target, stand_in=stand_in, is_trial=is_trial)
    record = _usable_record(folder, _base_of(state, identity, folder))
    return record is not None and _is_current(record, identity, folder, session.root)


def _base_of(state: TargetState, identity: Identity, folder: Path) -> str:
    # An environment cannot be moved, and a variable may point somewhere else by now.
    settings = sorted(state.target.uv_settings.items())
    return digest([identity.setting, folder, addresses_of(state), *settings])


def _usable_record(folder: Path, base: str) -> Record | None:
    """The environment's record. None if it has to be made anew."""
    record = read_record(folder)
    return record if record and record.base == base and python_in(folder).exists() else None


def _is_current(record: Record, identity: Identity, folder: Path, root: Path) -> bool:
    return (
        record.identity == identity.digest
        and record.files == scan_installed(folder).files
        and record.ignored.items() <= ignored_digests(identity.pins, root).items()
    )


def _own_folder(root: Path, target: Target, *, stand_in: bool, is_trial: bool) -> Path:
    # "+" is in no target's name, so these cannot collide with another target's.
    name = f"{target.name}+stand-in" if stand_in else target.name
    folder = root / WORK_FOLDER / "envs" / (f"{name}+trial" if is_trial else name)
    if folder.is_symlink() and any(folder.glob("*")) and read_record(folder) is None:
        hint = "remove the link; `sync --env` installs into an environment of yours"
        raise InputError(f"{folder} links to a folder that lockmatrix did not fill", hint=hint)
    folder.mkdir(parents=True, exist_ok=True)
    ignore_file = root / WORK_FOLDER / ".gitignore"
    if not ignore_file.exists():
        ignore_file.write_text("*\n", encoding="utf-8")
    return folder


def _fill(
    installer: Installer,
    identity: Identity,
    before: Record | None,
    seen: Collection[str] = (),
    *,
    exact: bool = True,
) -> Record:
    """Fill an environment that holds what `before` records, and return its new record.

    `seen` are the packages that its Python sees, if that has been asked.

    A package is installed anew if its hashes, its local source or its files have changed. So is a
    hashed pin that another tool installed, since nothing tells which file that took.
    """
    pins, root = installer.contents.pins, installer.session.root
    wanted = {pin.name: identity.of_pin(pin) for pin in pins}
    present = scan_installed(installer.folder)
    files = present.files
    ignored = ignored_digests(pins, root)
    builds = installer.session.builds(installer.state.target)
    used = [wanted.get(name) for name in ("torch", *builds.matching_runtime)]
    built_with = digest([*used, installer.contents.image_torch, builds.facts])
    changed = set(present.built) if before and before.built_with != built_with else set()
    for pin in pins:
        is_wheel = pin.name in files and pin.name not in present.built
        if is_wheel and pin.version and must_be_built(installer.state.inputs.options, pin.name):
            changed.add(pin.name)
        elif before and pin.name in before.pins and pin.name in files:
            was = before.pins[pin.name], before.files.get(pin.name), before.ignored.get(pin.name)
            if was != (wanted[pin.name], files[pin.name], ignored.get(pin.name)):
                changed.add(pin.name)
        elif is_on_disk(pin.source) or (pin.hashes and pin.name in files):
            # uv's cache may hold a build of older code, and someone else may have chosen the file.
            changed.add(pin.name)
    installed = installer.fill(seen or files, changed, exact=exact)
    versions = {pin.name: str(pin.version) for pin in pins if pin.version}
    ignored = ignored_digests(pins, root)
    return Record(identity.digest, "", wanted, versions, installed.files, ignored, built_with)
