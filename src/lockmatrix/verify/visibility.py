"""Which of a vendor's GPUs the environment's variables leave to torch."""

import os
import re
from typing import TypeVar

Gpu = TypeVar("Gpu")

#: By accelerator, what hides all of its GPUs.
HIDING = {
    "cuda": {"CUDA_VISIBLE_DEVICES": "-1"},
    "rocm": {"HIP_VISIBLE_DEVICES": "-1"},
    "xpu": {"ONEAPI_DEVICE_SELECTOR": "!*:gpu"},
}


def visible(accelerator: str, gpus: list[tuple[str, Gpu]]) -> list[Gpu]:
    """The visible GPUs, in torch's order. Each comes with its UUID, which may be empty."""
    env = os.environ
    if accelerator == "cuda":
        gpus = _selected(gpus, env.get("CUDA_VISIBLE_DEVICES"))
    elif accelerator == "rocm":
        # HIP's own variable counts among those that ROCr leaves. CUDA's is only a fallback.
        rocr = env.get("ROCR_VISIBLE_DEVICES")
        fallback = env.get("CUDA_VISIBLE_DEVICES") if rocr is None else None
        gpus = _selected(_selected(gpus, rocr), env.get("HIP_VISIBLE_DEVICES", fallback))
    else:  # Level Zero numbers tiles and other GPUs too, so only a mask that names none is certain
        is_masked = re.fullmatch(r"(-\d+,?)+", env.get("ZE_AFFINITY_MASK", ""))
        gpus = [] if is_masked or HIDING["xpu"].items() <= env.items() else gpus
    return [gpu for _, gpu in gpus]


def _selected(gpus: list[tuple[str, Gpu]], value: str | None) -> list[tuple[str, Gpu]]:
    """Those that a list names, up to its first bad entry. A repeated entry leaves none."""
    if value is None or value.startswith("MIG-"):  # only the driver knows whose slice that is
        return gpus
    is_by_uuid = value.startswith("GPU-")
    if is_by_uuid and not all(uuid for uuid, _ in gpus):
        return gpus
    places: list[int] = []
    for entry in value.split(","):
        if is_by_uuid:
            found = [n for n, (uuid, _) in enumerate(gpus) if entry and uuid.startswith(entry)]
        else:
            found = [int(digits) for digits in re.findall(r"^\s*([+-]?\d+)", entry)]
        if len(found) != 1 or not 0 <= found[0] < len(gpus):
            break
        if found[0] in places:
            return []
        places += found
    return [gpus[place] for place in places]
