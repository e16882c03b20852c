"""Environments as users make them: with an installer, from the loopback index, and no lock."""

import json
import os
import subprocess
import sys
from pathlib import Path

from support.probing import write_files
from uv import find_uv_bin


class UsersEnvironment:
    def __init__(self, project, folder, *options):
        self.project, self.folder = project, folder
        self.python = folder / "bin/python"
        self.uv("venv", "--python", sys.executable, *options, folder)

    @property
    def site(self):
        return next(self.folder.glob("lib/*/site-packages"))

    def uv(self, *arguments):
        subprocess.run([find_uv_bin(), "--quiet", *arguments], check=True, cwd=self.folder.parent)

    def install(self, *words):
        self.uv("pip", "install", "--python", self.python, "--link-mode=copy", *words)
        return self

    def uninstall(self, *names):
        self.uv("pip", "uninstall", "--python", self.python, *names)

    def installed_by(self, installer, *names):
        for name in names or ["*"]:
            for info in self.site.glob(f"{name}-*.dist-info"):
                write_files(info, {"INSTALLER": installer})

    def snapshot(self):
        files = (path for path in self.folder.rglob("*") if not path.is_dir())
        return {path: (path.lstat().st_size, path.lstat().st_mtime_ns) for path in files}

    def run(self, verb, *arguments, expect):
        """Run a verb on it, which has to leave it as it is."""
        before = self.snapshot()
        run = self.project.run(verb, "--python", self.folder, *arguments, expect=expect)
        assert self.snapshot() == before
        return run

    def causes(self, expect=1):
        """The first lines of `verify`."""
        return self.run("verify", expect=expect).out.partition("\n\n")[0]

    def failures(self, *arguments):
        run = self.project.run("verify", "--python", self.folder, "--format=json", *arguments)
        [result] = json.loads(run.out)["targets"]
        return [probe["name"] for probe in result["probes"] if probe["status"] == "failed"]

    def cure(self, *arguments):
        """Run the command that `fix` prints, after which all must pass."""
        command = self.run("fix", "--format=json", *arguments, expect=0).json["command"]
        path = f"{Path(find_uv_bin()).parent}{os.pathsep}{os.environ['PATH']}"
        subprocess.run(command, shell=True, check=True, env=os.environ | {"PATH": path})
        self.run("verify", expect=0)
        return command


def add_module(index, release, code="", *requires, **options):
    module = release.split()[0].replace("-", "_")
    files = {f"{module}/__init__.py": code, **options.pop("files", {})}
    return index.add(release, *requires, files=files, **options)


def add_removed_name(index):
    """`web` imports a name that `toolkit` 3 has lost."""
    for version in "123":
        add_module(index, f"toolkit {version}", "quote = 1" * (version < "3"))
    add_module(index, "web 1", "from toolkit import quote", "toolkit")
