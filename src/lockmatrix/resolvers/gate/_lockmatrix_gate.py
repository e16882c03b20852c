"""Ends a build's Python before it runs a package that is not on a list. See `resolvers.build_gate`.

It runs in any Python, before `site` and `open` exist, so it uses `os` alone.
"""

import os
import sys


def _names_in_environment(prefix: str) -> "list[str]":
    folders = ["Lib", *(f"lib/{each}" for each in _entries(f"{prefix}/lib"))]
    names = []
    for folder in folders:
        for entry in _entries(f"{prefix}/{folder}/site-packages"):
            if entry.endswith(".dist-info"):
                names.append(entry.partition("-")[0].lower().replace("_", "-").replace(".", "-"))
    return names


def _entries(folder: str) -> "list[str]":
    return os.listdir(folder) if os.path.isdir(folder) else []


def _name_being_built(cache: str) -> "list[str]":
    """uv unpacks an index's sdist below `sdists-vN/pypi/NAME` or `sdists-vN/index/HASH/NAME`."""
    here = os.path.realpath(os.getcwd())
    parts = here[len(cache) :].strip(os.sep).split(os.sep) if here.startswith(cache) else []
    if parts[1:2] == ["pypi"]:
        return parts[2:3]
    return parts[3:4] if parts[1:2] == ["index"] else []


def check() -> None:
    """Exit if the list lacks a name. Otherwise leave no trace for the build."""
    sys.path.remove(os.environ.pop("PYTHONPATH"))
    cache = os.environ.pop("LOCKMATRIX_GATE_CACHE")
    allowed = os.environ.pop("LOCKMATRIX_GATE_ALLOWS").split()
    prefix = os.path.realpath(os.path.dirname(os.path.dirname(sys.executable)))
    tools = _names_in_environment(prefix) if prefix.startswith(cache) else []
    names = [*_name_being_built(cache), *(f"tool:{name}" for name in tools)]
    if held := [name for name in names if name not in allowed]:
        os.write(2, f"lockmatrix holds this build for: {' '.join(held)}\n".encode())
        os._exit(1)
