"""xgrammar's own launcher compiles for each architecture and fits its limits, with no GPU.

The real binary is built and never launched. That catches xgrammar 0.1.27 asking for 2048 threads on
gfx942, and says nothing of the driver or of register pressure.
"""

import importlib
import importlib.util
import os
from types import ModuleType

from lockmatrix.stack.gpu_facts import DEFAULT_ARCHS
from lockmatrix.stack.probes._stand_in import MAX_THREADS, Gpu, triton_drives
from lockmatrix.stack.protocol import Outcome, ProbeFailedError, ProbeSkippedError, Request
from lockmatrix.stack.wording import error_text

COMMON_GPUS = {"cuda": Gpu.parse("cuda", "sm80"), "hip": Gpu.parse("rocm", "gfx942")}
LAUNCHER = "apply_token_bitmask_inplace_triton"
#: The logits' type and the row indices of each launch, which is a compile of its own.
#: The size of the type decides how many threads are asked for.
VARIANTS = [("float32", None), ("float16", None), ("bfloat16", [1])]
VOCAB_SIZE = 128_256


def run(request: Request) -> Outcome:
    """Launch xgrammar's Triton mask kernel on a simulated GPU of each of the target's archs."""
    if request.accelerator not in DEFAULT_ARCHS:
        raise ProbeSkippedError(f"xgrammar launches no Triton kernel on {request.accelerator}")
    try:
        archs = request.archs or DEFAULT_ARCHS[request.accelerator]
        gpus = [Gpu.parse(request.accelerator, arch) for arch in archs]
    except ValueError as error:
        raise ProbeFailedError(f"the target's `archs`: {error}") from error
    for package in ("xgrammar", "triton"):
        if importlib.util.find_spec(package) is None:
            raise ProbeSkippedError(f"{package} is not installed")

    # Either would make Triton do something other than compile for the arch it is told.
    for variable in ("TRITON_INTERPRET", "TRITON_OVERRIDE_ARCH"):
        os.environ.pop(variable, None)
    name = f"xgrammar.kernels.{LAUNCHER}"
    if importlib.util.find_spec(name) is None:
        raise ProbeSkippedError(f"this xgrammar has no {name}")
    module = importlib.import_module(name)
    return _merge({gpu.arch: _try(module, gpu) for gpu in dict.fromkeys(gpus)})


def _try(module: ModuleType, gpu: Gpu) -> Outcome:
    import torch

    bitmask = torch.zeros(2, VOCAB_SIZE // 32, dtype=torch.int32)
    with triton_drives(gpu) as driver:
        # Loaded anew, so that it remembers nothing of the GPU that it was shown before.
        launcher = getattr(importlib.reload(module), LAUNCHER)
        for dtype, rows in VARIANTS:
            logits = torch.zeros(2, VOCAB_SIZE, dtype=getattr(torch, dtype))
            try:
                launcher(logits, bitmask, indices=rows)
            except Exception as error:
                return _blame(error, dtype, gpu)

    if len(driver.launches) < len(VARIANTS):
        return Outcome("skipped", "the launcher did not go through Triton's driver")
    threads = max(driver.launches)
    if threads > MAX_THREADS:
        return Outcome("failed", f"the launcher asks for {threads} threads of {MAX_THREADS}")
    return Outcome("passed", f"fits, with at most {threads} of {MAX_THREADS} threads")


def _blame(error: Exception, dtype: str, gpu: Gpu) -> Outcome:
    """Decide whether a launch that raised is a failure or a skip.

    If Triton cannot build even a trivial kernel for a common GPU here, the probe cannot tell.
    """
    import triton

    from lockmatrix.stack.probes._control import launch_control

    if not isinstance(error, triton.OutOfResources):
        try:
            with triton_drives(COMMON_GPUS[gpu.backend]):
                launch_control()
        except Exception as cause:
            return Outcome(
                "skipped", f"triton {triton.__version__} cannot build here: {error_text(cause)}"
            )
    return Outcome("failed", f"masking {dtype} logits raises {error_text(error)}")


def _merge(verdicts: dict[str, Outcome]) -> Outcome:
    """Combine the verdicts: the worst decides and comes first, and equal ones share a line."""
    worst_first = ["failed", "skipped", "passed"]
    ranked = sorted(verdicts.values(), key=lambda verdict: worst_first.index(verdict.status))
    lines = []
    for verdict in ranked:
        archs = [arch for arch in verdicts if verdicts[arch] == verdict]
        lines.append(f"{', '.join(archs)}: {verdict.detail}")
    status = ranked[0].status
    if status == "passed":
        lines.insert(0, f"xgrammar's mask kernel compiles for and fits {', '.join(verdicts)}")
    facts = {"archs": {arch: verdict.status for arch, verdict in verdicts.items()}}
    return Outcome(status, "\n".join(dict.fromkeys(lines)), facts)
