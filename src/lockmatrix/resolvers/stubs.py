"""Wheels with requirements and no code, which stand for a package that is not to be fetched."""

import re
import zipfile
from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from lockmatrix.model.requirements import Demand


def write_stub(
    name: str, version: Version, needs: Iterable[Demand], folder: Path, extras: Iterable[str] = ()
) -> Path:
    """Write such a wheel into the folder. It has these `extras`, and those in the markers."""
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Provides-Extra: {each}" for each in extras]
    for need in needs:
        marker = f" ; {need.marker}" if need.marker else ""
        lines.append(f"Requires-Dist: {need}{marker}")
        lines += [f"Provides-Extra: {each}" for each in re.findall(r'extra == "([^"]+)"', marker)]
    stem = f"{name.replace('-', '_')}-{version}"
    path = folder / f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return path
