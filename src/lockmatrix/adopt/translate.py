"""Turn the command behind a lock into a target's configuration."""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from lockmatrix.adopt.builds import BUILD_OPTIONS, build_keys
from lockmatrix.adopt.guesses import Candidate
from lockmatrix.adopt.lock_inputs import (
    inputs_of,
    named_in_comments,
    require_file,
    usual_input,
    working_folder,
)
from lockmatrix.adopt.names import python_named_in
from lockmatrix.adopt.scan import folders_above, inside
from lockmatrix.errors import InputError
from lockmatrix.formats.compile_command import CompileCommand, command_in_header
from lockmatrix.formats.config_keys import TARGET_KEYS
from lockmatrix.formats.pyproject import Pyproject, is_pyproject
from lockmatrix.formats.requirements import logical_lines
from lockmatrix.formats.uv_config import Layer, declared_indexes, uv_config_in
from lockmatrix.model.project import SCOPED_KEYS, Guess
from lockmatrix.model.sources import is_url
from lockmatrix.system.files import Files, read_text, to_text
from lockmatrix.system.redaction import without_credentials

_CARRIED = {
    *("output-file", "constraints", "overrides", "excludes", "python", "python-version"),
    *("python-platform", "torch-backend", "extra-index-url", "index-strategy", "no-emit-package"),
    *("no-deps", "extra", "all-extras", "group", "generate-hashes", "universal", *BUILD_OPTIONS),
}
# They shape the file's comments or the run, and no pin.
_HARMLESS = re.compile(
    r"(no-)?(emit-.+|annotate|header|strip-.+|allow-unsafe|cache|config|progress|reuse-hashes)"
    r"|annotation-style|quiet|verbose|upgrade(-package)?|resolver|cache-dir|refresh.*|format"
    r"|custom-compile-command|system|offline|native-tls|system-certs|newline|rebuild|max-rounds"
    r"|color|directory|link-mode|compile-bytecode|require-hashes|(no-)?managed-python|no-upgrade"
    r"|tls-ca-store"
)


def translate(files: Files, output: str, command: CompileCommand | None) -> Candidate:
    """Work out the target under which the lock `output` would be made as it was.

    Where that cannot be done, the candidate has an obstacle, and the lock can still be checked.
    Raises InputError if the lock itself cannot be read.
    """
    root, text = files.root, files.text(output) or ""
    command = command or CompileCommand(is_uv=True, inputs=(), options={})
    folder = ""
    with suppress(OSError):  # a path that cannot exist, which becomes the obstacle below
        folder = working_folder(root, output, command)
    uv_file, uv = _uv_config(root, folder, command)
    candidate = Candidate({"output": output, "inputs": []})
    # The root's own settings go on being obeyed, and so need not carry over.
    is_obeyed = "/" not in uv_file
    candidate.notes += _left_behind(command if is_obeyed else command.over(_uv_options(uv)))
    candidate.notes += [] if is_obeyed else _left_in_uv_config(uv_file, uv)
    command = command.over(_uv_options(uv))
    indexes = map(_index, command.options.get("extra-index-url", ()))
    values: dict[str, Any] = {
        "python": _python(command, output),
        "platform": command.last("python-platform"),
        "omit": _omitted(command, text),
        "no-deps": "no-deps" in command.options,
        "extra-indexes": [index for index in indexes if is_url(index)],
        "index-strategy": command.last("index-strategy"),
    }
    try:
        values |= _input_keys(root, folder, candidate, command, text)
        builds = build_keys(uv_file, uv, command)
        values["build-constraints"] += builds.pop("build-constraints", [])
        values |= builds
        for key in ("constraint", "override"):
            if values["inputs"] and uv.get(f"{key}-dependencies") and is_pyproject(uv_file):
                values[f"{key}s"].append(uv_file)
        excluded = [name for name in uv.get("exclude-dependencies", ()) if isinstance(name, str)]
        values["exclude"] = sorted(set(map(canonicalize_name, [*values["exclude"], *excluded])))
    except (InputError, OSError) as error:
        candidate.obstacle = getattr(error, "strerror", None) or str(error)
    for key, value in values.items():
        problems: list[str] = []
        if value and TARGET_KEYS[key].read(value, key, problems) is not None and not problems:
            candidate.table[key] = value
        candidate.notes += problems
    # uv and pip-compile list the hashes of every platform's files.
    has_hashes = "--hash" in text if text else "generate-hashes" in command.options
    if not output.endswith(".toml"):
        candidate.table["hashes"] = "all" if has_hashes else False
    candidate.command = command
    if folder and _has_relative_paths(files, candidate.table["inputs"]):
        reason = f"its inputs have paths that start from {folder}, and ours start from the root"
        candidate.obstacle = candidate.obstacle or reason
        candidate.drop_inputs()
    _note_markers(candidate, command, text)
    return candidate


def _input_keys(
    root: Path, folder: str, candidate: Candidate, command: CompileCommand, text: str
) -> dict[str, Any]:
    """The keys that say what the lock is made from. Raises InputError if none could."""
    output = candidate.table["output"]
    inputs = inputs_of(root, folder, output, command, text)
    if output in inputs:
        raise InputError("it is its own input")
    if not inputs:
        candidate.obstacle = "it does not say what it was made from"
        if inputs := usual_input(root, output, text):
            candidate.guesses.append(Guess("inputs", inputs[0], "it is beside the lock", ("",)))

    def given(option: str, flag: str = "") -> list[str]:
        if not command.inputs and flag:
            return named_in_comments(root, output, text, flag)
        present = []
        for path in command.options.get(option, ()):
            try:
                present.append(require_file(root, inside(root, folder, path)))
            except InputError as error:
                candidate.obstacle = str(error)
        return present

    keys: dict[str, Any] = {
        "constraints": given("constraints", "-c"),
        "overrides": given("overrides", "--override"),
        "build-constraints": given("build-constraints"),
        "exclude": [
            line for file in given("excludes") for _, line in logical_lines(read_text(root, file))
        ],
    }
    if inputs and candidate.obstacle and not candidate.guesses:
        # A file that is gone may have overridden the others.
        reason = "they are not all there"
        candidate.guesses.append(Guess("inputs", ", ".join(inputs), reason, ("",)))
    return keys | {
        "inputs": inputs,
        "runtime": _runtime(root, output, inputs),
        "extras": _extras(root, inputs, command),
        "groups": [group.rpartition(":")[2] for group in command.options.get("group", ())],
    }


def _has_relative_paths(files: Files, inputs: list[str]) -> bool:
    texts = (to_text(files.data(file) or b"") for file in inputs if not is_pyproject(file))
    return any(re.search(r"^(-e +|--editable[= ])?\.", text, re.MULTILINE) for text in texts)


def _note_markers(candidate: Candidate, command: CompileCommand, text: str) -> None:
    """Note a lock that has markers, which ours never do."""
    has_markers = re.search(r"^marker = |^[^#\n]*;\s*[(\w'\"]+.*[<>=]", text, re.MULTILINE)
    is_universal = "universal" in command.options or command.is_export
    # pip-compile keeps the markers of its inputs, and still locks for one machine.
    candidate.is_universal = is_universal or bool(has_markers and command.is_uv)
    if is_universal:
        candidate.obstacle = candidate.obstacle or "it serves every platform at once"
    elif has_markers:
        candidate.obstacle = candidate.obstacle or "it has markers, which `lock` would not keep"


def _uv_config(root: Path, folder: str, command: CompileCommand) -> tuple[str, dict[str, Any]]:
    """The settings that uv found from its working folder, and the file that has them."""
    if command.is_uv and "no-config" not in command.options:
        for parent in folders_above(posixpath.join(folder, "uv.toml")):
            if config := uv_config_in(root, parent):
                name = "uv.toml" if (root / parent / "uv.toml").is_file() else "pyproject.toml"
                return posixpath.join(parent, name), config
    return "", {}


def _uv_options(uv: dict[str, Any]) -> dict[str, Any]:
    """uv's settings as the command-line options that they stand for."""
    keys = ("index-strategy", "prerelease", "resolution", "exclude-newer")
    declared = declared_indexes([Layer(uv, Path())])
    indexes = [(index.option, index.entry["url"]) for index in declared]
    options: dict[str, Any] = {key: uv[key] for key in keys if key in uv}
    options["find-links"] = [place for option, place in indexes if option == "--find-links"]
    options |= uv.get("pip", {})
    extras = [place for option, place in indexes if option == "--extra-index-url"]
    return options | {"extra-index-url": extras}


def _python(command: CompileCommand, output: str) -> str | None:
    """The Python in the command. Only the lock's name may say that it is free-threaded."""
    given = " ".join(command.last(option) or "" for option in ("python-version", "python"))
    version = re.search(r"3\.\d+(\.\d+)?", given)
    if version is None:
        return None
    is_free_threaded = re.search(r"\d(t\b|\+freethreaded)", f"{given} {python_named_in(output)}")
    return f"{version[0]}t" if is_free_threaded else version[0]


def _runtime(root: Path, output: str, inputs: list[str]) -> list[str]:
    """The file that a nested lock is installed over, if any.

    For example, requirements/test/cpu.txt is installed over requirements/cpu.txt.
    """
    folder, name = posixpath.split(output)
    above = posixpath.join(posixpath.dirname(folder), name)
    is_nested = "/" in folder and "requirements" in posixpath.dirname(folder)
    if not is_nested or above in inputs or not (root / above).is_file():
        return []
    # A lock up there is more often a sibling: requirements/py310/dev.txt is for another Python.
    is_lock = command_in_header(read_text(root, above)) is not None
    return [above] if not is_lock or re.search(r"/(tests?|dev|ci)$", folder) else []


def _extras(root: Path, inputs: list[str], command: CompileCommand) -> list[str]:
    names: list[str] = []
    if "all-extras" in command.options:
        for file in inputs:
            if file.endswith(".toml"):
                names.extend(Pyproject(Files(root), file).extras)
    else:
        for value in command.options.get("extra", ()):
            names.extend(value.split(","))
    return names


def _omitted(command: CompileCommand, text: str) -> list[str]:
    """The packages that the command resolves, but leaves out of the lock."""
    names = command.options.get("no-emit-package", [])
    if not command.is_uv:
        # pip-compile hides these unasked, and lists in a comment those that it came across.
        unsafe = names or ["pip", "setuptools"]
        names = [name for name in unsafe if f"\n# {canonicalize_name(name)}\n" in text]
    return list(dict.fromkeys(map(canonicalize_name, names)))


def _index(value: str) -> str:
    """An index's URL, without its login or the `name=` that uv allows before it."""
    return without_credentials(re.sub(r"^[\w.-]+=", "", value))


def _left_in_uv_config(file: str, uv: dict[str, Any]) -> Iterator[str]:
    """A note for each of uv's settings that does not carry over."""
    keys = ["dependency-metadata"]
    if file.endswith("uv.toml"):
        keys += [
            "constraint-dependencies",
            "override-dependencies",
            "build-constraint-dependencies",
        ]
    yield from (f"`{key}` in {file} does not carry over" for key in keys if key in uv)
    for key in SCOPED_KEYS:
        if any(isinstance(entry, dict) for entry in uv.get(key, ())):
            yield f"the tables under `{key}` in {file} do not carry over"


def _left_behind(command: CompileCommand) -> Iterator[str]:
    """A note for each option or login that does not carry over."""
    advice = {
        "default-index": "set UV_DEFAULT_INDEX, or put `--index-url` in an input",
        "find-links": "put `--find-links` in an input",
        "prerelease": "put `--pre` in an input",
        "pre": "put `--pre` in an input",
        "exclude-newer": "set it under `[tool.uv]`",
    }
    for url in command.options.get("extra-index-url", ()):
        if not is_url(_index(url)):
            yield f"{_index(url)} does not carry over: put `--extra-index-url` in an input"
        elif without_credentials(url) != url:
            yield f"the login for {_index(url)} does not carry over: write it as `${{VARIABLE}}`"
    for name, values in command.options.items():
        if name not in _CARRIED and not _HARMLESS.fullmatch(name):
            option = without_credentials(f"--{name} {values[-1]}".strip())
            note = f"`{option}` does not carry over"
            if name in advice:
                note += f": {advice[name]}"
            yield note
