"""Have a target obey the uv settings that its project commits."""

import logging
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from lockmatrix.errors import InputError
from lockmatrix.formats.builds import forbidden_in
from lockmatrix.formats.config_keys import TARGET_KEYS
from lockmatrix.formats.fates import (
    AS_TARGET_KEYS,
    GIVEN_TO_UV,
    INDEX_KEYS_GIVEN,
    INDEX_KEYS_READ,
    REPLACED_BY,
    Fate,
    fate_of,
)
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.uv_config import (
    Layer,
    declared_indexes,
    index_options,
    layer_in,
    merged,
    nearest_layers,
    project_layers,
    uv_config_in,
)
from lockmatrix.model.builds import BuildKeys, joined
from lockmatrix.model.project import SCOPED_KEYS, Target, TorchSource
from lockmatrix.model.requirements import Options
from lockmatrix.model.vendors import is_torch_index_for

_log = logging.getLogger(__name__)


def default_keys(layers: Sequence[Layer], accelerator: str, problems: list[str]) -> dict[str, Any]:
    """The target keys that the settings stand for. A key of the configuration comes first."""
    keys = {}
    for layer in reversed(layers):
        for name, value in layer.settings.items():
            if key := AS_TARGET_KEYS.get(name):
                keys[key] = TARGET_KEYS[key].read(value, layer.name_of(name), problems)
            elif name == "torch-backend" and is_torch_index_for(str(value), accelerator):
                keys["torch"] = {"index": value}
    return {key: value for key, value in keys.items() if value}


def obeying(target: Target, root: Path, layers: Sequence[Layer]) -> Target:
    """The target with all else that the settings say: indexes, bounds, and how to resolve."""
    # The root's default index is not written into a lock, since a mirror may stand in for it.
    at_root = nearest_layers(root, root) if layers else []
    indexes = [
        index
        for index in declared_indexes(layers)
        if index.option != "--index-url" or index.layer not in at_root
    ]
    options = index_options(root, indexes)
    if target.is_read_only:  # the others bear only on a lock that we make
        return replace(target, options=options)
    config = merged(layers)
    options += _restrictions_in(config)
    excluded = [each for each in config.get("exclude-dependencies", ()) if isinstance(each, str)]
    excluded += _overridden_away(config, target)

    def files_with(key: str, own: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*own, *(each.file for each in layers if each.table.get(key))]))

    return replace(
        target,
        options=options,
        constraints=files_with("constraint-dependencies", target.constraints),
        overrides=files_with("override-dependencies", target.overrides),
        exclude=tuple(dict.fromkeys([*target.exclude, *map(canonicalize_name, excluded)])),
        uv_settings=_given_to_uv(config, GIVEN_TO_UV),
        builds=_forbidding(target, config),
    )


def obeying_as_view(target: Target, root: Path) -> Target:
    """The view with the settings that also hold when it is tried or installed by itself."""
    config = uv_config_in(root, target.lock_folder)
    settings = _given_to_uv(config, (*GIVEN_TO_UV, "index-strategy"))
    builds = _forbidding(target, config)
    return replace(target, options=_restrictions_in(config), uv_settings=settings, builds=builds)


def _forbidding(target: Target, config: Mapping[str, Any]) -> BuildKeys:
    forbidden = joined(target.builds.no_build, forbidden_in(config))
    return replace(target.builds, no_build=forbidden or target.builds.no_build)


def _overridden_away(config: Mapping[str, Any], target: Target) -> list[str]:
    """The packages whose every override has a false marker, which is a way to drop one."""
    applies: dict[str, bool] = {}
    for entry in config.get("override-dependencies", ()):
        with suppress(InvalidRequirement, TypeError):  # reading the inputs reports it
            override = Requirement(entry)
            name = canonicalize_name(override.name)
            applies[name] = applies.get(name, False) or target.platform.matches(override.marker)
    return [name for name in applies if not applies[name]]


def _restrictions_in(config: Mapping[str, Any]) -> Options:
    options = [("--no-index", "")] if config.get("no-index") else []
    no_binary = config.get("no-binary")
    built = [":all:"] if no_binary is True else list(no_binary or ())
    options += [("--no-binary", name) for name in (*built, *config.get("no-binary-package", ()))]
    return tuple(options)


def _given_to_uv(config: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    settings = {key: config[key] for key in keys if config.get(key)}
    for key in SCOPED_KEYS:
        if tables := [entry for entry in config.get(key, ()) if isinstance(entry, dict)]:
            settings[key] = tables
    if limits := settings.get("exclude-newer-package"):  # the cooldown adds to it
        settings["exclude-newer-package"] = {canonicalize_name(n): limits[n] for n in limits}
    return settings


def refuse_unobeyed(root: Path, target: Target) -> None:
    """Raise InputError for a committed setting that we cannot obey, and warn of an unknown one."""
    for layer in project_layers(root, target.inputs):
        _warn_of_unknown_in(layer)
        _warn_of_hidden(root, layer)
        if format_of(target).is_uv_project:  # uv itself obeys them
            continue
        for name, hint in _refused_in(layer, target):
            raise InputError(
                f"{name} cannot be obeyed for target `{target.name}`", hint=hint or "remove it"
            )


def warn_of_unknown(name: str) -> None:
    """Say that a setting has no fate yet."""
    _log.warning("%s is no setting that lockmatrix knows, so it may not be obeyed", name)


def _warn_of_unknown_in(layer: Layer) -> None:
    for key in layer.settings:
        if fate_of(layer.tool, key) is None:
            warn_of_unknown(layer.name_of(key))
    for index in declared_indexes([layer]):
        for key in sorted(index.entry.keys() - {*INDEX_KEYS_READ, *INDEX_KEYS_GIVEN}):
            warn_of_unknown(layer.name_of(f"index.{key}"))


def _warn_of_hidden(root: Path, layer: Layer) -> None:
    hidden = layer_in(root, layer.folder, "pyproject.toml")
    if hidden is None or posixpath.basename(layer.file) != "uv.toml":
        return
    for key in hidden.settings:
        is_read = key in ("sources", "workspace", "dev-dependencies")
        if not is_read and fate_of("uv", key) is not Fate.NO_EFFECT:
            _log.warning("%s is hidden by %s, as it is for uv", hidden.name_of(key), layer.file)


def _refused_in(layer: Layer, target: Target) -> Iterator[tuple[str, str]]:
    """Each setting that is refused, with a hint."""
    has: Mapping[str, object] = {
        "torch": target.torch != TorchSource(),
        "extras": target.extras,
        "groups": target.groups,
    }
    for key, value in layer.settings.items():
        if not value or fate_of("uv", key) is not Fate.REFUSED:
            continue
        if key not in REPLACED_BY:
            is_upgrade = key.startswith("upgrade")
            yield layer.name_of(key), "remove it, and use `lock -P` or `--upgrade`" * is_upgrade
        elif not has[REPLACED_BY[key]]:
            yield layer.name_of(key), f"set the target's `{REPLACED_BY[key]}`, which replaces it"
    for index in declared_indexes([layer]):
        if index.is_default and not index.option:
            hint = "remove `explicit`, or set `no-index`"
            yield f"an explicit default {layer.name_of('index')}", hint
