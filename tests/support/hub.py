"""A bare repository, and as much of GitHub Actions as the generated workflows use."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import yaml

BRANCH = "lockmatrix/refresh"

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

# Stands in for the uv with which a job installs lockmatrix. That takes the real index.
UV = f"""\
#!/bin/sh
[ "$1" != venv ] || {{ mkdir env && ln -s {Path(sys.executable).parent} env/bin; }}
"""


def fails_in_the_lab(name, condition="True"):
    """The files of a package that `refresh` finds nothing wrong with on its own runner."""
    fails = f"os.environ.get('RUNNER_NAME') == 'lab' and {condition}"
    return {f"{name}.py": f"import os\nassert not ({fails}), 'bad kernel'"}


def put_program(folder, name, text):
    (folder / name).write_text(text)
    (folder / name).chmod(0o755)


@dataclass
class Hub:
    folder: Path
    secrets: dict = field(default_factory=dict)
    #: By key, the folder with what `actions/cache` saved.
    caches: dict = field(default_factory=dict)
    #: By name, each artifact's ID and files.
    artifacts: dict = field(default_factory=dict)
    #: The labels of the runners that never take a job.
    absent: set = field(default_factory=set)
    #: Each job that was started, as `first / verify cuda`, and the label of its runner.
    started: dict = field(default_factory=dict)
    failed: list = field(default_factory=list)
    uploads: int = 0
    log: str = ""

    def __post_init__(self):
        self.folder.mkdir()
        (self.folder / "pulls.json").write_text("[]")
        put_program(self.folder, "gh", f"#!{sys.executable}\n{GH}")
        put_program(self.folder, "uv", UV)

    def host(self, project):
        """Commit the project, and become its remote."""
        project.git("init", "--quiet", "--initial-branch=main")
        project.commit()
        project.git("clone", "--quiet", "--bare", ".", self.folder / "origin.git")
        project.git("remote", "add", "origin", self.folder / "origin.git")

    def receive(self, project):
        project.commit()
        project.git("push", "--quiet", "origin", "main")

    def proposed(self, target):
        lock = self.git("show", f"{BRANCH}:requirements/{target}.txt")
        return re.findall(r"^(\w+==\d+)", lock, re.MULTILINE)

    def new_machine(self, runner):
        """A folder, and the variables of a machine that has no lockmatrix and no logins."""
        path = os.environ["PATH"].split(os.pathsep)
        path = [self.folder, *(each for each in path if not Path(each, "lockmatrix").exists())]
        env = {name: value for name, value in os.environ.items() if name not in self.secrets}
        env |= {"PATH": os.pathsep.join(map(str, path)), "RUNNER_NAME": runner}
        return Path(tempfile.mkdtemp(dir=self.folder)), env

    def check_out(self, work):
        self.git("clone", "--quiet", "--depth=1", (self.folder / "origin.git").as_uri(), work)

    def workflow(self, name):
        return yaml.safe_load(self.git("show", f"main:.github/workflows/{name}"))

    def git(self, *arguments):
        command = ["git", "-C", self.folder / "origin.git", *arguments]
        return subprocess.check_output(command, text=True).strip()

    @property
    def pulls(self):
        return json.loads((self.folder / "pulls.json").read_text())

    def play(self, workflow, **event):
        """Run a workflow, and return the names of the jobs that failed."""
        self.artifacts, self.started, self.failed = {}, {}, []
        secrets = {f"secrets.{name}": value for name, value in self.secrets.items()}
        self.run_workflow(workflow, {"github.token": "a-token"} | secrets | event, "")
        return self.failed

    def run_workflow(self, workflow, given, prefix):
        """Run every job in order, and return the outputs of all."""
        outputs, workflow = {}, self.workflow(workflow)
        for name, job in workflow["jobs"].items():
            job["env"] = workflow.get("env", {}) | job.get("env", {})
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
            declared = self.workflow(called)[True]["workflow_call"]  # YAML reads `on` so
            assert job["secrets"].keys() == declared["secrets"].keys()
            inputs |= {f"secrets.{k}": v for k, v in expand(job["secrets"], values).items()}
            inputs |= {key: value for key, value in values.items() if key.startswith("github.")}
            inner = self.run_workflow(called, inputs, f"{name} / ")
            return {key: expand(each["value"], inner) for key, each in declared["outputs"].items()}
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
        machine, variables = self.new_machine(runner)
        work, written = machine / "work", machine / "outputs"
        variables |= {
            "GITHUB_OUTPUT": str(written),
            "GITHUB_STEP_SUMMARY": str(machine / "summary"),
        }
        variables["RUNNER_TEMP"] = values["runner.temp"] = str(machine / "temp")
        self._to_cache = None
        is_well = True
        for step in job["steps"]:
            if not (expand(step["if"], values) == "True" if "if" in step else is_well):
                continue
            if "uses" in step:
                action = step["uses"].partition("@")[0]
                outputs = self.act(action, expand(step.get("with", {}), values), work)
            else:
                written.write_text("")
                env = variables | expand(job["env"] | step.get("env", {}), values)
                command = ["bash", "-eo", "pipefail", "-c", step["run"]]
                done = subprocess.run(command, cwd=work, env=env, capture_output=True, text=True)
                self.log += done.stdout + done.stderr
                is_well &= done.returncode == 0 or step.get("continue-on-error", False)
                outputs = dict(line.split("=", 1) for line in written.read_text().splitlines())
            values |= {f"steps.{step.get('id')}.outputs.{key}": v for key, v in outputs.items()}
        if is_well and self._to_cache:
            self.caches.setdefault(*self._to_cache)
        return is_well

    def act(self, action, options, work):
        if action == "actions/checkout":
            self.check_out(work)
        elif action == "actions/cache":
            self.restore(options, work.parent)
        elif action == "actions/upload-artifact":
            root = work / options["path"]
            if files := {f.relative_to(root): f.read_bytes() for f in root.rglob("*")}:
                self.uploads += 1
                self.artifacts[options["name"]] = str(self.uploads), files
                return {"artifact-id": str(self.uploads)}
        elif action == "actions/download-artifact":
            self.download(options, work / options["path"])
        else:
            assert action == "actions/setup-python"
        return {}

    def restore(self, options, machine):
        self._to_cache = options["key"], machine
        if old := self.caches.get(options["key"]):
            for pattern in options["path"].splitlines():
                for path in old.glob(str(Path(pattern).relative_to(machine))):
                    shutil.copytree(path, machine / path.relative_to(old))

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
        code = re.sub(r"hashFiles\(.*\)", "'0'", match[1])
        code = re.sub(r"[a-z]+(\.[\w-]+)+", lambda name: repr(values.get(name[0], "")), code)
        code = code.replace("!cancelled()", "True").replace("&&", "and").replace("||", "or")
        return str(eval(code))

    return re.sub(r"\$\{\{ (.+?) \}\}", evaluate, str(value))
