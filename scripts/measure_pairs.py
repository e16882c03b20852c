"""Hold what `lock` takes for each torch against the tables that torchcodec and torchao publish.

The tables are facts from torchcodec's README and from pytorch/ao#2919, as of December 2026.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.specifiers import SpecifierSet
from uv import find_uv_bin

from lockmatrix.reports.markup import markdown_table

#: By torch, what each publisher gives for it. torchao's table has no row for torch 2.7.0.
STABLE = {"torchcodec": ">=0.12", "torchao": ">=0.17"}
PUBLISHED = {
    "2.6.0": {"torchcodec": "==0.2.*", "torchao": "==0.12.0"},
    "2.7.0": {"torchcodec": ">=0.3,<0.6"},
    "2.7.1": {"torchcodec": ">=0.3,<0.6", "torchao": "==0.12.0"},
    "2.8.0": {"torchcodec": ">=0.6,<0.8", "torchao": "==0.13.0"},
    "2.9.0": {"torchcodec": ">=0.8,<0.10", "torchao": "==0.14.1"},
    "2.9.1": {"torchcodec": ">=0.8,<0.10", "torchao": "==0.15.0"},
    "2.10.0": {"torchcodec": "==0.10.*", "torchao": "==0.16.0"},
    "2.11.0": {"torchcodec": ">=0.11", "torchao": ">=0.17"},
    **dict.fromkeys(("2.12.0", "2.12.1", "2.13.0", "2.14.0", "2.14.1", "2.15.0", "2.16.0"), STABLE),
}
CONFIG = 'python = "3.11"\nplatform = "x86_64-manylinux_2_28"\ninputs = ["a.in"]\n[targets.cuda]\n'


def output_of(folder: Path, *command: str) -> str:
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


def choices(folder: Path, torch: str) -> tuple[dict[str, str], dict[str, str]]:
    """The versions that lockmatrix takes, and those that uv does."""
    folder.joinpath("a.in").write_text(
        f"--only-binary :all:\ntorch=={torch}\ntorchcodec\ntorchao\n"
    )
    folder.joinpath("lockmatrix.toml").write_text(CONFIG)
    plan = output_of(
        folder, sys.executable, "-m", "lockmatrix", "lock", "--dry-run", "--format=json"
    )
    where = "--python-version=3.11", "--python-platform=x86_64-manylinux_2_28"
    pins = output_of(folder, find_uv_bin(), "pip", "compile", "a.in", "--no-build", *where)
    ours = {change["package"]: change["new"] for change in json.loads(plan)["changes"]}
    return ours, dict(re.findall(r"^(\S+)==(\S+)", pins, re.MULTILINE))


if __name__ == "__main__":
    rows = []
    for torch, published in PUBLISHED.items():
        with tempfile.TemporaryDirectory() as scratch:
            both = choices(Path(scratch), torch)
        for name, wanted in published.items():
            marks = ["" if taken[name] in SpecifierSet(wanted) else " (differs)" for taken in both]
            rows.append(
                [torch, name, wanted, *(t[name] + m for t, m in zip(both, marks, strict=True))]
            )
    print(markdown_table(["torch", "package", "published", "lockmatrix", "uv"], rows))
    ours, theirs = (sum("differs" not in row[column] for row in rows) for column in (3, 4))
    print(f"\nOf {len(rows)} pairs, lockmatrix agrees on {ours} and uv on {theirs}.")
