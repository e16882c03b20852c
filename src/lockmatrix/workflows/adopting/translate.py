"""Turn the command behind a lock into a target's configuration."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from lockmatrix.credentials import without_credentials
from lockmatrix.errors import InputError
from lockmatrix.formats.compile_command import CompileCommand
from lockmatrix.formats.config_keys import TARGET_KEYS
from lockmatrix.formats.lines import logical_lines
from lockmatrix.formats.text import parse_toml, read_text
from lockmatrix.vendors import ACCELERATORS, accelerator_of, vendor_of
from lockmatrix.workflows.adopting.survey import inside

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
)


@dataclass
class Translation:
    #: Keys of a `[targets.NAME]` table.
    table: dict[str, Any]
    #: What does not carry over.
    notes: list[str] = field(default_factory=list)
    is_universal: bool = False


def translate(root: Path, output: str, command: CompileCommand, uv: dict[str, Any]) -> Translation:
    """Raises InputError if the lock's inputs cannot be read without building the project."""
    if command.is_uv:
        command = command.over(_uv_options(uv))
    folder = _working_folder(root, output, command)
    text = read_text(root, output) if (root / output).is_file() else ""

    def files(option: str) -> list[str]:
        return [inside(root, folder, path) for path in command.options.get(option, ())]

    inputs = [inside(root, folder, path) for path in command.inputs] or _usual_input(root, output)
    for file in (*inputs, *files("constraints"), *files("overrides"), *files("excludes")):
        _require_static(root, file)
    uv = uv if command.is_uv else {}
    excluded = [line for f in files("excludes") for _, line in logical_lines(read_text(root, f))]
    excluded += [name for name in uv.get("exclude-dependencies", ()) if isinstance(name, str)]
    table = {
        "accelerator": accelerator_for(output, command.last("torch-backend"), text),
        "python": _python(root, command),
        "platform": command.last("python-platform"),
        "inputs": inputs,
        "output": output,
        "constraints": files("constraints")
        + ["pyproject.toml"] * ("constraint-dependencies" in uv),
        "overrides": files("overrides") + ["pyproject.toml"] * ("override-dependencies" in uv),
        "runtime": _runtime(root, output, inputs),
        "extras": _extras(root, inputs, command),
        "groups": [group.rpartition(":")[2] for group in command.options.get("group", ())],
        "exclude": sorted(set(map(canonicalize_name, excluded))),
        "omit": _omitted(command),
        "no-deps": "no-deps" in command.options,
        "extra-indexes": [_index(url) for url in command.options.get("extra-index-url", ())],
        "index-strategy": command.last("index-strategy"),
        "torch": command.last("torch-backend") and {"index": command.last("torch-backend")},
    }
    result = Translation({}, list(_left_behind(command)), "universal" in command.options)
    for key, value in table.items():
        problems: list[str] = []
        if value and TARGET_KEYS[key].read(value, key, problems) is not None and not problems:
            result.table[key] = value
        result.notes += problems
    result.table["hashes"] = "--hash" in text if text else "generate-hashes" in command.options
    result.notes += [
        f"no {key} is given, so the default is assumed"
        for key in ("python", "platform")
        if not table[key]
    ]
    return result


def accelerator_for(file: str, backend: str | None = None, text: str = "") -> str:
    """The file's name comes first, so that a wrong build in it is a finding and not a fact."""
    named = [word for word in re.split(r"[^a-z]+", file.lower()) if word in ACCELERATORS]
    label = re.search(r"^torch==[^+\s]+\+(\S+)", text, re.MULTILINE)
    vendors = Counter(filter(None, map(vendor_of, re.findall(r"^([\w.-]+)==", text, re.MULTILINE))))
    guesses = [
        *reversed(named),
        accelerator_of(backend),
        accelerator_of(label[1] if label else None),
    ]
    return next(filter(None, [*guesses, *(vendor for vendor, _ in vendors.most_common())]), "cpu")


def _uv_options(uv: dict[str, Any]) -> dict[str, Any]:
    keys = ("index-strategy", "find-links", "prerelease", "resolution", "exclude-newer")
    indexes = [i["url"] for i in uv.get("index", ()) if not (i.get("default") or i.get("explicit"))]
    options: dict[str, Any] = {key: uv[key] for key in keys if key in uv} | uv.get("pip", {})
    extras = [*indexes, *uv.get("extra-index-url", ()), *options.get("extra-index-url", ())]
    return options | {"extra-index-url": extras}


def _working_folder(root: Path, output: str, command: CompileCommand) -> str:
    """Where the command ran: the nearest folder from which its paths make sense."""
    parts = output.split("/")[:-1]
    folders = ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]
    written = command.last("output-file")
    for folder in folders:
        writes_here = (
            written is None or posixpath.normpath(posixpath.join(folder, written)) == output
        )
        if writes_here and all((root / folder / path).exists() for path in command.inputs):
            return folder
    return ""


def _usual_input(root: Path, output: str) -> list[str]:
    folder = posixpath.dirname(output)
    candidates = [f"{posixpath.splitext(output)[0]}.in", posixpath.join(folder, "pyproject.toml")]
    for file in candidates:
        if (root / file).is_file():
            return [file]
    raise InputError("its header does not say what it was made from")


def _require_static(root: Path, file: str) -> None:
    if not (root / file).is_file():
        raise InputError(f"its input {file} does not exist")
    if file.endswith((".py", ".cfg")) or (
        file.endswith(".toml") and not has_static_dependencies(root, file)
    ):
        raise InputError(f"only a build can tell the dependencies in {file}")


def has_static_dependencies(root: Path, file: str) -> bool:
    return "dependencies" not in _project_table(root, file).get("dynamic", ())


def _project_table(root: Path, file: str) -> dict[str, Any]:
    table = parse_toml(read_text(root, file), file).get("project")
    return table if isinstance(table, dict) else {}


def _python(root: Path, command: CompileCommand) -> str | None:
    given = command.last("python-version") or command.last("python") or ""
    if not given and (root / ".python-version").is_file():
        given = read_text(root, ".python-version")
    version = re.search(r"3\.\d+(\.\d+)?", given)
    return version[0] if version else None


def _runtime(root: Path, output: str, inputs: list[str]) -> list[str]:
    """requirements/test/cpu.txt is installed over requirements/cpu.txt."""
    folder, name = posixpath.split(output)
    above = posixpath.join(posixpath.dirname(folder), name)
    is_nested = "/" in folder and "requirements" in posixpath.dirname(folder)
    return [above] if is_nested and above not in inputs and (root / above).is_file() else []


def _extras(root: Path, inputs: list[str], command: CompileCommand) -> list[str]:
    if "all-extras" not in command.options:
        return [name for each in command.options.get("extra", ()) for name in each.split(",")]
    tables = (_project_table(root, file) for file in inputs if file.endswith(".toml"))
    return [name for table in tables for name in table.get("optional-dependencies", {})]


def _omitted(command: CompileCommand) -> list[str]:
    names = command.options.get("no-emit-package", [])
    if not (names or command.is_uv or "allow-unsafe" in command.options):
        names = ["pip", "setuptools"]
    return list(dict.fromkeys(map(canonicalize_name, names)))


def _index(value: str) -> str:
    return without_credentials(re.sub(r"^[\w.-]+=", "", value))


def _left_behind(command: CompileCommand) -> Iterator[str]:
    advice = {
        "default-index": "set UV_DEFAULT_INDEX, or put `--index-url` in an input",
        "find-links": "put `--find-links` in an input",
        "prerelease": "put `--pre` in an input",
        "pre": "put `--pre` in an input",
        "exclude-newer": "see `cooldown`",
    }
    for name, values in command.options.items():
        if name not in _CARRIED and not _HARMLESS.fullmatch(name):
            option = without_credentials(f"--{name} {values[-1]}".strip())
            yield f"`{option}` does not carry over" + (
                f": {advice[name]}" if name in advice else ""
            )
