"""Which of a wheel's libraries a target has to load, and which are alternatives to each other.

Many wheels carry one library in several builds, such as `_cuda128`, `_cuda130` and `_cpu`, and
choose among them when they are imported.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

from lockmatrix.model.binaries import Library
from lockmatrix.model.project import Target
from lockmatrix.stack.libraries import driver_of, owner_of

_WORDS = {
    "cuda": r"cuda[\d.]*\d|cuda|cu1\d+|sm_?\d+[af]?|tensorrt|nvidia",
    "rocm": r"rocm[\d.]*\d|rocm|hip|gfx\d+[a-f]?|migraphx",
    "xpu": r"xpu\d*|sycl",
    "any": r"cpu|(?:torch|pt)\d[\d.]*\d",
}
_VARIANT = re.compile(
    "(?<![a-z])(?:{})(?![a-z0-9])".format(
        "|".join(f"(?P<{accelerator}>{words})" for accelerator, words in _WORDS.items())
    )
)
#: These name an accelerator too, but a part that is needed beside the others, or on other GPUs.
_PART = re.compile(r"tensorrt|migraphx|nvidia|sm|gfx")
_CUDA_VERSION = re.compile(r"[-_.]cu(da)?1\d+")
#: Libraries that sound locks have, and do not load.
_OPTIONAL = re.compile(
    r"cupy_backends/cuda/libs/(cudnn|nccl|cusparselt)\.|cupyx/cudnn\."  # need a further install
    r"|pydevd_attach_to_process/"  # for attaching a debugger to a running process
    r"|torch_c_dlpack_ext/"  # one for each torch that lacks the same code, and none for later ones
)
_FOR_ONE_PYTHON = re.compile(r"\.(cpython-\d+t?|pypy\d+)-")


def choices_in(package: str, libraries: Sequence[Library], target: Target) -> list[list[Library]]:
    """Groups of a package's libraries. One of each group has to load on the target.

    A build that is named for the target's accelerator must load, and so must one for a single GPU,
    such as `sm90/`. Those for another processor or Python are left out.
    """
    usable = [
        each for each in libraries if _is_for(each, target) and not _OPTIONAL.search(each.path)
    ]
    if package == "torch":  # its `_cpu` and `_cuda` are parts, and the rest comes with them
        return [[each] for each in usable if owner_of(each.name) or each.name.startswith("_C.")]
    if target.accelerator == "cpu":
        serves_target = any(_accelerator_of(each) is None for each in usable)
    else:
        serves_target = any(target.accelerator in _vendors_linked_by(each) for each in usable)
    choices = []
    for group in _grouped(usable):
        own = [each for each in group if _accelerator_of(each) == target.accelerator]
        neutral = [each for each in group if _accelerator_of(each) is None]
        if own or neutral:
            choices.append(own or neutral)
        elif not serves_target:
            choices.append(group)
    return choices


def _grouped(libraries: Sequence[Library]) -> list[list[Library]]:
    """The libraries whose paths differ only in the words that name a variant, together."""
    needed = {name for library in libraries for name in library.needed}
    # Beside `ops_cu12.so` and `ops_cu13.so`, a plain `ops.so` is a copy of one of them.
    siblings = {
        _CUDA_VERSION.sub("", each.path): each.path
        for each in libraries
        if _CUDA_VERSION.search(each.path)
    }
    groups = defaultdict(list)
    for library in libraries:
        # What auditwheel copied in is judged with the libraries that need it.
        if not (".libs/" in library.path and library.name in needed):
            path = siblings.get(library.path, library.path)
            shape = _VARIANT.sub(
                lambda word: word[0] if _PART.match(word[0]) else "*", path.lower()
            )
            groups[shape].append(library)
    return list(groups.values())


def _is_for(library: Library, target: Target) -> bool:
    """Whether a library is for the target's processor and Python."""
    python = _FOR_ONE_PYTHON.search(library.name)
    is_for_python = python is None or python[1] == f"cpython-{target.platform.abi}"
    return library.processor == target.platform.arch and is_for_python


def _accelerator_of(library: Library) -> str | None:
    """The accelerator that a library is a variant for. None unless its path names one.

    What it links has the last word, since ports to ROCm keep their `cuda` folders.
    """
    words = (match.lastgroup for match in _VARIANT.finditer(library.path.lower()))
    named = [accelerator for accelerator in words if accelerator != "any"]
    if not named:
        return None
    return min(_vendors_linked_by(library), default=named[-1])


def _vendors_linked_by(library: Library) -> set[str]:
    owners = (owner_of(name) or driver_of(name) for name in library.needed)
    return {owner for owner in owners if owner in _WORDS}
