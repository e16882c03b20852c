"""Merge branches that each bump one pin of vLLM 0.31.0: with uv's locks, and with lockmatrix's."""

import argparse
import itertools
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import yaml
from fetch_vllm import accept_stand_ins, fetch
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


def finish(tree: Path, branches: dict[str, Pins], pair: tuple[str, str]) -> bool:
    """Run `lock` if the merge needs it. Says whether the locks then have both bumps."""
    if run(tree, *GIT, "ls-files", "--unmerged").stdout or stale_or_edited(tree):
        run(tree, *LOCKMATRIX, "lock")
    merged = pins_in(tree)
    bumps = [pin for name in pair for pin in branches[name].items() if pin[0][1] == name]
    return not stale_or_edited(tree) and all(merged.get(key) == version for key, version in bumps)


def as_if_adopted_on(tree: Path, tag: str) -> str:
    """A commit with a branch's files, made straight from uv's locks. Two such always conflict."""
    command = (*GIT, "commit-tree", f"{tag}^{{tree}}", "-p", "unadopted", "-m", tag)
    return run(tree, *command).stdout.strip()


def measure(folder: Path, count: int) -> None:
    uvs, ours = folder / "uv", folder / "lockmatrix"
    fetch("0.31.0", uvs, resolvable=True)
    run_hooks(uvs)
    run(uvs, *GIT, "init")
    save(uvs, "unadopted")
    shutil.copytree(uvs, ours)
    run(ours, *LOCKMATRIX, "init", *(f"--target={name}" for name in TARGETS))
    accept_stand_ins(ours)
    run(ours, *LOCKMATRIX, "lock")
    for tree in (uvs, ours):
        save(tree, "base")
    branches = make_branches(uvs, ours, count)
    counts: Counter[str] = Counter()
    for pair in itertools.combinations(branches, 2):
        counts["pairs"] += 1
        counts["  merge cleanly with uv's locks"] += merges_cleanly(uvs, *pair)
        counts["  merge cleanly with ours"] += (is_clean := merges_cleanly(ours, *pair))
        counts["  are then neither stale nor edited"] += is_clean and not stale_or_edited(ours)
        counts["  end with both bumps"] += finish(ours, branches, pair)
    names = list(branches)
    for pair in zip(names[::2], names[1::2], strict=False):
        counts["pairs that each adopt the locks too"] += 1
        commits = (as_if_adopted_on(ours, name) for name in pair)
        counts["  conflict"] += not merges_cleanly(ours, *commits)
        counts["  have both bumps after `lock`"] += finish(ours, branches, pair)
    for label, number in counts.items():
        print(f"{label:40}{number:4}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--branches", type=int, default=20, help="every pair of them is merged")
    with tempfile.TemporaryDirectory() as temporary:
        measure(Path(temporary), parser.parse_args().branches)
