"""The readers of ELF files, GPU code and wheels: right on good files, and bounded on bad ones."""

import io
import struct
import zipfile
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.native import NEW, OLD, bundle, compressed, fatbin, for_arm, library, needs_gcc

from lockmatrix.formats.elf import read_library
from lockmatrix.formats.gpu_code import amd_code, nvidia_code
from lockmatrix.formats.spans import DamagedError, Span
from lockmatrix.formats.wheels import ZIP_ERRORS, Wheel
from lockmatrix.model.binaries import libraries_in
from lockmatrix.model.gpus import cover_of

pytestmark = needs_gcc


def read(data):
    return read_library(io.BytesIO(data), "a.so")


def code_in(file):
    wheel = Wheel(file)
    return wheel.native_code(libraries_in(wheel.listing()))


def span(data):
    return Span.of(io.BytesIO(data))


def full_library():
    return library(
        "libc10.so libmpi.so.40",
        f"{OLD} MPI_Init TVMFFIFunctionCall",
        f"{NEW} helper",
        weak="_ZN2at8optionalEv",
        version="GLIBC_2.34",
        soname="liba.so.1",
        nvidia=fatbin("sm100f ptx90 sm90a sm80 sm80"),
        amd=bundle("gfx942") + compressed(bundle("gfx1100")),
    )


def wheel_of(files, compression=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", compression) as archive:
        for path, data in files.items():
            archive.writestr(zipfile.ZipInfo(path), data, compression)
    return buffer


def test_a_library_is_summarised():
    found = read(full_library())
    assert (found.processor, found.soname, found.glibc) == ("x86_64", "liba.so.1", 34)
    assert found.needed == ("libc10.so", "libmpi.so.40", "libsystem.so.6")
    assert (found.undefined, found.exported) == (("TVMFFIFunctionCall", OLD), (NEW,))
    assert found.gpu_code == ("gfx942", "gfx1100", "sm80", "sm90a", "sm100f", "ptx90")
    assert read(for_arm(full_library())).processor == "aarch64"
    assert read(library(version="GLIBCXX_3.4.29")).glibcxx == 29


@pytest.mark.parametrize(
    ("bits", "order", "machine", "processor"), [(64, ">", 22, "s390x"), (32, "<", 3, "i686")]
)
def test_other_word_sizes_and_byte_orders_are_read(bits, order, machine, processor):
    word = "Q" if bits == 64 else "I"
    strings = b"\0libc10.so\0" + OLD.encode() + b"\0"
    dynamic = struct.pack(f"{order}4{word}", 1, 1, 0, 0)
    symbol = struct.pack(order + ("IBxH16x" if bits == 64 else "I8xBxH"), 11, 0x12, 0)
    section = struct.Struct(f"{order}II4{word}II2{word}")
    body, table = b"", section.pack(*[0] * 10)
    for kind, data in [(3, strings), (6, dynamic), (11, symbol)]:
        table += section.pack(0, kind, 0, 0, 64 + len(body), len(data), 1, 0, 0, 0)
        body += data
    header = struct.pack("4sBB10x", b"\x7fELF", bits // 32, 1 if order == "<" else 2)
    fields = (3, machine, 1, 0, 0, 64 + len(body), 0, 0, 0, 0, section.size, 4, 1)
    header += struct.pack(f"{order}HHI3{word}I6H", *fields)

    found = read(header.ljust(64, b"\0") + body + table)

    assert (found.processor, found.needed, found.undefined) == (processor, ("libc10.so",), (OLD,))


def test_every_container_is_listed_across_padding():
    data = fatbin("sm80 ptx80") + bytes(5000) + fatbin("") + fatbin("sm90a") + bytes(3)
    assert list(nvidia_code(span(data))) == ["sm80", "ptx80", "sm90a"]


@pytest.mark.parametrize(
    "pack",
    [
        bytes,
        compressed,
        lambda data: compressed(data, 2),
        lambda data: compressed(data, method="zlib"),
    ],
    ids=["plain", "zstd", "version-2", "zlib"],
)
def test_every_bundle_is_listed_however_it_is_packed(pack):
    data = pack(bundle("gfx90a:sramecc+:xnack- gfx11-generic")).ljust(4096, b"\0")
    data += pack(bundle("gfx942"))
    assert list(amd_code(span(data))) == ["gfx90a", "gfx11-generic", "gfx942"]


@pytest.mark.parametrize(
    ("code", "arch", "cover"),
    [
        ("sm80", "sm86", "native"),
        ("sm86", "sm80", "none"),
        ("sm80", "sm90", "none"),
        ("sm80", "sm87", "none"),
        ("sm90", "sm90a", "native"),
        ("sm90a", "sm90", "native"),
        ("sm100a", "sm103", "none"),
        ("sm100f", "sm103", "native"),
        ("sm100f", "sm120", "none"),
        ("ptx80", "sm120", "ptx"),
        ("ptx80 sm80", "sm80", "native"),
        ("ptx80", "sm75", "none"),
        ("ptx90a", "sm100", "none"),
        ("gfx942", "gfx942", "native"),
        ("gfx942", "gfx950", "none"),
        ("gfx11-generic", "gfx1101", "native"),
        ("gfx9-generic", "gfx90a", "none"),
        ("sm90", "gfx90a", "none"),
        ("gfx90a", "sm90", "none"),
        ("sm50", "sm53", "none"),
        ("sm61", "sm62", "none"),
        ("sm70", "sm72", "none"),
        ("sm72", "sm75", "none"),
        ("sm87", "sm89", "none"),
        ("sm100", "sm101", "none"),
        ("sm101", "sm103", "none"),
        ("sm101", "sm110", "native"),
        ("sm110", "sm101", "native"),
        ("gfx9-4-generic", "gfx940", "none"),
        ("gfx11-generic", "gfx1170", "none"),
        ("gfx11-7-generic", "gfx1170", "native"),
        ("gfx12-generic", "gfx1250", "none"),
        ("gfx12-5-generic", "gfx1250", "native"),
    ],
)
def test_which_code_runs_on_which_gpu(code, arch, cover):
    assert cover_of(arch, code.split()) == cover


@pytest.mark.parametrize(
    ("code", "arch", "cover"),
    [
        ("sm80", "sm87", "native"),
        ("sm70", "sm72", "native"),
        ("sm87", "sm89", "none"),
        ("sm60", "sm62", "none"),
    ],
)
def test_from_cuda_13_2_the_later_jetsons_run_the_code_of_their_major(code, arch, cover):
    assert (cover_of(arch, [code], (13, 2)), cover_of(arch, [code], (13, 1))) == (cover, "none")


@pytest.mark.parametrize(
    ("reader", "data", "words"),
    [
        (nvidia_code, fatbin("sm80")[:-1], "runs past the end"),
        (nvidia_code, b"not a fatbin, at all", "no container at byte 0"),
        (nvidia_code, struct.pack("<IHHQ", 0xBA55ED50, 1, 16, 64) + bytes(64), "impossible entry"),
        (amd_code, bundle("gfx942")[:-1], "runs past the end"),
        (amd_code, b"__CLANG_OFFLOAD_BUNDLE__" + b"\xff" * 8, "other than offload bundles"),
        (amd_code, b"CCOB" + struct.pack("<HH", 9, 1), "format 9"),
        (amd_code, compressed(b"x")[:32] + b"garbage" * 9, "does not decompress"),
        (amd_code, b"CCOB" + struct.pack("<HHQ", 3, 1, 0) + bytes(40), "runs past the end"),
    ],
    ids=range(8),
)
def test_damaged_gpu_code_is_named(reader, data, words):
    with pytest.raises(DamagedError, match=words):
        list(reader(span(data)))


def test_a_bundle_that_inflates_without_end_is_read_only_at_its_start():
    data = compressed(bundle("gfx942") + bytes(64 * 2**20))
    assert list(amd_code(span(data))) == ["gfx942"]


@settings(max_examples=300)
@given(st.data())
def test_a_corrupted_library_is_read_or_called_damaged(data):
    original = full_library()
    # Its tables lie at the two ends, with padding between them.
    places = st.integers(0, 1500) | st.integers(len(original) - 1500, len(original) - 1)
    corrupted = bytearray(original)
    for place, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=30)):
        corrupted[place] = value
    with suppress(DamagedError):
        assert read(bytes(corrupted)).path == "a.so"


@settings(max_examples=200)
@given(st.data())
def test_a_corrupted_wheel_is_read_or_raises_a_known_error(data):
    corrupted = bytearray(wheel_of({"a/a.so": library(), "a/__init__.py": ""}).getvalue())
    places = st.integers(0, 60) | st.integers(len(corrupted) - 140, len(corrupted) - 1)
    for place, value in data.draw(st.lists(st.tuples(places, st.integers(0, 255)), max_size=4)):
        corrupted[place] = value
    with suppress(*ZIP_ERRORS):
        code = code_in(io.BytesIO(corrupted))
        assert len(code.paths) == len(code.libraries) + len(code.damaged)


def test_odd_members_are_named_and_the_rest_are_read():
    files = {
        "a-1.data/platlib/a/good.so.1.2": library(),
        "a/cut.so": library()[:2000],
        "a/empty.so": b"",
        "a/script.so": b"INPUT(good.so.1.2)",
        "a/bomb.so": b"\x7fELF" + bytes(90 * 2**20),
        "a/link.so": b"good.so.1.2",
        "a/for_macos.so": b"\xcf\xfa\xed\xfe" + bytes(99),
        "a/noise.so": b"garbage",
        "a/good.so.py": b"",
    }
    code = code_in(wheel_of(files))
    assert [each.path for each in code.libraries] == ["a/good.so.1.2"]
    assert code.damaged == {
        "a/cut.so": "the table of sections runs past the end of the file",
        "a/noise.so": "it is not an ELF file",
        "a/bomb.so": "it claims to inflate to 90 MiB",
    }
    code = code_in(wheel_of({"a.so": library()}, zipfile.ZIP_BZIP2))
    assert code.damaged == {"a.so": "it is compressed otherwise than by deflate"}
