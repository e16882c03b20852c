"""Projects that lock with uv.lock, made by the real uv."""

import json
import tomllib

from support.compiling import uv
from support.workspace import PYTHON


def pyproject(dependencies=(), settings="", *, name="app", conflict=True, **extras):
    """The text of a pyproject.toml. Its extras conflict, unless told otherwise."""
    lines = ["[project]", f'name = "{name}"', 'version = "1"', f'requires-python = ">={PYTHON}"']
    lines += [f"dependencies = {json.dumps(list(dependencies))}", "[project.optional-dependencies]"]
    lines += [f"{extra} = {json.dumps(listed)}" for extra, listed in extras.items()]
    lines.append("[tool.uv]")
    if conflict and len(extras) > 1:
        lines.append("conflicts = [[{}]]".format(", ".join(f'{{extra = "{e}"}}' for e in extras)))
    return "\n".join([*lines, settings, ""])


def uv_project(project, *arguments, **keywords):
    """Write such a file, and have uv lock it."""
    project.write("pyproject.toml", pyproject(*arguments, **keywords))
    uv(project, "lock")


def configure_views(project, config="", extras=("cpu", "cuda")):
    tables = [f'[targets.{extra}]\nextras = ["{extra}"]' for extra in extras]
    lines = [f'python = "{PYTHON}"', 'output = "uv.lock"', config, *tables, ""]
    project.write("lockmatrix.toml", "\n".join(lines))


def locked(project, name, file="uv.lock"):
    """Every version of a package in the lock."""
    packages = tomllib.loads(project.read(file))["package"]
    return [package["version"] for package in packages if package["name"] == name]


def assert_uv_is_content(project, folder="."):
    uv(project, "lock --check --offline", folder)


def torch_sources(vendor, **labels):
    """Settings that take each extra's torch from a vendor's index."""
    entries = ", ".join(f'{{ index = "vendor", extra = "{extra}" }}' for extra in labels)
    index = f'index = [{{ name = "vendor", url = "{vendor.url}", explicit = true }}]'
    return f"{index}\nsources.torch = [{entries}]"


def publish_samples(index):
    """A few releases, one of them with an extra and a marker."""
    index.add_versions("ffi", "1", "2")
    index.add_versions("xgrammar", "0.2.1", "0.2.3")
    index.add("web 1", "ffi", 'socks; extra == "proxy"', 'colorama; os_name == "nt"')
    for name in ("socks", "colorama", "lint"):
        index.add(f"{name} 1")


def line_at(project, finding):
    return project.read(finding["file"]).splitlines()[finding["line"] - 1]


def read(run):
    return {each["target"]: each["pins"] for each in run.json["read"]}
