"""Fetch over HTTP with requests, under the logins, certificates and patience that uv would use.

requests is slow to import, so only `IndexClient` imports this module, and only when it must fetch.
"""

import io
import logging
import os
import ssl
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote, urlsplit

import certifi
import requests
import urllib3
from requests.adapters import HTTPAdapter
from requests.auth import HTTPBasicAuth
from requests.utils import get_netrc_auth, should_bypass_proxies

from lockmatrix import __version__
from lockmatrix.errors import InputError, UnavailableError
from lockmatrix.index.errors import RefusedError, UnreachableError
from lockmatrix.index.keyring import keyring_login
from lockmatrix.index.settings import Settings
from lockmatrix.system.redaction import redact
from lockmatrix.system.threads import raise_if_cancelled

_CHUNK_BYTES = 256 * 1024
#: An answer that arrives more slowly than this for a whole time-out counts as stalled.
_SLOWEST_BYTES_PER_SECOND = 1000
_LONGEST_RETRY_AFTER_SECONDS = 60
_MOST_CONNECTIONS = 64

_log = logging.getLogger(__name__)


class Http:
    """One command's connections, which its threads share."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._logins = _Logins(settings)
        adapter = _Adapter(settings, self._logins)
        self._session = requests.Session()
        self._session.headers["User-Agent"] = f"lockmatrix/{__version__}"
        # A file is hashed as it is stored, so only a caller that asks gets compression.
        self._session.headers["Accept-Encoding"] = "identity"
        self._session.mount("http://", adapter)
        self._session.mount("https://", adapter)

    def get(
        self, url: str, headers: Mapping[str, str] = {}, *, index: str | None = None
    ) -> tuple[requests.Response, bytes]:
        """Fetch into memory. `index` is the URL under which keyring may hold the login."""
        body = io.BytesIO()
        return self.download(url, body, headers, index=index), body.getvalue()

    def head(self, url: str) -> requests.Response:
        """Fetch the headers alone."""
        with self._open("HEAD", url, {}, None) as response:
            return response

    def download(
        self,
        url: str,
        file: IO[bytes],
        headers: Mapping[str, str] = {},
        *,
        index: str | None = None,
    ) -> requests.Response:
        """Fetch a whole body into a file. urllib3 retries up to the headers, and we do after."""
        for _ in range(self._settings.retries + 1):
            file.seek(0)
            file.truncate()
            with self._open("GET", url, headers, index) as response:
                try:
                    self._copy(response.raw, file, decode="Accept-Encoding" in headers)
                    return response
                except (urllib3.exceptions.HTTPError, TimeoutError) as error:
                    cause = _root_cause(error)
        raise UnreachableError(f"cannot fetch {url}: {cause}")

    def _open(
        self, method: str, url: str, headers: Mapping[str, str], index: str | None
    ) -> requests.Response:
        raise_if_cancelled()
        if self._settings.offline:
            raise UnavailableError(
                redact(f"{url} is needed, and uv is set to be offline"),
                hint="unset UV_OFFLINE, or uv's `offline`",
            )
        try:
            response = self._session.request(
                method,
                self._logins.take_from(url, index),
                headers=headers,
                stream=True,
                timeout=self._settings.timeout,
            )
        except (requests.RequestException, urllib3.exceptions.HTTPError, ValueError) as error:
            raise UnreachableError(f"cannot fetch {url}: {_root_cause(error)}") from None
        if not response.ok:
            response.close()
            raise RefusedError(url, response.status_code)
        return response

    def _copy(self, body: urllib3.BaseHTTPResponse, file: IO[bytes], *, decode: bool) -> None:
        since, received = time.monotonic(), 0
        while chunk := body.read1(_CHUNK_BYTES, decode_content=decode):
            raise_if_cancelled()
            received += file.write(chunk)
            elapsed = time.monotonic() - since
            if elapsed > self._settings.timeout:
                if received < elapsed * _SLOWEST_BYTES_PER_SECOND:
                    raise TimeoutError(f"only {received} bytes came in {elapsed:.0f} s")
                since, received = time.monotonic(), 0


def _root_cause(error: BaseException) -> str:
    """The innermost error's words. Those around it only repeat the address."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(error) or type(error).__name__


class _Logins:
    """The logins met in URLs. An index's links carry none, so its own is kept for its files."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        #: By origin and login, the last path that was fetched with it.
        self._known: dict[str, dict[tuple[str, str], str]] = defaultdict(dict)
        self._stored_passwords: dict[tuple[str, str], str] = {}
        self._lock = threading.Lock()

    def take_from(self, url: str, index: str | None) -> str:
        """Remember the URL's login, and return the URL without it."""
        address = urlsplit(url)
        if address.username is None:
            return url
        bare = address._replace(netloc=address.netloc.rpartition("@")[2]).geturl()
        user, password = unquote(address.username), unquote(address.password or "")
        with self._lock:
            password = password or self._stored_password(index or url, user)
            self._known[_origin_of(bare)][user, password] = address.path
        return bare

    def login_for(self, url: str) -> tuple[str, str] | None:
        """Of the logins for the URL's origin, the one that was used nearest to its path."""
        folders = set(enumerate(urlsplit(url).path.split("/")))
        with self._lock:
            shared = {
                login: len(folders & set(enumerate(path.split("/"))))
                for login, path in self._known[_origin_of(url)].items()
            }
        return max(shared, key=lambda login: shared[login], default=None)

    def _stored_password(self, url: str, user: str) -> str:
        if (url, user) not in self._stored_passwords:
            login = get_netrc_auth(url)
            if login is None or login[0] != user:
                login = keyring_login(url, user) if self._settings.uses_keyring else None
            self._stored_passwords[url, user] = login[1] if login else ""
        return self._stored_passwords[url, user]


def _origin_of(url: str) -> str:
    address = urlsplit(url)
    port = address.port or {"http": 80, "https": 443}.get(address.scheme)
    return f"{address.scheme}://{address.hostname}:{port}"


class _Adapter(HTTPAdapter):
    """Chooses the login and the certificates anew for each request, so for each redirect too."""

    def __init__(self, settings: Settings, logins: _Logins) -> None:
        retry = urllib3.Retry(
            settings.retries,
            status_forcelist=[408, 429, *range(500, 600)],
            backoff_factor=0.2,
            retry_after_max=_LONGEST_RETRY_AFTER_SECONDS,
            raise_on_status=False,
        )
        super().__init__(pool_maxsize=_MOST_CONNECTIONS, max_retries=retry)
        self._settings = settings
        self._logins = logins
        self._contexts: dict[bool, ssl.SSLContext] = {}
        self._lock = threading.Lock()

    def send(self, request: requests.PreparedRequest, *args: Any, **options: Any) -> Any:
        url = request.url or ""
        if login := self._logins.login_for(url):
            request.prepare_auth(HTTPBasicAuth(login[0].encode(), login[1].encode()))
        options["verify"] = not self._settings.is_insecure(url)
        if self._settings.proxies:
            is_direct = should_bypass_proxies(url, self._settings.no_proxy)
            options["proxies"] = {} if is_direct else self._settings.proxies
        _log.debug("%s %s", request.method, url)
        response = super().send(request, *args, **options)
        _log.debug("%s from %s", response.status_code, url)
        return response

    def build_connection_pool_key_attributes(
        self, request: Any, verify: Any, cert: Any = None
    ) -> Any:
        host, pool = super().build_connection_pool_key_attributes(request, verify, cert)
        if host["scheme"] == "https":
            with self._lock:
                if verify not in self._contexts:
                    self._contexts[verify] = _tls_context(self._settings, verify=verify)
            pool["ssl_context"] = self._contexts[verify]
        return host, pool

    def cert_verify(self, conn: Any, url: Any, verify: Any, cert: Any) -> None:
        """Add nothing: the context has the certificates, and requests would add its own."""


def _tls_context(settings: Settings, *, verify: bool) -> ssl.SSLContext:
    file, folders = settings.certificates, os.environ.get("SSL_CERT_DIR") or None
    try:
        context = ssl.create_default_context(cafile=file, capath=folders)
        for path in _unindexed_certificates(folders):
            with suppress(OSError):  # no certificate
                context.load_verify_locations(path)
        if not (file or folders):
            context.load_verify_locations(certifi.where())  # some Pythons ship no roots
        if settings.client_certificate:
            context.load_cert_chain(settings.client_certificate)
    except OSError as error:
        named = " or ".join(filter(None, [file, settings.client_certificate]))
        raise InputError(
            f"cannot load the certificates in {named}: {error}",
            hint="check SSL_CERT_FILE and SSL_CLIENT_CERT, or pip's `cert` and `client-cert`",
        ) from error
    # Python 3.13 turned this on. It refuses private authorities that uv and pip accept.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    return context


def _unindexed_certificates(folders: str | None) -> Iterator[Path]:
    """The files of those folders that OpenSSL cannot search, as they were never rehashed."""
    for folder in map(Path, folders.split(os.pathsep) if folders else ()):
        if not any(folder.glob("*.0")):
            yield from folder.glob("*")
