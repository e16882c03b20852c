"""What tells one build of torch or triton from another. The tool and the probes both use it."""

import re
from collections.abc import Mapping

#: The packages that install the `triton` folder.
TRITON_NAMES = re.compile(r"(pytorch-)?triton(-(rocm|xpu|cpu))?")


def competing_tritons(versions: Mapping[str, object]) -> list[str]:
    """Of these packages, which all claim the `triton` folder, those that really fill it.

    A vendor's labelled `triton`, such as 3.8.0+xpu, only satisfies whoever asks for that name.
    """
    names = sorted(versions)
    if len(names) > 1 and "+" in str(versions.get("triton")):
        names.remove("triton")
    return names


def accelerator_in_version_file(values: Mapping[str, object]) -> str:
    """The accelerator that torch was built for, by the variables of its `version.py`."""
    if values.get("hip"):
        return "rocm"
    if values.get("cuda"):
        return "cuda"
    # Early XPU builds say so only in their label.
    if values.get("xpu") or "+xpu" in str(values.get("__version__")):
        return "xpu"
    return "cpu"
