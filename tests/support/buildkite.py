"""As much of Buildkite as the generated pipelines use. The repository is a Hub's."""

import json
import os
import re
import subprocess
import sys

import yaml
from support.hub import put_program

# Stands in for `buildkite-agent`. Artifacts are kept under the key of the step that made them.
AGENT = """\
import fnmatch, json, os, pathlib, shutil, sys
home = pathlib.Path(__file__).parent
match sys.argv[1:]:
    case ["pipeline", "upload", file]:
        upload = {"text": pathlib.Path(file).read_text(), "env": dict(os.environ)}
        (home / "upload.json").write_text(json.dumps(upload))
    case ["artifact", "upload", pattern]:
        for file in pathlib.Path().glob(pattern):
            copy = home / "artifacts" / os.environ["BUILDKITE_STEP_KEY"] / file
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)
    case ["artifact", "download", pattern, folder, *step]:
        found = 0
        for own in (home / "artifacts").glob(step[1] if step else "*"):
            for file in own.rglob("*"):
                if file.is_file() and fnmatch.fnmatch(file.relative_to(own), pattern):
                    copy = folder / file.relative_to(own)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    found += bool(shutil.copy(file, copy))
        sys.exit(not found)
    case ["annotate", "--context", _]:
        (home / "annotation.md").write_text(sys.stdin.read())
    case ["secret", "get", name]:
        print(json.loads((home / "secrets.json").read_text())[name])
    case _:
        sys.exit(2)
"""


def build(hub, pipeline):
    """Run each step on a new agent, and return the labels of those that failed."""
    put_program(hub.folder, "buildkite-agent", f"#!{sys.executable} -IS\n{AGENT}")
    (hub.folder / "secrets.json").write_text(json.dumps(hub.secrets))
    steps, upload = steps_in(hub.git("show", f"main:{pipeline}"), {}), hub.folder / "upload.json"
    while steps:
        step = steps.pop(0)
        if "wait" in step:
            assert step["continue_on_failure"]
            continue
        queue = hub.started[step["label"]] = step.get("agents", {}).get("queue", "default")
        if queue in hub.absent or not run_step(hub, step, queue):
            hub.failed.append(step["label"])
        if upload.exists():
            steps[:0] = steps_in(**json.loads(upload.read_text()))
            upload.unlink()
    return hub.failed


def steps_in(text, env):
    text = re.sub(r"\$\{(\w+):-(\w+)\}", lambda each: env.get(each[1], each[2]), text)
    return yaml.safe_load(text)["steps"]


def run_step(hub, step, queue):
    machine, env = hub.new_machine(queue)
    work = machine / "work"
    hub.check_out(work)
    subprocess.run(["git", "checkout", "--quiet", "--detach"], cwd=work, check=True)
    env |= {"BUILDKITE_STEP_KEY": step.get("key", machine.name), "BUILDKITE_BRANCH": "main"}
    env["TMPDIR"] = os.fspath(machine)
    done = subprocess.run(step["command"], shell=True, cwd=work, env=env, capture_output=True)
    hub.log += (done.stdout + done.stderr).decode()
    return done.returncode == 0
