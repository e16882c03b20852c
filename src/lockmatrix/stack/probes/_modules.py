"""Find the modules that an installed distribution is there to provide."""

import importlib.util
import os
import sys
from functools import cache
from importlib import metadata
from pathlib import Path, PurePosixPath

from lockmatrix.stack.modules import STRAY_NAMES
from lockmatrix.stack.probes._installed import normalise, recorded_files

_EXTENSION_TAGS = (".cpython-", ".abi3.", ".cp3")
#: Of a namespace with more parts than this, the rest are left out.
_MOST_MODULES = 16


def modules_of(name: str) -> list[str]:
    """A distribution's outermost packages, or else its modules. Private and stray ones are not."""
    files = _source_files(name)
    packages = {file[:-1] for file in files if file[-1] == "__init__" and file[:-1]}
    outermost = set()
    for file in files:
        parents = (file[:length] for length in range(1, len(file)))
        outermost.add(next((each for each in parents if each in packages), file))
    wanted = [each for each in sorted(outermost) if _is_public(each, name)]
    # What bears the distribution's name is its own. Beside that, only top-level packages count.
    named = [each for each in wanted if _is_named_for(each, name)]
    named = [each for each in named if each in packages or len(each) == 1] or named
    at_top = [each for each in wanted if each in packages and len(each) == 1]
    chosen = [*named, *at_top] or [each for each in wanted if each in packages] or wanted
    modules = list(dict.fromkeys(".".join(parts) for parts in chosen))
    return modules[:_MOST_MODULES] or _of_editable(name)


def program_of(name: str) -> list[str]:
    """The module behind the command that bears a distribution's name, if it has one."""
    scripts = metadata.distribution(name).entry_points.select(group="console_scripts")
    modules = (script.module for script in scripts if normalise(script.name) == name)
    return [module for module in modules if not module.endswith("__main__")]


def side_modules(name: str, modules: list[str]) -> list[str]:
    """Those that come beside a module of the distribution's own name. They may need an extra."""
    others = [module for module in modules if not _is_named_for(tuple(module.split(".")), name)]
    return others if others != modules else []


def is_skipped(module: str, skipped: str) -> bool:
    """Whether an entry of `skip-imports`, which is a module or a package, covers a module."""
    return any(f"{module}.".startswith(f"{each}.") for each in _covered_by(skipped))


@cache
def _covered_by(skipped: str) -> list[str]:
    try:
        return [skipped, *modules_of(normalise(skipped))]
    except metadata.PackageNotFoundError:
        return [skipped]


def _source_files(name: str) -> list[tuple[str, ...]]:
    """Its Python files and extensions, each as the parts of its dotted name."""
    site_packages = Path(str(metadata.distribution(name).locate_file("")))
    # A `.pth` file may have put a folder inside site-packages on the path.
    folders = [Path(each) for each in sys.path if site_packages in Path(each).parents]
    roots = [f"{folder.relative_to(site_packages).as_posix()}/" for folder in folders]
    files = []
    for recorded in recorded_files(name):
        root = next((each for each in roots if recorded.startswith(each)), "")
        path = PurePosixPath(recorded.removeprefix(root))
        is_extension = path.suffix in (".so", ".pyd") and any(
            tag in path.name for tag in _EXTENSION_TAGS
        )
        if is_extension or (path.suffix == ".py" and "." not in path.stem):
            files.append((*path.parent.parts, path.name.partition(".")[0]))
    return files


def _is_public(parts: tuple[str, ...], name: str) -> bool:
    if normalise(".".join(parts)) == name:
        return True
    return all(
        part.isidentifier() and not part.startswith("_") and part not in STRAY_NAMES
        for part in parts
    )


def _is_named_for(parts: tuple[str, ...], name: str) -> bool:
    """Whether a module's top-level name begins the distribution's, as `jaraco` does."""
    return f"{name}-".startswith(f"{normalise(parts[0])}-")


def _of_editable(name: str) -> list[str]:
    """The modules of an install with no record, or with one of mere pointers to its source."""
    distribution = metadata.distribution(name)
    pointers = [file for file in recorded_files(name) if file.endswith(".pth")]
    in_source = []
    for pointer in pointers:
        for line in Path(str(distribution.locate_file(pointer))).read_bytes().splitlines():
            folder = Path(os.fsdecode(line))
            if folder.is_absolute():
                in_source += sorted(file.parent.name for file in folder.glob("*/__init__.py"))
    declared = (distribution.read_text("top_level.txt") or "").split()
    is_unrecorded = bool(pointers) or distribution.read_text("RECORD") is None
    for candidates in (declared, [name.replace("-", "_")], in_source) if is_unrecorded else ():
        public = [each for each in candidates if _is_public((each,), name)]
        if modules := [module for module in public if importlib.util.find_spec(module)]:
            return modules
    return []
