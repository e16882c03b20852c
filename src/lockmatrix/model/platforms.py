"""What a target's platform and Python mean for markers and wheels. The host plays no part."""

import platform
import re
import sys
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, Self

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags, mac_platforms, platform_tags

System = Literal["linux", "darwin", "win32"]

_ALIASES = {
    "linux": "x86_64-unknown-linux-gnu",
    "macos": "aarch64-apple-darwin",
    "windows": "x86_64-pc-windows-msvc",
}
_NAME = re.compile(
    r"(?P<arch>x86_64|aarch64|s390x|ppc64le|riscv64|i686)-(?P<system>manylinux_2_(?P<glibc>\d+)"
    r"|manylinux2014|unknown-linux(-gnu|-musl)?|apple-darwin|pc-windows-msvc)"
)
_LEGACY_MANYLINUX = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}
_WINDOWS = {"x86_64": "amd64", "aarch64": "arm64", "i686": "32"}
#: The systems other than Linux, and the architectures that each of them has.
_ARCHS = {"apple-darwin": ["x86_64", "aarch64"], "pc-windows-msvc": list(_WINDOWS)}
#: Stands for a glibc or macOS newer than any that a wheel asks for.
_NEWEST = 99
EXAMPLES = (
    "x86_64-manylinux_2_28",
    "aarch64-manylinux_2_28",
    "s390x-manylinux_2_28",
    "ppc64le-manylinux_2_28",
    "x86_64-unknown-linux-musl",
    "aarch64-apple-darwin",
    "x86_64-apple-darwin",
    "x86_64-pc-windows-msvc",
    *_ALIASES,
)


@dataclass(frozen=True)
class Platform:
    """A CPython version on a platform, named as uv names it."""

    name: str
    #: Such as `3.12` or `3.12.4`; `3.14t` is the free-threaded build.
    python: str
    arch: str
    system: System
    #: The minor version of the oldest glibc served; None on musl, macOS and Windows.
    glibc: int | None
    macos: str

    @classmethod
    @cache  # so that its tags are listed once
    def parse(cls, name: str, python: str, macos: str = "14.0") -> Self:
        """Read a platform's name or alias, as uv spells it. Raises ValueError for any other."""
        match = _NAME.fullmatch(_ALIASES.get(name, name))
        if match is None:
            raise ValueError(name)
        kind = match["system"]
        if kind in _ARCHS:
            if match["arch"] not in _ARCHS[kind]:
                raise ValueError(name)
            system: System = "darwin" if kind == "apple-darwin" else "win32"
            return cls(name, python, match["arch"], system, None, macos)
        usual = 39 if match["arch"] == "riscv64" else 28  # as in uv
        glibc = int(match["glibc"] or _LEGACY_MANYLINUX.get(kind, usual))
        return cls(name, python, match["arch"], "linux", None if "musl" in kind else glibc, macos)

    @classmethod
    def here(cls, python: str | None = None) -> Self:
        """This machine's own platform, by default with the Python that lockmatrix runs on."""
        machine = platform.machine()
        arch = {"arm64": "aarch64", "amd64": "x86_64"}.get(machine.lower(), machine)
        systems = {"darwin": "apple-darwin", "win32": "pc-windows-msvc"}
        names = [
            systems.get(sys.platform, "manylinux_2_28"),
            "manylinux_2_17",
            "unknown-linux-musl",
        ]
        python = python or "{}.{}".format(*sys.version_info)
        options = [cls.parse(f"{arch}-{name}", python, "11.0") for name in names]
        return next((each for each in options if each.runs_here()), options[0])

    @classmethod
    def exactly_here(cls, python: str) -> Self:
        """The same with this machine's own glibc or macOS, and not the oldest that is usual."""
        here = cls.here(python)
        glibc = re.match(r"2\.(\d+)", platform.libc_ver()[1]) if here.glibc else None
        name = f"{here.arch}-manylinux_2_{glibc[1]}" if glibc else here.name
        return cls.parse(name, python, platform.mac_ver()[0] or here.macos)

    def __str__(self) -> str:
        return f"Python {self.python} on {self.name}"

    @property
    def python_version(self) -> str:
        """The version of Python, whichever build it is."""
        return self.python.removesuffix("t")

    @property
    def is_free_threaded(self) -> bool:
        """Whether the Python has no GIL, and so takes other wheels."""
        return self.python.endswith("t")

    @property
    def with_gil(self) -> "Platform":
        """The same platform, with the usual build of its Python."""
        return Platform.parse(self.name, self.python_version, self.macos)

    @property
    def abi(self) -> str:
        """How wheels and extension modules name the Python: `312` or `314t`."""
        major, minor = self.python_minor
        return f"{major}{minor}t" if self.is_free_threaded else f"{major}{minor}"

    def has_python_in(self, requires_python: SpecifierSet) -> bool:
        """Whether a `requires-python` allows the Python. `3.11` stands for any patch release."""
        return not requires_python.is_disjoint(SpecifierSet(f"=={self.python_version}.*"))

    @property
    def python_minor(self) -> tuple[int, int]:
        """The major and minor version of Python, such as `(3, 11)`."""
        major, minor, *_ = map(int, self.python_version.split("."))
        return major, minor

    @property
    def machine(self) -> str:
        """The architecture as `platform.machine()` spells it on this system."""
        if self.system == "win32":
            return "x86" if self.arch == "i686" else _WINDOWS[self.arch].upper()
        return "arm64" if (self.system, self.arch) == ("darwin", "aarch64") else self.arch

    @property
    def marker(self) -> str:
        """A marker that is true on this system and processor, whatever the Python."""
        return f"sys_platform == '{self.system}' and platform_machine == '{self.machine}'"

    @cached_property
    def markers(self) -> dict[str, str]:
        """The value of each marker variable.

        Every key is given, because `Marker.evaluate` fills gaps from the host.
        """
        full_version = ".".join([*self.python_version.split("."), "0"][:3])
        systems = {"linux": "Linux", "darwin": "Darwin", "win32": "Windows"}
        return {
            "implementation_name": "cpython",
            "implementation_version": full_version,
            "os_name": "nt" if self.system == "win32" else "posix",
            "platform_machine": self.machine,
            "platform_python_implementation": "CPython",
            "platform_release": "",
            "platform_system": systems[self.system],
            "platform_version": "",
            "python_full_version": full_version,
            "python_version": "{}.{}".format(*self.python_minor),
            "sys_platform": self.system,
        }

    def matches(self, marker: Marker | None, extra: str = "") -> bool:
        """Whether a marker is true here, with the given extra. No marker always is."""
        return marker is None or marker.evaluate({**self.markers, "extra": extra})

    @cached_property
    def tags(self) -> frozenset[Tag]:
        """The tags of wheels that install on the oldest system this platform serves."""
        return frozenset(self.tag_ranks)

    @cached_property
    def tag_ranks(self) -> dict[Tag, int]:
        """Each of `tags` with its place in an installer's preference, the best being 0."""
        tags = self._tags_for(self._wheel_platforms(newer=False))
        return {tag: rank for rank, tag in enumerate(dict.fromkeys(tags))}

    @cached_property
    def tags_of_newer_systems(self) -> frozenset[Tag]:
        """`tags`, and those of wheels that an installer may pick on a newer glibc or macOS."""
        return frozenset(self._tags_for(self._wheel_platforms(newer=True)))

    def runs_here(self) -> bool:
        """Whether this machine can run what is built for the platform."""
        return self._wheel_platforms(newer=False)[0] in set(platform_tags())

    def tags_here(self) -> list[Tag]:
        """The tags that its Python takes on this very machine, the best first."""
        return self._tags_for(list(platform_tags()))

    def _tags_for(self, platforms: list[str]) -> list[Tag]:
        interpreter = "cp{}{}".format(*self.python_minor)
        return [
            *cpython_tags(self.python_minor, [f"cp{self.abi}"], platforms),
            *compatible_tags(self.python_minor, interpreter, platforms),
        ]

    def _wheel_platforms(self, *, newer: bool) -> list[str]:
        """The platform tags of the wheels that install here, the most demanding first."""
        if self.system == "win32":
            return ["win32" if self.arch == "i686" else f"win_{_WINDOWS[self.arch]}"]
        if self.system == "darwin":
            major, minor, *_ = map(int, f"{self.macos}.0".split("."))
            return list(mac_platforms((_NEWEST, 0) if newer else (major, minor), self.machine))
        if self.glibc is None:
            policies = ["musllinux_1_2", "musllinux_1_1"]
        else:
            glibc = _NEWEST if newer else self.glibc
            policies = []
            for minor in range(glibc, 4, -1):
                policies.append(f"manylinux_2_{minor}")
                policies += [name for name, same in _LEGACY_MANYLINUX.items() if same == minor]
        return [f"{policy}_{self.arch}" for policy in [*policies, "linux"]]
