"""Choose the project's Python files whose imports a target has to satisfy."""

from pathlib import Path, PurePosixPath
from typing import NamedTuple

from lockmatrix.model.project import Project, Target
from lockmatrix.verify.local_sources import source_files

_NEVER_READ = frozenset(
    {"test", "tests", "testing", "testdata", "fixtures", "example", "examples", "samples"}
    | {"site-packages", "node_modules"}
)
_NOT_THE_PRODUCT = ("noxfile.py", "conftest.py", "test_*.py", "*_test.py", "tests.py")
_AT_THE_SIDE = frozenset({"scripts", "tools", "bin", "benchmark", "benchmarks", "build", "dist"})
_SIGNS = (
    *("pyproject.toml", "setup.py", "requirements*.txt", "requirements", "main.py", "app.py"),
    *(".git", "app/__init__.py", "src/*/__init__.py"),
)
_OF_OTHERS = frozenset({"third_party", "thirdparty", "vendor", "_vendor", "vendored"})


class OwnSources(NamedTuple):
    """Paths from the project's root."""

    main: list[str]
    #: Scripts, copies of other projects, and folders that are projects of their own.
    side: list[str]


def own_sources(project: Project, target: Target) -> OwnSources:
    """The files that `imports` reads. There are none if there is no project, but only a folder."""
    listed = (
        source_files(project.root, project) if project.targets or is_project(project.root) else ()
    )
    paths = [PurePosixPath(file) for file in sorted(listed)]
    packages = {path.parent for path in paths if path.name == "__init__.py"}
    defining = {path for path in paths if _defines_project(project.root / path)}
    apart = {path.parent for path in defining}
    apart -= {folder for file in target.inputs for folder in PurePosixPath(file).parents}
    found = OwnSources([], [])
    for path in paths:
        folders = path.parts[:-1]
        if path.suffix != ".py" or any(each in _NEVER_READ or each[0] == "." for each in folders):
            continue
        if path in defining or any(map(path.match, _NOT_THE_PRODUCT)):
            continue
        if any(p.name in ("doc", "docs") and not {p, p.parent} <= packages for p in path.parents):
            continue
        is_script = any(p.name in _AT_THE_SIDE and p.parent not in packages for p in path.parents)
        is_apart = apart.intersection(path.parents) or _OF_OTHERS.intersection(folders)
        (found.side if is_script or is_apart else found.main).append(str(path))
    return found if found.main else OwnSources(found.side, [])


def is_project(folder: Path) -> bool:
    """Whether a folder with no configuration holds a project, and not merely some files."""
    return any(next(folder.glob(sign), None) for sign in _SIGNS)


def _defines_project(file: Path) -> bool:
    if file.name == "setup.py" and file.is_file():  # it may also be a module like any other
        return b"setuptools" in file.read_bytes()
    return file.name == "pyproject.toml"
