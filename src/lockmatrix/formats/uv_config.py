"""uv's configuration files, and the order in which it takes what they say."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.version import Version

from lockmatrix.errors import InputError
from lockmatrix.formats.toml import parse_toml
from lockmatrix.formats.uv_sources import member_folders
from lockmatrix.formats.validation import (
    ANY_STRING,
    BOOLEAN,
    Kind,
    either,
    list_of,
    mapping_of,
    one_of,
    open_table_of,
    string,
)
from lockmatrix.model.project import SCOPED_KEYS
from lockmatrix.model.requirements import Options
from lockmatrix.model.sources import contains_url, index_from
from lockmatrix.system.files import read_text, relative_to
from lockmatrix.system.redaction import redact_malformed

_STRINGS = list_of(ANY_STRING)
_ANYTHING = Kind(lambda value, *_: value, {})
_PACKAGE = open_table_of({"name": ANY_STRING, "version": string(Version)}, ("name",))
_SCOPED = open_table_of(
    {"package": _PACKAGE, "dependencies": _STRINGS}, ("package", "dependencies")
)
#: These may also stand under `pip`.
_SHARED = {
    "index-url": ANY_STRING,
    "exclude-newer": either(ANY_STRING, bool, BOOLEAN),
    "no-binary": either(_STRINGS, bool, BOOLEAN),
    "resolution": one_of(["highest", "lowest", "lowest-direct"]),
    "prerelease": ANY_STRING,
    "no-sources-package": _STRINGS,
    "exclude-newer-package": mapping_of(ANY_STRING, _ANYTHING),
    **dict.fromkeys(("extra-index-url", "find-links", "only-binary"), _STRINGS),
    **dict.fromkeys(("no-build", "no-build-isolation"), BOOLEAN),
    **dict.fromkeys(("no-build-package", "no-build-isolation-package"), _STRINGS),
    "extra-build-variables": mapping_of(ANY_STRING, mapping_of(ANY_STRING, ANY_STRING)),
}
#: The keys whose insides we look at. The others are for uv to judge.
_UV = open_table_of(
    {
        **_SHARED,
        "index": list_of(open_table_of({"url": ANY_STRING, "name": ANY_STRING}, ("url",))),
        "pip": open_table_of(_SHARED),
        **dict.fromkeys(("cache-dir", "keyring-provider", "http-proxy", "https-proxy"), ANY_STRING),
        **dict.fromkeys(("allow-insecure-host", "no-proxy", "no-binary-package"), _STRINGS),
        "dependency-metadata": list_of(open_table_of({"name": ANY_STRING}, ("name",))),
        "constraint-dependencies": _STRINGS,
        **dict.fromkeys(SCOPED_KEYS, list_of(either(ANY_STRING, dict, _SCOPED))),
        "build-constraint-dependencies": list_of(_ANYTHING),
    }
)
_PYPROJECT = open_table_of({"tool": open_table_of({"uv": _UV})})
#: The keys that name indexes, in the order in which uv ranks them, with what each makes of one.
_INDEX_KEYS: dict[str, dict[str, Any]] = {
    "default-index": {"default": True},
    "index": {},
    "extra-index-url": {},
    "index-url": {"default": True},
    "find-links": {"format": "flat"},
}


@dataclass(frozen=True)
class Layer:
    """One place that has settings: a file, or a tool's variables."""

    table: Mapping[str, Any] = field(repr=False)
    #: Where its relative paths start.
    folder: Path
    #: As messages name it. Empty for variables.
    file: str = ""
    tool: str = "uv"
    #: It is a file of the project's checkout, and not one machine's own.
    is_committed: bool = False

    @cached_property
    def pip_table(self) -> Mapping[str, Any]:
        """Its keys for `uv pip` alone. uv has no `index` there, so that is an unknown one."""
        table = self.table.get("pip", {}) if self.file else {}
        return {f"pip.{key}" if key == "index" else key: value for key, value in table.items()}

    @cached_property
    def settings(self) -> dict[str, Any]:
        """Its keys as `uv pip` sees them."""
        settings = {**self.table, **self.pip_table}
        return {key: value for key, value in settings.items() if key != "pip"}

    def name_of(self, key: str) -> str:
        """One of its settings, as the user would look for it."""
        if self.file:
            return f"`{key}` in {self.file}"
        return f"{self.tool}_{key}".upper().replace("-", "_")


@dataclass(frozen=True)
class DeclaredIndex:
    """An index that a setting names."""

    #: As an entry of uv's `index` would have it.
    entry: Mapping[str, Any] = field(repr=False)
    layer: Layer
    key: str

    @property
    def is_default(self) -> bool:
        """Whether it takes the place of uv's own default."""
        return bool(self.entry.get("default"))

    @property
    def is_flat(self) -> bool:
        """Whether it is one folder or page of files."""
        return self.entry.get("format") == "flat"

    @property
    def option(self) -> str:
        """The option of a requirements file that says the same. Empty for an explicit index."""
        if self.entry.get("explicit"):
            return ""
        if self.is_flat:
            return "--find-links"
        return "--index-url" if self.is_default else "--extra-index-url"

    def place(self, root: Path) -> str:
        """Its URL, or its path as seen from the root."""
        url: str = self.entry["url"]
        if contains_url(url) or not self.layer.file:
            return url
        return index_from(relative_to(root, self.layer.folder), url)


def read_layer(root: Path, path: Path, *, is_committed: bool = False) -> Layer | None:
    """Read a uv.toml, or a pyproject.toml's `[tool.uv]` if it has one.

    Raises InputError if a key that we use has the wrong kind of value.
    """
    file = relative_to(root, path) if is_committed else str(path)
    is_pyproject = "pyproject" in path.name
    document = parse_toml(read_text(root, file), file)
    problems: list[str] = []
    (_PYPROJECT if is_pyproject else _UV).read(document, "", problems)
    if problems:
        heading = f"{file} has settings that uv would refuse"
        raise InputError(redact_malformed("\n  ".join([heading, *problems])))
    table = document.get("tool", {}).get("uv") if is_pyproject else document
    return None if table is None else Layer(table, path.parent, file, is_committed=is_committed)


def layer_in(root: Path, folder: Path, name: str = "uv.toml") -> Layer | None:
    """A folder's settings. A uv.toml hides `[tool.uv]` altogether."""
    for path in (folder / name, folder / "pyproject.toml"):
        if path.is_file():
            return read_layer(root, path, is_committed=_is_in_checkout(root, folder))
    return None


def _is_in_checkout(root: Path, folder: Path) -> bool:
    top = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
    return folder.is_relative_to(top) or not root.is_relative_to(folder)


def nearest_layers(root: Path, start: Path) -> list[Layer]:
    """The first settings from a folder upwards, and those of the workspace that it is part of."""
    layers: list[Layer] = []
    for folder in (start, *start.parents):
        try:
            layer = layer_in(root, folder)
            own = layer_in(root, folder, "pyproject.toml") if layers else None
        except InputError:
            if folder.is_relative_to(root) or (not layers and (folder / "uv.toml").exists()):
                raise
            continue  # as uv passes over a pyproject.toml above the project
        is_workspace = own and relative_to(folder, start) in member_folders(folder, "", own.table)
        if layer and (is_workspace or not layers):
            layers.append(layer)
    return layers


def project_layers(root: Path, inputs: Iterable[str]) -> list[Layer]:
    """The committed settings that hold for some inputs: each pyproject's own, then the root's."""
    layers: list[Layer | None] = []
    for file in inputs:
        path = Path(os.path.normpath(root / file))
        if path.name == "pyproject.toml":
            layers += nearest_layers(root, path.parent)
        elif path.suffix == ".toml" and "pyproject" in path.name and path.is_file():
            layers.append(read_layer(root, path, is_committed=True))
    layers += nearest_layers(root, root)
    return list({each.file: each for each in layers if each and each.is_committed}.values())


def merged(layers: Sequence[Layer], *, for_pip: bool = True) -> dict[str, Any]:
    """The layers as one table. Lists and tables add up, and otherwise the first value holds."""
    tables = [layer.pip_table for layer in layers] if for_pip else []
    config: dict[str, Any] = {}
    for table in (*tables, *(layer.table for layer in layers)):
        for key, value in table.items():
            known = config.setdefault(key, value)
            if known is not value and isinstance(known, list) and isinstance(value, list):
                config[key] = [*known, *value]
            elif isinstance(known, dict) and isinstance(value, dict):
                config[key] = value | known
    config.pop("pip", None)
    return config


def declared_indexes(layers: Sequence[Layer], *, for_pip: bool = True) -> Iterator[DeclaredIndex]:
    """The indexes of some files, or of one tool's variables, the most binding first."""
    tables = [(layer, layer.pip_table) for layer in layers] if for_pip else []
    tables += [(layer, layer.table) for layer in layers]
    for key, kind in _INDEX_KEYS.items():
        for layer, table in tables:
            values = table.get(key) or []
            for value in [values] if isinstance(values, str) else values:
                entry = {"url": value} if isinstance(value, str) else value
                yield DeclaredIndex({**entry, **kind}, layer, key)


def uv_project_indexes(root: Path, folder: str) -> list[DeclaredIndex]:
    """The indexes that `uv lock` takes from the project in a folder."""
    layers = [each for each in nearest_layers(root, root / folder) if each.is_committed]
    return list(declared_indexes(layers, for_pip=False))


def index_options(root: Path, indexes: Iterable[DeclaredIndex]) -> Options:
    """Those of the indexes that are offered every package, as a requirements file names them."""
    options: list[tuple[str, str]] = []
    for index in indexes:
        is_outranked = index.option == "--index-url" and index.option in dict(options)
        if index.option and not is_outranked:
            place = index.place(root)
            if index.is_flat and place.startswith("."):  # as an input's line would give it
                place = relative_to(root, root / place)
            options.append((index.option, place))
    return tuple(options)


def uv_config_in(root: Path, folder: str) -> dict[str, Any]:
    """The settings of the uv project in one of the root's folders, as they are written."""
    own = layer_in(root, root / folder, "pyproject.toml")
    layer = layer_in(root, root / folder)
    # `uv lock` reads what belongs to the project from pyproject.toml, even beside a uv.toml.
    table = own.table if own else {}
    kept = {key: table[key] for key in table if key.endswith("-dependencies")}
    return kept | dict(layer.table if layer else {})
