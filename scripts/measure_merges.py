"""Merge branches that each bump one pin of vLLM 0.31.0: with uv's locks, and with lockmatrix's."""

import argparse
import itertools
import random
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from fetch_vllm import fetch
from uv import find_uv_bin

TARGETS = ("cpu", "cuda", "rocm", "xpu")
GIT = ("git", "-c", "user.name=benchmark", "-c", "user.email=benchmark@example.org")
LOCKMATRIX = (sys.executable, "-m", "lockmatrix")

#: By target and package, a version.
Pins = dict[tuple[str, str], str]


def run(tree: Path, *command: str, may_fail: bool = False) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, cwd=tree, capture_output=True, text=True)
    if done.returncode and not may_fail:
        sys.exit(done.stdout + done.stderr)
    return done


def pins_in(tree: Path) -> Pins:
    pins = {}
    for target in TARGETS:
        text = (tree / f"requirements/test/{target}.txt").read_text()
        for name, version in re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE):
            pins[target, name] = version
    return pins


def run_hooks(tree: Path, *more: str) -> None:
    repositories = yaml.safe_load((tree / ".pre-commit-config.yaml").read_text())["repos"]
    for hook in (hook for each in repositories for hook in each["hooks"]):
        if hook["id"] == "pip-compile" and "requirements/test/" in hook["args"][0]:
            run(tree, find_uv_bin(), "pip", "compile", "-p", sys.executable, *hook["args"], *more)


def save(tree: Path, tag: str) -> None:
    run(tree, *GIT, "add", "--all")
    run(tree, *GIT, "commit", "--allow-empty", "--message", tag)
    run(tree, *GIT, "tag", tag)


def check_out(tree: Path, tag: str) -> None:
    run(tree, *GIT, "checkout", "--force", "--detach", tag)


def merges_cleanly(tree: Path, one: str, other: str) -> bool:
    check_out(tree, one)
    return run(tree, *GIT, "merge", other, may_fail=True).returncode == 0


def stale_or_edited(tree: Path) -> bool:
    output = run(tree, *LOCKMATRIX, "check", may_fail=True).stdout
    return "[stale-lock]" in output or "[edited-lock]" in output


def make_branches(uvs: Path, ours: Path, count: int) -> dict[str, Pins]:
    """Bump packages in a seeded order, until enough have moved. Gives what each moved for us."""
    base = pins_in(ours)
    names = sorted({name for target, name in base if target == "cuda"})
    random.Random(0).shuffle(names)
    branches: dict[str, Pins] = {}
    for name in names:
        for tree in (uvs, ours):
            check_out(tree, "base")
        run(ours, *LOCKMATRIX, "lock", "-P", name)
        if moved := dict(pins_in(ours).items() - base.items()):
            run_hooks(uvs, "-P", name)
            if run(uvs, *GIT, "status", "--short").stdout:
                branches[name] = moved
                save(uvs, name)
                save(ours, name)
                print(f"{name}: {len(moved)} pins", file=sys.stderr)
        if len(branches) == count:
            break
    return branches


def measure(folder: Path, count: int) -> None:
    uvs, ours = folder / "uv", folder / "lockmatrix"
    fetch("0.31.0", uvs, resolvable=True)
    run_hooks(uvs)
    shutil.copytree(uvs, ours)
    run(ours, *LOCKMATRIX, "init", *(f"--target={name}" for name in TARGETS))
    run(ours, *LOCKMATRIX, "lock")
    for tree in (uvs, ours):
        run(tree, *GIT, "init")
        save(tree, "base")
    branches = make_branches(uvs, ours, count)
    print("one other uv lockmatrix lock-needed lost")
    for one, other in itertools.combinations(branches, 2):
        with_uv, with_ours = merges_cleanly(uvs, one, other), merges_cleanly(ours, one, other)
        needs_lock = not with_ours or stale_or_edited(ours)
        if needs_lock:
            run(ours, *LOCKMATRIX, "lock")
            assert not stale_or_edited(ours)
        merged = pins_in(ours)
        lost = [
            f"{target}:{name}"
            for name in (one, other)
            for target in TARGETS
            if branches[name].get((target, name), merged.get((target, name)))
            != merged.get((target, name))
        ]
        print(one, other, with_uv, with_ours, needs_lock, ",".join(lost) or "-", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--branches", type=int, default=20, help="every pair of them is merged")
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(temporary), parser.parse_args().branches)
