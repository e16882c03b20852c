"""What we take from the user's uv and pip settings: where and how to fetch, and nothing else."""

import configparser
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote, urlsplit

from uv import find_uv_bin

from lockmatrix.errors import InputError
from lockmatrix.formats.builds import forbidden_in, packages_in_option
from lockmatrix.formats.checksums import digest
from lockmatrix.formats.lock_header import torch_index_url
from lockmatrix.formats.uv_config import read_uv_toml, uv_config_in
from lockmatrix.index.keyring import keyring_login, search_path
from lockmatrix.model.builds import Packages, joined
from lockmatrix.model.sources import LocalPath, index_from, parse_source, url_below
from lockmatrix.model.vendors import pytorch_index_in
from lockmatrix.system import process
from lockmatrix.system.addresses import as_url
from lockmatrix.system.files import to_text, write_to_cache
from lockmatrix.system.redaction import (
    MASK,
    expand_url,
    hide_url_parts,
    redact_foreign,
    redact_malformed,
    secret_parts,
    without_credentials,
)

# All other UV_* and PIP_* variables could change an answer, so no child sees them.
_HARMLESS_VARIABLES = re.compile(
    r"UV_(HTTP_.+|CONCURRENT_.+|NATIVE_TLS|SYSTEM_CERTS|LINK_MODE"
    r"|PYTHON_(INSTALL_.+|DOWNLOADS|PREFERENCE)|(NO_)?MANAGED_PYTHON)"
    r"|PIP_(CERT|CLIENT_CERT|PROXY|(DEFAULT_)?TIMEOUT|RETRIES|TRUSTED_HOST|CACHE_DIR)"
)
_AMBIENT = re.compile(
    r"(UV|PIP)_.*|PYTHON(PATH|HOME)|VIRTUAL_ENV|CONDA_PREFIX|MACOSX_DEPLOYMENT_TARGET"
)
_HARMLESS_UV_KEYS = ("native-tls", "system-certs", "link-mode")


@dataclass(frozen=True)
class Index:
    """A place that packages come from."""

    #: Expanded, so it may hold a secret.
    url: str = field(repr=False)
    #: One folder or page of files, as for `--find-links`.
    flat: bool = False
    #: Such an index holds partial copies of other packages, and answers 403 where others say 404.
    is_torch_index: bool = False
    #: For each secret in the URL, what a lock may hold in its place.
    secrets: Mapping[str, str] = field(default_factory=dict, compare=False, repr=False)

    @classmethod
    def at(cls, place: str, root: Path, *, flat: bool = False, is_setting: bool = False) -> Self:
        """The index at a URL or path, as a project or the user's settings write it.

        One of PyTorch's is taken from the user's mirror of them, if there is one.
        """
        index = cls._as_written(place, root, flat=flat, is_setting=is_setting)
        name = pytorch_index_in(index.url)
        mirror = os.environ.get("LOCKMATRIX_TORCH_MIRROR")
        if name is not None and mirror:
            index = cls._as_written(torch_index_url(name, mirror), root, flat=flat, is_setting=True)
        return replace(index, is_torch_index=name is not None)

    @classmethod
    def _as_written(cls, place: str, root: Path, *, flat: bool, is_setting: bool) -> Self:
        source = parse_source(place)
        if isinstance(source, LocalPath) and "@" in place and not (root / place).exists():
            raise InputError(
                f"{MASK}@{place.rpartition('@')[2]} is neither a URL nor a folder",
                hint="begin a URL with its scheme, such as `https:` and two slashes",
            )
        secrets = secret_parts(place, guess_tokens=is_setting)
        hide_url_parts(secrets)
        return cls(as_url(source, root).rstrip("/"), flat, secrets=secrets)

    def with_login(self, url: str) -> str:
        """The URL of one of its files, with the index's own login if it is on the same host."""
        own, other = urlsplit(self.url), urlsplit(url)
        is_same_host = (own.scheme, own.netloc.rpartition("@")[2]) == (other.scheme, other.netloc)
        return other._replace(netloc=own.netloc).geturl() if is_same_host else url

    def page_of(self, name: str) -> str:
        """The URL that lists a project's files."""
        return self.url if self.flat else url_below(self.url, f"{name}/")


class Settings:
    """The user's settings as seen from a project. Each is read when it is first needed."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.timeout = _number("UV_HTTP_TIMEOUT", 30) or 30
        self.retries = _number("UV_HTTP_RETRIES", 3)
        self._trusted_by_inputs: set[str] = set()
        self._project_indexes: dict[tuple[str, str], Index] = {}

    @cached_property
    def default_index(self) -> Index:
        """The index that the user's uv or pip would ask."""
        for variable in ("UV_DEFAULT_INDEX", "UV_INDEX_URL", "PIP_INDEX_URL"):
            if value := os.environ.get(variable):
                return Index.at(_named_index(value), self.root, is_setting=True)
        for config in self._uv_configs:
            if url := self._default_index_in(config):
                return Index.at(url, self.root, is_setting=True)
        url = self._pip_setting("index-url") or self._uvs_own_index
        return Index.at(url, self.root, is_setting=True)

    def _default_index_in(self, config: dict[str, Any]) -> str | None:
        for index in config.get("index", ()):
            if index.get("default"):
                url = _with_named_login(index.get("name", ""), index["url"])
                # uv asks keyring for the user as well, if the index always wants a login.
                wants_login = index.get("authenticate") == "always" and "@" not in url
                if wants_login and self.uses_keyring and (login := keyring_login(url)):
                    return _with_login(url, *(quote(part, safe="") for part in login))
                return url
        return config.get("pip", {}).get("index-url") or config.get("index-url") or None

    @cached_property
    def find_links(self) -> list[Index]:
        """The user's folders and pages of wheels, which may have a torch for an environment."""
        places = os.environ.get("UV_FIND_LINKS", "").split(",")
        for config in self._uv_configs:
            places += [*config.get("find-links", ()), *config.get("pip", {}).get("find-links", ())]
        places += self._pip_setting("find-links").split()
        places = [place.strip() for place in places if place.strip()]
        return [Index.at(place, self.root, flat=True, is_setting=True) for place in places]

    def torch_index(self, name_or_url: str) -> Index:
        """The index behind a value of `torch.index`."""
        return replace(Index.at(torch_index_url(name_or_url), self.root), is_torch_index=True)

    def project_index(self, folder: str, place: str) -> Index:
        """The index that the uv project in `folder`, or its lock, names by this URL or path.

        uv's own default and PyTorch's indexes go through the user's mirrors of them.
        """
        key = folder, place.rstrip("/")
        if key not in self._project_indexes:
            self._project_indexes[key] = self._project_index(*key)
        return self._project_indexes[key]

    def _project_index(self, folder: str, place: str) -> Index:
        config = uv_config_in(self.root / folder)
        own_default = (self._default_index_in(config) or place).rstrip("/")
        if place == own_default == self._uvs_own_index.rstrip("/"):
            return self.default_index
        for index in (self.default_index, *self.find_links):
            if without_credentials(index.url) == place:  # a lock has no logins
                return index
        declared = [{"url": url, "format": "flat"} for url in config.get("find-links", ())]
        for entry in (*config.get("index", ()), *declared):
            url = index_from(folder, entry["url"]).rstrip("/")
            if place in (url, without_credentials(url)):
                url = _with_named_login(entry.get("name", ""), url)
                return Index.at(url, self.root, flat=entry.get("format") == "flat")
        return Index.at(place, self.root)

    @cached_property
    def uv_cache(self) -> Path:
        """The folder of uv's own cache."""
        given = [os.environ.get("UV_CACHE_DIR"), *(c.get("cache-dir") for c in self._uv_configs)]
        return Path(next(filter(None, given), None) or self._ask_uv("cache", "dir")).absolute()

    @property
    def cache(self) -> Path:
        """Our cache. It lies inside uv's, so that `uv cache clean` and CI's caching cover it."""
        return self.uv_cache / "lockmatrix-v1"

    @property
    def uv_transport(self) -> dict[str, Any]:
        """The keys of a uv.toml that say how to reach indexes, and how to install."""
        transport = {key: self._uv_setting(key) for key in _HARMLESS_UV_KEYS}
        transport["allow-insecure-host"] = self.insecure_hosts
        transport["offline"] = self.offline
        transport["keyring-provider"] = "subprocess" if self.uses_keyring else None
        return {key: value for key, value in transport.items() if value}

    @property
    def insecure_hosts(self) -> list[str]:
        """The hosts whose certificates are not checked."""
        return [
            *os.environ.get("UV_INSECURE_HOST", "").split(),
            *(self._uv_setting("allow-insecure-host") or ()),
            *self._pip_setting("trusted-host").split(),
            *sorted(self._trusted_by_inputs),
        ]

    def trust_hosts(self, hosts: Iterable[str]) -> None:
        """Add those of an input's `--trusted-host` lines."""
        self._trusted_by_inputs.update(map(expand_url, hosts))

    def is_insecure(self, url: str) -> bool:
        """Whether the URL is on one of the insecure hosts, which may have a scheme or a port."""
        address = urlsplit(url)
        names = {"*", address.hostname, f"{address.hostname}:{address.port or 443}"}
        hosts = (host.lower().rpartition("//")[2].partition("/")[0] for host in self.insecure_hosts)
        return not names.isdisjoint(hosts)

    @cached_property
    def certificates(self) -> str | None:
        """A file of certificate authorities, to be trusted in place of the usual ones."""
        return os.environ.get("SSL_CERT_FILE") or self._pip_setting("cert") or None

    @cached_property
    def client_certificate(self) -> str | None:
        """A file with our own certificate and its private key."""
        return os.environ.get("SSL_CLIENT_CERT") or self._pip_setting("client-cert") or None

    @cached_property
    def uses_keyring(self) -> bool:
        """Whether the user has turned keyring on, for uv or else for pip."""
        provider = os.environ.get("UV_KEYRING_PROVIDER") or self._uv_setting("keyring-provider")
        return (provider or self._pip_setting("keyring-provider")) in ("subprocess", "import")

    @property
    def offline(self) -> bool:
        """Whether uv is set to use no network."""
        switch = _switch("UV_OFFLINE")
        return bool(self._uv_setting("offline")) if switch is None else switch

    @property
    def no_build(self) -> Packages:
        """The packages that the user's uv or pip would not build."""
        forbidden = [
            _switch("UV_NO_BUILD"),
            packages_in_option(os.environ.get("UV_NO_BUILD_PACKAGE", "")),
            packages_in_option(self._pip_setting("only-binary")),
        ]
        for config in self._uv_configs:
            forbidden += [forbidden_in(config), forbidden_in(config.get("pip", {}))]
        return joined(*forbidden)

    def child_environment(self) -> dict[str, str]:
        """The variables for a resolver or an installer: ours, less those that change an answer."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if _HARMLESS_VARIABLES.fullmatch(name) or not _AMBIENT.fullmatch(name)
        }
        # The child runs in another folder, so the paths are made absolute.
        if self.certificates:
            kept["SSL_CERT_FILE"] = kept["PIP_CERT"] = str(Path(self.certificates).absolute())
        if self.client_certificate:
            file = str(Path(self.client_certificate).absolute())
            kept["SSL_CLIENT_CERT"] = kept["PIP_CLIENT_CERT"] = file
        if self.uses_keyring:
            kept["PATH"] = search_path()
        return kept

    def _uv_setting(self, key: str) -> Any:
        for config in self._uv_configs:
            for table in (config.get("pip", {}), config):
                if key in table:
                    return table[key]
        return None

    @cached_property
    def _uvs_own_index(self) -> str:
        """The index that uv asks when told of none. Asking takes long, so the answer is kept."""
        program = Path(find_uv_bin())
        kept = self.cache / "default-index" / digest([program, program.stat().st_mtime_ns])
        with suppress(OSError):
            return kept.read_text(encoding="utf-8")
        options = ("--emit-index-url", "--no-header", "--offline", "--no-cache")
        url = self._ask_uv("pip", "compile", "-", *options, "--python", sys.executable).split()[1]
        write_to_cache(kept, url.encode())
        return url

    def _ask_uv(self, *arguments: str) -> str:
        done = process.run([find_uv_bin(), "--no-config", *arguments], env=self.child_environment())
        if done.returncode:
            raise InputError(redact_foreign(f"uv {done.ending}: {done.stderr.strip()}"))
        return done.stdout.strip()

    @cached_property
    def _uv_configs(self) -> list[dict[str, Any]]:
        """The content of uv's configuration files, the most binding first."""
        if _switch("UV_NO_CONFIG"):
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
            for path in [*(folder / name for folder in folders), Path(explicit)]:
                with suppress(OSError):  # as pip passes over a file that it cannot open
                    parser.read_string(to_text(path.read_bytes()), str(path))
        except configparser.Error as error:
            raise InputError(
                redact_malformed(f"cannot read pip's configuration: {error}")
            ) from error
        return parser


def _config_folders() -> Iterator[Path]:
    if sys.platform == "win32":
        yield from (Path(os.environ.get(name, "")) for name in ("APPDATA", "PROGRAMDATA"))
        return
    yield Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    if sys.platform == "darwin":
        yield Path.home() / "Library" / "Application Support"
    yield from map(Path, (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":"))
    yield Path("/etc")


def _named_index(value: str) -> str:
    named = re.fullmatch(r"([\w.-]+)=(.+)", value)
    return _with_named_login(named[1], named[2]) if named else value


def _with_named_login(name: str, url: str) -> str:
    """Add the two variables in which uv looks for a named index's login, if they are set."""
    prefix = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', name.upper())}"
    variables = (f"{prefix}_USERNAME", f"{prefix}_PASSWORD")
    user, password = (f"${{{each}}}" if os.environ.get(each) else "" for each in variables)
    return _with_login(url, user, password) if user or password else url


def _with_login(url: str, user: str, password: str) -> str:
    login = f"{user}:{password}" if password else user
    return url.replace("//", f"//{login}@", 1)


def _switch(variable: str) -> bool | None:
    """A variable that is on or off, in any of uv's spellings. None if it is not set."""
    value = os.environ.get(variable, "").lower()
    return value in ("1", "true", "t", "yes", "y", "on") if value else None


def _number(variable: str, default: int) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else default
