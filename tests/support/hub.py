"""A bare repository, and as much of GitHub Actions as the workflows in .github use."""

import json
import os
import re
import subprocess
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
WORKFLOWS = {
    path.name: yaml.safe_load(path.read_text()) for path in ROOT.glob(".github/workflows/*.yml")
}

# Stands in for GitHub's `gh`. A fork has a pull request from a branch named as ours is.
GH = """\
import json, pathlib, sys
store = pathlib.Path(__file__).with_name("pulls.json")
pulls = json.loads(store.read_text())
verb, *arguments = sys.argv[2:]
options = dict(each[2:].split("=", 1) for each in arguments if each.startswith("--"))
if "body-file" in options:
    options["body"] = pathlib.Path(options["body-file"]).read_text()
if verb == "list":
    print(json.dumps([{"number": 99, "isCrossRepository": True}, *(p for p in pulls if p["open"])]))
elif verb == "create":
    pulls.append({"number": len(pulls), "isCrossRepository": False, "open": True, **options})
elif verb in ("edit", "close"):
    pulls[int(arguments[0])].update(options, open=verb == "edit")
store.write_text(json.dumps(pulls))
"""


@dataclass
class Hub:
    folder: Path
    #: By name, each artifact's ID and files.
    artifacts: dict = field(default_factory=dict)
    #: The labels of the runners that never take a job.
    absent: set = field(default_factory=set)
    #: Each job that was started, as `first / verify cuda`, and the label of its runner.
    started: dict = field(default_factory=dict)
    failed: list = field(default_factory=list)
    uploads: int = 0
    log: str = ""

    def git(self, *arguments):
        command = ["git", "-C", self.folder / "origin.git", *arguments]
        return subprocess.check_output(command, text=True).strip()

    @property
    def pulls(self):
        return json.loads((self.folder / "pulls.json").read_text())

    def play(self, workflow, **event):
        """Run a workflow, and return the names of the jobs that failed."""
        self.artifacts, self.started, self.failed = {}, {}, []
        self.run_workflow(workflow, event, "")
        return self.failed

    def run_workflow(self, workflow, given, prefix):
        """Run every job in order, and return the outputs of all."""
        outputs = {}
        for name, job in WORKFLOWS[workflow]["jobs"].items():
            needs = job.get("needs", [])
            needs = [needs] if isinstance(needs, str) else needs
            values = given | {
                f"needs.{other}.outputs.{key}": value
                for (other, key), value in outputs.items()
                if other in needs
            }
            if expand(job.get("if", "yes"), values) not in ("", "False"):
                own = self.run_job(name, job, values, prefix)
                outputs |= {(name, key): value for key, value in own.items()}
        return {f"jobs.{name}.outputs.{key}": value for (name, key), value in outputs.items()}

    def run_job(self, name, job, values, prefix):
        if "uses" in job:
            called = Path(job["uses"]).name
            inputs = {f"inputs.{key}": value for key, value in job["with"].items()}
            inner = self.run_workflow(called, values | inputs, f"{name} / ")
            declared = WORKFLOWS[called][True]["workflow_call"]["outputs"]  # YAML reads `on` so
            return {key: expand(each["value"], inner) for key, each in declared.items()}
        entries = [{}]
        if "strategy" in job:
            source = re.search(r"fromJSON\((.+)\)", job["strategy"]["matrix"])[1]
            entries = json.loads(values[source])["include"]
        for entry in entries:
            own = values | {f"matrix.{key}": value for key, value in entry.items()}
            title, runner = prefix + expand(job.get("name", name), own), expand(job["runs-on"], own)
            self.started[title] = runner
            if runner in self.absent or not self.run_steps(job, own, runner):
                self.failed.append(title)
        return expand(job.get("outputs", {}), own)

    def run_steps(self, job, values, runner):
        """Run the steps on a new machine, adding their outputs to `values`."""
        machine = Path(tempfile.mkdtemp(dir=self.folder))
        work, written = machine / "work", machine / "outputs"
        variables = {"GITHUB_OUTPUT": str(written), "GITHUB_STEP_SUMMARY": str(machine / "summary")}
        is_well = True
        for step in job["steps"]:
            if not (expand(step["if"], values) == "True" if "if" in step else is_well):
                continue
            if "uses" in step:
                action = step["uses"].partition("@")[0]
                outputs = self.act(action, expand(step.get("with", {}), values), work)
            else:
                written.write_text("")
                env = os.environ | variables | {"RUNNER_NAME": runner}
                env |= expand(job.get("env", {}) | step.get("env", {}), values)
                command = ["bash", "-eo", "pipefail", "-c", step["run"]]
                done = subprocess.run(command, cwd=work, env=env, capture_output=True, text=True)
                self.log += done.stdout + done.stderr
                is_well &= done.returncode == 0 or step.get("continue-on-error", False)
                outputs = dict(line.split("=", 1) for line in written.read_text().splitlines())
            values |= {f"steps.{step.get('id')}.outputs.{key}": v for key, v in outputs.items()}
        return is_well

    def act(self, action, options, work):
        if action == "actions/checkout":
            self.git("clone", "--quiet", "--depth=1", (self.folder / "origin.git").as_uri(), work)
        elif action == "actions/upload-artifact":
            root = work / options["path"]
            if files := {f.relative_to(root): f.read_bytes() for f in root.rglob("*.*")}:
                self.uploads += 1
                self.artifacts[options["name"]] = str(self.uploads), files
                return {"artifact-id": str(self.uploads)}
        elif action == "actions/download-artifact":
            self.download(options, work / options["path"])
        else:
            assert action == "./.github/actions/setup"
        return {}

    def download(self, options, folder):
        if "pattern" in options:
            names = [name for name in self.artifacts if Path(name).match(options["pattern"])]
        else:
            names = [n for n, (id_, _) in self.artifacts.items() if id_ == options["artifact-ids"]]
            assert names
        for name in names:
            for file, data in self.artifacts[name][1].items():
                path = folder / (name if len(names) > 1 else "") / file
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(data)


def expand(value, values):
    """Fill in each `${{ expression }}`. GitHub's operators give what Python's do, here."""
    if isinstance(value, dict):
        return {key: expand(each, values) for key, each in value.items()}

    def evaluate(match):
        code = re.sub(r"[a-z]+(\.[\w-]+)+", lambda name: repr(values.get(name[0], "")), match[1])
        code = code.replace("!cancelled()", "True").replace("&&", "and").replace("||", "or")
        return str(eval(code))

    return re.sub(r"\$\{\{ (.+?) \}\}", evaluate, str(value))
