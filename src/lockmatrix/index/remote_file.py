"""Read parts of a file on a server, so that a wheel's metadata costs kilobytes."""

import io
import os
import re

from lockmatrix.index.errors import RefusedError, UnreachableError
from lockmatrix.index.http import Http

_BLOCK = 64 * 1024


class RemoteFile(io.RawIOBase):
    """A seekable file that fetches what is read by range requests."""

    def __init__(self, http: Http, url: str) -> None:
        self._http = http
        self._url = url
        self._position = 0
        try:
            self._fetch(f"-{_BLOCK}")
        except RefusedError as refusal:
            if refusal.code not in (400, 416, 501):
                raise
            self._fetch("0-0")  # the server takes no range from the end; this tells the size

    def seekable(self) -> bool:
        """It always is."""
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move the position. Nothing is fetched until a read."""
        starts = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = max(0, starts[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        """Read from the position, fetching at least a block if it is not at hand."""
        first = self._position
        stop = self._size if size < 0 else min(first + size, self._size)
        if first < stop and not self._start <= first < stop <= self._start + len(self._data):
            last = min(max(stop, first + _BLOCK), self._size) - 1
            self._fetch(f"{first}-{last}")
        self._position = stop
        return self._data[first - self._start : stop - self._start]

    def _fetch(self, span: str) -> None:
        """Replace the part that is held with this one."""
        response, self._data = self._http.get(self._url, {"Range": f"bytes={span}"})
        if response.status_code != 206:  # the server ignored the range
            self._start, self._size = 0, len(self._data)
            return
        given = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
        if given is None:
            raise UnreachableError(f"{self._url} sent a part, and did not say which")
        self._start, self._size = int(given[1]), int(given[2])
