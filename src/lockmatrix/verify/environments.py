"""Create an environment, or empty one."""

import shutil
from pathlib import Path

from lockmatrix.errors import InputError, UnavailableError
from lockmatrix.model.project import Target
from lockmatrix.resolvers.session import Session
from lockmatrix.resolvers.uv_runner import (
    UvError,
    run_uv,
)
from lockmatrix.system.mutex import MUTEX_FILE
from lockmatrix.verify.interpreter import Interpreter, inspect, python_in


def create_environment(session: Session, target: Target, folder: Path) -> Interpreter:
    """Create an environment in an empty folder, or check the Python of the one that is there."""
    python = target.platform.python
    if not python_in(folder).exists():
        if any(path.name != MUTEX_FILE for path in folder.iterdir()):
            raise not_an_environment(folder)
        arguments = ["venv", "--no-project", "--allow-existing", "--python", python, str(folder)]
        try:
            run_uv(session.settings, arguments)
        except (UvError, UnavailableError) as error:
            raise UnavailableError(
                f"no Python {python} for target `{target.name}`: {error}",
                hint=f"put one on PATH, or run `uv python install {python}`",
            ) from error
    interpreter = inspect(python_in(folder))
    if not interpreter.is_python_of(target.platform):
        raise InputError(
            f"{folder} has Python {interpreter.python_name}, and target "
            f"`{target.name}` is locked for {python}",
            hint="name a folder that does not exist yet, and it will be created",
        )
    return interpreter


def not_an_environment(folder: Path) -> InputError:
    """The error for a path that holds something else."""
    return InputError(f"{folder} exists and is not an environment", hint="name another folder")


def clear_environment(folder: Path) -> None:
    """Empty the folder. It stays, since it is the environment's mutex."""
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        elif path.name != MUTEX_FILE:
            path.unlink()
