"""Install lockmatrix into .venv, then run nox there with this script's arguments."""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")


def set_up() -> None:
    """Install into .venv, unless that was done from this folder and this pyproject.toml."""
    record = VENV / "installed-from"
    wanted = hashlib.sha256(bytes(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if PYTHON.exists() and record.exists() and record.read_text() == wanted:
        return
    print("installing lockmatrix into .venv", file=sys.stderr)
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt", clear=True)
    install = [PYTHON, "-m", "pip", "install", "--editable", f"{ROOT}[nox,pip-tools]"]
    done = subprocess.run(install, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        sys.exit(done.stdout)
    record.write_text(wanted)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before anything has checked it
        sys.exit("lockmatrix needs Python 3.11 or newer")
    set_up()
    sys.exit(subprocess.call([PYTHON, "-m", "nox", *sys.argv[1:]], cwd=ROOT))
