"""Run an environment's Python as its user does, and leave the environment as it is."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import lockmatrix
from lockmatrix.errors import InputError
from lockmatrix.installed.loader import library_path
from lockmatrix.model.installed import Intruder
from lockmatrix.model.locks import Lock
from lockmatrix.stack.wording import some
from lockmatrix.verify.interpreter import Interpreter, inspect

_MANY_FILES = 500
_PROGRAMS = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


def find_interpreter(name: str, directory: Path) -> Interpreter:
    """The Python that `--python` means: a program, one on the PATH, or an environment's folder."""
    place = (directory / Path(name).expanduser()).absolute()
    choices = [str(place / each) for each in _PROGRAMS] if place.is_dir() else [str(place), name]
    found = next(filter(None, map(shutil.which, choices)), None)
    if found:  # not resolved: a virtual environment's interpreter is a symlink out of it
        return inspect(Path(found).absolute(), users_variables())
    for program in (place, place / _PROGRAMS[0]):
        if program.is_symlink() and not program.exists():
            raise InputError(
                f"--python {name}: it links to {program.resolve()}, which is gone",
                hint="install that Python again, or make the environment anew",
            )
    if place.is_dir():
        raise InputError(
            f"--python {name}: that folder has no {_PROGRAMS[0]}",
            hint="name an environment's folder or its interpreter",
        )
    raise InputError(f"--python {name}: there is no such program")


def users_variables() -> dict[str, str]:
    """Those of the user's that our own environments are kept from."""
    ours = Path(lockmatrix.__file__).resolve().parents[1]
    folders = (Path(each) for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each)
    theirs = [str(each.absolute()) for each in folders if each.resolve() != ours]
    return {"PYTHONPATH": os.pathsep.join(theirs)} if theirs else {}


def writing_to(folder: Path, lock: Lock) -> dict[str, str]:
    """The variables that keep imports from writing beside a package's files.

    uv leaves no bytecode, so the processes share what they compile. But then they compile Python's
    own library too, which is worth it only for many files.
    """
    variables = {"NUMBA_CACHE_DIR": str(folder / "numba"), "PYTHONDONTWRITEBYTECODE": "1"}
    if sum(len(e.listing) for e in lock.installed.values() if e.installer == "uv") > _MANY_FILES:
        variables |= {"PYTHONPYCACHEPREFIX": str(folder / "pyc"), "PYTHONDONTWRITEBYTECODE": ""}
    return variables


def intruders_in(interpreter: Interpreter, lock: Lock) -> Iterator[Intruder]:
    """What may be loaded in place of the environment's own. Mostly that does no harm."""
    libraries = {f.name: n for n, d in lock.installed.items() for f in d.library_files.values()}
    own = {file.parent for each in lock.installed.values() for file in each.library_files.values()}
    for folder in set(library_path()) - own:
        if names := sorted(name for name in libraries if os.access(folder / name, os.R_OK)):
            rest = os.pathsep.join(str(each) for each in library_path() if each != folder)
            owners = [f"`{each}`" for each in dict.fromkeys(libraries[name] for name in names)]
            yield Intruder(
                libraries[names[0]],
                f"LD_LIBRARY_PATH puts {some(names, 3)} in {folder} before what "
                f"{some(owners, 3)} installed",
                f"take {folder} out of LD_LIBRARY_PATH",
                {"LD_LIBRARY_PATH": rest},
            )
    for name in ("LD_PRELOAD", "PYTHONPATH"):
        if value := {**os.environ, "PYTHONPATH": "", **users_variables()}.get(name):
            message = f"{name} puts {value} before the environment's own"
            yield Intruder(None, message, f"unset {name}", {name: ""})
    user_site = interpreter.user_site
    if names := [n for n, d in lock.installed.items() if d.site == user_site and d.hidden]:
        pins = some([f"`{lock.by_name[name]}`" for name in names], 3)
        yield Intruder(
            names[0],
            f"{pins} in {user_site} is imported in place of the environment's own",
            "set PYTHONNOUSERSITE=1, or uninstall it there",
            {"PYTHONNOUSERSITE": "1"},
        )
