"""Read parts of a binary file, never past their bounds and never much at once."""

import os
import struct
from dataclasses import dataclass
from typing import IO, Any, Self

#: The largest table in a real library, TensorFlow's symbol names, is under half of this.
_LONGEST_READ = 128 * 2**20


class DamagedError(ValueError):
    """A binary file contradicts itself. The message says how, to follow the file's name."""


@dataclass(frozen=True)
class Span:
    """A run of bytes in a file. Offsets count from its own start."""

    file: IO[bytes]
    #: What to call it in an error.
    name: str
    start: int
    size: int

    @classmethod
    def of(cls, file: IO[bytes]) -> Self:
        """The whole of a file."""
        return cls(file, "the file", 0, file.seek(0, os.SEEK_END))

    def part(self, name: str, offset: int, size: int | None = None) -> "Span":
        """A span inside this one, by default to its end."""
        size = self.size - offset if size is None else size
        if size < 0 or offset + size > self.size:
            raise DamagedError(f"{name} runs past the end of {self.name}")
        return Span(self.file, name, self.start + offset, size)

    def peek(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes, fewer at the end."""
        if offset >= self.size:
            return b""
        self.file.seek(self.start + offset)
        return self.file.read(min(size, self.size - offset))

    def read(self) -> bytes:
        """All of its bytes."""
        if self.size > _LONGEST_READ:
            raise DamagedError(f"{self.name} claims {self.size // 2**20} MiB")
        return self.peek(0, self.size)

    def unpack(self, layout: str, offset: int = 0) -> tuple[Any, ...]:
        """The fields of one record, in a layout of `struct`."""
        size = struct.calcsize(layout)
        data = self.peek(offset, size)
        if len(data) < size:
            raise DamagedError(f"{self.name} is cut short")
        return struct.unpack(layout, data)
