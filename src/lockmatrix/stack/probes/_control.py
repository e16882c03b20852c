"""A Triton kernel too plain to be wrong: where it fails too, xgrammar is not to blame."""

import torch
import triton
import triton.language as tl


@triton.jit
def _number(out, count):  # type: ignore[no-untyped-def]
    # The loop's bound is known only at run time, like the mask kernel's.
    for index in tl.range(tl.program_id(0), count, 1):
        tl.store(out + index, index)


def launch_control(device: str = "cpu") -> list[int]:
    """Launch the kernel. Return [0, 1, 2] if it ran, and zeros if it was only compiled."""
    out = torch.zeros(3, dtype=torch.int32, device=device)
    _number[(1,)](out, len(out))
    return [int(number) for number in out]
