"""A project on disk, and the command line run in it."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from dataclasses import dataclass
from importlib.util import cache_from_source
from pathlib import Path
from textwrap import dedent

from lockmatrix.cli import main

PYTHON = "{}.{}".format(*sys.version_info)


def forget_bytecode(path):
    """Python keeps a module's bytecode after a change of equal length within the same second."""
    if path.suffix == ".py":
        Path(cache_from_source(path)).unlink(missing_ok=True)


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def codes(self):
        return [finding["code"] for finding in self.json["findings"]]

    @property
    def moves(self):
        return {(c["target"], c["package"]): (c["old"], c["new"]) for c in self.json["changes"]}

    @property
    def reasons(self):
        return {(c["target"], c["package"]): c["reason"] for c in self.json["changes"]}

    def findings(self, code):
        return [finding for finding in self.json["findings"] if finding["code"] == code]


class Workspace:
    def __init__(self, root, capture):
        self.root = root
        self.capture = capture
        root.mkdir(parents=True)

    def write(self, file, content):
        path = self.root / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        forget_bytecode(path)

    def seed(self, file, pins):
        """Write pins for `lock` to start from, in a file that is handed over to it."""
        self.write(file, f"# Written by lockmatrix.\n{pins}")

    def forget_pages(self):
        """Empty the cache, but for the record of which releases the indexes have had."""
        for entry in Path(os.environ["UV_CACHE_DIR"], "lockmatrix-v1").iterdir():
            if entry.name != "found":
                shutil.rmtree(entry)

    def read(self, file):
        return (self.root / file).read_text(encoding="utf-8")

    def edit(self, file, old, new):
        text = self.read(file)
        assert old in text
        self.write(file, text.replace(old, new).encode())

    def configure(self, config="", **inputs):
        """Write lockmatrix.toml, with a target and an input file for each keyword."""
        config = dedent(config)
        tables = [f"[targets.{name}]" for name in inputs if f"[targets.{name}]" not in config]
        self.write("lockmatrix.toml", "\n".join([f'python = "{PYTHON}"', config, *tables, ""]))
        for name, text in inputs.items():
            self.write(f"requirements/{name}.in", text)

    def run(self, *arguments, expect=None):
        self.capture.readouterr()
        try:
            status = main(["-C", str(self.root), *map(str, arguments)])
        except SystemExit as exit:
            status = exit.code
        run = Run(status, *self.capture.readouterr())
        assert expect in (None, status), run.text
        return run

    def lock(self, *arguments):
        return self.run("lock", *arguments, expect=0)

    def lock_despite(self, code, *arguments):
        """Write a lock with an error, by accepting that for one run."""
        config = self.read("lockmatrix.toml")
        self.write("lockmatrix.toml", f'{config}\n[[accept]]\ncode = "{code}"\nreason = "a test"')
        self.lock(*arguments)
        self.write("lockmatrix.toml", config)

    def plan(self, *arguments):
        """Lock, with the report as JSON."""
        return self.lock("--format", "json", *arguments)

    def refused(self, *arguments, status=1):
        """A `lock` that fails, and changes no file."""
        before = self.snapshot()
        run = self.run("lock", *arguments, expect=status)
        assert self.snapshot() == before
        return run

    def check(self, *arguments):
        return self.run("check", "--format", "json", *arguments)

    def pins(self, target, file=None):
        text = self.read(file or f"requirements/{target}.txt")
        if file and file.endswith(".toml"):
            return {each["name"]: each["version"] for each in tomllib.loads(text)["packages"]}
        return dict(re.findall(r"^([\w.-]+)==(\S+)", text, re.MULTILINE))

    def hashes(self, target, package):
        entry = re.search(rf"^{package}\b.*(\n .*)*", self.read(f"requirements/{target}.txt"), re.M)
        return set(re.findall(r"--hash=sha256:(\w+)", entry[0]))

    def snapshot(self):
        files = (path for path in self.root.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return {str(path.relative_to(self.root)): path.read_bytes() for path in files}

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
        command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
        done = subprocess.run(command, cwd=self.root, check=True, capture_output=True, text=True)
        return done.stdout

    def commit(self):
        self.git("init", "--quiet")
        self.git("add", "--all")
        self.git("commit", "--quiet", "--message", "Save")
