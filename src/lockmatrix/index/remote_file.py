"""Read parts of a file on a server, so that a wheel's metadata costs kilobytes."""

import io
import os
import re
import tempfile
from concurrent.futures import Future
from contextlib import ExitStack
from typing import IO, NamedTuple

from lockmatrix.index.errors import RefusedError, UnreachableError
from lockmatrix.index.http import Http
from lockmatrix.system.threads import in_background

_SMALLEST_FETCH = 64 * 1024
_LARGEST_FETCH = 8 * 2**20
#: Only a damaged table of contents makes `zipfile` ask for more at once.
_LARGEST_READ = 128 * 2**20
_LARGEST_KEPT = 2 * 2**20
_PARTS_KEPT = 64

#: By URL and span, the latest parts that opened a file, with its size. A wheel is opened for its
#: requirements, for its list of files and for its libraries.
Parts = dict[tuple[str, range], tuple[bytes, range, int]]


class _Part(NamedTuple):
    content: IO[bytes]
    span: range
    whole_size: int


class RemoteFile(io.RawIOBase):
    """A seekable file that fetches what is read by range requests."""

    def __init__(
        self, http: Http, kept: Parts, url: str, size: int | None, *, is_whole: bool = False
    ) -> None:
        """The first request is for the end of the file, or for all of it, by the listed `size`."""
        self._http = http
        self._kept = kept
        self._url = url
        self._position = self._wanted_up_to = 0
        self._part = _Part(io.BytesIO(), range(0), 0)
        self._next: tuple[range, Future[_Part]] | None = None
        # No range is counted from the end: some servers answer `bytes=-N` with 404 or 501.
        stop = size or _SMALLEST_FETCH
        try:
            self._part = self._fetch(range(0 if is_whole else max(0, stop - _SMALLEST_FETCH), stop))
        except RefusedError as refusal:
            if refusal.code != 416:
                raise
            self._part = self._fetch(range(1))  # the file is shorter than that; this tells its size

    def close(self) -> None:
        """Drop the parts that are held."""
        self._part.content.close()
        self._drop_next()
        super().close()

    def seekable(self) -> bool:
        """It always is."""
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        """Move the position. Nothing is fetched until a read."""
        starts = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._part.whole_size}
        self._position = max(0, starts[whence] + offset)
        return self._position

    def read_ahead_to(self, offset: int) -> None:
        """Say that reading will go on to this offset, so that parts are fetched ahead of it."""
        self._wanted_up_to = offset

    def read(self, size: int = -1) -> bytes:
        """Read from the position, fetching what is not at hand."""
        end = self._part.whole_size
        stop = end if size < 0 else min(self._position + size, end)
        if stop - self._position > _LARGEST_READ:
            raise ValueError(f"a part of it claims {(stop - self._position) // 2**20} MiB")
        pieces = []
        while self._position < stop:
            if self._position not in self._part.span:
                self._move_to(self._position, max(stop, self._wanted_up_to))
            self._part.content.seek(self._position - self._part.span.start)
            pieces.append(self._part.content.read(stop - self._position))
            self._position += len(pieces[-1])
        return b"".join(pieces)

    def _move_to(self, first: int, stop: int) -> None:
        """Hold the part that has this byte, and fetch the one after it meanwhile."""
        self._part.content.close()
        if self._next and first in self._next[0]:
            self._part, self._next = self._next[1].result(), None
        else:
            self._drop_next()
            self._part = self._fetch(self._span(first, stop))
        if first not in self._part.span:
            raise UnreachableError(f"{self._url} sent another part than was asked for")
        if self._part.span.stop < min(self._wanted_up_to, self._part.whole_size):
            span = self._span(self._part.span.stop, self._wanted_up_to)
            self._next = span, in_background(lambda: self._fetch(span))

    def _drop_next(self) -> None:
        if self._next:
            self._next[1].add_done_callback(
                lambda it: it.exception() or it.result().content.close()
            )
        self._next = None

    def _span(self, first: int, stop: int) -> range:
        size, end = min(max(stop - first, _SMALLEST_FETCH), _LARGEST_FETCH), self._part.whole_size
        start = max(0, min(first, end - size))  # a table of contents is read backwards
        return range(start, min(start + size, end))

    def _fetch(self, span: range) -> _Part:
        if kept := self._kept.get((self._url, span)):
            return _Part(io.BytesIO(kept[0]), *kept[1:])
        with ExitStack() as unless_done:
            # On disk if it is large, as when a server ignores ranges and sends a whole wheel.
            content = unless_done.enter_context(tempfile.SpooledTemporaryFile(_LARGEST_FETCH))
            headers = {"Range": f"bytes={span.start}-{span.stop - 1}"}
            response = self._http.download(self._url, content, headers)
            start, received = 0, content.tell()
            whole_size = received
            if response.status_code == 206:
                position = response.headers.get("Content-Range", "")
                given = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", position)
                if given is None:
                    raise UnreachableError(f"{self._url} sent a part, and did not say which")
                start, whole_size = int(given[1]), int(given[2])
            unless_done.pop_all()
        part = _Part(content, range(start, start + received), whole_size)
        if received <= _LARGEST_KEPT and not self._wanted_up_to:
            content.seek(0)
            self._kept[self._url, span] = content.read(), part.span, whole_size
            for oldest in list(self._kept)[:-_PARTS_KEPT]:
                self._kept.pop(oldest, None)
        return part
