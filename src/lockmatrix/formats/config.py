"""Find the configuration, and build the project from it or list all that is wrong."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lockmatrix.errors import InputError, did_you_mean
from lockmatrix.formats.config_keys import BUILD_KEYS, CONFIG, TARGET_KEYS
from lockmatrix.formats.config_matrix import Expansion
from lockmatrix.formats.config_rules import acceptances_in, problems_of, rules_in
from lockmatrix.formats.lock_format import format_named, module_for
from lockmatrix.formats.toml import parse_toml
from lockmatrix.formats.uv_config import Layer, project_layers
from lockmatrix.formats.uv_defaults import default_keys, obeying, obeying_as_view
from lockmatrix.model.builds import BuildKeys
from lockmatrix.model.origins import Location
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import (
    Crate,
    Engine,
    Project,
    Rule,
    Target,
    Together,
    TorchSource,
)
from lockmatrix.model.results import BINARIES, INSTALL
from lockmatrix.model.vendors import ACCELERATORS, accelerator_of
from lockmatrix.stack.protocol import PROBES
from lockmatrix.system.files import line_of, read_text
from lockmatrix.system.redaction import redact_malformed, remember_url

CONFIG_FILE = "lockmatrix.toml"
MAX_TARGETS = 256
DEFAULTS: dict[str, Any] = {
    "python": "3.11",
    "platform": "x86_64-manylinux_2_28",
    "macos-version": "14.0",
    "inputs": ("requirements/{target}.in",),
    "output": "requirements/{target}.txt",
}

_ROOT_SIGNS = (CONFIG_FILE, "pyproject.toml", "setup.py", ".git")
_PATH_LISTS = ("inputs", "constraints", "overrides", "runtime", "build_constraints")
_UVS_OWN_BUSINESS = (
    *("constraints", "overrides", "exclude", "no-deps", "hashes"),
    *("extra-indexes", "index-strategy", "torch", "build-constraints", *BUILD_KEYS),
)


def find_root(start: Path) -> Path:
    """The nearest folder, from `start` upwards, that looks like the top of a project."""
    start = start.resolve()
    if not start.is_dir():
        raise InputError(f"{start} is not a folder")
    for folder in (start, *start.parents):
        if any((folder / sign).exists() for sign in _ROOT_SIGNS):
            return folder
    return start


def find_project(root: Path) -> Project | None:
    """The project that lockmatrix.toml or pyproject.toml configures in `root`, if either does."""
    found = []
    for file in (CONFIG_FILE, "pyproject.toml"):
        if (root / file).is_file():
            text = read_text(root, file)
            if (table := _table_in(text, file)) is not None:
                found.append((table, text, file))
    if len(found) > 1:
        raise InputError(
            f"both {CONFIG_FILE} and [tool.lockmatrix] in pyproject.toml configure this project",
            hint="keep one of them",
        )
    return build_project(root, *found[0]) if found else None


def project_in(root: Path, file: str, text: str) -> Project | None:
    """The project that a text of lockmatrix.toml or pyproject.toml configures, if it does."""
    table = _table_in(text, file)
    return None if table is None else build_project(root, table, text, file)


def _table_in(text: str, file: str) -> Any:
    document = parse_toml(text, file)
    if file == CONFIG_FILE:
        return document
    tools = document.get("tool")
    return tools.get("lockmatrix") if isinstance(tools, dict) else None


def load_project(start: Path) -> Project:
    """The project at or above `start`. Raises InputError if there is no configuration."""
    root = find_root(start)
    project = find_project(root)
    if project is None:
        raise InputError(
            f"there is no {CONFIG_FILE}, and no [tool.lockmatrix] in a pyproject.toml, in {root}",
            hint="run `lockmatrix init`",
        )
    return project


def build_project(
    root: Path, table: Any, text: str, file: str, *, obeys_uv: bool = True
) -> Project:
    """Build the project from a parsed table, or raise InputError with all of its problems.

    `text` is that of `file`, and gives the rules and the torch settings their line numbers.
    Without `obeys_uv`, the table is all that is known of how another tool made a lock.
    """
    builder = _Builder(root, text, file, obeys_uv)
    project = builder.project(table)
    # The cells of a matrix share their table's mistakes.
    if problems := list(dict.fromkeys(map(builder.expansion.in_written_terms, builder.problems))):
        count = len(problems)
        noun = "problems" if count > 1 else "problem"
        heading = f"{file} has {count} {noun}"
        raise InputError(redact_malformed("\n  ".join([heading, *problems])))
    return project


class _Builder:
    """Builds a project from its table, and gathers the problems in place of raising them."""

    def __init__(self, root: Path, text: str, file: str, obeys_uv: bool) -> None:
        self.root = root
        self.obeys_uv = obeys_uv
        self.written: set[str] = set()
        self.text = text
        self.file = file
        self.prefix = "tool.lockmatrix." if file == "pyproject.toml" else ""
        self.shared: dict[str, Any] = {}
        self.has_only_views = False
        self.malformed: list[str] = []
        self.problems: list[str] = []
        self.expansion = Expansion(self.prefix, self.malformed)

    def complain(self, key: str, problem: str) -> None:
        """Note a problem with a key, unless its value, or a part of it, was malformed.

        A value of the wrong kind is dropped, and what follows from that is no second problem:
        a target with `inputs = [1]` should not also be told that it names no file.
        """
        # Each text in `malformed` starts with its dotted key. After our key, `:` means this very
        # value, `.` a key inside it and `[` one of its items. Anything else is a longer name.
        about_this_key = rf"{re.escape(self.prefix + key)}[:.[]"
        follows = any(re.match(about_this_key, earlier) for earlier in self.malformed)
        if not follows:
            self.problems.append(f"{self.prefix}{key}: {problem}")

    def project(self, table: Any) -> Project:
        """Build the project from the values that are well formed."""
        table = self.expansion.expanded(table)
        values = CONFIG.read(table, self.prefix.rstrip("."), self.malformed) or {}
        self.problems += self.malformed
        self.shared = DEFAULTS | {key: value for key, value in values.items() if key in TARGET_KEYS}
        self.written = set(values)
        tables = values.get("targets", {})
        if not 0 < len(tables) <= MAX_TARGETS:
            self.complain("targets", f"expected 1 to {MAX_TARGETS} tables such as [targets.cpu]")
            tables = {}
        outputs = (_path((self.shared | own)["output"], name) for name, own in tables.items())
        self.has_only_views = all(format_named(output).is_uv_project for output in outputs)
        targets = tuple(self.target(name, own) for name, own in tables.items())
        self.check_outputs(targets)
        self.check_references(values, table, targets)
        rules = list(rules_in(values.get("rules", ()), targets, self.text, self.file))
        optional = {
            package: entry if isinstance(entry, dict) else {"modules": entry}
            for package, entry in values.get("optional-imports", {}).items()
        }
        return Project(
            self.root,
            targets,
            self.file,
            same_version=values.get("same-version", ()),
            rules=tuple(rule for rule in rules if isinstance(rule, Rule)),
            together=tuple(rule for rule in rules if isinstance(rule, Together)),
            accepted=tuple(acceptances_in(values.get("accept", ()), targets)),
            crates=tuple(
                Crate(_path(entry["lockfile"]), entry["crate"], entry["tracks"])
                for entry in values.get("cargo", ())
            ),
            cooldown=values.get("cooldown"),
            commands=values.get("commands", {}),
            optional_imports={package: entry["modules"] for package, entry in optional.items()},
            lazy_imports=tuple(package for package in optional if optional[package].get("lazy")),
            engine=_engine(values.get("engine", {})),
            pass_env=values.get("pass-env", ()),
            idle_keys=tuple(_idle_keys(values, targets)),
        )

    def target(self, name: str, own: dict[str, Any]) -> Target:
        """Build and check one target, from its own values laid over the shared ones.

        For a cell of a matrix, `{target}` is the family's name in the paths that are read, so that
        the cells share their inputs, and the cell's own name in `output`.
        """
        values = self.shared | own
        values.pop("matrix", None)  # it is still there only if the tables are malformed
        family = self.expansion.families.get(name)
        table_name = family or name
        layers: list[Layer] = []
        lock_format = format_named(_path(values["output"], name))
        if not lock_format.is_writable:
            values["resolver"] = "none"
        if lock_format.is_uv_project:
            values = self.values_of_view(name, values, own)
        elif self.obeys_uv:
            layers = project_layers(self.root, (_path(x, table_name) for x in values["inputs"]))
        if values.get("resolver") != "none":
            keys = default_keys(layers, values.get("accelerator", table_name), self.problems)
            values |= {key: keys[key] for key in keys.keys() - self.written - own.keys()}
        fields = {key.replace("-", "_"): value for key, value in values.items()}
        fields["platform"] = Platform.parse(
            fields["platform"], fields.pop("python"), fields.pop("macos_version")
        )
        for key in _PATH_LISTS:
            fields[key] = tuple(_path(each, table_name) for each in fields.get(key, ()))
        is_pylock_cell = family and fields["output"].endswith(".toml")  # whose name has no dot
        fields["output"] = _path(
            fields["output"], name.replace(".", "_") if is_pylock_cell else name
        )
        fields["builds"] = BuildKeys(
            fields.pop("build_constraints"),
            fields.pop("extra_build_dependencies", None),
            fields.pop("no_build_isolation", None),
            fields.pop("no_build", None),
        )
        # The target's own `torch` is looked for below its heading, a shared one from the top.
        start = "" if values.get("torch") is self.shared.get("torch") else f"targets.{table_name}"
        line = line_of(self.text, start, "\ntorch", "torch") or line_of(self.text, start, "torch")
        fields["torch"] = TorchSource(**fields.get("torch", {}), location=Location(self.file, line))
        fields.setdefault("accelerator", table_name)
        # A `driver` that all targets share is for the CUDA ones.
        if (driver := fields.pop("driver", None)) and fields["accelerator"] == "cuda":
            fields["driver"] = int(driver.partition(".")[0])
        target = Target(name, **fields, family=family)
        self.check_target(target, f"targets.{name}")
        for url in (target.torch.index or "", *target.extra_indexes):
            remember_url(url)
        if lock_format.is_uv_project:
            return obeying_as_view(target, self.root)
        return obeying(target, self.root, layers)

    def values_of_view(
        self, name: str, values: dict[str, Any], own: dict[str, Any]
    ) -> dict[str, Any]:
        """The values that hold for a view of a uv.lock, which has no use for some shared ones."""
        others = [each for each in values["inputs"] if posixpath.basename(each) != "pyproject.toml"]
        if others and "inputs" in own:
            problem = "a uv.lock is made from pyproject.toml files alone"
            self.complain(f"targets.{name}.inputs", problem)
        for key in _UVS_OWN_BUSINESS:
            if key in own or (key in values and self.has_only_views):
                problem = "does not apply to a uv.lock, which follows `[tool.uv]` in pyproject.toml"
                self.complain(f"targets.{name}.{key}" if key in own else key, problem)
        if own.get("resolver") == "pip-tools":
            self.complain(f"targets.{name}.resolver", "only uv writes a uv.lock")
        kept = {key: value for key, value in values.items() if key not in _UVS_OWN_BUSINESS}
        if others or not values["inputs"]:
            folder = posixpath.dirname(_path(values["output"], name))
            kept["inputs"] = (posixpath.join(folder, "pyproject.toml"),)
        return kept | {"resolver": "none" if values.get("resolver") == "none" else "uv"}

    def check_target(self, target: Target, key: str) -> None:
        """Complain of a target's settings that are missing or do not go together."""
        if "all" in (target.name, target.family):
            self.complain(
                key, "`all` stands for every target in the nox sessions; choose another name"
            )
        if target.accelerator not in ACCELERATORS:
            self.complain(
                f"{key}.accelerator",
                f"is required unless the target is called one of {', '.join(ACCELERATORS)}"
                + did_you_mean(target.family or target.name, ACCELERATORS),
            )
            return
        built_for = accelerator_of((target.torch.index or "").removeprefix(target.torch.channel))
        if built_for not in (None, target.accelerator):
            self.complain(f"{key}.torch.index", f"serves {built_for}, not {target.accelerator}")
        if target.torch.packages and not target.torch.index:
            self.complain(f"{key}.torch.packages", "needs `torch.index`, to take them from")
        if not target.inputs and not target.is_read_only:
            self.complain(f"{key}.inputs", "must name at least one file")
        if target.resolver == "pip-tools" and (target.overrides or target.no_deps):
            self.complain(f"{key}.resolver", "pip-tools has no `overrides` or `no-deps`; uv has")
        if target.resolver == "pip-tools" and target.builds.extra_dependencies:
            self.complain(f"{key}.resolver", "pip-tools has no `extra-build-dependencies`; uv has")
        vendors = {"cuda" if arch.startswith("sm") else "rocm" for arch in target.archs}
        if target.accelerator in ("cuda", "rocm") and vendors - {target.accelerator}:
            self.complain(f"{key}.archs", f"names another vendor than {target.accelerator}")

    def check_outputs(self, targets: tuple[Target, ...]) -> None:
        """Complain of locks that are outside the project, misnamed, an input, or shared."""
        writers: dict[str, str] = {}
        resolvers: dict[str, str] = {}
        for target in targets:
            key, output = f"targets.{target.name}.output", target.output or ""
            read = (*target.inputs, *target.constraints, *target.overrides, *target.runtime)
            if re.match(r"/|[A-Za-z]:|\.\.?(/|$)", output):
                self.complain(key, f"{output} is not a file inside the project")
            elif output.endswith(".toml") and not module_for(output):
                self.complain(key, "a TOML lock must be called pylock.NAME.toml")
            elif output in read:
                self.complain(key, f"{output} is also one of the target's inputs")
            elif format_named(output).is_uv_project:
                if resolvers.setdefault(output, target.resolver) != target.resolver:
                    self.complain(key, f"the targets of {output} differ in `resolver`")
            elif writers.setdefault(output.casefold(), target.name) != target.name:
                advice = "; put {target} in the path" if target.family else ""
                self.complain(key, f"`{writers[output.casefold()]}` writes {output} too{advice}")

    def check_references(
        self, values: dict[str, Any], table: Any, targets: tuple[Target, ...]
    ) -> None:
        """Complain of unknown targets in rules and acceptances, and of bad rules and commands."""
        for key in ("rules", "accept"):
            for place, problem in problems_of(key, table[key] if key in values else (), targets):
                self.complain(place, problem)
        for name, command in values.get("commands", {}).items():
            if name in (*PROBES, BINARIES, INSTALL):
                self.complain(f"commands.{name}", "a built-in probe has this name")
            if not command:
                self.complain(f"commands.{name}", "must name a program")


def _idle_keys(values: dict[str, Any], targets: tuple[Target, ...]) -> Iterator[tuple[str, str]]:
    """Each `driver` and `archs` that none of the targets it covers has a GPU for."""
    for key, accelerators in (("driver", {"cuda"}), ("archs", {"cuda", "rocm"})):
        users = {target.name for target in targets if target.accelerator in accelerators}
        reason = f"it is for {' and '.join(sorted(accelerators))} targets"
        if values.get(key) and not users:
            yield key, reason
        for target in targets:
            if values["targets"][target.name].get(key) and target.name not in users:
                yield f"targets.{target.family or target.name}.{key}", reason


def _engine(values: dict[str, Any]) -> Engine:
    """The table `[engine]`, with forward slashes in its paths."""
    return Engine(
        values.get("imports", ()),
        values.get("skip-imports", {}),
        values["matcher"].replace("\\", "/") if "matcher" in values else None,
        tuple(pattern.replace("\\", "/") for pattern in values.get("schemas", ())),
        values.get("tool-parsers", ()),
    )


def _path(template: str, target: str = "{target}") -> str:
    """A configured path with the target's name filled in, normalised, with forward slashes."""
    return posixpath.normpath(template.replace("{target}", target).replace("\\", "/"))
