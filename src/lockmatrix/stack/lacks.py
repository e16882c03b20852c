"""Tell from an error's text that the machine lacks something, and the lock is not at fault.

The probes use it on failed imports, and the tool on failed commands.
"""

from __future__ import annotations

import re
import sys
from fnmatch import fnmatchcase
from posixpath import basename

from lockmatrix.stack.libraries import driver_of, owner_of
from lockmatrix.stack.protocol import Request

_MISSING_LIBRARY = re.compile(
    r"([^\s:'\"]+): cannot open shared object file|Library not loaded: '?([^\s']+)"
)
_OLD_LIBSTDCXX = re.compile(r"version [`']((?:GLIBCXX|CXXABI)_[\d.]+)' not found")
#: How packages that look for a library themselves say that there is none.
_NOT_FOUND = re.compile(
    r"\S+ (?:C )?library (?:was )?not found|no library called \S+"
    r"|(?:failed|unable) to (?:find|locate) (?:lib\w+|(?:the )?\w+ (?:shared )?library)",
    re.IGNORECASE,
)
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)|No package metadata was found for (\S+)")
_UNDEFINED_SYMBOL = re.compile(r"undefined symbol: (\S+)")
#: auditwheel gives such names to what it copies into a wheel.
_BUNDLED = re.compile(r"[-.][0-9a-f]{8}\.")
_GPU_IN_NAME = re.compile(r"cuda|hip|xpu|nccl|nvshmem", re.IGNORECASE)
#: How torch, Triton and others say that there is no GPU, driver or compiler for it.
_NO_GPU = re.compile(
    r"\bno (\S+ ){0,2}(gpus?|drivers?|devices?)\b|\b0 active drivers|NVMLError|CUDA_HOME|ROCM_HOME"
    r"|cudaError(NoDevice|InsufficientDriver)|driver version is insufficient|CUDA_ERROR_NO_DEVICE"
    r"|(cuda|gpu|hip|rocm|xpu|nvcc|driver)\b[\w ]{0,20}(not (be )?(available|found)|unavailable)"
    r"|(requires?|needs?) (an? )?(\S+ )?(gpu|cuda device)|libcuda\.so",
    re.IGNORECASE,
)
#: Beside a CPU torch, any complaint about the GPU may be the stand-in's doing.
_GPU_WORDS = re.compile(r"(?<![a-z])(cuda|gpus?|nvidia|hip|rocm|xpu|nccl)(?![a-z])", re.IGNORECASE)
_ASKS_TORCH_FOR_GPU = re.compile(r"torch\.version\.(cuda|hip|xpu)|torch\._C\b.*_(cuda|xpu)")
#: A word such as "cuda" in a line of source, or in the error for a changed interface, says nothing.
_NOT_PROSE = ("    ", "AttributeError", "KeyError", "NameError", "SyntaxError", "TypeError")


def what_is_lacking(error: str, request: Request, module: str = "") -> str | None:
    """What the machine or the stand-in lacks, in words. None if the error is the lock's fault.

    `module` is the one that was being imported.

    A system library, or one under `system-libraries`, is an excuse on any machine. The GPU and its
    driver are one only on a stand-in, and a vendor's libraries only beside a CPU torch.
    """
    libraries = [basename(linux or macos) for linux, macos in _MISSING_LIBRARY.findall(error)]
    if f"lib{module.partition('.')[0]}.so" in libraries:  # its own: the system's have a number
        return None
    lacks = [_lack_of_library(name, request) for name in libraries]
    lacks += [_lack_of_symbol(symbol, request) for symbol in _UNDEFINED_SYMBOL.findall(error)]
    if lacks:
        return lacks[0] if all(lacks) else None
    if match := _OLD_LIBSTDCXX.search(error):
        return f"a libstdc++ with {match[1]}"
    # Without folders, since one of them is named after the target.
    words = re.sub(r"\S*[/\\]\S*", "", error)
    if modules := ["".join(match) for match in _MISSING_MODULE.findall(words)]:
        return next(filter(None, (_lack_of_module(name, request) for name in modules)), None)
    if "cannot import name" in words:
        return None
    prose = "\n".join(line for line in words.splitlines() if not line.startswith(_NOT_PROSE))
    if request.is_swapped and (_GPU_WORDS.search(prose) or _ASKS_TORCH_FOR_GPU.search(words)):
        return "the GPU, or a torch for it"
    if _NO_GPU.search(prose):
        return "the GPU" if request.stand_in else None
    match = _NOT_FOUND.search(prose)
    return f"a system library ({match[0]})" if match and "torch" not in match[0] else None


def hint_for_command(output: str, request: Request) -> str | None:
    """The next step, if a project's command failed for want of what a stand-in leaves out."""
    lack = what_is_lacking(output, request) or ""
    if request.is_swapped and ("GPU" in lack or "stand-in" in lack):
        return (
            f'it needs {lack}; `stand-in = "real"` installs the lock\'s own torch and its '
            "vendor's libraries"
        )
    if request.stand_in and "libcuda.so" in lack:
        return "with no driver, put the CUDA toolkit's stub on LD_LIBRARY_PATH as libcuda.so.1"
    return None


def _lack_of_library(name: str, request: Request) -> str | None:
    owner = owner_of(name.replace(".dylib", ".so"))
    is_for_gpu = owner in ("cuda", "rocm", "xpu") or (owner and _GPU_IN_NAME.search(name))
    if (is_for_gpu and request.is_swapped) or (driver_of(name) and request.stand_in):
        return f"the GPU's {name}"
    if any(fnmatchcase(name, pattern) for pattern in request.system_libraries):
        return f"the system library {name}"
    if owner or driver_of(name) or _BUNDLED.search(name) or not name.startswith("lib"):
        return None
    return f"the system library {name}"


def _lack_of_symbol(symbol: str, request: Request) -> str | None:
    return "a torch for the GPU" if request.is_swapped and _GPU_IN_NAME.search(symbol) else None


def _lack_of_module(name: str, request: Request) -> str | None:
    """Names a part of Python that needs a system library, or a package that a stand-in omits."""
    if name in sys.stdlib_module_names:
        return f"Python's `{name}`"
    word = name.partition(".")[0].lower().replace("_", "-")
    for package in request.left_out:
        if f"-{word}-" in f"-{package}-":
            return f"`{name}`, which the stand-in leaves out"
    return None
