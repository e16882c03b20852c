"""Read what a target's keys, and the project's `[tool.uv]`, say about builds."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError
from lockmatrix.formats.config_keys import BUILD_KEYS
from lockmatrix.formats.includes import Reader, applies
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.pyproject import Pyproject, has_uv_settings
from lockmatrix.formats.uv_config import merged, project_layers, uv_config_in
from lockmatrix.model.builds import Builds, ExtraDependency, Packages, joined
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Options
from lockmatrix.system.files import Files


def read_builds(root: Path, target: Target) -> Builds:
    """A target's settings for builds. The user's own settings may forbid more.

    A target's key replaces uv's setting, but for `no-build`, where the two add up. A view of a
    uv.lock has only uv's settings.
    """
    if format_of(target).is_uv_project:
        config = uv_config_in(root, target.lock_folder)
        files = [target.pyproject] if (root / target.pyproject).is_file() else []
    else:
        layers = project_layers(root, target.inputs)
        config = merged(layers)
        files = [each.file for each in layers if each.table.get("build-constraint-dependencies")]
    keys, shared = target.builds, build_keys_in(config)
    extras = keys.extra_dependencies
    if extras is None:
        extras = shared.get("extra-build-dependencies", {})
    no_isolation = keys.no_isolation
    if no_isolation is None:
        no_isolation = shared.get("no-build-isolation", False)
    variables = config.get("extra-build-variables", {})
    choices = [each for each in target.uv_settings.items() if each[0].startswith("config-settings")]
    choices += [each for each in target.options if each[0] == "--no-binary"]
    return Builds(
        build_constraints_in(Files(root), keys.constraints or tuple(files), target),
        {name: tuple(map(_extra_dependency, entries)) for name, entries in extras.items()},
        {canonicalize_name(name): own for name, own in variables.items()},
        no_isolation,
        joined(keys.no_build, shared.get("no-build")),
        tuple(choices),
    )


def build_keys_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """uv's settings for builds, as the target keys that say the same. Raises InputError."""
    problems: list[str] = []
    key = "extra-build-dependencies"
    keys = {key: BUILD_KEYS[key].read(config.get(key, {}), key, problems)}
    if problems:
        raise InputError("\n  ".join(["the project has settings that uv would refuse", *problems]))
    keys["no-build-isolation"] = _all_or_some(config, "no-build-isolation")
    keys["no-build"] = forbidden_in(config)
    return {key: value for key, value in keys.items() if value}


def forbidden_in(config: Mapping[str, Any]) -> Packages:
    """The packages that a table of uv's settings does not let be built."""
    only_binary = packages_in_option(" ".join(config.get("only-binary", ())))
    return joined(_all_or_some(config, "no-build"), only_binary)


def packages_in_option(value: str) -> Packages:
    """The packages that a value such as that of `--only-binary` covers."""
    named = _options_by_package([("", value)])
    return ":all:" in named or tuple(sorted(named)) or False


def must_be_built(options: Options, name: str) -> bool:
    """Whether `--no-binary` covers the package. Its own name outranks `:all:`, as in pip."""
    named = _options_by_package(each for each in options if each[0].endswith("-binary"))
    return named.get(name, named.get(":all:")) == "--no-binary"


def _options_by_package(options: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The last option to name each package, or `:all:`. `:none:` takes back what one has named."""
    named: dict[str, str] = {}
    for option, value in options:
        for word in value.replace(",", " ").split():
            if word == ":none:":
                named = {name: other for name, other in named.items() if other != option}
            else:
                named[canonicalize_name(word)] = option
    return named


def _all_or_some(config: Mapping[str, Any], key: str) -> Packages:
    names = tuple(map(canonicalize_name, config.get(f"{key}-package", ())))
    return joined(bool(config.get(key)), names)


def _extra_dependency(entry: str | Mapping[str, Any]) -> ExtraDependency:
    if isinstance(entry, str):
        return ExtraDependency(entry)
    return ExtraDependency(entry["requirement"], entry.get("match-runtime", False))


def build_constraints_in(
    files: Files, paths: tuple[str, ...], target: Target
) -> tuple[Demand, ...]:
    """The lines of these files, and the `build-constraint-dependencies` of a pyproject.toml."""
    reader = Reader(files, replace(target, resolver="uv"))
    demands = []
    for path in paths:
        if has_uv_settings(path) and files.exists(path):
            demands += Pyproject(files, path).build_constraints()
        else:
            reader.read(path, "constraint", ())
    return tuple(each for each in (*demands, *reader.demands) if applies(each, target))
