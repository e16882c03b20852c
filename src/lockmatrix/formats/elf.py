"""Read what a Linux shared library needs and offers, from the sections of its ELF file."""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

from lockmatrix.formats.gpu_code import amd_code, nvidia_code
from lockmatrix.formats.spans import DamagedError, Span
from lockmatrix.model.binaries import SYMBOL_PREFIXES, Library
from lockmatrix.model.gpus import in_order

MAGIC = b"\x7fELF"

#: By e_machine, word size and byte order.
_PROCESSORS = {
    (62, 64, "<"): "x86_64",
    (183, 64, "<"): "aarch64",
    (22, 64, ">"): "s390x",
    (21, 64, "<"): "ppc64le",
    (243, 64, "<"): "riscv64",
    (3, 32, "<"): "i686",
}
_SHT_DYNAMIC, _SHT_NOBITS, _SHT_DYNSYM, _SHT_VERNEED = 6, 8, 11, 0x6FFFFFFE
_DT_NULL, _DT_NEEDED, _DT_SONAME, _DT_RPATH, _DT_RUNPATH = 0, 1, 14, 15, 29
_STB_LOCAL, _STB_WEAK = 0, 2
_VER_FLG_WEAK = 2
_MOST_ENTRIES = 4096
_LONGEST_SEARCH_PATH = 2**16
#: Versions that name a feature of the loader, with the release that brought it.
_GLIBC_FEATURES = {"GLIBC_ABI_DT_RELR": "GLIBC_2.36"}
_JUDGED = re.compile(f"(?:{'|'.join(SYMBOL_PREFIXES.values())})[^\0]*".encode())


class _Layouts(NamedTuple):
    """The fields that are read of each record, as `struct` layouts."""

    #: e_machine, e_shoff, e_shentsize, e_shnum, e_shstrndx
    header: str
    #: sh_name, sh_type, sh_offset, sh_size, sh_link
    section: str
    #: d_tag, d_val
    dynamic: str
    #: st_name, st_info, st_shndx
    symbol: str


_LAYOUTS = {
    32: _Layouts("18xH12xI10xHHH", "II8xIII12x", "II", "I8xBxH"),
    64: _Layouts("18xH20xQ10xHHH", "II16xQQI20x", "QQ", "IBxH16x"),
}


@dataclass(frozen=True)
class _Section:
    name_offset: int
    kind: int
    offset: int
    size: int
    #: The number of the section that holds its strings.
    link: int


def read_library(file: IO[bytes], path: str) -> Library:
    """Summarise the library in an open file. Raises DamagedError."""
    elf = Elf(file)
    soname, needed = elf.names()
    undefined, exported = elf.symbols()
    versions = list(elf.needed_versions())
    try:
        gpu_code, error = tuple(in_order(elf.gpu_code())), ""
    except DamagedError as damage:  # or in a newer format, which the loader does not mind
        gpu_code, error = (), str(damage)
    return Library(
        path,
        elf.processor,
        soname,
        needed,
        undefined,
        exported,
        glibc=_highest([_GLIBC_FEATURES.get(each, each) for each in versions], "GLIBC_2"),
        glibcxx=_highest(versions, "GLIBCXX_3.4"),
        gpu_code=gpu_code,
        gpu_code_error=error,
    )


def _highest(versions: list[str], series: str) -> int:
    matches = (re.match(rf"{re.escape(series)}\.([0-9]{{1,3}})", each) for each in versions)
    return max((int(match[1]) for match in matches if match), default=0)


class Elf:
    """An ELF file of either word size and byte order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._whole = Span.of(file)
        magic, word_size, byte_order = self._whole.unpack("4sBB")
        if magic != MAGIC or word_size not in (1, 2) or byte_order not in (1, 2):
            raise DamagedError("it is not an ELF file")
        bits, self._order = 32 * word_size, "<" if byte_order == 1 else ">"
        self._layouts = _Layouts(*(self._order + layout for layout in _LAYOUTS[bits]))
        machine, offset, size, count, self._names_at = self._whole.unpack(self._layouts.header)
        self.processor = _PROCESSORS.get((machine, bits, self._order), "")
        if not count or size != struct.calcsize(self._layouts.section):
            raise DamagedError("it has no table of sections")
        table = self._whole.part("the table of sections", offset, size * count)
        self._sections = [_Section(*fields) for fields in _records(table, self._layouts.section)]

    def names(self) -> tuple[str | None, tuple[str, ...]]:
        """Its own SONAME, and the libraries that it needs."""
        soname, needed = None, []
        table, strings = self._table(_SHT_DYNAMIC, "the dynamic section")
        for tag, value in _records(table, self._layouts.dynamic):
            if tag == _DT_NULL:
                break
            if tag == _DT_NEEDED:
                needed.append(_string(strings, value))
            elif tag == _DT_SONAME:
                soname = soname or _string(strings, value)
            if len(needed) > _MOST_ENTRIES:
                raise DamagedError(f"it claims to need over {_MOST_ENTRIES} libraries")
        return soname, tuple(needed)

    def search_path(self) -> list[str]:
        """The folders in which it has the loader look, by its RPATH or RUNPATH."""
        table, strings = self._table(_SHT_DYNAMIC, "the dynamic section")
        folders = []
        for tag, value in _records(table, self._layouts.dynamic):
            if tag in (_DT_RPATH, _DT_RUNPATH):
                folders += _string(strings, value, _LONGEST_SEARCH_PATH).split(":")
        return [folder for folder in folders if folder]

    def symbols(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Of the symbols that are judged, those that it must find and those that it defines."""
        table, strings = self._table(_SHT_DYNSYM, "the symbol table")
        names = strings.read()
        undefined, exported = set(), set()
        # Names may share bytes, so a small file could otherwise spell out gigabytes of them.
        room = 2 * len(names)
        for offset, info, section in _records(table, self._layouts.symbol):
            binding = info >> 4
            match = _JUDGED.match(names, offset)
            if match is None or binding == _STB_LOCAL:
                continue
            room -= len(match[0])
            if room < 0:
                raise DamagedError("its symbols' names overlap")
            if section:
                exported.add(match[0].decode(errors="replace"))
            elif binding != _STB_WEAK:
                undefined.add(match[0].decode(errors="replace"))
        return tuple(sorted(undefined)), tuple(sorted(exported))

    def needed_versions(self) -> Iterator[str]:
        """The symbol versions that the loader insists on, such as `GLIBC_2.28`."""
        table, strings = self._table(_SHT_VERNEED, "the table of needed versions")
        if not table.size:
            return
        room, library = _MOST_ENTRIES, 0
        while True:
            count, first, to_next_library = table.unpack(f"{self._order}2xH4xII", library)
            room -= count + 1
            if room < 0:
                raise DamagedError(f"it claims to need over {_MOST_ENTRIES} symbol versions")
            entry = library + first
            for _ in range(count):
                flags, name, to_next = table.unpack(f"{self._order}4xH2xII", entry)
                if not flags & _VER_FLG_WEAK:
                    yield _string(strings, name)
                entry += to_next
            if not to_next_library:
                return
            library += to_next_library

    def gpu_code(self) -> Iterator[str]:
        """The kind of each piece of GPU code in it."""
        readers = {".nv_fatbin": nvidia_code, ".hip_fatbin": amd_code}
        names = self._numbered(self._names_at, "the sections' names")
        for section in self._sections:
            name = _string(names, section.name_offset)
            if name in readers and section.kind != _SHT_NOBITS:
                yield from readers.pop(name)(self._whole.part(name, section.offset, section.size))

    def _table(self, kind: int, name: str) -> tuple[Span, Span]:
        """The section of a kind, and its strings. Both are empty if there is none."""
        for number, section in enumerate(self._sections):
            if section.kind == kind:
                strings = self._numbered(section.link, f"the string table of {name}")
                return self._numbered(number, name), strings
        nothing = self._whole.part(name, 0, 0)
        return nothing, nothing

    def _numbered(self, number: int, name: str) -> Span:
        if number >= len(self._sections):
            raise DamagedError(f"{name} is not among its sections")
        return self._whole.part(name, self._sections[number].offset, self._sections[number].size)


def _records(table: Span, layout: str) -> Iterator[tuple[Any, ...]]:
    if table.size % struct.calcsize(layout):
        raise DamagedError(f"{table.name} ends in the middle of an entry")
    return struct.iter_unpack(layout, table.read())


def _string(strings: Span, offset: int, longest: int = 255) -> str:
    """The text at an offset of a string table; by default, as long as a file's name can be."""
    if offset >= strings.size:
        raise DamagedError(f"a name lies outside {strings.name}")
    return strings.peek(offset, longest).partition(b"\0")[0].decode(errors="replace")
