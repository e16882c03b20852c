"""Fetch from indexes, with the logins, certificates and patience that uv would use."""

import base64
import contextlib
import gzip
import io
import netrc
import os
import ssl
import time
import urllib.request
from collections.abc import Callable, Mapping
from functools import cached_property
from http.client import HTTPException, HTTPResponse
from typing import TypeVar
from urllib.error import HTTPError
from urllib.parse import SplitResult, unquote, urlsplit

from lockmatrix import __version__
from lockmatrix.errors import UnavailableError
from lockmatrix.index.settings import Settings
from lockmatrix.system.process import cancelled
from lockmatrix.system.redaction import redact

Result = TypeVar("Result")

UNREACHABLE_HINT = (
    "check the network, the index's address and your credentials; no lock was changed"
)
_BLOCK = 64 * 1024


class RefusedError(UnavailableError):
    """The server answered, and the answer was no."""

    def __init__(self, url: str, code: int) -> None:
        super().__init__(redact(f"{url} answered {code}"), hint=UNREACHABLE_HINT)
        self.code = code


class Http:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._logins: dict[str, str] = {}
        self._timeout = _number("UV_HTTP_TIMEOUT", 30)
        self._retries = _number("UV_HTTP_RETRIES", 3)

    def fetch(
        self, url: str, read: Callable[[HTTPResponse], Result], headers: Mapping[str, str] = {}
    ) -> Result:
        address = urlsplit(url)
        if self._settings.offline and address.scheme != "file":
            raise UnavailableError(
                redact(f"{url} is needed, and uv is set to be offline"),
                hint="unset UV_OFFLINE, or uv's `offline`",
            )
        request = self._request(address, headers)
        insecure = {address.hostname, _host_of(address)} & set(self._settings.insecure_hosts)
        opener = self._insecure_opener if insecure else self._opener
        attempt = 0
        while not cancelled.is_set():
            try:
                with opener.open(request, timeout=self._timeout) as response:
                    return read(response)
            except HTTPError as error:
                error.close()
                if attempt == self._retries or (error.code < 500 and error.code not in (408, 429)):
                    raise RefusedError(url, error.code) from None
            except (OSError, HTTPException, EOFError) as error:
                if attempt == self._retries or address.scheme == "file":
                    message = f"cannot fetch {url}: {getattr(error, 'reason', error)}"
                    raise UnavailableError(redact(message), hint=UNREACHABLE_HINT) from None
            attempt += 1
            time.sleep(0.2 * attempt)
        raise KeyboardInterrupt

    def _request(self, address: SplitResult, headers: Mapping[str, str]) -> urllib.request.Request:
        host = _host_of(address)
        origin = f"{address.scheme}://{host}"
        if address.username is not None:
            # An index's links carry no login, so its own is kept for its files.
            self._logins[origin] = f"{unquote(address.username)}:{unquote(address.password or '')}"
        request = urllib.request.Request(
            address._replace(netloc=host, fragment="").geturl(),
            headers={"User-Agent": f"lockmatrix/{__version__}", **headers},
        )
        if login := self._logins.get(origin) or self._netrc_login(address.hostname):
            token = base64.b64encode(login.encode()).decode()
            request.add_unredirected_header("Authorization", f"Basic {token}")
        return request

    def _netrc_login(self, host: str | None) -> str | None:
        entry = self._netrc and self._netrc.authenticators(host or "")
        return f"{entry[0]}:{entry[2]}" if entry else None

    @cached_property
    def _netrc(self) -> netrc.netrc | None:
        with contextlib.suppress(OSError, netrc.NetrcParseError):
            return netrc.netrc(os.environ.get("NETRC"))
        return None

    @cached_property
    def _opener(self) -> urllib.request.OpenerDirector:
        context = ssl.create_default_context(cafile=self._settings.certificates)
        if not self._settings.certificates:
            import certifi  # some Python builds, macOS's among them, ship no roots

            context.load_verify_locations(certifi.where())
        return urllib.request.build_opener(urllib.request.HTTPSHandler(context=context))

    @cached_property
    def _insecure_opener(self) -> urllib.request.OpenerDirector:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
        return urllib.request.build_opener(urllib.request.HTTPSHandler(context=context))


def body_of(response: HTTPResponse) -> bytes:
    body = response.read()
    return gzip.decompress(body) if response.headers.get("Content-Encoding") == "gzip" else body


class RemoteFile(io.RawIOBase):
    """A file read by range requests, so that a wheel's metadata costs kilobytes."""

    def __init__(self, http: Http, url: str) -> None:
        self._http = http
        self._url = url
        self._position = 0
        self._start, self._data, self._size = self._fetch(f"-{_BLOCK}")

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._size)[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        first = self._position
        stop = self._size if size < 0 else min(first + size, self._size)
        if first < stop and not self._start <= first < stop <= self._start + len(self._data):
            last = min(max(stop, first + _BLOCK), self._size) - 1
            self._start, self._data, _ = self._fetch(f"{first}-{last}")
        self._position = stop
        return self._data[first - self._start : stop - self._start]

    def _fetch(self, span: str) -> tuple[int, bytes, int]:
        def read(response: HTTPResponse) -> tuple[int, bytes, int]:
            data = response.read()
            if response.status != 206:  # the server ignored the range
                return 0, data, len(data)
            given, _, size = response.headers["Content-Range"].removeprefix("bytes ").partition("/")
            return int(given.partition("-")[0]), data, int(size)

        try:
            return self._http.fetch(self._url, read, {"Range": f"bytes={span}"})
        except RefusedError as refusal:
            if not span.startswith("-") or refusal.code not in (400, 416, 501):
                raise
            return self._fetch("0-0")  # it takes no range from the end; this tells the size


def _host_of(address: SplitResult) -> str:
    return address.netloc.rpartition("@")[2]


def _number(variable: str, default: int) -> int:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else default
