"""Learn which packages a build of uv's would run, before it runs any.

uv takes a build's tools from the indexes by name, and has no way to ask first. So each build's
Python starts with `gate/` on its path, and exits at once if it finds a name that is not approved.
"""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path

from lockmatrix.system.process import Completed


@dataclass
class BuildGate:
    """The names whose code may run, and the way to judge others."""

    #: Raises if one of the names may not run.
    approve: Callable[[Collection[str]], None]
    allowed: set[str] = field(default_factory=set)

    def run(self, cache: Path, uv: Callable[[dict[str, str]], Completed]) -> Completed:
        """Run uv with further variables, and again whenever more names have been approved."""
        while True:
            allowed = set(self.allowed)
            variables = {
                "PYTHONPATH": str(Path(__file__).with_name("gate")),
                "LOCKMATRIX_GATE_CACHE": str(cache.resolve()),
                "LOCKMATRIX_GATE_ALLOWS": " ".join(allowed) or "-",
            }
            done = uv(variables)
            held = re.findall(r"lockmatrix holds this build for: (.*)", done.stderr)
            names = set(" ".join(held).split()) - allowed
            if not (done.returncode and names):
                return done
            self.approve(sorted(names))
            self.allowed |= names
