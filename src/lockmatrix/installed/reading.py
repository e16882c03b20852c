"""An environment as a target and a lock, so that the checks for those can judge it."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from lockmatrix.checks.linker import PACKAGES
from lockmatrix.index.wheels import WheelReader
from lockmatrix.installed.distributions import read_distributions
from lockmatrix.installed.loader import find_library
from lockmatrix.model.binaries import CUDA_RUNTIME, KERNELS_OF_TORCH, NativeCode
from lockmatrix.model.gpus import cover_of
from lockmatrix.model.installed import Distribution
from lockmatrix.model.locks import Lock, Pin, reachable
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Inputs
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import TORCH_FAMILY, is_toolkit_part, stands_for
from lockmatrix.stack.libraries import driver_of, owner_of, without_hash
from lockmatrix.verify.hardware import Device, detect_devices, gpu_architectures, nvidia_driver
from lockmatrix.verify.interpreter import Interpreter

#: A wheel's own libcudnn opens these by name.
_PARTS_OF_CUDNN = ("libcudnn_ops_infer.so.8", "libcudnn_graph.so.9")


def read_environment(
    reader: WheelReader,
    interpreter: Interpreter,
    of_project: TargetState,
    machine: Path | None,
    seen: Sequence[Device],
) -> TargetState:
    """The environment, on this machine. With no `machine`, its GPUs are ignored.

    `of_project` is the target that it is taken for. That says only what is meant to be as it is.
    `seen` are the GPUs that its torch has found.
    """
    platform = Platform.exactly_here(interpreter.full_python_name)
    found = read_distributions(interpreter, platform)
    system: list[str] = []
    if platform.system == "linux":
        found = {name: replace(each, code=_code_of(reader, each)) for name, each in found.items()}
        system = _add_system_libraries(reader, found, interpreter.path.resolve())
    meant = of_project.target
    target = Target(
        meant.name,
        interpreter.accelerator,
        platform,
        meant.inputs,
        None,
        exclude=(*meant.left_out, *of_project.lock.omitted),
        allow=meant.allow,
        system_libraries=tuple(system),
    )
    if machine:
        target = _with_hardware(target, found.get("torch"), machine, seen)
    return TargetState(target, of_project.inputs, Inputs(), _as_lock(found), None)


def _code_of(reader: WheelReader, distribution: Distribution) -> NativeCode:
    """Its libraries. Of a vendor's gigabytes, as for a lock, only the CUDA runtime is read."""
    files = distribution.library_files
    needs_torch = any(need.name == "torch" for need in distribution.needs)
    is_whole = needs_torch or not is_toolkit_part(distribution.name)
    wanted = {path: file for path, file in files.items() if is_whole or CUDA_RUNTIME in path}
    skipped = tuple(path for path in files if path not in wanted)
    return replace(reader.on_disk(wanted), paths=tuple(files), skipped=skipped)


def _add_system_libraries(
    reader: WheelReader, found: dict[str, Distribution], python: Path
) -> list[str]:
    """The judged libraries that no package has, and the loader finds.

    Those whose symbols are judged are read, as a part of their owner or else of what needs them.
    conda keeps most of torch outside its package.
    """
    in_packages = {Path(path).name for each in found.values() for path in each.library_files}
    system = {name: None for name in _PARTS_OF_CUDNN if find_library(name, python)}
    pending = [
        (name, each.library_files[library.path], library)
        for name, each in found.items()
        for library in each.code.libraries
    ]
    while pending:
        package, needer, library = pending.pop()
        for name in library.needed:
            is_judged = owner_of(name) or driver_of(name) or without_hash(name) != name
            file = is_judged and name not in in_packages and find_library(name, needer, python)
            if not file:
                continue
            system[name] = None
            owner = PACKAGES.get(owner_of(name) or "", package * name.startswith(CUDA_RUNTIME))
            if owner in found and all(each.name != name for each in found[owner].code.libraries):
                code, more = found[owner].code, reader.on_disk({os.path.normpath(file): file})
                code = replace(code, libraries=(*code.libraries, *more.libraries))
                found[owner] = replace(found[owner], code=code)
                pending += [(owner, file, each) for each in more.libraries]
    return sorted(system)


def _with_hardware(
    target: Target, torch: Distribution | None, machine: Path, seen: Sequence[Device]
) -> Target:
    """The target with this machine's driver and GPUs. One GPU that torch can use is enough."""
    if all(device.accelerator != target.accelerator for device in seen or detect_devices(machine)):
        return target
    archs = sorted({gpu.arch for gpu in seen if gpu.arch}) or gpu_architectures(
        target.accelerator, machine
    )
    libraries = torch.code.libraries if torch else ()
    code = [code for each in libraries if each.name in KERNELS_OF_TORCH for code in each.gpu_code]
    served = [arch for arch in archs if cover_of(arch, code) != "none"]
    driver = _driver_in_use(machine) if target.accelerator == "cuda" else None
    return replace(target, archs=tuple(served or archs), driver=driver)


def _driver_in_use(machine: Path) -> int | None:
    """NVIDIA's compatibility package puts a newer libcuda in front of the kernel's driver."""
    library = find_library("libcuda.so.1")
    named = re.search(r"\.so\.(\d{3,4})\.", library.resolve().name) if library else None
    return max(filter(None, [nvidia_driver(machine), named and int(named[1])]), default=None)


def _as_lock(found: Mapping[str, Distribution]) -> Lock:
    """A pin for each package. Of packages that need only each other, the first is a root."""
    parents = defaultdict(list)
    for name, each in found.items():
        for need in dict.fromkeys(need.name for need in each.needs if need.name != name):
            others = [need] if need in found else [n for n in found if stands_for(n, need)]
            for other in others:
                parents[other].append(name)
    pins = {name: _pin_of(each, parents[name]) for name, each in found.items()}
    while orphans := pins.keys() - reachable(pins.values(), [n for n in pins if pins[n].is_root]):
        first = max(sorted(orphans), key=lambda name: len(reachable(pins.values(), [name])))
        pins[first] = replace(pins[first], parents=())
    return Lock(tuple(pins.values()), installed=found)


def _pin_of(distribution: Distribution, parents: list[str]) -> Pin:
    """The default index's torchvision and the like link CUDA, so one that does not is another's."""
    name, version = distribution.name, distribution.version
    needed = {name for library in distribution.code.libraries for name in library.needed}
    links_cuda = any(owner_of(without_hash(each)) == "cuda" for each in needed)
    is_other_build = bool(version and version.local) or (name != "torch" and not links_cuda)
    from_torch_index = name in TORCH_FAMILY and is_other_build
    return Pin(name, version, parents=tuple(parents), from_torch_index=from_torch_index)
