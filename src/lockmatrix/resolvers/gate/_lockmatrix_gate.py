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


def _release_being_built(cache: str) -> "list[str]":
    """uv unpacks an sdist in NAME/VERSION, below `sdists-vN/pypi` or `sdists-vN/index/HASH`."""
    here = os.path.realpath(os.getcwd())
    parts = here[len(cache) :].strip(os.sep).split(os.sep) if here.startswith(cache) else []
    if parts[1:2] == ["pypi"]:
        return parts[2:4]
    return parts[3:5] if parts[1:2] == ["index"] else []


def check() -> None:
    """Exit if the list lacks a name. Otherwise leave no trace for the build."""
    sys.path.remove(os.environ.pop("PYTHONPATH"))
    cache = os.environ.pop("LOCKMATRIX_GATE_CACHE")
    allowed = os.environ.pop("LOCKMATRIX_GATE_ALLOWS").split()
    prefix = os.path.realpath(os.path.dirname(os.path.dirname(sys.executable)))
    tools = _names_in_environment(prefix) if prefix.startswith(cache) else []
    release = _release_being_built(cache)
    names = [] if "==".join(release) in allowed else release[:1]
    names += [f"tool:{name}" for name in tools]
    if held := [name for name in names if name not in allowed]:
        os.write(2, f"lockmatrix holds this build for: {' '.join(held)}\n".encode())
        os._exit(1)
