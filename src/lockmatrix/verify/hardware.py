"""Which accelerators this machine has, read from /sys, /proc and /dev.

A container sees the host's drivers in /sys whether or not it was given a device, so a GPU counts
only if its device node can be opened. Even that is just a claim: the probes prove it.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.system import process

#: Set to nothing or to -1, these hide all of a vendor's GPUs from torch.
HIDING_VARIABLES = {
    "cuda": ("CUDA_VISIBLE_DEVICES",),
    "rocm": ("HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"),
}
#: Intel's runtime has a language of its own for that.
_HIDES_INTEL = {"ONEAPI_DEVICE_SELECTOR": "!*:gpu"}
_NVIDIA_SMI_FOLDERS = ("usr/bin", "usr/lib/wsl/lib", "usr/local/nvidia/bin")

AMD_VENDOR = 0x1002
#: Graphics built into Ryzen processors, for which PyTorch's wheels carry no kernels. Not every
#: APU: they do for gfx1103, gfx1150 and gfx1151, and an MI300A is a gfx942.
UNSUPPORTED_AMD_APUS = frozenset(
    {"gfx801", "gfx810", "gfx902", "gfx909", "gfx90c", "gfx1013", "gfx1033", "gfx1035", "gfx1036"}
    | {"gfx1037", "gfx1152", "gfx1153"}
)

INTEL_VENDOR = 0x8086
DISPLAY_CLASS = 0x03
#: The families that PyTorch supports, by patterns of their PCI device IDs.
INTEL_FAMILIES = {
    "0b(69|6e|d.|e.)": "Data Center GPU Max",
    "56[9ab].": "Arc A-Series",
    "e2..": "Arc B-Series",
    "7d[5d]5": "Arc (Meteor Lake-H)",
    "7d[5d]1": "Arc (Arrow Lake-H)",
    "64a0": "Arc (Lunar Lake)",
    "b08.": "Arc (Panther Lake)",
}
#: Iris Xe MAX: discrete, but older than any of those.
UNSUPPORTED_INTEL_CARDS = "490."


@dataclass(frozen=True)
class Device:
    """A GPU that this process may open."""

    #: "cuda", "rocm" or "xpu".
    accelerator: str
    name: str
    #: Only AMD's driver publishes it.
    arch: str | None


def detect_devices(root: Path = Path("/")) -> tuple[Device, ...]:
    """The NVIDIA, AMD and Intel GPUs that can be opened, and that no variable hides."""
    found = (*_find_nvidia(root), *_find_amd(root), *_find_intel(root))
    return tuple(device for device in found if not _is_hidden(device))


def nvidia_driver(root: Path = Path("/")) -> int | None:
    """The major version of NVIDIA's driver. None if it does not tell, as under WSL."""
    for file in ("sys/module/nvidia/version", "proc/driver/nvidia/version"):
        if version := re.search(r"\b(\d{3,4})\.\d+", _read(root / file)):
            return int(version[1])
    return None


def gpu_architectures(accelerator: str, root: Path = Path("/")) -> list[str]:
    """The architectures that torch would see in an accelerator's GPUs. Empty if that is unknown."""
    if accelerator == "cuda":
        return _nvidia_architectures(root)
    return published_architectures(_find_amd(root)) if accelerator == "rocm" else []


def published_architectures(devices: Iterable[Device]) -> list[str]:
    """The same, as far as the devices themselves tell. Only AMD's do."""
    # With this, people run a GPU on the code of a similar one.
    if os.environ.get("HSA_OVERRIDE_GFX_VERSION"):
        return []
    archs = {device.arch or "" for device in devices}
    return sorted(archs) if all(archs) else []


def _nvidia_architectures(root: Path) -> list[str]:
    folders = os.pathsep.join(str(root / folder) for folder in _NVIDIA_SMI_FOLDERS)
    program = shutil.which("nvidia-smi", path=folders)
    if program is None:
        return []
    try:
        done = process.run(
            [program, "--query-gpu=compute_cap", "--format=csv,noheader"], timeout=60
        )
    except InputError:
        return []
    found = [re.fullmatch(r"(\d+)\.(\d)", line) for line in done.stdout.split()]
    if done.returncode or not all(found):
        return []
    return sorted({f"sm{match[1]}{match[2]}" for match in found if match})


def hiding_variables(root: Path = Path("/")) -> dict[str, str]:
    """The variables that keep this machine's GPUs from a process. Empty if it has none."""
    variables: dict[str, str] = {}
    for accelerator in {device.accelerator for device in detect_devices(root)}:
        if accelerator == "xpu":
            variables |= _HIDES_INTEL
        else:
            variables[HIDING_VARIABLES[accelerator][0]] = "-1"
    return variables


def _is_hidden(device: Device) -> bool:
    variables = HIDING_VARIABLES.get(device.accelerator, ())
    return any(os.environ.get(name) in ("", "-1") for name in variables)


def _find_nvidia(root: Path) -> Iterator[Device]:
    # WSL has one node for every vendor's GPUs, and mounts the libraries of the host's driver.
    if _can_open(root / "dev/dxg") and _list(root / "usr/lib/wsl/lib", r"libcuda\.so.*"):
        yield Device("cuda", "NVIDIA GPU", None)
        return

    # A sandbox may hide the module, but a container runtime always brings nvidia-smi along.
    signs = ("sys/module/nvidia/version", "proc/driver/nvidia/version", "usr/bin/nvidia-smi")
    has_driver = any(os.access(root / sign, os.F_OK) for sign in signs)
    if not (has_driver and _can_open(root / "dev/nvidiactl")):
        return
    gpus = [
        _read_table(gpu / "information", ":") for gpu in _list(root / "proc/driver/nvidia/gpus")
    ]
    models = {f"nvidia{gpu.get('Device Minor')}": gpu.get("Model") for gpu in gpus}
    for node in _list(root / "dev", r"nvidia\d+"):
        if _can_open(node):
            yield Device("cuda", models.get(node.name) or "NVIDIA GPU", None)


def _find_amd(root: Path) -> Iterator[Device]:
    if not _can_open(root / "dev/kfd"):
        return
    for node in _list(root / "sys/class/kfd/kfd/topology/nodes"):
        properties = _read_table(node / "properties", " ")
        # Processors are nodes of the topology too, with no vendor and no SIMD units.
        if (
            _number(properties.get("vendor_id")) != AMD_VENDOR
            or properties.get("simd_count") == "0"
        ):
            continue
        arch = _gfx_name(_number(properties.get("gfx_target_version")))
        render_node = f"renderD{properties.get('drm_render_minor')}"
        if arch not in UNSUPPORTED_AMD_APUS and _can_open(root / "dev/dri" / render_node):
            product = _read(root / "sys/class/drm" / render_node / "device/product_name")
            yield Device("rocm", product or f"AMD {arch or 'GPU'}", arch)


def _gfx_name(version: int | None) -> str | None:
    """The name of the AMD architecture that the driver gives as a number: 90010 is gfx90a.

    Minor and stepping take two decimal digits each, and are named in hex.
    """
    if not version:
        return None
    major, minor, stepping = version // 10_000, version // 100 % 100, version % 100
    return f"gfx{major}{minor:x}{stepping:x}"


def _find_intel(root: Path) -> Iterator[Device]:
    for card in _list(root / "sys/bus/pci/devices"):
        if _number(_read(card / "vendor")) != INTEL_VENDOR:
            continue
        if (_number(_read(card / "class")) or 0) >> 16 != DISPLAY_CLASS:
            continue
        name = _intel_name(_read(card / "device").removeprefix("0x"), address=card.name)
        nodes = [root / "dev/dri" / node.name for node in _list(card / "drm", r"renderD\d+")]
        if name and any(map(_can_open, nodes)):
            yield Device("xpu", name, None)


def _intel_name(device_id: str, address: str) -> str | None:
    """The name of an Intel GPU. None for one that PyTorch does not support."""
    for pattern, family in INTEL_FAMILIES.items():
        if re.fullmatch(pattern, device_id):
            return f"Intel {family}"
    # Integrated graphics sit on the root bus. An unknown card elsewhere is probably a newer one.
    if address.startswith("0000:00:") or re.fullmatch(UNSUPPORTED_INTEL_CARDS, device_id):
        return None
    return f"Intel GPU {device_id}"


def _can_open(node: Path) -> bool:
    return os.access(node, os.R_OK | os.W_OK)


def _list(folder: Path, pattern: str = ".*") -> list[Path]:
    """A folder's matching entries, in the order of their numbers, so that 10 follows 9."""
    try:
        entries = [entry for entry in folder.iterdir() if re.fullmatch(pattern, entry.name)]
    except OSError:
        return []
    return sorted(entries, key=lambda entry: (len(entry.name), entry.name))


def _read(file: Path) -> str:
    """A file's text, or nothing if it cannot be read.

    The kernel refuses for a GPU outside the caller's cgroup.
    """
    try:
        return file.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def _read_table(file: Path, separator: str) -> dict[str, str]:
    """Read a file that has a key and a value on each line."""
    rows = (line.partition(separator) for line in _read(file).splitlines())
    return {key.strip(): value.strip() for key, _, value in rows}


def _number(text: str | None) -> int | None:
    """Read a decimal or `0x` number. None for anything else."""
    try:
        return int(text or "", 0)
    except ValueError:
        return None
