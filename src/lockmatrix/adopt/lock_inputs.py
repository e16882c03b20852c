"""Find the files that a lock was made from."""

import posixpath
import re
from pathlib import Path

from lockmatrix.adopt.scan import folders_above, inside
from lockmatrix.errors import InputError
from lockmatrix.formats.compile_command import CompileCommand
from lockmatrix.formats.pyproject import Pyproject
from lockmatrix.system.files import Files

_BUILD_DEPENDENCIES = {"all-build-deps", "only-build-deps", "build-deps-for"}


def working_folder(root: Path, output: str, command: CompileCommand) -> str:
    """Where the command ran: the nearest folder from which its paths make sense."""

    def seen_from(folder: str, path: str) -> str:
        return posixpath.normpath(posixpath.join(folder, path))

    above = folders_above(output)
    # Paths that start with `..` were written in some subfolder, and any name will do for it.
    folders = [*above, *(posixpath.join(folder, "_") for folder in above)]
    if written := command.last("output-file"):
        folders.sort(key=lambda folder: seen_from(folder, written) != output)
    for folder in folders:
        if all((root / seen_from(folder, path)).exists() for path in command.inputs):
            return folder
    return ""


def inputs_of(
    root: Path, folder: str, output: str, command: CompileCommand, text: str
) -> list[str]:
    """The input files of the lock `output`, whose content is `text`. Empty if it does not say.

    Raises InputError if no list of files would give the same lock.
    """
    if command.is_export:
        raise InputError("it is exported from uv.lock")
    if command.options.keys() & _BUILD_DEPENDENCIES:
        raise InputError("it holds build dependencies")
    inputs = [inside(root, folder, path) for path in command.inputs]
    for group in command.options.get("group", ()):
        file = inside(root, folder, group.rpartition(":")[0] or "pyproject.toml")
        if file not in inputs and Pyproject(Files(root), file).dependencies:
            raise InputError(f"it holds a group of {file} without the project's dependencies")
        if file not in inputs:
            inputs.append(file)
    if not inputs and not re.search(r"#.*\((\S+\.toml|setup\.\w+)\)", text):
        inputs = named_in_comments(root, output, text, "-r")
    for file in inputs:
        require_file(root, file)
        if _needs_a_build(root, file, command):
            raise InputError(f"only a build can tell the dependencies in {file}")
    return inputs


def includes_another(text: str) -> bool:
    """Whether a requirements file has a `-r` or `-c` line."""
    return re.search(r"^[ \t]*(-r|-c|--requirement|--constraint)", text, re.MULTILINE) is not None


def require_file(root: Path, file: str) -> str:
    """Return the path of an input. Raises InputError if there is no such file."""
    if not (root / file).is_file():
        raise InputError(f"its input {file} does not exist")
    return file


def _needs_a_build(root: Path, file: str, command: CompileCommand) -> bool:
    if not file.endswith(".toml"):
        return file.endswith((".py", ".cfg"))
    project = Pyproject(Files(root), file)
    if not project.table("project"):
        return "group" not in command.options
    has_extras = command.options.keys() & {"extra", "all-extras"}
    return project.dependencies is None or bool(has_extras and project.hides_extras)


def named_in_comments(root: Path, output: str, text: str, flag: str) -> list[str]:
    """The files that `# via` comments name after `-r`, `-c` or `--override`.

    They are the only record of the inputs when a custom header hides the command.
    """
    named = dict.fromkeys(re.findall(rf"(?:#|# via|,) +{flag} ([^,\n]+)", text))
    for folder in folders_above(output):
        if all((root / folder / path).is_file() for path in named):
            return sorted(inside(root, folder, path) for path in named)
    return []


def usual_input(root: Path, output: str, text: str) -> list[str]:
    """The `.in` file of the lock's name, or else the pyproject.toml beside it if it is named."""
    candidates = [f"{posixpath.splitext(output)[0]}.in"]
    if "pyproject.toml)" in text:
        candidates.append(posixpath.join(posixpath.dirname(output), "pyproject.toml"))
    return [file for file in candidates if (root / file).is_file()][:1]
