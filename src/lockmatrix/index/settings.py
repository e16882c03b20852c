"""What we take from the user's uv and pip settings: where and how to fetch, and nothing else."""

import configparser
import os
import re
import sys
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from lockmatrix.errors import InputError
from lockmatrix.formats.lock_header import PYTORCH_INDEXES, torch_index_url
from lockmatrix.formats.uv_config import read_uv_toml, uv_config_in
from lockmatrix.system import process
from lockmatrix.system.redaction import expand_url, redact

# All other UV_* and PIP_* variables could change an answer, so no child sees them.
_HARMLESS_VARIABLES = re.compile(
    r"UV_(HTTP_.+|CONCURRENT_.+|OFFLINE|NATIVE_TLS|SYSTEM_CERTS|INSECURE_HOST|LINK_MODE"
    r"|PYTHON_(INSTALL_.+|DOWNLOADS|PREFERENCE)|(NO_)?MANAGED_PYTHON)"
    r"|PIP_(CERT|CLIENT_CERT|PROXY|(DEFAULT_)?TIMEOUT|RETRIES|TRUSTED_HOST|CACHE_DIR)"
)
_AMBIENT = re.compile(
    r"(UV|PIP)_.*|PYTHON(PATH|HOME)|VIRTUAL_ENV|CONDA_PREFIX|MACOSX_DEPLOYMENT_TARGET"
)
_HARMLESS_UV_KEYS = ("native-tls", "system-certs", "allow-insecure-host", "link-mode", "offline")


class Settings:
    def __init__(self, root: Path) -> None:
        self.root = root

    @cached_property
    def default_index(self) -> str:
        variables = ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL")
        candidates = [
            *(_named_index(os.environ.get(name, "")) for name in variables),
            *map(_default_index_in, self._uv_configs),
            self._pip_setting("index-url"),
        ]
        return as_url(next(filter(None, candidates), None) or self._uvs_own_index(), self.root)

    @cached_property
    def find_links(self) -> list[str]:
        """Only `sync` looks here, for a provided torch."""
        places = os.environ.get("UV_FIND_LINKS", "").split(",")
        for config in self._uv_configs:
            places += [*config.get("find-links", ()), *config.get("pip", {}).get("find-links", ())]
        places += self._pip_setting("find-links").split()
        return [as_url(place.strip(), self.root) for place in places if place.strip()]

    def torch_index(self, name_or_url: str) -> str:
        base = os.environ.get("LOCKMATRIX_TORCH_MIRROR") or PYTORCH_INDEXES
        return as_url(torch_index_url(name_or_url, base.rstrip("/")), self.root)

    @cached_property
    def uv_cache(self) -> Path:
        given = [os.environ.get("UV_CACHE_DIR"), *(c.get("cache-dir") for c in self._uv_configs)]
        return Path(next(filter(None, given), None) or self._ask_uv("cache", "dir")).absolute()

    @property
    def cache(self) -> Path:
        """Ours lies inside uv's, so that `uv cache clean` and CI's cache steps cover it."""
        return self.uv_cache / "lockmatrix-v1"

    @cached_property
    def uv_transport(self) -> dict[str, Any]:
        return {
            key: config[key]
            for config in reversed(self._uv_configs)
            for key in _HARMLESS_UV_KEYS
            if key in config
        }

    @cached_property
    def insecure_hosts(self) -> list[str]:
        return [
            *os.environ.get("UV_INSECURE_HOST", "").split(),
            *self.uv_transport.get("allow-insecure-host", ()),
            *self._pip_setting("trusted-host").split(),
        ]

    @cached_property
    def certificates(self) -> str | None:
        return os.environ.get("SSL_CERT_FILE") or self._pip_setting("cert") or None

    @property
    def offline(self) -> bool:
        flag = os.environ.get("UV_OFFLINE", "").lower() in ("1", "true", "yes", "on")
        return flag or bool(self.uv_transport.get("offline"))

    def child_environment(self) -> dict[str, str]:
        kept = {
            name: value
            for name, value in os.environ.items()
            if _HARMLESS_VARIABLES.fullmatch(name) or not _AMBIENT.fullmatch(name)
        }
        return kept | ({"SSL_CERT_FILE": self.certificates} if self.certificates else {})

    def _uvs_own_index(self) -> str:
        options = ("--emit-index-url", "--no-header", "--offline", "--no-cache")
        compiled = self._ask_uv("pip", "compile", "-", *options, "--python", sys.executable)
        return compiled.split()[1]

    def _ask_uv(self, *arguments: str) -> str:
        done = process.run([find_uv_bin(), "--no-config", *arguments], env=self.child_environment())
        if done.returncode:
            raise InputError(redact(f"uv {done.ending}: {done.stderr.strip()}"))
        return done.stdout.strip()

    @cached_property
    def _uv_configs(self) -> list[dict[str, Any]]:
        """The most binding first."""
        if os.environ.get("UV_NO_CONFIG"):
            return []
        if explicit := os.environ.get("UV_CONFIG_FILE"):
            return [read_uv_toml(Path(explicit))]
        nearest = filter(None, map(uv_config_in, (self.root, *self.root.parents)))
        shared = (folder / "uv" / "uv.toml" for folder in _config_folders())
        return [next(nearest, {}), *(read_uv_toml(file) for file in shared if file.is_file())]

    def _pip_setting(self, key: str) -> str:
        if value := os.environ.get(f"PIP_{key.upper().replace('-', '_')}"):
            return value
        values = (
            self._pip_config.get(section, spelling, fallback="")
            for section in ("install", "global")
            for spelling in (key, key.replace("-", "_"))
        )
        return next(filter(None, values), "")

    @cached_property
    def _pip_config(self) -> configparser.RawConfigParser:
        parser = configparser.RawConfigParser()
        explicit = os.environ.get("PIP_CONFIG_FILE", "")
        if explicit == os.devnull:
            return parser
        name = "pip.ini" if sys.platform == "win32" else "pip.conf"
        folders = [folder / "pip" for folder in reversed([*_config_folders()])]
        folders = [Path("/etc"), *folders[:-1], Path.home() / ".pip", folders[-1], Path(sys.prefix)]
        try:
            parser.read([*(folder / name for folder in folders), explicit], encoding="utf-8")
        except (configparser.Error, UnicodeError) as error:
            raise InputError(redact(f"cannot read pip's configuration: {error}")) from error
        return parser


def as_url(place: str, root: Path) -> str:
    place = expand_url(place)
    return place.rstrip("/") if "://" in place else (root / place).expanduser().resolve().as_uri()


def _config_folders() -> Iterator[Path]:
    if sys.platform == "win32":
        yield from (Path(os.environ.get(name, "")) for name in ("APPDATA", "PROGRAMDATA"))
        return
    yield Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    if sys.platform == "darwin":
        yield Path.home() / "Library" / "Application Support"
    yield from map(Path, (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"))
    yield Path("/etc")


def _default_index_in(config: dict[str, Any]) -> str | None:
    for index in config.get("index", ()):
        if index.get("default"):
            return _with_login(index.get("name", ""), index["url"])
    url: str | None = config.get("pip", {}).get("index-url") or config.get("index-url")
    return url


def _named_index(value: str) -> str:
    named = re.fullmatch(r"([\w.-]+)=(.+)", value)
    return _with_login(named[1], named[2]) if named else value


def _with_login(name: str, url: str) -> str:
    """uv looks for a named index's login in two variables."""
    prefix = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', name.upper())}"
    parts = [
        f"${{{prefix}_{part}}}" * bool(os.environ.get(f"{prefix}_{part}"))
        for part in ("USERNAME", "PASSWORD")
    ]
    return url.replace("://", f"://{':'.join(parts)}@", 1) if any(parts) else url
