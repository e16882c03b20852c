"""A project whose one probe is a command that fails on a given condition."""

import pytest

SMOKE = """
import importlib.metadata, os, pathlib, sys
has = {f"{d.name} {d.version}" for d in importlib.metadata.distributions()}
target = os.environ["LOCKMATRIX_TARGET"]
with open(sys.argv[1], "a") as log:
    print(target, file=log)
runs = len(pathlib.Path(sys.argv[1]).read_text().split())
if %s:
    sys.exit("<b>it broke</b> ``` @someone")
"""


@pytest.fixture
def runs(tmp_path):
    return tmp_path / "runs.log"


@pytest.fixture
def locked(project, index, runs):
    """Lock the packages at 1.0 under a probe that fails on `broken`."""

    def lock(names, broken="False", config="", targets=("cpu",)):
        for name in names:
            if not index.release(f"{name} 1.0"):
                index.add(f"{name} 1.0")
        config = f'accelerator = "cpu"\n{config}\n[commands]\n'
        config += f'smoke = ["python", "smoke.py", "{runs.as_posix()}"]'
        project.configure(config, **dict.fromkeys(targets, "\n".join(names)))
        project.write("smoke.py", SMOKE % broken)
        project.lock()

    return lock
