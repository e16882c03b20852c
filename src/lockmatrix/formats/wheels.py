"""Read a wheel's table of contents and its shared libraries, without unpacking the rest."""

import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Sequence
from typing import IO

from lockmatrix.formats.elf import MAGIC, read_library
from lockmatrix.formats.spans import DamagedError
from lockmatrix.model.binaries import Library, NativeCode, WheelFile

#: What `zipfile` raises for an archive that is damaged, encrypted or of an unknown kind.
ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)

_INTO_SITE_PACKAGES = re.compile(r"[^/]+\.data/(purelib|platlib)/")
_ELSEWHERE = re.compile(r"[^/]+\.data/")
_METADATA = re.compile(r"[^/]+\.dist-info/METADATA")
#: What sound wheels have under a library's name: nothing, a link's target, a linker's script, or
#: a library for macOS or Windows.
_NO_LIBRARY = re.compile(
    rb"\s*$|[\w./+-]+\.so[.\d]*\s*$|[^\0]*\b(INPUT|GROUP)\s*\(|\xcf\xfa\xed\xfe|\xca\xfe\xba\xbe|MZ"
)
_CHUNK_BYTES = 2**20
#: Less than this is not worth a request of its own.
_SHORTEST_GAP = 2**18
#: Real libraries inflate to under ten times their size.
_MOST_INFLATION = 100
_ALWAYS_INFLATED = 64 * 2**20


class Wheel:
    """An open wheel. Each method raises one of `ZIP_ERRORS` if the archive is damaged."""

    def __init__(
        self,
        file: IO[bytes],
        read_ahead_to: Callable[[int], None] = lambda offset: None,
        *,
        is_hashed: bool = False,
    ) -> None:
        """`read_ahead_to` is told where each library ends, before that is read."""
        #: Its SHA-256 was computed, and is the one that it was asked for by.
        self.is_hashed = is_hashed
        self._read_ahead_to = read_ahead_to
        self._archive = zipfile.ZipFile(file)
        self._size = file.seek(0, 2)
        members = (member for member in self._archive.infolist() if member.filename[-1:] != "/")
        self._members = {_installed_path(member.filename): member for member in members}

    def listing(self) -> dict[str, WheelFile]:
        """Its files. Those that go outside site-packages are under `.data/`."""
        return {
            path: WheelFile(member.file_size, member.CRC, member.compress_size)
            for path, member in self._members.items()
        }

    def metadata(self) -> bytes:
        """The content of its METADATA file."""
        for name in self._archive.namelist():
            if _METADATA.fullmatch(name):
                return self._archive.read(name)
        raise zipfile.BadZipFile("it has no METADATA")

    def native_code(
        self, paths: Sequence[str], advance: Callable[[float], None] = lambda packed_bytes: None
    ) -> NativeCode:
        """Read these shared libraries, telling `advance` how many bytes have been read."""
        libraries: list[Library] = []
        damaged = {}
        room = _ALWAYS_INFLATED + _MOST_INFLATION * self._size
        in_order = sorted(paths, key=lambda each: self._members[each].header_offset)
        for number, path in enumerate(in_order):
            member = self._members[path]
            if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                damaged[path] = "it is compressed otherwise than by deflate"
            elif member.file_size > room:
                damaged[path] = f"it claims to inflate to {member.file_size // 2**20} MiB"
            else:
                room -= member.file_size
                self._read_ahead_to(self._end_of_run(in_order[number:]))
                try:
                    libraries += filter(None, [self._library(path, advance)])
                except DamagedError as error:
                    damaged[path] = str(error)
        return NativeCode(tuple(paths), tuple(libraries), damaged)

    def _end_of_run(self, paths: Sequence[str]) -> int:
        """Where the first of the files ends, with those that follow close behind it."""
        end = 0
        for member in map(self._members.__getitem__, paths):
            if end and member.header_offset > end + _SHORTEST_GAP:
                break
            end = member.header_offset + len(member.FileHeader()) + member.compress_size
        return end

    def _library(self, path: str, advance: Callable[[float], None]) -> Library | None:
        """Inflate a library to disk and read it there, since its tables lie at both ends."""
        member = self._members[path]
        with self._archive.open(member) as packed, tempfile.TemporaryFile() as file:
            start = packed.read(1024)
            if not is_library(start):
                return None
            file.write(start)
            while chunk := packed.read(_CHUNK_BYTES):
                file.write(chunk)
                advance(len(chunk) * member.compress_size / member.file_size)
            return read_library(file, path)


def is_library(start: bytes) -> bool:
    """Whether a file that is named as a library is one. Raises DamagedError if it should be."""
    if _NO_LIBRARY.match(start):
        return False
    if not start.startswith(MAGIC):
        raise DamagedError("it is not an ELF file")
    return True


def _installed_path(name: str) -> str:
    if match := _INTO_SITE_PACKAGES.match(name):
        return name[match.end() :]
    if match := _ELSEWHERE.match(name):
        return f".data/{name[match.end() :]}"
    return name
