"""Read parts of a file on a server, so that a wheel's metadata costs kilobytes."""

import io
import os
import re
import tempfile

from lockmatrix.index.errors import RefusedError, UnreachableError
from lockmatrix.index.http import Http

_SMALLEST_FETCH = 64 * 1024
_LARGEST_FETCH = 16 * 2**20
#: Only a damaged table of contents makes `zipfile` ask for more at once.
_LARGEST_READ = 128 * 2**20
_LARGEST_KEPT = 2 * 2**20
_PARTS_KEPT = 64

#: By URL and span, the latest parts that opened a file, with its size. A wheel is opened for its
#: requirements, for its list of files and for its libraries.
Parts = dict[tuple[str, str], tuple[range, int, bytes]]


class RemoteFile(io.RawIOBase):
    """A seekable file that fetches what is read by range requests."""

    def __init__(
        self, http: Http, kept: Parts, url: str, size: int | None, *, is_whole: bool = False
    ) -> None:
        """The first request is for the end of the file, or for all of it, by the listed `size`."""
        self._http = http
        self._kept = kept
        self._url = url
        self._position = self._wanted_up_to = self._size = 0
        self._held = range(0)
        # On disk if it is large, as it is when a server ignores ranges and sends a whole wheel.
        self._part = tempfile.SpooledTemporaryFile(_LARGEST_FETCH)  # noqa: SIM115
        # No range is counted from the end: some servers answer `bytes=-N` with 404 or 501.
        stop = size or _SMALLEST_FETCH
        try:
            self._fetch(f"{0 if is_whole else max(0, stop - _SMALLEST_FETCH)}-{stop - 1}")
        except RefusedError as refusal:
            if refusal.code != 416:
                raise
            self._fetch("0-0")  # the file is shorter than that; this tells its size

    def close(self) -> None:
        """Drop the part that is held."""
        self._part.close()
        super().close()

    def seekable(self) -> bool:
        """It always is."""
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move the position. Nothing is fetched until a read."""
        starts = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}
        self._position = max(0, starts[whence] + offset)
        return self._position

    def read_ahead_to(self, offset: int) -> None:
        """Say that reading will go on to this offset, so that larger parts are fetched."""
        self._wanted_up_to = offset

    def read(self, size: int = -1) -> bytes:
        """Read from the position, fetching what is not at hand."""
        stop = self._size if size < 0 else min(self._position + size, self._size)
        if stop - self._position > _LARGEST_READ:
            raise ValueError(f"a part of it claims {(stop - self._position) // 2**20} MiB")
        pieces = []
        while self._position < stop:
            if self._position not in self._held:
                self._fetch_from(self._position, max(stop, self._wanted_up_to))
            self._part.seek(self._position - self._held.start)
            pieces.append(self._part.read(stop - self._position))
            self._position += len(pieces[-1])
        return b"".join(pieces)

    def _fetch_from(self, first: int, stop: int) -> None:
        size = min(max(stop - first, _SMALLEST_FETCH), _LARGEST_FETCH)
        start = max(0, min(first, self._size - size))  # a table of contents is read backwards
        self._fetch(f"{start}-{min(start + size, self._size) - 1}")
        if first not in self._held:
            raise UnreachableError(f"{self._url} sent another part than was asked for")

    def _fetch(self, span: str) -> None:
        """Replace the part that is held with this one."""
        if kept := self._kept.get((self._url, span)):
            self._held, self._size, data = kept
            self._part.seek(0)
            self._part.truncate(self._part.write(data))
            return
        response = self._http.download(self._url, self._part, {"Range": f"bytes={span}"})
        start, received = 0, self._part.tell()
        if response.status_code == 206:
            position = response.headers.get("Content-Range", "")
            given = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", position)
            if given is None:
                raise UnreachableError(f"{self._url} sent a part, and did not say which")
            start, self._size = int(given[1]), int(given[2])
        else:  # the server ignored the range
            self._size = received
        self._held = range(start, start + received)
        if received <= _LARGEST_KEPT and not self._wanted_up_to:
            self._part.seek(0)
            self._kept[self._url, span] = self._held, self._size, self._part.read()
            for oldest in list(self._kept)[:-_PARTS_KEPT]:
                self._kept.pop(oldest, None)
