"""Tiny shared libraries, made by gcc, and the GPU code to put in them."""

import functools
import platform
import shutil
import struct
import subprocess
import sys
import tempfile
import zlib
from pathlib import Path

import pytest
import zstandard

needs_gcc = pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64") or not shutil.which("gcc"),
    reason="the libraries are built by gcc, for Linux on x86_64",
)
LINUX_WHEEL = "py3-none-manylinux_2_28_x86_64"
OLD, NEW = "_ZN3c103oldEv", "_ZN3c103newEv"


@functools.cache
def library(
    needs="",
    uses="",
    defines="",
    *,
    weak="",
    version=None,
    soname=None,
    nvidia=b"",
    amd=b"",
    rpath="",
):
    """A library's bytes. The first four are names with spaces between them.

    `version` is one that it needs of a system library, such as GLIBC_2.34.
    """
    with tempfile.TemporaryDirectory() as folder:

        def compile_to(name, source, *options):
            Path(folder, "a.c").write_text(source)
            command = ["gcc", "-shared", "-fPIC", "-nostdlib", "a.c", "-o", name, *options]
            subprocess.run(command, cwd=folder, check=True)
            return f"./{name}"

        options = [f"-Wl,-soname,{soname}"] if soname else []
        options += [f"-Wl,--enable-new-dtags,-rpath,{rpath}"] if rpath else []
        options.append("-Wl,--no-as-needed")
        for name in needs.split():
            options.append(compile_to(name, "", f"-Wl,-soname,{name}"))
        called = uses.split()
        if version:
            Path(folder, "a.map").write_text(f"{version} {{ global: versioned; }};")
            script = ("-Wl,-soname,libsystem.so.6", "-Wl,--version-script=a.map")
            options.append(compile_to("libsystem.so.6", "void versioned(void) {}", *script))
            called.append("versioned")
        lines = [f"void {name}(void);" for name in called]
        lines += [f"void {name}(void) __attribute__((weak));" for name in weak.split()]
        calls = "".join(f"{name}();" for name in [*called, *weak.split()])
        lines.append(f"void entry(void) {{ {calls} }}")
        lines += [f"void {name}(void) {{}}" for name in defines.split()]
        for section, data in [(".nv_fatbin", nvidia), (".hip_fatbin", amd)]:
            if data:
                Path(folder, section).write_bytes(data)
                include = f'.section {section},\\"a\\"\\n.incbin \\"{section}\\"\\n.text'
                lines.append(f'__asm__("{include}");')
        return Path(folder, compile_to("out.so", "\n".join(lines), *options)).read_bytes()


def for_arm(data):
    """The same library, but marked as aarch64's."""
    return data[:18] + struct.pack("<H", 183) + data[20:]


def fatbin(code):
    """One container of NVIDIA's, with an entry for each word of, say, "sm80 sm90a ptx90"."""
    entries = b""
    for name in code.split():
        kind, flags = 1 if "ptx" in name else 2, {"a": 0x100000, "f": 0x200000}.get(name[-1], 0)
        arch = int(name.strip("smptxaf"))
        entries += struct.pack("<H2xIQ12xI8xQ16x", kind, 64, 8, arch, flags) + b"payload."
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def bundle(code):
    """One offload bundle of AMD's, with an entry for each word of, say, "gfx942 gfx90a:xnack+"."""
    names = ["host-x86_64-unknown-linux-gnu-"]
    names += [f"hipv4-amdgcn-amd-amdhsa--{name}" for name in code.split()]
    start = 32 + sum(24 + len(name) for name in names)
    table = b"__CLANG_OFFLOAD_BUNDLE__" + struct.pack("<Q", len(names))
    for number, name in enumerate(names):
        table += struct.pack("<QQQ", start + 8 * number, 8, len(name)) + name.encode()
    return table + b"payload." * len(names)


def compressed(data, version=3, method="zstd"):
    packed = zstandard.compress(data) if method == "zstd" else zlib.compress(data)
    layout = "<4sHHQQ8x" if version == 3 else "<4sHHII8x"
    size = struct.calcsize(layout) + len(packed)
    return struct.pack(layout, b"CCOB", version, method == "zstd", size, len(data)) + packed


def add_native(index, release, files, *requires, tag=LINUX_WHEEL, **options):
    """Publish a package whose own folder holds these files."""
    module = release.split()[0].replace("-", "_")
    inside = {f"{module}/{path}": data for path, data in {"__init__.py": "", **files}.items()}
    return index.add(release, *requires, tag=tag, files=inside, **options)


def add_native_torch(index, version, *requires, defines=OLD, code="sm80 sm90", **options):
    """Publish a torch with libraries. One with no label is a CUDA 13 build."""
    label = version.partition("+")[2]
    cuda, hip = None if label else "13.0", "7.2" if "rocm" in label else None
    files = {
        "version.py": f"cuda = {cuda!r}\nhip = {hip!r}\n",
        "lib/libc10.so": library(defines=defines),
        "lib/libtorch_cpu.so": library("libc10.so"),
    }
    if cuda:
        files["lib/libc10_cuda.so"] = library("libcudart.so.13")
        files["lib/libtorch_cuda.so"] = library("libc10_cuda.so", nvidia=fatbin(code))
        requires = (*requires, "nvidia-cuda-runtime")
        add_native(index, "nvidia-cuda-runtime 13.0", {"libcudart.so.13": library()}, **options)
    if hip:
        files["lib/libamdhip64.so"] = library(soname="libamdhip64.so.7")
        files["lib/libtorch_hip.so"] = library("libamdhip64.so", amd=bundle(code))
    return add_native(index, f"torch {version}", files, *requires, **options)


def errors_in(probe):
    """The code and package of each error in a result of `binaries`."""
    errors = (each for each in probe["facts"]["findings"] if each["severity"] == "error")
    return [f"{each['code']} {each['package']}" for each in errors]
