"""Learn which packages a build of uv's would run, before it runs any.

uv takes a build's tools from the indexes by name, and has no way to ask first. So each build's
Python starts with `gate/` on its path, and exits at once if it finds a name that is not approved.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from lockmatrix.errors import InputError, LockmatrixError
from lockmatrix.system.process import Completed


class NewBuildError(LockmatrixError):
    """A package would be built, where no new build may be."""


@dataclass
class BuildGate:
    """The names whose code may run, and the way to judge others."""

    #: Raises if one of the names may not run.
    approve: Callable[[Collection[str]], None]
    #: A name alone may be built. As a build's tool it is `tool:NAME`, and may be from elsewhere.
    allowed: set[str] = field(default_factory=set)
    #: If it is set, only these releases may be built, as `name==version`, whatever is approved.
    buildable: Collection[str] | None = None

    def run(
        self,
        uv: Callable[..., Completed],
        env: Mapping[str, str],
        cache: Path,
        build_variables: Mapping[str, Mapping[str, str]],
    ) -> Completed:
        """Run uv with further variables, and again whenever more names have been approved."""
        for name, variables in build_variables.items():
            if "PYTHONPATH" in variables:
                raise InputError(
                    f"`extra-build-variables` sets PYTHONPATH for `{name}`, so its build cannot be "
                    "made to wait until its tools have been checked",
                    hint="give the build that code with `extra-build-dependencies` instead",
                )
        while True:
            allowed = {each for name in self.allowed for each in self._builds_of(name)}
            variables = {
                "PYTHONPATH": str(Path(__file__).with_name("gate")),
                "LOCKMATRIX_GATE_CACHE": str(cache.resolve()),
                "LOCKMATRIX_GATE_ALLOWS": " ".join(allowed) or "-",
            }
            done = uv(env={**env, **variables})
            held = re.findall(r"lockmatrix holds this build for: (.*)", done.stderr)
            names = set(" ".join(held).split()) - allowed
            if not (done.returncode and names):
                return done
            if forbidden := sorted(n for n in names if n in self.allowed or not self._builds_of(n)):
                raise NewBuildError(f"`{forbidden[0]}` would have to be built")
            # A stranger's wheel needs no build itself, and may ask for a package that does.
            for chain in re.findall(r"was included because (.*)", done.stderr):
                names |= set(re.findall(r"`([\w.-]+)", chain)) - allowed
            self.approve(sorted({name.removeprefix("tool:") for name in names}))
            self.allowed |= names

    def _builds_of(self, name: str) -> list[str]:
        if self.buildable is None or name.startswith("tool:"):
            return [name]
        return [each for each in self.buildable if each.partition("==")[0] == name]
