"""The callback through which slow work tells the command line what it is doing."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

#: `with progress("resolving cpu"): ...`, from any thread.
Progress = Callable[[str], AbstractContextManager[object]]

silent: Progress = nullcontext
