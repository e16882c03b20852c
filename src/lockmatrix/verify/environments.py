"""Make an environment equal to a lock, and reuse ours while the lock is unchanged."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from lockmatrix.errors import InputError, InstallError, UnavailableError
from lockmatrix.formats.checksums import digest, pins_checksum
from lockmatrix.formats.pip_lock import pin_line
from lockmatrix.index.client import Index
from lockmatrix.model.locks import Pin
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY, is_triton, vendor_of
from lockmatrix.resolvers.session import Session
from lockmatrix.resolvers.uv_runner import error_text, index_settings, run_uv
from lockmatrix.system.mutex import exclusive
from lockmatrix.system.redaction import expand_url
from lockmatrix.system.staging import staging
from lockmatrix.verify import contents as contents_of
from lockmatrix.verify.contents import Contents
from lockmatrix.verify.interpreter import inspect, python_in

WORK_FOLDER = ".lockmatrix"
_STAMP = "lockmatrix.json"


@dataclass(frozen=True)
class Environment:
    folder: Path
    #: The versions that should be installed.
    pins: Mapping[str, str]
    was_reused: bool = False

    @property
    def python(self) -> Path:
        return python_in(self.folder)


@contextmanager
def own_environment(
    session: Session, state: TargetState, *, stand_in: bool = False, is_trial: bool = False
) -> Iterator[Environment]:
    """One of ours, held against other commands for as long as it is in use."""
    target = state.target
    # "+" is in no target's name, so these cannot collide with another target's.
    name = target.name + "+stand-in" * stand_in + "+trial" * is_trial
    folder = session.root / WORK_FOLDER / "envs" / name
    base = digest([folder, target.platform, target.torch.index, *contents_of.family_of(state)])
    pins = pins_checksum(state.lock.pins)
    with exclusive(folder, session.progress):
        stamp = {}
        with suppress(OSError, ValueError):
            stamp = json.loads((folder / _STAMP).read_text(encoding="utf-8"))
        is_untouched = stamp.get("installed") == _installed(folder)
        is_whole = stamp.get("base") == base and is_untouched and python_in(folder).exists()
        if is_whole and stamp["pins"] == pins:
            yield Environment(folder, stamp["versions"], was_reused=True)
            return
        folder.parent.mkdir(parents=True, exist_ok=True)
        (session.root / WORK_FOLDER / ".gitignore").write_text("*\n", encoding="utf-8")
        # The stamp goes first and returns last, so a half-built environment has none.
        (folder / _STAMP).unlink(missing_ok=True)
        if not is_whole:
            shutil.rmtree(folder, ignore_errors=True)
        environment = sync(session, state, folder, stand_in=stand_in, is_ours=True)
        stamp = {"base": base, "pins": pins, "versions": environment.pins}
        stamp["installed"] = _installed(folder)
        (folder / _STAMP).write_text(json.dumps(stamp), encoding="utf-8")
        yield environment


def _installed(folder: Path) -> list[str]:
    places = ("lib/*/site-packages", "Lib/site-packages")
    return sorted({path.name for place in places for path in folder.glob(f"{place}/*.dist-info")})


def sync(
    session: Session,
    state: TargetState,
    folder: Path,
    *,
    stand_in: bool = False,
    is_ours: bool = False,
    exact: bool = True,
) -> Environment:
    """With `exact` off, packages that the lock does not name stay."""
    target = state.target
    with session.progress(f"installing {target.name}" + " on a CPU torch" * stand_in):
        _create(session, state, folder)
        interpreter = inspect(python_in(folder))
        if interpreter.python != target.platform.python_minor:
            raise InputError(
                f"{folder} has Python {'.'.join(map(str, interpreter.python))}, and target "
                f"`{target.name}` is locked for {target.platform.python}",
                hint="name a folder that does not exist yet, and it will be created",
            )
        staying = {"pip"}
        contents = Contents(state.lock.pins, session.catalog(target).torch)
        if stand_in:
            contents = contents_of.stand_in(session, state)
        elif target.torch.provided and "torch" in interpreter.versions and not is_ours:
            contents_of.check_provided(state, interpreter)
            theirs = (n for n in interpreter.versions if _is_vendors(n, target.accelerator))
            staying |= interpreter.closure(theirs)
        elif target.torch.provided:
            contents = contents_of.with_provided(session, state)
        extra = interpreter.versions.keys() - staying - {pin.name for pin in contents.pins}
        extra = extra if exact else set()
        if extra:
            _uv(session, state, ["pip", "uninstall", "--python", interpreter.path, *sorted(extra)])
        # Tritons share a folder, so removing one guts the other.
        gutted = [p.name for p in contents.pins if is_triton(p.name) and any(map(is_triton, extra))]
        _install(session, state, contents, interpreter.path, gutted)
    expected = (*(() if stand_in else contents_of.family_of(state)), *contents.pins)
    return Environment(folder, {pin.name: str(pin.version) for pin in expected if pin.version})


def _is_vendors(name: str, accelerator: str) -> bool:
    has_own_triton = is_triton(name) and accelerator != "cpu"
    return name in TORCH_FAMILY or has_own_triton or vendor_of(name) == accelerator


def _create(session: Session, state: TargetState, folder: Path) -> None:
    if python_in(folder).exists():
        return
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an environment", hint="name another folder")
    python = state.target.platform.python
    try:
        _uv(session, state, ["venv", "--no-project", "--python", python, folder])
    except (InstallError, UnavailableError) as error:
        raise UnavailableError(
            f"no Python {python} for target `{state.target.name}`: {error}",
            hint=f"put one on PATH, or run `uv python install {python}`",
        ) from error


def _install(
    session: Session, state: TargetState, contents: Contents, python: Path, again: list[str]
) -> None:
    """Each group sees its own indexes alone, which is the routing that it was locked with."""
    catalog = session.catalog(state.target, state.inputs.options)
    groups: list[tuple[bool, Index | None, Sequence[Index]]] = [
        (False, catalog.default, catalog.extras)
    ]
    if index := contents.torch_index:
        groups.append((True, None, [index]) if index.flat else (True, index, []))
    for is_routed, default, extras in groups:
        pins = [pin for pin in contents.pins if pin.from_torch_index == is_routed]
        lines = [pin_line(_fetchable(pin, session.root)) for pin in pins]
        lines += [" ".join(pair) for pair in state.inputs.options if pair[0].endswith("-binary")]
        arguments = ["pip", "install", "--no-deps", "--python", str(python), "-r", "lock.txt"]
        arguments += ["--index-strategy", state.target.index_strategy]
        arguments += [f"--reinstall-package={name}" for name in again]
        if pins:
            files = {"lock.txt": "\n".join(lines)}
            _uv(session, state, arguments, files, index_settings(default, extras))


def _fetchable(pin: Pin, root: Path) -> Pin:
    if pin.url is None:
        return pin
    url = expand_url(pin.url)
    return replace(pin, url=url if "://" in url else str((root / url).resolve()))


def _uv(
    session: Session,
    state: TargetState,
    arguments: Sequence[str | Path],
    files: Mapping[str, str] = {},
    config: Mapping[str, object] = {},
) -> None:
    config = {**config, "allow-insecure-host": state.inputs.values_of("--trusted-host")}
    with staging(files) as folder:
        done = run_uv(session.settings, arguments, folder, config)
    if done.returncode:
        raise InstallError(
            f"cannot install target `{state.target.name}`: {error_text(done)}",
            hint="`lockmatrix check --online` finds wrong hashes and missing files",
        )
