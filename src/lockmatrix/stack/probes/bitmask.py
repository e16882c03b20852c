"""The mask kernels that this target uses give exactly what an independent reference does."""

import functools
import importlib
import importlib.util
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

from lockmatrix.stack.decoding import UnsupportedError, apply_bitmask
from lockmatrix.stack.probes._mask_cases import (
    DTYPES,
    LAYOUTS,
    PADDED,
    PADDED_ROWS,
    PLAIN,
    Case,
    Layout,
)
from lockmatrix.stack.probes._stand_in import Gpu, torch_sees
from lockmatrix.stack.protocol import NOTE, Outcome, ProbeSkippedError, Request
from lockmatrix.stack.wording import error_text

#: The mask kernel for each accelerator, as xgrammar names it.
KERNELS = {"cpu": "cpu", "cuda": "triton", "rocm": "triton", "xpu": "torch_compile"}
#: The GPU that the launcher is shown in Triton's interpreter. The result does not depend on it.
INTERPRETED_ARCHS = {"cuda": "sm90", "rocm": "gfx942"}
REFUSAL = "logits must be of type"
#: How torch.compile says that the machine, and not the lock, is at fault.
NO_COMPILER = ("InvalidCxxCompiler", "Python.h: No such file", "'Python.h' file not found")

EVERY_CASE = [Case(dtype, layout) for dtype, layout in itertools.product(DTYPES, LAYOUTS)]
#: On a CPU, torch.compile builds C++ for each. These meet every type and both of its kernels.
FEWEST_CASES = [
    Case("float32", PADDED),
    Case("float16", PADDED),
    Case("bfloat16", PADDED_ROWS),
]
#: llguidance takes no row indices, and knows the vocabulary's size only from the mask's.
LLGUIDANCE_CASES = [
    Case("float32", PLAIN),
    Case("float16", Layout("a vocabulary that ends inside a word", 4133, 4133)),
    Case("bfloat16", Layout("logits that are wider than the mask", 4160, 4203)),
]


def run(request: Request) -> Outcome:
    """Compare each back end's mask kernel with the reference, on the device if there is one."""
    # Triton reads this as it is imported, which torch.compile may do for any target.
    os.environ["TRITON_INTERPRET"] = "1" if request.device == "cpu" else "0"
    if request.device == "cpu":
        # Testing the CPU's vector units takes a compile and an import of torch for each.
        os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "0"
    outcomes = []
    if importlib.util.find_spec("xgrammar"):
        outcomes.append(_or_skipped(_try_xgrammar, request))
    if importlib.util.find_spec("llguidance") and importlib.util.find_spec("torch"):
        outcomes.append(_or_skipped(_try_llguidance, request))
    if not outcomes:
        raise ProbeSkippedError("neither xgrammar nor llguidance with torch is installed")
    return _merge(outcomes)


def _or_skipped(trial: Callable[[Request], Outcome], request: Request) -> Outcome:
    try:
        return trial(request)
    except ProbeSkippedError as reason:
        return Outcome("skipped", str(reason))


def _merge(outcomes: list[Outcome]) -> Outcome:
    """Combine the kernels' outcomes. A failure decides and comes first; else the first does."""
    facts: dict[str, Any] = {}
    faults = []
    for outcome in outcomes:
        facts |= outcome.facts
        faults += outcome.facts.get("faults", [])
    if faults:
        facts["faults"] = faults
    first, *others = sorted(outcomes, key=lambda each: each.status != "failed")
    separator = "; " if first.status == "passed" else f"\n{NOTE}"
    return Outcome(first.status, separator.join(each.detail for each in (first, *others)), facts)


def _try_xgrammar(request: Request) -> Outcome:
    """Try the kernel that xgrammar uses on the target's accelerator.

    With a stand-in, Triton's kernel runs in its interpreter, and XPU's is compiled for the CPU.
    """
    kernel = KERNELS[request.accelerator]
    importlib.import_module("xgrammar")
    if not request.stand_in or kernel == "cpu":
        faults = _find_faults(EVERY_CASE, apply_bitmask, request.device)
        return _conclude(kernel, f"on {request.device}", EVERY_CASE, faults)

    apply = functools.partial(_apply_with, kernel)
    if kernel == "triton":
        if importlib.util.find_spec("triton") is None:
            raise ProbeSkippedError("triton is not installed")
        # A triton that does not even import would fail on the device too, so that is no skip.
        from lockmatrix.stack.probes._control import launch_control

        with torch_sees(Gpu.parse(request.accelerator, INTERPRETED_ARCHS[request.accelerator])):
            faults = _find_faults(EVERY_CASE, apply, "cpu")
        if faults:
            _skip_unless_sound("Triton's interpreter", launch_control)
        return _conclude(kernel, "in Triton's interpreter", EVERY_CASE, faults)

    faults = _find_faults(FEWEST_CASES, apply, "cpu")
    if faults:
        _skip_unless_sound("torch.compile for the CPU", _compile_control)
    return _conclude(kernel, "compiled for the CPU", FEWEST_CASES, faults)


def _try_llguidance(request: Request) -> Outcome:
    """Try llguidance's one kernel, which torch.compile builds for whichever device it meets."""
    faults = _faults_of_llguidance(request.device)
    if any(lack in fault for fault in faults.values() for lack in NO_COMPILER):
        raise ProbeSkippedError(
            "llguidance's kernel was not tried: it needs a C++ compiler and Python.h"
        )
    if faults and request.stand_in:
        _skip_unless_sound(
            "llguidance's kernel was not tried: torch.compile for the CPU", _compile_control
        )
    facts = {"llguidance_cases": len(LLGUIDANCE_CASES)}
    return _outcome("llguidance", f"kernel, on {request.device},", LLGUIDANCE_CASES, faults, facts)


@functools.cache
def _faults_of_llguidance(device: str) -> dict[Case, str]:
    apply = importlib.import_module("llguidance.torch").apply_token_bitmask_inplace
    return _find_faults(
        LLGUIDANCE_CASES, lambda logits, bitmask, **_: apply(logits, bitmask.to(device)), device
    )


def _apply_with(
    kernel: str, logits: Any, bitmask: Any, *, rows: Sequence[int] | None, vocab_size: int
) -> None:
    """Apply the mask with the named kernel, whichever device the logits are on."""
    try:
        apply_bitmask(logits, bitmask, rows=rows, vocab_size=vocab_size, backend=kernel)
    except UnsupportedError:
        # Before 0.1.30 the device alone picks the kernel, so call it as the dispatcher would.
        name = f"apply_token_bitmask_inplace_{kernel}"
        launcher = getattr(importlib.import_module(f"xgrammar.kernels.{name}"), name)
        indices = None if rows is None else list(rows)
        launcher(logits, bitmask, vocab_size, indices)
        logits[indices or slice(None), vocab_size:] = float("-inf")


def _find_faults(cases: list[Case], apply: Callable[..., None], device: str) -> dict[Case, str]:
    faults = {}
    for case in cases:
        try:
            fault = case.find_mismatch(apply, device)
        except Exception as error:
            fault = error_text(error)
        if fault:
            faults[case] = fault
    return faults


def _skip_unless_sound(tool: str, control: Callable[[], list[int]]) -> None:
    """Skip the probe if `tool` cannot run even the trivial `control`.

    The target's device will not use this tool, so its faults say nothing about the lock.
    """
    try:
        result = control()
    except Exception as error:
        cause = error_text(error)
        raise ProbeSkippedError(f"{tool} does not work here: {cause}") from error
    if result != [0, 1, 2]:
        raise ProbeSkippedError(f"{tool} does not work here: it counts {result}")


def _compile_control() -> list[int]:
    import torch

    decrement = torch.compile(lambda x: x - 1)
    return [int(number) for number in decrement(torch.tensor([1, 2, 3]))]


def _conclude(kernel: str, where: str, cases: list[Case], faults: dict[Case, str]) -> Outcome:
    subject, facts = f"{kernel} kernel, {where},", {"kernel": kernel, "cases": len(cases)}
    # Early CPU kernels turn half precision away. That is a missing feature, not a wrong mask.
    if faults and all(case.dtype != "float32" and REFUSAL in faults[case] for case in faults):
        refused = " or ".join(dict.fromkeys(case.dtype for case in faults))
        detail = f"xgrammar's {subject} takes no {refused}; the other cases are right"
        return Outcome("skipped", detail, facts)
    return _outcome("xgrammar", subject, cases, faults, facts)


def _outcome(
    package: str, subject: str, cases: list[Case], faults: dict[Case, str], facts: dict[str, Any]
) -> Outcome:
    subject = f"{package}'s {subject}"
    if not faults:
        return Outcome("passed", f"{subject} equals the reference in {len(cases)} cases", facts)
    listed = "\n".join(f"{case}: {fault}" for case, fault in faults.items())
    detail = f"{subject} fails {len(faults)} of {len(cases)} cases: {listed}"
    return Outcome("failed", detail, {**facts, "faults": [package]})
