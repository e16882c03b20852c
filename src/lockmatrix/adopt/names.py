"""What the name of a file, an extra or a group says, and what to call its target."""

import posixpath
import re
from collections.abc import Collection, Sequence

#: Words that name an accelerator, and then words that name its maker.
_ACCELERATORS = {
    "cpu": r"cpu(only)?",
    "cuda": r"cuda\d*|cu\d{2,3}",
    "rocm": r"rocm\d*|hip",
    "xpu": r"xpu",
}
_VENDORS = {"cuda": r"nvidia", "rocm": r"amd", "xpu": r"intel"}
_SYSTEMS = {"apple-darwin": r"macos\d*|mac|osx|darwin", "pc-windows-msvc": r"windows|win(32|64)?"}
_ARCHS = {"x86_64": r"x86.64|amd64|x64", "aarch64": r"aarch64|arm64"}
#: In a folder's name, a version with no `py` before it must stand alone: `airflow-3.10/` is none.
_PYTHON = re.compile(
    r"(?:(?<![a-z])(?:py|cp|python)[-_]?3[._-]?|(?:(?<![^/])|(?![^/]*/))(?<![a-z\d.])(?<!\d[-_])3[._])"
    r"(?P<minor>[89]|[12]\d)(?!\d)(?P<free>t(?![a-z])|[-_.]?(?:ft|nogil|free-?thread\w*)(?![a-z]))?"
)
_FILLERS = ("requirements", "pylock")
_QUALIFIERS = ("only", "nightly", "linux", "dev", "test", "tests", "torch")
_LONGEST = 60


def accelerator_in(name: str, content: str | None = None) -> str | None:
    """The accelerator that a name or a path states. The last word that states one wins.

    `content` is what the packages are for. It settles which GPU `gpu` means, and whether a
    maker's name means its processors.
    """
    words = re.findall(r"[a-z]+\d*", name.lower())
    for meanings in (_ACCELERATORS, _VENDORS):
        for word in reversed(words):
            for accelerator, pattern in meanings.items():
                if re.fullmatch(pattern, word):
                    makes_cpus = meanings is _VENDORS and accelerator != "cuda"
                    return "cpu" if makes_cpus and content == "cpu" else accelerator
    if "gpu" in words:
        return content if content in ("rocm", "xpu") else "cuda"
    return None


def is_named_for_accelerator(name: str) -> bool:
    """Whether an extra or a group is for one: `rocm` and `torch-rocm` are, `cpu-offload` is not."""
    words = [word for word in re.findall(r"[a-z]+\d*", name.lower()) if word not in _QUALIFIERS]
    return bool(words) and accelerator_in(words[-1]) is not None


def python_named_in(path: str) -> str | None:
    """The Python that a path states: `lock_3_13.txt`, `py312/`, `3.14t` or `3_14_ft`."""
    found = list(_PYTHON.finditer(path.lower()))
    return f"3.{found[-1]['minor']}{'t' if found[-1]['free'] else ''}" if found else None


def platform_named_in(path: str) -> str | None:
    """The platform that a path states: `ci_windows.lock`, `macos/` or `linux-aarch64.txt`."""
    words = re.findall(r"x86.64|[a-z]+\d*", path.lower())

    def last_of(meanings: dict[str, str]) -> str | None:
        found = [key for word in words for key in meanings if re.fullmatch(meanings[key], word)]
        return found[-1] if found else None

    system, arch = last_of(_SYSTEMS), last_of(_ARCHS)
    if not (system or arch == "aarch64"):  # which glibc it is for, only its wheels can tell
        return None
    arch = arch or ("aarch64" if system == "apple-darwin" else "x86_64")
    return f"{arch}-{system or 'manylinux_2_28'}"


def target_names(paths: Sequence[str], taken: Collection[str] = ()) -> list[str]:
    """A target name for each path, the shortest that tells it from the others.

    requirements/test/cpu.txt is `cpu` or `test-cpu`.
    """
    short_names = [_name_for(posixpath.basename(path)) for path in paths]
    names: list[str] = []
    for short, path in zip(short_names, paths, strict=True):
        is_clear = short_names.count(short) == 1 and short not in taken
        name = short if is_clear else _name_for(path)
        # A name that is still taken gets a number.
        number = len(names)
        unique = name
        while unique in names or unique in taken:
            unique = f"{name}-{number or 1}"
            number += 1
        names.append(unique)
    return names


def _name_for(path: str) -> str:
    stem = re.sub(r"\.(txt|in|lock|toml)$", "", path)
    words = [w for w in re.findall(r"[A-Za-z0-9]+(?:\.\d+)*", stem) if w not in _FILLERS]
    text = "-".join(words)[-_LONGEST:].lstrip("-.")
    return {"": "main", "all": "all-extras"}.get(text, text)
