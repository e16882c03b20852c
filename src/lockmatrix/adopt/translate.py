"""Turn the command behind a lock into a target's configuration."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from lockmatrix.adopt.lock_inputs import (
    folders_above,
    inputs_of,
    project_table,
    require_file,
    working_folder,
)
from lockmatrix.adopt.scan import inside
from lockmatrix.formats.compile_command import CompileCommand, command_in_header
from lockmatrix.formats.config_keys import TARGET_KEYS
from lockmatrix.formats.requirements import logical_lines
from lockmatrix.formats.uv_config import uv_config_in
from lockmatrix.model.vendors import ACCELERATORS, accelerator_of, vendor_of
from lockmatrix.system.files import read_text
from lockmatrix.system.redaction import without_credentials

_CARRIED = {
    *("output-file", "constraints", "overrides", "excludes", "python", "python-version"),
    *("python-platform", "torch-backend", "extra-index-url", "index-strategy", "no-emit-package"),
    *("no-deps", "extra", "all-extras", "group", "generate-hashes", "universal"),
}
# They shape the file's comments or the run, and no pin.
_HARMLESS = re.compile(
    r"(no-)?(emit-.+|annotate|header|strip-.+|allow-unsafe|cache|config|progress|reuse-hashes)"
    r"|annotation-style|quiet|verbose|upgrade(-package)?|resolver|cache-dir|refresh.*|format"
    r"|custom-compile-command|system|offline|native-tls|system-certs|newline|rebuild|max-rounds"
    r"|color|directory|link-mode|compile-bytecode|require-hashes|(no-)?managed-python|no-upgrade"
)
_UV_KEYS_LEFT_BEHIND = ("sources", "dependency-metadata", "build-constraint-dependencies")


@dataclass
class Translation:
    """A compile command in the terms of our configuration."""

    #: Keys of a `[targets.NAME]` table.
    table: dict[str, Any]
    #: What does not carry over.
    notes: list[str] = field(default_factory=list)
    is_universal: bool = False


def translate(root: Path, output: str, command: CompileCommand) -> Translation:
    """Work out the target under which the lock `output` would be made as `command` made it.

    Raises InputError if the lock's inputs cannot be read without building the project.
    """
    folder = working_folder(root, output, command)
    uv_file, uv = _uv_config(root, folder, command)
    command = command.over(_uv_options(uv))
    text = read_text(root, output) if (root / output).is_file() else ""

    def files(option: str) -> list[str]:
        paths = command.options.get(option, ())
        return [require_file(root, inside(root, folder, path)) for path in paths]

    def listed(key: str) -> list[str]:
        return [uv_file] if uv.get(key) and uv_file.endswith("pyproject.toml") else []

    inputs = inputs_of(root, folder, output, command, text)
    excluded: list[str] = []
    for file in files("excludes"):
        excluded.extend(line for _, line in logical_lines(read_text(root, file)))
    excluded += [name for name in uv.get("exclude-dependencies", ()) if isinstance(name, str)]
    accelerator = accelerator_for(output, command.last("torch-backend"), text)
    table: dict[str, Any] = {
        "accelerator": accelerator,
        "python": _python(root, command),
        "platform": command.last("python-platform"),
        "inputs": inputs,
        "output": output,
        "constraints": files("constraints") + listed("constraint-dependencies"),
        "overrides": files("overrides") + listed("override-dependencies"),
        "runtime": _runtime(root, output, inputs),
        "extras": _extras(root, inputs, command),
        "groups": [group.rpartition(":")[2] for group in command.options.get("group", ())],
        "exclude": sorted(set(map(canonicalize_name, excluded))),
        "omit": _omitted(command, text),
        "no-deps": "no-deps" in command.options,
        "extra-indexes": [_index(url) for url in command.options.get("extra-index-url", ())],
        "index-strategy": command.last("index-strategy"),
    }
    notes = [*_left_behind(command), *_left_in_uv_config(uv_file, uv)]
    if backend := command.last("torch-backend"):
        if accelerator_of(backend) == accelerator:
            table["torch"] = {"index": backend}
        else:
            notes.append(f"`--torch-backend {backend}` does not carry over: set `torch.index`")
    result = Translation({}, notes, "universal" in command.options)
    for key, value in table.items():
        problems: list[str] = []
        if value and TARGET_KEYS[key].read(value, key, problems) is not None and not problems:
            result.table[key] = value
        result.notes += problems
    result.table["hashes"] = "--hash" in text if text else "generate-hashes" in command.options
    return result


def accelerator_for(file: str, backend: str | None = None, text: str = "") -> str:
    """Guess a lock's accelerator from its path, torch backend, torch build, then vendor packages.

    The path comes first, so that a wrong build in the file is a finding and not a fact.
    """
    named = [word for word in re.split(r"[^a-z]+", file.lower()) if word in ACCELERATORS]
    label = re.search(r"^torch==[^+\s]+\+(\S+)", text, re.MULTILINE)
    vendors = Counter(filter(None, map(vendor_of, re.findall(r"^([\w.-]+)==", text, re.MULTILINE))))
    guesses = [
        *reversed(named),
        accelerator_of(backend),
        accelerator_of(label[1] if label else None),
        *(vendor for vendor, _ in vendors.most_common()),
    ]
    return next(filter(None, guesses), "cpu")


def _uv_config(root: Path, folder: str, command: CompileCommand) -> tuple[str, dict[str, Any]]:
    """The settings that uv found from its working folder, and the file that has them."""
    if command.is_uv and "no-config" not in command.options:
        for parent in folders_above(posixpath.join(folder, "uv.toml")):
            if config := uv_config_in(root / parent):
                name = "uv.toml" if (root / parent / "uv.toml").is_file() else "pyproject.toml"
                return posixpath.join(parent, name), config
    return "", {}


def _uv_options(uv: dict[str, Any]) -> dict[str, Any]:
    """uv's settings as the command-line options that they stand for."""
    keys = ("index-strategy", "find-links", "prerelease", "resolution", "exclude-newer")
    indexes = [
        index["url"]
        for index in uv.get("index", ())
        if not (index.get("default") or index.get("explicit"))
    ]
    options: dict[str, Any] = {key: uv[key] for key in keys if key in uv} | uv.get("pip", {})
    extras = [*indexes, *uv.get("extra-index-url", ()), *options.get("extra-index-url", ())]
    return options | {"extra-index-url": extras}


def _python(root: Path, command: CompileCommand) -> str | None:
    given = command.last("python-version") or command.last("python") or ""
    if not given and (root / ".python-version").is_file():
        given = read_text(root, ".python-version")
    version = re.search(r"3\.\d+(\.\d+)?", given)
    return version[0] if version else None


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
                names.extend(project_table(root, file).get("optional-dependencies", {}))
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
    keys = [*_UV_KEYS_LEFT_BEHIND]
    if file.endswith("uv.toml"):
        keys += ["constraint-dependencies", "override-dependencies"]
    yield from (f"`{key}` in {file} does not carry over" for key in keys if key in uv)
    if any(isinstance(entry, dict) for entry in uv.get("exclude-dependencies", ())):
        yield f"the tables under `exclude-dependencies` in {file} do not carry over"


def _left_behind(command: CompileCommand) -> Iterator[str]:
    """A note for each option or login that does not carry over."""
    advice = {
        "default-index": "set UV_DEFAULT_INDEX, or put `--index-url` in an input",
        "find-links": "put `--find-links` in an input",
        "prerelease": "put `--pre` in an input",
        "pre": "put `--pre` in an input",
        "exclude-newer": "see `cooldown`",
    }
    for url in command.options.get("extra-index-url", ()):
        if without_credentials(url) != url:
            yield f"the login for {_index(url)} does not carry over: write it as `${{VARIABLE}}`"
    for name, values in command.options.items():
        if name not in _CARRIED and not _HARMLESS.fullmatch(name):
            option = without_credentials(f"--{name} {values[-1]}".strip())
            note = f"`{option}` does not carry over"
            if name in advice:
                note += f": {advice[name]}"
            yield note
