"""Which accelerators this machine has, read from /sys, /proc and /dev.

A container sees the host's drivers in /sys whether or not it was given a device, so a GPU counts
only if its device node can be opened. Even that is just a claim: the probes prove it.
"""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from lockmatrix.errors import InputError
from lockmatrix.stack.gpu_facts import AMD_WITHOUT_BUILDS, INTEL_FAMILIES, INTEL_WITHOUT_BUILDS
from lockmatrix.system import process
from lockmatrix.verify.visibility import HIDING, visible

_NVIDIA_SMI_FOLDERS = ("usr/bin", "usr/lib/wsl/lib", "usr/local/nvidia/bin")
_AMD_VENDOR, _INTEL_VENDOR, _DISPLAY_CLASS = 0x1002, 0x8086, 0x03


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
    amd = visible("rocm", list(_find_amd(root)))
    if not _is_overridden():
        amd = [device for device in amd if device.arch not in AMD_WITHOUT_BUILDS]
    intel = visible("xpu", [("", device) for device in _find_intel(root)])
    return (*visible("cuda", list(_find_nvidia(root))), *amd, *intel)


def may_have_gpu(root: Path) -> bool:
    """Whether torch might find a GPU that we do not know, or cannot look for."""
    nodes = _list(root / "dev", "nvidiactl|kfd|dxg") + _list(root / "dev/dri", r"renderD\d+")
    return os.name == "nt" or any(map(_can_open, nodes))


def nvidia_driver(root: Path = Path("/")) -> int | None:
    """The major version of NVIDIA's driver. None if it does not tell, as under WSL."""
    for file in ("sys/module/nvidia/version", "proc/driver/nvidia/version"):
        if version := re.search(r"\b(\d{3,4})\.\d+", _read(root / file)):
            return int(version[1])
    return None


def gpu_architectures(accelerator: str, root: Path = Path("/")) -> list[str]:
    """The architectures that torch would see in an accelerator's GPUs. Empty if that is unknown."""
    if accelerator == "cuda":
        return sorted(set(visible("cuda", _ask_nvidia_smi(root))))
    return published_architectures(d for d in detect_devices(root) if d.accelerator == accelerator)


def published_architectures(devices: Iterable[Device]) -> list[str]:
    """The same, as far as the devices themselves tell. Only AMD's do."""
    archs = {device.arch or "" for device in devices}
    return sorted(archs) if all(archs) and not _is_overridden() else []


def _is_overridden() -> bool:
    """Whether AMD's GPUs are to run the code of a similar one."""
    return bool(os.environ.get("HSA_OVERRIDE_GFX_VERSION"))


def _ask_nvidia_smi(root: Path) -> list[tuple[str, str]]:
    """The UUID and the architecture of each GPU. Empty unless it tells them all."""
    folders = os.pathsep.join(str(root / folder) for folder in _NVIDIA_SMI_FOLDERS)
    program = shutil.which("nvidia-smi", path=folders)
    if program is None:
        return []
    try:
        done = process.run(
            [program, "--query-gpu=compute_cap,uuid", "--format=csv,noheader"], timeout=60
        )
    except InputError:
        return []
    found = [re.fullmatch(r"(\d+)\.(\d),? ?(.*)", line) for line in done.stdout.splitlines()]
    if done.returncode or not all(found):
        return []
    return [(match[3], f"sm{match[1]}{match[2]}") for match in found if match]


def hiding_variables(root: Path = Path("/")) -> dict[str, str]:
    """The variables that keep this machine's GPUs from a process. Empty if it has none."""
    variables: dict[str, str] = {}
    for device in detect_devices(root):
        variables |= HIDING[device.accelerator]
    return variables


def _find_nvidia(root: Path) -> Iterator[tuple[str, Device]]:
    """Each GPU with its UUID, in the order of the bus, by which the driver numbers them."""
    # WSL has one node for every vendor's GPUs, and mounts the libraries of the host's driver.
    if _can_open(root / "dev/dxg") and _list(root / "usr/lib/wsl/lib", r"libcuda\.so.*"):
        yield from [("", Device("cuda", "NVIDIA GPU", None))] * max(len(_ask_nvidia_smi(root)), 1)
        return

    # A sandbox may hide the module, but a container runtime always brings nvidia-smi along.
    signs = ("sys/module/nvidia/version", "proc/driver/nvidia/version", "usr/bin/nvidia-smi")
    has_driver = any(os.access(root / sign, os.F_OK) for sign in signs)
    if not (has_driver and _can_open(root / "dev/nvidiactl")):
        return
    gpus = [
        _read_table(gpu / "information", ":") for gpu in _list(root / "proc/driver/nvidia/gpus")
    ]
    known = {f"nvidia{gpu.get('Device Minor')}": gpu for gpu in gpus}
    for node in dict.fromkeys([*known, *(each.name for each in _list(root / "dev", r"nvidia\d+"))]):
        if _can_open(root / "dev" / node):
            gpu = known.get(node, {})
            yield gpu.get("GPU UUID", ""), Device("cuda", gpu.get("Model") or "NVIDIA GPU", None)


def _find_amd(root: Path) -> Iterator[tuple[str, Device]]:
    if not _can_open(root / "dev/kfd"):
        return
    for node in _list(root / "sys/class/kfd/kfd/topology/nodes"):
        properties = _read_table(node / "properties", " ")
        # Processors are nodes of the topology too, with no vendor and no SIMD units.
        if (
            _number(properties.get("vendor_id")) != _AMD_VENDOR
            or properties.get("simd_count") == "0"
        ):
            continue
        arch = _gfx_name(_number(properties.get("gfx_target_version")))
        render_node = f"renderD{properties.get('drm_render_minor')}"
        if _can_open(root / "dev/dri" / render_node):
            product = _read(root / "sys/class/drm" / render_node / "device/product_name")
            serial = _number(properties.get("unique_id"))
            uuid = f"GPU-{serial:016x}" if serial else ""
            yield uuid, Device("rocm", product or f"AMD {arch or 'GPU'}", arch)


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
        if _number(_read(card / "vendor")) != _INTEL_VENDOR:
            continue
        if (_number(_read(card / "class")) or 0) >> 16 != _DISPLAY_CLASS:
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
    if address.startswith("0000:00:") or re.fullmatch(INTEL_WITHOUT_BUILDS, device_id):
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
