"""Find the floors that a package states only under an extra, and relies on whenever it can."""

import re
from collections.abc import Iterator, Mapping
from importlib import metadata
from pathlib import Path

from lockmatrix.stack.modules import STRAY_NAMES
from lockmatrix.stack.probes._installed import normalise, recorded_files
from lockmatrix.stack.probes._modules import modules_of

_UNDER_EXTRA = re.compile(
    r"([\w.-]+)[^;]*?(?:>=|~=) ?(\d+(?:\.\d+)*)[^;]*; *extra *== *[\"']([\w.-]+)[\"']"
)
#: The extras that serve a package's own developers. `all` and its like often include them.
_FOR_DEVELOPERS = re.compile(
    r"dev|test|doc|lint|typ|quality|style|bench|example|build|check|cov|ci\b|all|full|complete"
)


def broken_floors(installed: Mapping[str, str]) -> Iterator[str]:
    """A sentence for each package that imports another, which is older than an extra of it asks."""
    for name, version in sorted(installed.items()):
        floors: dict[str, list[tuple[str, str]]] = {}
        for requirement in metadata.requires(name) or ():
            match = _UNDER_EXTRA.fullmatch(requirement)
            if match and normalise(match[1]) in installed and not _FOR_DEVELOPERS.search(match[3]):
                floors.setdefault(normalise(match[1]), []).append((match[2], match[3]))
        for other, stated in floors.items():
            floor, extra = min(stated, key=lambda each: _numbers(each[0]))
            if _numbers(installed[other]) < _numbers(floor) and _imports(name, other):
                yield (
                    f"{name} {version} imports {other} if it is installed, and asks for "
                    f"`{other}>={floor}` under its extra `{extra}`, but {installed[other]} is here"
                )


def _numbers(version: str) -> list[int]:
    numbers = [int(each) for each in re.split(r"[^\d.]", version)[0].split(".") if each]
    return numbers + [0] * (4 - len(numbers))


def _imports(name: str, other: str) -> bool:
    """Whether any file of one package, tests and the like aside, imports the other."""
    modules = "|".join(map(re.escape, modules_of(other)))
    statement = re.compile(rf"(?m)^\s*(from|import) ({modules})\b".encode())
    distribution = metadata.distribution(name)
    for file in recorded_files(name) if modules else ():
        path = Path(str(distribution.locate_file(file)))
        is_code = file.endswith(".py") and STRAY_NAMES.isdisjoint(Path(file).parts[:-1])
        if is_code and path.is_file() and statement.search(path.read_bytes()):
            return True
    return False
