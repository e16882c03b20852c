"""A simulated GPU. Triton compiles for it and applies its limits, but no kernel runs."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

from lockmatrix.stack.gpu_facts import SHARED_KIB, USUAL_SHARED_KIB

MAX_THREADS = 1024


@dataclass(frozen=True)
class Gpu:
    """A GPU architecture, as Triton describes it."""

    arch: str
    #: These three are Triton's `GPUTarget`.
    backend: str
    model: int | str
    warp_size: int

    @classmethod
    def parse(cls, accelerator: str, arch: str) -> Gpu:
        """Read a name such as `sm90` or `gfx942`; raise ValueError if not the accelerator's."""
        if accelerator == "cuda" and (found := re.fullmatch(r"sm_?(\d{2,3})[af]?", arch)):
            return cls(f"sm{found[1]}", "cuda", int(found[1]), 32)
        if accelerator == "rocm" and (found := re.fullmatch(r"gfx(\d{1,2})[0-9a-f]{2}", arch)):
            return cls(arch, "hip", arch, 64 if int(found[1]) < 10 else 32)
        example = "sm90" if accelerator == "cuda" else "gfx942"
        raise ValueError(f"`{arch}` is not a {accelerator} architecture; write it like `{example}`")

    @property
    def shared_memory(self) -> int:
        """The bytes of shared memory that one block can have."""
        return 1024 * SHARED_KIB.get(self.arch, USUAL_SHARED_KIB[self.backend])


@contextmanager
def torch_sees(gpu: Gpu) -> Iterator[None]:
    """Answer what a launcher asks torch about the GPU, whatever the build and the machine."""
    import torch

    properties = SimpleNamespace(
        name=gpu.arch, gcnArchName=gpu.arch, warp_size=gpu.warp_size, multi_processor_count=4
    )
    hip = None
    if gpu.backend == "hip":
        hip = torch.version.hip or "7.0"
    with (
        mock.patch.object(torch.cuda, "get_device_properties", return_value=properties),
        mock.patch.object(torch.version, "hip", hip),
    ):
        yield


class Driver:
    """The part of Triton's driver interface that compiling and launching a kernel calls."""

    # Triton keeps kernels and limits by device number, so no two drivers may share one.
    _device_numbers = itertools.count()

    def __init__(self, gpu: Gpu) -> None:
        self.gpu = gpu
        self.device = next(self._device_numbers)
        self.utils = self
        #: Threads per block, for each launch that Triton let through.
        self.launches: list[int] = []

    def get_current_target(self) -> Any:
        """Tell Triton which architecture to compile for."""
        from triton.backends.compiler import GPUTarget

        return GPUTarget(self.gpu.backend, self.gpu.model, self.gpu.warp_size)

    def get_current_device(self) -> int:
        """Return the device number that is unique to this driver."""
        return self.device

    def get_current_stream(self, device: int) -> int:
        """Return the default stream, 0."""
        return 0

    def get_device_properties(self, device: int) -> dict[str, int]:
        """Return the limit on shared memory, which Triton checks each kernel against."""
        return {"max_shared_mem": self.gpu.shared_memory}

    def load_binary(self, *binary: object) -> tuple[object, object, int, int, int]:
        """Pretend to load a kernel.

        Returns a module, a function, registers used and spilled, and the most threads in a block.
        """
        return object(), object(), 0, 0, MAX_THREADS

    def unload_module(self, module: object) -> None:
        """Do nothing. Triton calls this as it discards a kernel."""

    def launcher_cls(self, source: Any, metadata: Any) -> Callable[..., None]:
        """Make a launcher that records the kernel's threads per block instead of running it."""

        def launch(*arguments: object) -> None:
            self.launches.append(metadata.num_warps * self.gpu.warp_size)

        return launch


@contextmanager
def triton_drives(gpu: Gpu) -> Iterator[Driver]:
    """Make Triton and torch see `gpu`, and yield the driver that records the launches.

    The driver stays active afterwards: asking for the real one fails where there is no GPU.
    """
    import triton

    driver = Driver(gpu)
    triton.runtime.driver.set_active(driver)
    with torch_sees(gpu):
        yield driver
