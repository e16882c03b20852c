"""Build each environment of environments.toml, and count what is caught and cured.

    nox -s measure -- environments [NAME]...

They come from your default index. Some need a CPU torch in PIP_FIND_LINKS, and some micromamba.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from lockmatrix.reports.markup import markdown_table

UV = find_uv_bin()
VARIABLES = os.environ | {
    "HF_HUB_OFFLINE": "1",
    "PATH": f"{Path(UV).parent}{os.pathsep}{os.environ['PATH']}",
}


def run(command: str, folder: Path) -> subprocess.CompletedProcess[str]:
    options = {"cwd": folder, "env": VARIABLES, "capture_output": True, "text": True}
    return subprocess.run(command, shell=True, **options)


def build(case: dict[str, Any], folder: Path) -> None:
    """Make the environment `env` in the folder."""
    own, links = shlex.quote(sys.executable), os.environ.get("PIP_FIND_LINKS")
    commands = [
        f"uv venv --python {own} env" if case["installer"] == "uv" else f"{own} -m venv env"
    ]
    if "conda" in case:
        commands = [f"micromamba create --yes --prefix ./env --channel conda-forge {case['conda']}"]
    for step in case["steps"]:
        step += " --only-binary :all:" * step.startswith("install")
        if case["installer"] == "uv":
            commands.append(f"uv pip {step} --python env" + f" -f {links}" * ("+cpu" in step))
        else:
            commands.append(f"env/bin/python -m pip {step}")
    for command in commands:
        if (done := run(command, folder)).returncode:
            sys.exit(f"{command}\n{done.stderr}")
    if "source-line" in case:
        (folder / "app.py").write_text(case["source-line"])


def measure(case: dict[str, Any], folder: Path) -> list[str]:
    def passes(command: str) -> bool:
        return run(command, folder).returncode == 0

    def timed(arguments: str) -> tuple[subprocess.CompletedProcess[str], str]:
        started = time.monotonic()
        done = run(f"{shlex.quote(sys.executable)} -m lockmatrix {arguments} --python env", folder)
        return done, f"{time.monotonic() - started:.0f} s"

    build(case, folder)
    witness = f"env/bin/python -c {shlex.quote(case['witness'])}"
    assert passes(witness) == ("cause" not in case), "the environment is not as it is meant to be"
    pip_check = f"{shlex.quote(sys.executable)} -m pip --python env/bin/python check"
    row = ["pass" if passes(each) else "fail" for each in (pip_check, "uv pip check --python env")]
    done, seconds = timed("verify")
    first_lines = done.stdout.partition("\n\n")[0]
    print(first_lines, flush=True)
    is_named = "cause" in case and re.search(case["cause"], first_lines)
    row += [{0: "pass", 1: "named" if is_named else "fail"}.get(done.returncode, "?"), seconds]
    if "cause" not in case:
        return [*row, "", "", ""]
    done, seconds = timed("fix --format=json")
    command = json.loads(done.stdout).get("command") or "false"
    print(command if done.returncode == 0 else done.stdout + done.stderr, flush=True)
    is_cured = not done.returncode and passes(command) and passes(witness)
    is_cured = is_cured and not timed("verify")[0].returncode
    pins = re.findall(r"\S+==\S+", command)
    return [*row, "cured" if is_cured else "not cured", seconds, ", ".join(pins[:4])]


def main(names: list[str]) -> None:
    groups = tomllib.loads(Path(__file__).with_name("environments.toml").read_text())
    for group, cases in groups.items():
        rows = []
        for name in filter(lambda name: not names or name in names, cases):
            with tempfile.TemporaryDirectory() as folder:
                rows.append([name, *measure(cases[name], Path(folder))])
        headings = [group, "pip check", "uv pip check", "verify", "Time", "fix", "Time", "With"]
        print(markdown_table(headings, rows), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
