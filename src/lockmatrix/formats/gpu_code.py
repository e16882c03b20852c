"""List the GPU code that NVIDIA's and AMD's compilers put in a section of a library.

Only headers are read. Each piece is named as `sm90`, `sm90a`, `ptx90` or `gfx942`.
"""

import io
import re
import zlib
from collections.abc import Iterator

from lockmatrix.formats.spans import DamagedError, Span

_FATBIN = 0xBA55ED50
_KINDS = {1: "ptx", 2: "sm"}
_SUFFIXES = {0x100000: "a", 0x200000: "f"}
#: kind, size of the header, size of the payload, architecture, flags
_ENTRY = "<H2xIQ12xI8xQ"
_SHORTEST_ENTRY = 48

_BUNDLE = b"__CLANG_OFFLOAD_BUNDLE__"
_COMPRESSED_BUNDLE = b"CCOB"
#: By version: the size of the header, and the layout of the whole bundle's size in it.
_COMPRESSED_HEADERS = {2: (24, "<8xI"), 3: (32, "<8xQ")}
_MOST_TARGETS = 256
#: A bundle's table of contents comes first, and fits in this.
_TABLE_BYTES = 64 * 1024
#: zstd gives nothing until it has a whole block, which is at most 128 KiB.
_PACKED_TABLE_BYTES = 256 * 1024
_AMD_TARGET = re.compile(rb"--?(gfx[0-9a-z-]{1,20}|amdgcnspirv)(:|$)")


def nvidia_code(section: Span) -> Iterator[str]:
    """The cubins and PTX in the containers of `.nv_fatbin`. Raises DamagedError."""
    offset = 0
    while (offset := _after_padding(section, offset)) < section.size:
        magic, header_size, size = section.unpack("<I2xHQ", offset)
        if magic != _FATBIN or header_size < 16:
            raise DamagedError(f"{section.name} has no container at byte {offset}")
        yield from _entries(section.part("a container of GPU code", offset + header_size, size))
        offset += header_size + size


def _entries(container: Span) -> Iterator[str]:
    offset = 0
    while offset < container.size:
        kind, header_size, size, arch, flags = container.unpack(_ENTRY, offset)
        offset += header_size + size
        if header_size < _SHORTEST_ENTRY or offset > container.size or arch > 9999:
            raise DamagedError(f"{container.name} has an impossible entry")
        if kind in _KINDS:
            suffix = next((letter for bit, letter in _SUFFIXES.items() if flags & bit), "")
            yield f"{_KINDS[kind]}{arch}{suffix}"


def amd_code(section: Span) -> Iterator[str]:
    """The targets of the offload bundles in `.hip_fatbin`. Raises DamagedError."""
    offset = 0
    while (offset := _after_padding(section, offset)) < section.size:
        rest = section.part(section.name, offset)
        if rest.peek(0, len(_COMPRESSED_BUNDLE)) == _COMPRESSED_BUNDLE:
            table, size = _inflated_start(rest)
            targets, _ = _bundle(table)
        else:
            targets, size = _bundle(rest)
        if size > rest.size:
            raise DamagedError(f"a bundle of GPU code runs past the end of {section.name}")
        yield from targets
        offset += size


def _bundle(bundle: Span) -> tuple[list[str], int]:
    """The GPU targets in a plain bundle's table of contents, and the bundle's size."""
    magic, count = bundle.unpack("<24sQ")
    if magic != _BUNDLE or count > _MOST_TARGETS:
        raise DamagedError(f"{bundle.name} holds something other than offload bundles")
    targets = []
    offset = end = 32
    for _ in range(count):
        start, size, name_size = bundle.unpack("<QQQ", offset)
        name = bundle.peek(offset + 24, min(name_size, 255))
        offset += 24 + name_size
        end = max(end, offset, start + size)
        if size and (match := _AMD_TARGET.search(name)):
            targets.append(match[1].decode())
    return targets, end


def _inflated_start(rest: Span) -> tuple[Span, int]:
    """The start of a compressed bundle's content, and the bundle's size as it is stored."""
    import zstandard  # slow to import, and only AMD's libraries need it

    version, method = rest.unpack("<4xHH")
    if version not in _COMPRESSED_HEADERS:
        raise DamagedError(f"its GPU code is compressed in format {version}, which is not read")
    header_size, layout = _COMPRESSED_HEADERS[version]
    (size,) = rest.unpack(layout)
    packed = rest.part("a bundle of GPU code", header_size, size - header_size)
    data = packed.peek(0, _PACKED_TABLE_BYTES)
    try:
        if method == 0:
            table = zlib.decompressobj().decompress(data, _TABLE_BYTES)
        else:
            inflater = zstandard.ZstdDecompressor(max_window_size=2**31)
            table = inflater.stream_reader(data).read(_TABLE_BYTES)
    except (zlib.error, zstandard.ZstdError) as error:
        raise DamagedError(f"its GPU code does not decompress: {error}") from error
    return Span(io.BytesIO(table), packed.name, 0, len(table)), size


def _after_padding(section: Span, offset: int) -> int:
    """The offset of the next byte that is not zero, or the section's size."""
    while data := section.peek(offset, 4096):
        rest = data.lstrip(b"\0")
        offset += len(data) - len(rest)
        if rest:
            break
    return offset
