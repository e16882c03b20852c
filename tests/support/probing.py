"""Launch probes as the tool does, in throwaway environments that a test can damage."""

import json
import site
import subprocess
import sys
import sysconfig
import textwrap
import venv
from importlib import metadata
from pathlib import Path

from support.workspace import forget_bytecode
from uv import find_uv_bin

from lockmatrix.stack import launch
from lockmatrix.stack.protocol import OUTCOMES_FILE, REQUESTS_FILE, Outcome


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        forget_bytecode(folder / name)


class Environment:
    """An empty virtual environment or, with `stack`, one layered over the tests' own packages."""

    def __init__(self, folder, *, stack=False):
        self.folder = folder
        venv.create(folder, symlinks=sys.platform != "win32")
        paths = sysconfig.get_paths("venv", vars={"base": folder, "platbase": folder})
        self.python = Path(paths["scripts"], "python")
        self.site_packages = Path(paths["purelib"])
        if stack:
            write_files(self.site_packages, {"stack.pth": "\n".join(site.getsitepackages())})

    def add(self, name, version, files=None):
        """Lay out a distribution as an installer would."""
        files = files or {}
        info = f"{name.replace('-', '_')}-{version}.dist-info"
        described = {
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            f"{info}/RECORD": "".join(f"{path},,\n" for path in files),
        }
        write_files(self.site_packages, files | described)

    def install(self, requirement):
        """Put a real release, from the index, in front of the tests' own."""
        command = [find_uv_bin(), "pip", "install", "--quiet", "--no-deps", "--python", self.python]
        subprocess.run([*command, requirement], check=True, cwd=self.folder)

    def edit(self, distribution, path, old, new):
        """Shadow an installed package with links to its files, and change one of them."""
        source = metadata.distribution(distribution)
        for file in source.files:
            if ".." not in file.parts and file.suffix != ".pyc":
                (self.site_packages / file).parent.mkdir(parents=True, exist_ok=True)
                (self.site_packages / file).symlink_to(source.locate_file(file))
        edited = self.site_packages / path
        text = edited.read_text(encoding="utf-8")
        assert old in text
        edited.unlink()
        edited.write_text(text.replace(old, new), encoding="utf-8")

    def probe(self, probe, **fields):
        [outcome] = self.probe_each(probe, [fields])
        return outcome

    def probe_each(self, probe, requests):
        """One process answers all of the requests, as it does for targets that are alike."""
        text = json.dumps([{"probe": probe, **fields} for fields in requests], default=str)
        (self.folder / REQUESTS_FILE).write_text(text, encoding="utf-8")
        subprocess.run([self.python, "-I", launch.__file__, self.folder], check=True)
        answers = json.loads((self.folder / OUTCOMES_FILE).read_text(encoding="utf-8"))
        return [Outcome(each["status"], each["detail"], each["facts"]) for each in answers]


def summary(outcome):
    return outcome.detail.splitlines()[0]
