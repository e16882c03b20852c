"""Carry uv's settings for builds over to a target's keys."""

from collections.abc import Mapping
from typing import Any

from lockmatrix.formats.builds import build_keys_in
from lockmatrix.formats.compile_command import CompileCommand
from lockmatrix.formats.pyproject import is_pyproject

#: The options of a compile command that `build_keys` carries.
BUILD_OPTIONS = (
    *("no-build", "only-binary", "no-build-isolation", "no-build-isolation-package"),
    *("build-constraints", "extra-build-dependencies"),
)


def build_keys(
    file: str, uv: Mapping[str, Any], command: CompileCommand | None = None
) -> dict[str, Any]:
    """The keys that say what uv's settings in `file`, and a command's options, say of builds."""
    config = {**uv, **uv.get("pip", {})}
    options = command.options if command else {}
    for option in ("no-build", "no-build-isolation"):
        config[option] = config.get(option) or option in options
    for option in ("only-binary", "no-build-isolation-package"):
        config[option] = [*config.get(option, ()), *options.get(option, ())]
    keys = {key: _as_toml(value) for key, value in build_keys_in(config).items()}
    if uv.get("build-constraint-dependencies") and is_pyproject(file):
        keys["build-constraints"] = [file]
    return keys


def _as_toml(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_toml(each) for key, each in value.items()}
    return list(map(_as_toml, value)) if isinstance(value, tuple) else value
