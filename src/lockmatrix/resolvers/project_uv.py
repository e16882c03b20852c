"""Run the uv that a project accepts: ours, or else one that meets its `required-version`."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from uv import find_uv_bin

from lockmatrix.errors import InputError
from lockmatrix.system import process

#: These would point uv at another project, or keep it from looking at the lock.
NOT_PASSED_ON = ("UV_PROJECT", "UV_WORKING_DIR", "UV_WORKING_DIRECTORY", "UV_LOCKED", "UV_FROZEN")


class NoSuchUvError(InputError):
    """No uv here meets the project's `required-version`."""


def run_project_uv(
    arguments: Sequence[str | Path],
    folder: Path,
    env: Mapping[str, str],
    watch: Callable[[str], None] | None = None,
) -> process.Completed:
    """Run each uv in a project's folder, until one is of a version that it accepts."""
    # `uv run` and `uvx` name themselves in UV.
    others = [os.environ.get("UV"), *(shutil.which("uv", path=p) for p in os.get_exec_path())]
    ours = find_uv_bin()
    for program in dict.fromkeys([ours, *filter(None, others)]):
        if program != ours and process.run([program, "--version"], cwd=folder, env=env).returncode:
            continue  # such as pyenv's shim for a uv of another Python
        done = process.run([program, *arguments, "--color=never"], cwd=folder, env=env, watch=watch)
        refusal = re.search(r"^error: Required uv version `(.*?)`", done.stderr, re.MULTILINE)
        if not (done.returncode and refusal):
            return done
    assert refusal is not None
    raise NoSuchUvError(
        f"`required-version` asks for uv{refusal[1]}, and no uv on PATH is such a one",
        hint=f"install it, as with `pipx install 'uv{refusal[1]}'`",
    )
