"""Lock each of the installs in broken_installs.toml, and count those that `fix` cures.

    nox -s measure -- fixes [NAME]...

They come from your default index. Those with torch need its CPU build in your find-links.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

from lockmatrix.reports.markup import markdown_table

CONFIG = 'python = "3.11"\nno-build = true\n[targets.cpu]\n'
TORCH = 'torch.provided = "2.13.0"\n'
#: Some of the packages would call home as they are imported.
QUIET = {"HF_HUB_OFFLINE": "1", "GRADIO_ANALYTICS_ENABLED": "False", "WANDB_MODE": "disabled"}


class Outcome(NamedTuple):
    verdict: str
    #: Of the probe that failed, from the first to the one before the lock is written.
    runs: int
    seconds: float
    cure: str


def lockmatrix(folder: Path, *arguments: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "lockmatrix", "-C", str(folder), *arguments]
    return subprocess.run(command, env=os.environ | QUIET, capture_output=True, text=True)


def measure(case: dict[str, Any], folder: Path) -> Outcome:
    (folder / "requirements").mkdir()
    (folder / "requirements/cpu.in").write_text("\n".join(case["inputs"]))
    (folder / "lockmatrix.toml").write_text(CONFIG + TORCH * case.get("torch", False))
    if "source-line" in case:
        (folder / "app.py").write_text(case["source-line"])
    lockmatrix(folder, "lock").check_returncode()
    command = ["--", "python", "-c", case["command"]] if "command" in case else []
    started = time.monotonic()
    done = lockmatrix(folder, "fix", "--format=json", *command)
    seconds, report = time.monotonic() - started, json.loads(done.stdout)
    verdict = "missed" if done.returncode == 0 else "no cure"
    if report["written"] or report["in_the_way"]:
        verdict = "fixed" if report["written"] else "an input is in the way"
    probe = "smoke" if command else "imports"
    runs = sum(done.stderr.count(f"cpu: {probe} {status} in") for status in ("passed", "failed"))
    cure = ", ".join(f"{each['package']} {each['version']}" for each in report["cures"])
    return Outcome(verdict, runs, seconds, cure)


def main(names: list[str]) -> None:
    groups = tomllib.loads(Path(__file__).with_name("broken_installs.toml").read_text())
    for group, cases in groups.items():
        rows, fixed = [], []
        for name in filter(lambda name: not names or name in names, cases):
            with tempfile.TemporaryDirectory() as folder:
                outcome = measure(cases[name], Path(folder))
            verdict, runs, seconds, cure = outcome
            rows.append([name, verdict, cure, str(runs), f"{seconds:.0f} s"])
            fixed += [outcome] if verdict == "fixed" else []
        print(markdown_table([group, "Outcome", "With", "Runs", "Time"], rows), flush=True)
        if fixed:
            runs = statistics.median(each.runs for each in fixed)
            seconds = statistics.median(each.seconds for each in fixed)
            print(f"\nFixed {len(fixed)} of {len(rows)}. Medians: {runs} runs, {seconds:.0f} s.\n")


if __name__ == "__main__":
    main(sys.argv[1:])
