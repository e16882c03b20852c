"""What uv's and pip's settings say of where and how to fetch. `formats.fates` lists them all.

The default index is the first that uv's variables, uv's files or pip's settings name. A login comes
from the URL, a named index's variables, a setting with the same URL, `.netrc` or keyring. Our own
requests do not use those of `uv auth login`.
"""

import logging
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from uv import find_uv_bin

from lockmatrix.errors import InputError
from lockmatrix.formats.builds import forbidden_in, packages_in_option
from lockmatrix.formats.checksums import digest
from lockmatrix.formats.fates import INDEX_KEYS_GIVEN, Fate, fate_of
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.lock_header import torch_index_url
from lockmatrix.formats.uv_config import (
    DeclaredIndex,
    Layer,
    declared_indexes,
    layer_in,
    project_layers,
    uv_project_indexes,
)
from lockmatrix.formats.uv_defaults import warn_of_unknown
from lockmatrix.index.indexes import Index, with_login, with_named_login
from lockmatrix.index.keyring import keyring_login, search_path
from lockmatrix.index.machine import is_on, key_of, pip_files, uv_files, variables_of
from lockmatrix.model.builds import Packages, joined
from lockmatrix.model.project import Target
from lockmatrix.system import process
from lockmatrix.system.credentials import is_credential, without_credential_variables
from lockmatrix.system.files import write_to_cache
from lockmatrix.system.redaction import (
    expand_url,
    hide_url_parts,
    redact_foreign,
    remember_url,
    secret_parts,
    without_credentials,
    without_login,
)

_AMBIENT = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "CONDA_PREFIX", "MACOSX_DEPLOYMENT_TARGET")
_IS_OFF = re.compile(r"0|false|f|no|n|off|\[\]|\{\}", re.IGNORECASE)

_log = logging.getLogger(__name__)


class Settings:
    """The settings as seen from a project. Each is read when it is first needed."""

    def __init__(self, root: Path, pass_env: Collection[str] = ()) -> None:
        self.root = root
        self.pass_env = pass_env
        self.timeout = _number("UV_HTTP_TIMEOUT", 30) or 30
        self.retries = _number("UV_HTTP_RETRIES", 3)
        #: The keys that this command obeys, though no lock would.
        self.obeyed: set[str] = set()
        self._trusted_by_inputs: set[str] = set()
        self._indexes: dict[object, Index] = {}
        self._passwords: dict[str, str] = {}

    @cached_property
    def layers(self) -> list[Layer]:
        """Every place that has settings, the most binding first: uv's, and then pip's."""
        root = self.root
        uv, pip = variables_of("uv", root), variables_of("pip", root)
        return [uv, *uv_files(root), pip, *pip_files(root)]

    def find(self, *keys: str, tool: str = "") -> tuple[str, Any]:
        """The name and the value of the most binding setting that has one of the keys."""
        for layer in self.layers:
            for key in keys:
                if key in layer.settings and tool in ("", layer.tool):
                    return layer.name_of(key), layer.settings[key]
        return "", None

    def _value(self, *keys: str, tool: str = "") -> Any:
        return self.find(*keys, tool=tool)[1]

    @cached_property
    def indexes(self) -> list[DeclaredIndex]:
        """The indexes that the settings name, ranked as by each tool. Their secrets are hidden."""
        variables, *files = (layer for layer in self.layers if layer.tool == "uv")
        ranked = [*declared_indexes([variables]), *declared_indexes(files)]
        for layer in self.layers:
            if layer.tool == "pip":  # only its first value of a key counts
                known = {each.key for each in ranked if each.layer.tool == "pip"}
                ranked += [each for each in declared_indexes([layer]) if each.key not in known]
        urls = [with_named_login(each.entry.get("name", ""), each.entry["url"]) for each in ranked]
        for url in filter(None, [*urls, os.environ.get("LOCKMATRIX_TORCH_MIRROR")]):
            remember_url(url)
            with suppress(InputError):  # whatever needs the index reports that
                hide_url_parts(secret_parts(url, guess_tokens=url.startswith("http")))
        return ranked

    def index_of(self, declared: DeclaredIndex) -> Index:
        """The index behind a setting, with its login."""
        entry = declared.entry
        url = with_named_login(entry.get("name", ""), declared.place(self.root))
        # uv asks keyring for the user as well, if the index always wants a login.
        wants_login = entry.get("authenticate") == "always" and "@" not in url
        if wants_login and self.uses_keyring and (login := keyring_login(url)):
            url = with_login(url, *(quote(part, safe="") for part in login))
        is_setting = declared.is_default or not declared.layer.is_committed
        index = Index.at(url, self.root, flat=declared.is_flat, is_setting=is_setting)
        return replace(index, uv_keys={key: entry[key] for key in INDEX_KEYS_GIVEN if key in entry})

    @cached_property
    def declared_default(self) -> DeclaredIndex | None:
        """The setting that names the default index, if any does."""
        return next((each for each in self.indexes if each.option == "--index-url"), None)

    @cached_property
    def default_index(self) -> Index:
        """The index that the user's uv would ask, or else their pip."""
        if self.declared_default:
            return self.index_of(self.declared_default)
        return Index.at(self.public_index, self.root)

    def refuse_if_no_index(self) -> None:
        """Raise InputError if this machine is set to ask no index."""
        for layer in self.layers:
            if is_on(layer.settings.get("no-index")) and not layer.is_committed:
                raise InputError(
                    f"{layer.name_of('no-index')} rules out the indexes that the project uses",
                    hint="unset it, or put `--no-index` and `--find-links` in an input",
                )

    @cached_property
    def find_links(self) -> list[Index]:
        """The user's folders and pages of wheels, which may have a torch for an environment."""
        return [self.index_of(each) for each in self.indexes if each.key == "find-links"]

    def torch_index(self, name_or_url: str) -> Index:
        """The index behind a value of `torch.index`."""
        return replace(self.named_index(torch_index_url(name_or_url)), is_torch_index=True)

    def named_index(self, place: str, target: Target | None = None, *, flat: bool = False) -> Index:
        """The index that the project names by a URL or a path, with all that settings add to it."""
        projects = target.inputs if target else ()
        if target and format_of(target).is_uv_project:
            projects += (target.pyproject,)
        key = place, projects, flat
        if key not in self._indexes:
            index = self._declared_at(place, projects) or Index.at(place, self.root)
            self._indexes[key] = replace(index, flat=index.flat or flat)
        return self._indexes[key]

    def _declared_at(self, place: str, projects: Iterable[str]) -> Index | None:
        layers = project_layers(self.root, projects)
        # Sources take their indexes from pyproject.toml, even where a uv.toml hides its settings.
        hidden = (layer_in(self.root, layer.folder, "pyproject.toml") for layer in list(layers))
        layers += filter(None, hidden)
        same = []
        for each in (*declared_indexes(layers), *self.indexes):
            url = each.place(self.root).rstrip("/")
            if place.rstrip("/") in (url, without_credentials(url)):  # a lock has no logins
                same.append(self.index_of(each))
        if not same:
            return None
        return replace(same[0], url=max(same, key=lambda index: "@" in index.url).url)

    def locked_index(self, place: str, target: Target | None = None) -> Index:
        """The same for a lock's or a source's index. uv's own goes through the user's mirror."""
        if place.rstrip("/") == self.public_index:
            folder = format_of(target).project_folder(target) if target else ""
            own = (each for each in uv_project_indexes(self.root, folder) if each.is_default)
            if all(each.entry["url"].rstrip("/") == self.public_index for each in own):
                return self.default_index
        return self.named_index(place, target)

    def with_password(self, url: str) -> str:
        """The URL with keyring's password for its user. A child may lack what keyring needs."""
        user = urlsplit(url).username
        if not user or urlsplit(url).password or not self.uses_keyring:
            return url
        if url not in self._passwords:
            login = keyring_login(url, unquote(user))
            self._passwords[url] = quote(login[1], safe="") if login else ""
        return with_login(url, user, self._passwords[url])

    @cached_property
    def unapplied(self) -> list[tuple[Layer, str]]:
        """This machine's settings that would change a lock, and those that we have not placed."""
        found = []
        for layer in self.layers:
            for key, value in layer.settings.items():
                is_left = fate_of(layer.tool, key) in (Fate.SHAPES_A_LOCK, Fate.REFUSED, None)
                if is_left and not layer.is_committed and not _IS_OFF.fullmatch(str(value)):
                    found.append((layer, key))
        return found

    def warn_of_unapplied(self, *, uv_applies_its_own: bool = False) -> None:
        """Name those settings. Only `uv lock` applies any of them."""
        for layer, key in self.unapplied:
            if key in self.obeyed:
                continue
            name = layer.name_of(key)
            if fate_of(layer.tool, key) is None:
                warn_of_unknown(name)
            elif uv_applies_its_own and layer.tool == "uv":
                _log.warning("%s is this machine's own, and uv may apply it to uv.lock", name)
            else:
                _log.warning("%s is not applied: only the project's own files shape a lock", name)

    @cached_property
    def uv_cache(self) -> Path:
        """The folder of uv's own cache; or, under `no-cache`, one that lasts for this command."""
        if is_on(self._value("no-cache", tool="uv")):
            folder = tempfile.mkdtemp(prefix="lockmatrix-")
            weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
            return Path(folder)
        return Path(self._value("cache-dir", tool="uv") or self._ask_uv("cache", "dir")).absolute()

    @property
    def cache(self) -> Path:
        """Our cache. It lies inside uv's, so that `uv cache clean` and CI's caching cover it."""
        return self.uv_cache / "lockmatrix-v1"

    @cached_property
    def proxies(self) -> dict[str, str]:
        """By scheme, the proxy: uv's, else that of the usual variables, else pip's."""
        proxies = {}
        for scheme in ("http", "https"):
            usual = _either_case(f"{scheme}_proxy") or _either_case("all_proxy")
            own = self._value(f"{scheme}-proxy", tool="uv")
            if url := own or usual or self._value("proxy", tool="pip"):
                proxies[scheme] = expand_url(url if "://" in url else f"http://{url}")
        return proxies

    @property
    def no_proxy(self) -> str:
        """The hosts that are reached with no proxy, with commas between them."""
        hosts = self._value("no-proxy", tool="uv") or _either_case("no_proxy")
        return hosts if isinstance(hosts, str) else ",".join(hosts)

    @property
    def proxy_logins(self) -> dict[str, Any]:
        """The keys of a uv.toml for proxies that want a login, which no variable may carry."""
        if all(without_login(url) == url for url in self.proxies.values()):
            return {}
        keys = {f"{scheme}-proxy": url for scheme, url in self.proxies.items()}
        return {**keys, "no-proxy": self.no_proxy.replace(",", " ").split()}

    @property
    def uv_transport(self) -> dict[str, Any]:
        """The keys of a uv.toml that say how to reach indexes, and how to install."""
        transport = {}
        for layer in reversed(self.layers):
            for key, value in layer.settings.items():
                if layer.file and layer.tool == "uv" and fate_of("uv", key) is Fate.HANDED_ON:
                    transport[key] = value
        transport["allow-insecure-host"] = self.insecure_hosts
        transport["offline"] = self.offline
        transport["keyring-provider"] = "subprocess" if self.uses_keyring else None
        return {key: value for key, value in transport.items() if value} | self.proxy_logins

    @property
    def insecure_hosts(self) -> list[str]:
        """The hosts whose certificates are not checked."""
        hosts: list[str] = []
        for layer in self.layers:
            for key in ("insecure-host", "allow-insecure-host", "trusted-host"):
                value = layer.table.get(key, ())
                hosts += value.split() if isinstance(value, str) else value
        return [*hosts, *sorted(self._trusted_by_inputs)]

    def trust_hosts(self, hosts: Iterable[str]) -> None:
        """Add those of an input's `--trusted-host` lines."""
        self._trusted_by_inputs.update(map(expand_url, hosts))

    def is_insecure(self, url: str) -> bool:
        """Whether the URL is on one of the insecure hosts, which may have a scheme or a port."""
        address = urlsplit(url)
        name = f"[{address.hostname}]" if "[" in address.netloc else address.hostname
        names = {"*", name, f"{name}:{address.port or 443}"}
        hosts = (host.lower().rpartition("//")[2].partition("/")[0] for host in self.insecure_hosts)
        return not names.isdisjoint(hosts)

    @cached_property
    def certificates(self) -> str | None:
        """A file of certificate authorities, to be trusted in place of the usual ones."""
        return os.environ.get("SSL_CERT_FILE") or self._value("cert") or None

    @cached_property
    def client_certificate(self) -> str | None:
        """A file with our own certificate and its private key."""
        return os.environ.get("SSL_CLIENT_CERT") or self._value("client-cert") or None

    @cached_property
    def uses_keyring(self) -> bool:
        """Whether the user has turned keyring on, for uv or else for pip."""
        return self._value("keyring-provider") in ("subprocess", "import")

    @cached_property
    def offline(self) -> bool:
        """Whether uv is set to use no network."""
        return is_on(self._value("offline"))

    @property
    def no_build(self) -> Packages:
        """The packages that the user's uv or pip would not build."""
        forbidden: list[Packages] = []
        for layer in self.layers:
            table = layer.table
            if layer.file and layer.tool == "uv":
                forbidden += [forbidden_in(table), forbidden_in(table.get("pip", {}))]
            else:
                names = f"{table.get('no-build-package', '')} {table.get('only-binary', '')}"
                forbidden += [is_on(table.get("no-build")), packages_in_option(names)]
        return joined(*forbidden)

    def child_environment(self) -> dict[str, str]:
        """The variables for a resolver or an installer, which its builds inherit.

        None of them is a credential, or could change an answer. But uv needs the paths of `.netrc`,
        of the client certificate and of its own store of logins, so builds see those too.
        """
        self.indexes  # noqa: B018 - a variable may repeat one of their secrets
        kept, passed = {}, without_credential_variables(self.pass_env)
        for name, value in os.environ.items():
            is_setting = name.startswith(("UV_", "PIP_"))
            is_handed_on = is_setting and fate_of(*key_of(name)) is Fate.HANDED_ON
            if name not in passed:
                if is_handed_on and name != "UV_CREDENTIALS_DIR":
                    _log.warning("%s is not applied, as builds would see it: see `pass-env`", name)
            elif is_handed_on or (
                is_credential(name, value) if is_setting else name not in _AMBIENT
            ):
                kept[name] = value
        for scheme, url in self.proxies.items():
            name = f"{scheme}_proxy"
            if without_login(kept.get(name) or kept.get(name.upper(), "")) != without_login(url):
                kept[name] = kept[name.upper()] = without_login(url)
        if self.no_proxy:
            kept["no_proxy"] = kept["NO_PROXY"] = self.no_proxy
        # The child runs in another folder, so the paths are made absolute.
        files = {"NETRC": os.environ.get("NETRC")}
        files |= dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), self.certificates)
        files |= dict.fromkeys(("SSL_CLIENT_CERT", "PIP_CLIENT_CERT"), self.client_certificate)
        files["UV_CREDENTIALS_DIR"] = os.environ.get("UV_CREDENTIALS_DIR")
        kept |= {name: str(Path(file).absolute()) for name, file in files.items() if file}
        if self.uses_keyring:
            kept["PATH"] = search_path()
        return kept

    @cached_property
    def public_index(self) -> str:
        """The index that uv asks when told of none. Asking takes long, so the answer is kept."""
        program = Path(find_uv_bin())
        kept = self.cache / "default-index" / digest([program, program.stat().st_mtime_ns])
        with suppress(OSError):
            return kept.read_text(encoding="utf-8").rstrip("/")
        options = ("--emit-index-url", "--no-header", "--offline", "--no-cache")
        url = self._ask_uv("pip", "compile", "-", *options, "--python", sys.executable).split()[1]
        write_to_cache(kept, url.encode())
        return url.rstrip("/")

    def _ask_uv(self, *arguments: str) -> str:
        done = process.run([find_uv_bin(), "--no-config", *arguments], env=self.child_environment())
        if done.returncode:
            raise InputError(redact_foreign(f"uv {done.ending}: {done.stderr.strip()}"))
        return done.stdout.strip()


def _either_case(variable: str) -> str:
    return os.environ.get(variable) or os.environ.get(variable.upper(), "")


def _number(variable: str, default: int) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else default
