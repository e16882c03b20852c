"""The packages behind the samples of a release, and the names that programs can rely on."""

import argparse
import inspect
import subprocess

from support.torches import publish
from support.workspace import Workspace

import lockmatrix.cli
import lockmatrix.nox
from lockmatrix.cli.parser import build_parser
from lockmatrix.formats.config_keys import CONFIG
from lockmatrix.stack import decoding

#: Their keys are data, such as packages' names.
FREE_FORM = ("facts", "versions")


def publish_samples(project, index, vendor, monkeypatch):
    """Serve all that the sample project asks for, the same on every run."""
    publish(index, vendor)
    vendor.remove("torch 2.13.0+rocm7.2")
    index.add("ffi 1.0.0")
    index.add("unwanted 1")
    index.add("app 1", "ffi", "sympy", 'unwanted; extra == "extra"')
    repository = Workspace(project.root.with_name("git") / "forked", None)
    repository.write("pyproject.toml", '[project]\nname = "forked"\nversion = "1"\n')
    variables = {
        "SAMPLE_HOST": index.host,
        "SAMPLE_TOKEN": "sample-token",
        "GIT_AUTHOR_DATE": "2020-01-01T00:00:00Z",
        "GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{repository.root.parent.as_uri()}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://git.example.org/",
        "UV_NO_GITHUB_FAST_PATH": "1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    repository.commit()
    repository.git("branch", "--move", "main")


def command_line():
    """Each verb, and each of its options with its choices."""
    parser = build_parser()
    verbs = next(a.choices for a in parser._actions if isinstance(a, argparse._SubParsersAction))
    names = set(verbs)
    for verb, each in {"lockmatrix": parser, **verbs}.items():
        for action in each._actions:
            for option in action.option_strings:
                names.add(f"{verb} {option}")
                names.update(f"{verb} {option} {choice}" for choice in action.choices or ())
    return names


def configuration_keys(schema=CONFIG.schema, path=""):
    """Each key by its dotted path, and each of the values that it may take from a list."""
    names = {f"{path} = {value}" for value in schema.get("enum", ())}
    for key, inner in schema.get("properties", {}).items():
        dotted = f"{path}.{key}".lstrip(".")
        names |= {dotted, *configuration_keys(inner, dotted)}
    for inner in [
        schema.get("items"),
        schema.get("additionalProperties"),
        *schema.get("anyOf", ()),
    ]:
        if isinstance(inner, dict):
            names |= configuration_keys(inner, path)
    return names


def python_names():
    """Each public name and method, and each parameter with its position."""
    public = {"cli.main": lockmatrix.cli.main}
    for module in (lockmatrix.nox, decoding):
        for name in module.__all__:
            public[f"{module.__name__.removeprefix('lockmatrix.')}.{name}"] = getattr(module, name)
    for name, value in list(public.items()):
        if inspect.isclass(value):
            members = (member for member in vars(value) if not member.startswith("_"))
            public |= {f"{name}.{member}": getattr(value, member) for member in members}
    names = set(public)
    for name, value in public.items():
        if callable(value) and not (inspect.isclass(value) and issubclass(value, Exception)):
            for position, parameter in enumerate(inspect.signature(value).parameters.values()):
                place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
                need = "required" if parameter.default is parameter.empty else "optional"
                names.add(f"{name}({parameter.name}) {place} {need}")
    return names


def json_keys(project, index):
    """Run every verb on an empty project, and list the keys that each prints."""
    names = set()

    def run(verb, *arguments):
        names.update(keys_in(project.run(verb, *arguments, "--format", "json").json, verb))

    for name in ("good", "bad", "fixed"):
        index.add(f"{name} 1")
    project.write("requirements.txt", "good")
    run("init", "--dry-run")
    run("lock")
    code = "import bad; assert bad.__version__ == '1'"
    project.configure(
        f'cooldown = "7 days"\n[commands]\nsmoke = ["python", "-c", "{code}"]\nlost = ["false"]',
        cpu="good\nbad\nfixed==1",
    )
    run("check")
    run("lock")
    project.commit()
    for name in ("good", "bad", "fixed"):
        index.add(f"{name} 2")
    index.add("good 3", uploaded="2999-01-01T00:00:00Z")
    run("why", "fixed")
    run("sync")
    run("verify", "--probe", "smoke", "--output", "result.json")
    run("report", "result.json")
    run("matrix")
    run("bundle", "--save", "bundle.json")
    run("refresh", "--probe", "smoke", "--probe", "lost")
    project.lock("-P", "bad")
    run("diff")
    run("bisect", "--probe", "smoke", "--probe", "lost")
    remote = project.root.with_name("remote.git")
    subprocess.run(["git", "init", "--quiet", "--bare", remote], check=True)
    run("propose", "--remote", remote)
    return names


def keys_in(value, path):
    if isinstance(value, list):
        for item in value:
            yield from keys_in(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if key not in FREE_FORM:
                yield from keys_in(item, f"{path}.{key}")
