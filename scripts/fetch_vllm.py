"""Fetch the requirement files of vLLM releases, as real input for tests and the benchmark.

    python scripts/fetch_vllm.py 0.31.0 DESTINATION [--resolvable]

The source distributions come from your default index, and what is needed of them is cached.
"""

import argparse
import io
import re
import shutil
import tarfile
from pathlib import Path

from packaging.version import Version

from lockmatrix.errors import LockmatrixError, UnavailableError
from lockmatrix.index.client import IndexClient
from lockmatrix.index.settings import Settings

WANTED = re.compile(
    r"requirements/[\w/-]+\.\w+|\.pre-commit-config\.yaml|pyproject\.toml|rust/Cargo\.lock"
)
#: What needs another index than the default one.
ELSEWHERE = (
    r"(?m)^--(extra-)?index-url.*|^[\w.-]+(\[.*\])? ?@ .*|^flashinfer-cubin\b.*",
    r"(?<=\d)\+(cpu|xpu|cu\d+|rocm[\d.]+)",
    r"--torch-backend,? \w+,?",
)


def fetch(version: str, destination: Path, *, resolvable: bool = False) -> None:
    settings = Settings(Path.cwd())
    cached = settings.cache / "vllm" / version
    if not (cached / "complete").exists():
        client = IndexClient(settings)
        files = client.artifacts(settings.default_index, "vllm")
        sdists = {file.version: file for file in files if not file.tags}
        if Version(version) not in sdists:
            raise UnavailableError(f"the index has no source distribution of vLLM {version}")
        data = io.BytesIO(client.http.get(sdists[Version(version)].url)[1])
        with tarfile.open(fileobj=data) as archive:
            for member in archive:
                name = member.name.partition("/")[2]
                if WANTED.fullmatch(name) and (content := archive.extractfile(member)):
                    (cached / "tree" / name).parent.mkdir(parents=True, exist_ok=True)
                    (cached / "tree" / name).write_bytes(content.read())
        (cached / "complete").touch()
    shutil.copytree(cached / "tree", destination)
    if resolvable:
        make_resolvable(destination)


#: The stand-ins' toolkit is new to their locks, so `lock` sees faults that other pins have had.
NATIVE_CODES = ("missing-library", "glibc-too-new")


def accept_stand_ins(tree: Path) -> None:
    """Let `lock` write CUDA builds for the CPU and XPU, and move xgrammar without its crate."""
    with (tree / "lockmatrix.toml").open("a", encoding="utf-8") as config:
        for code in ("wrong-build", "foreign-runtime", "crate-skew", *NATIVE_CODES):
            config.write(f'\n[[accept]]\ncode = "{code}"\nreason = "only for measuring"\n')


def make_resolvable(tree: Path) -> None:
    """Leave only what the default index has. The CPU and XPU locks become CUDA stand-ins."""
    for file in [*tree.glob("requirements/**/*.*"), tree / ".pre-commit-config.yaml"]:
        text = file.read_text(encoding="utf-8")
        for pattern in ELSEWHERE:
            text = re.sub(pattern, "", text)
        file.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("version")
    parser.add_argument("destination", type=Path)
    parser.add_argument("--resolvable", action="store_true", help=make_resolvable.__doc__)
    options = parser.parse_args()
    try:
        fetch(options.version, options.destination, resolvable=options.resolvable)
    except (LockmatrixError, FileExistsError) as error:
        parser.exit(1, f"error: {error}\n")
