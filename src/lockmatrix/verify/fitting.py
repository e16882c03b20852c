"""Choose the target that fits this machine's platform, GPU and driver."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.version import Version

from lockmatrix.checks.toolkits import beyond_driver
from lockmatrix.errors import InputError
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import toolkit_of
from lockmatrix.stack.gpu_facts import AMD_BUILT_SINCE
from lockmatrix.verify.hardware import Device, published_architectures
from lockmatrix.verify.interpreter import Interpreter


@dataclass(frozen=True)
class Machine:
    """What a target has to fit, beyond the platform."""

    devices: Sequence[Device]
    #: The major version of NVIDIA's driver, if it tells.
    driver: int | None = None
    #: That of the environment to install into, if it exists already.
    interpreter: Interpreter | None = None


def choose_target(states: Sequence[TargetState], machine: Machine) -> tuple[TargetState, str]:
    """The one target that fits, and why. Raises InputError, listing them, if none or several do.

    A target for a GPU that is here comes before one for the CPU, and a card before Ryzen graphics.
    """
    misfits = {state.target.name: _misfit(state, machine) for state in states}
    fitting = [state for state in states if not misfits[state.target.name]]
    on_gpu = [state for state in fitting if state.target.accelerator != "cpu"]
    cards = {each.accelerator for each in machine.devices if each.arch not in AMD_BUILT_SINCE}
    best = [state for state in on_gpu if state.target.accelerator in cards] or on_gpu or fitting
    if len(best) == 1:
        return best[0], _why(best[0], states, misfits, machine)
    width = max(map(len, misfits))
    lines = []
    for state in best or states:
        name = state.target.name
        lines.append(f"\n  {name:{width}}  {misfits[name] or state.target.platform}")
    if best:
        hint = f"choose one: -t {best[0].target.name}"
        raise InputError(f"several targets fit this machine{''.join(lines)}", hint=hint)
    hint = "to install one anyway, name it with -t"
    raise InputError(f"no target fits this machine{''.join(lines)}", hint=hint)


def _misfit(state: TargetState, machine: Machine) -> str:
    """Why a target does not fit. Empty if it does."""
    target = state.target
    devices = [device for device in machine.devices if device.accelerator == target.accelerator]
    if not target.platform.runs_here():
        return f"is for {target.platform.name}"
    if machine.interpreter and not machine.interpreter.is_python_of(target.platform):
        has = machine.interpreter.python_name
        return f"is for Python {target.platform.python}, and the environment has {has}"
    if state.base is not None:
        return f"only overlays `{state.base.target.name}`"
    if target.accelerator == "cpu":
        return ""
    if not devices:
        return f"needs a {target.accelerator} device, and there is none"
    archs = published_architectures(devices)
    if archs and target.archs and set(archs).isdisjoint(target.archs):
        return f"is for {', '.join(target.archs)}, and the GPU is {', '.join(archs)}"
    torch = target.torch_version(state.lock)
    label = toolkit_of(target.torch.label) or toolkit_of(torch.local if torch else None)
    rocm = Version(label[4:] if label and label.startswith("rocm") else "0")
    since = min((Version(AMD_BUILT_SINCE.get(arch, "0")) for arch in archs), default=Version("0"))
    if since.major and not target.archs and rocm < since:
        return f"has {label or 'an unknown ROCm'}, and {', '.join(archs)} needs rocm{since}"
    if target.accelerator == "cuda" and machine.driver:
        too_new = beyond_driver(replace(target, driver=machine.driver), state.lock)
        if too_new:
            return f"has CUDA {max(too_new.values())}, which driver {machine.driver} cannot run"
    return ""


def _why(
    chosen: TargetState, states: Sequence[TargetState], misfits: dict[str, str], machine: Machine
) -> str:
    target = chosen.target
    reason = f"`{target.name}` fits this machine: it runs {target.platform.name}"
    for device in machine.devices:
        if device.accelerator == target.accelerator:
            driver = f", with driver {machine.driver}" if target.accelerator == "cuda" else ""
            return f"{reason}, and has {device.name}{driver if machine.driver else ''}"
    if not machine.devices:
        return f"{reason}, and has no GPU"
    reason += f", and no target fits its {machine.devices[0].name}"
    present = {device.accelerator for device in machine.devices}
    for state in states:
        if state.target.accelerator in present:
            reason += f"\n  `{state.target.name}` {misfits[state.target.name]}"
    return reason
