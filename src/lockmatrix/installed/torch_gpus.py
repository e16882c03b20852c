"""Ask an environment's own torch which GPUs it has."""

import re
from collections.abc import Mapping
from pathlib import Path

from lockmatrix.system import process
from lockmatrix.verify.hardware import Device
from lockmatrix.verify.interpreter import Interpreter

_SCRIPT = """
import sys, torch
backend = getattr(torch, sys.argv[1])
for number in range(backend.device_count() if backend.is_available() else 0):
    gpu, arch = backend.get_device_properties(number), ""
    if sys.argv[1] == "cuda":
        arch = gpu.gcnArchName.split(":")[0] if torch.version.hip else f"sm{gpu.major}{gpu.minor}"
    print(f"lockmatrix-gpu {arch} {gpu.name}")
"""


def gpus_of(interpreter: Interpreter, variables: Mapping[str, str], folder: Path) -> list[Device]:
    """Empty if it has none, or fails. The probes then say why."""
    build = interpreter.torch_build
    if build in (None, "cpu"):
        return []
    command = [str(interpreter.path), "-B", "-c", _SCRIPT, "xpu" if build == "xpu" else "cuda"]
    done = process.run(command, cwd=folder, env=variables, timeout=120)
    found = re.findall(r"^lockmatrix-gpu (\S*) (.*?)\r?$", done.stdout, re.MULTILINE)
    return [Device(str(build), name, arch or None) for arch, name in found]
