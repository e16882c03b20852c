"""Make a project's CI files from the templates: the check, the matrix and the scheduled refresh.

Every CI system runs the jobs of one script, `job.sh`. Its own files only schedule them and carry
their artifacts. What they say depends on the project's files, and not on this machine's settings.
"""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from lockmatrix.ci.edits import updated
from lockmatrix.ci.logins import login_secrets, sources_of
from lockmatrix.ci.own_source import own_source
from lockmatrix.formats.state import read_states
from lockmatrix.model.project import Project
from lockmatrix.model.sources import LocalPath
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.system.files import Files, read_bytes, relative_to
from lockmatrix.system.git import top_of

TEMPLATES = Path(__file__).with_name("templates")
#: The Pythons for which all of requirements.pins has wheels, on each of GitHub's platforms.
PYTHONS = ("3.12", "3.13", "3.14")


@dataclass(frozen=True)
class System:
    """A CI system. In a path and in `next_step`, `{name}` is the project's name in CI."""

    folder: str
    #: Each of its own templates, and the file that it becomes.
    files: Mapping[str, str]
    #: The `--format` for a job's log.
    style: str
    next_step: str


SYSTEMS = {
    "github": System(
        ".github/{name}",
        {
            "checks.yml": ".github/workflows/{name}.yml",
            "refresh.yml": ".github/workflows/{name}-refresh.yml",
            "round.yml": ".github/workflows/{name}-round.yml",
        },
        "github",
        "in the repository's settings, allow GitHub Actions to create pull requests",
    ),
    "buildkite": System(
        ".buildkite/{name}",
        {
            "checks.yml": ".buildkite/{name}.yml",
            "refresh.yml": ".buildkite/{name}-refresh.yml",
            "step.sh": ".buildkite/{name}/step.sh",
        },
        "text",
        "upload .buildkite/{name}.yml in your pipeline, and .buildkite/{name}-refresh.yml in one "
        "with a weekly schedule. With `gh` and a secret GH_TOKEN, that opens a pull request. "
        "Shorten its scheduled job expiration, which is how long an absent queue is waited for",
    ),
}
#: The secrets that every project may set, by the variables that bring them to job.sh. Under its
#: own name, one that is not set would blank a runner's own setting.
_MIRRORS = {"DEFAULT_INDEX": "UV_DEFAULT_INDEX", "TORCH_MIRROR": "LOCKMATRIX_TORCH_MIRROR"}


@dataclass(frozen=True)
class Setup:
    """What has to change on disk, by paths from the project's root."""

    texts: dict[str, str]
    #: None for the wheel of another version, which is to go.
    wheels: dict[str, bytes | None]
    secrets: list[str]
    notes: list[str]


def plan_setup(session: Session, project: Project, files: Files, system_name: str) -> Setup:
    """The changes that bring the CI files up to date. Raises InputError if edits are in the way."""
    system, top = SYSTEMS[system_name], top_of(project.root)
    states = read_states(project, files)
    secrets = login_secrets(project.root, states)
    values = _values(system, top, project, states) | _secret_values(list(secrets))
    folder, name = values["FOLDER"], values["NAME"]
    source = own_source(session, top)

    paths = {f"{system_name}/{each}": path.format(name=name) for each, path in system.files.items()}
    for each in ("job.sh", "install.sh", "requirements.pins", ".gitattributes"):
        paths[f"common/{each.lstrip('.')}"] = f"{folder}/{each}"
    generated = {path: _filled(template, values) for template, path in paths.items()}
    pins = f"{folder}/lockmatrix.pins"
    generated[pins] = f"{source.requirement}\n"

    at_top = Files(top)
    texts = updated(at_top, generated, f"{folder}/written.json")
    wheels: dict[str, bytes | None] = {}
    notes = [f"{pins} has your own choice of lockmatrix, which stays"]
    if at_top.with_planned(texts).text(pins) == generated[pins]:
        wheels = dict.fromkeys(path.name for path in (top / folder).glob("lockmatrix-*.whl"))
        wheels |= source.wheels
        notes = [f"CI installs lockmatrix from {source.description}"]
    notes += _secret_notes(session, secrets)
    if project.pass_env:
        notes.append("CI gives packages none of `pass-env`: add what is safe for new code to see")
    return Setup(
        {relative_to(project.root, top / path): text for path, text in texts.items()},
        {
            relative_to(project.root, top / folder / file): data
            for file, data in wheels.items()
            if data != read_bytes(top / folder, file)
        },
        list(map(_secret_for, secrets)),
        [*notes, system.next_step.format(name=name)],
    )


def write_wheels(root: Path, wheels: Mapping[str, bytes | None]) -> None:
    """Write and remove the wheels of a setup."""
    for file, data in wheels.items():
        if data is None:
            (root / file).unlink()
        else:
            (root / file).write_bytes(data)


def _values(
    system: System, top: Path, project: Project, states: Sequence[TargetState]
) -> dict[str, str]:
    """What the templates ask about the project. One in a subfolder has names of its own."""
    place = relative_to(top, project.root)
    suffix = ""
    if place != ".":
        plain = place.replace("/", "--")
        suffix = "-" + re.sub(r"[^A-Za-z0-9_-]", lambda odd: f"{ord(odd[0]):x}", plain)
    # pip-tools locks only for the Python that it runs on.
    own = [each.platform.python for each in project.targets if each.resolver == "pip-tools"]
    builds_folders = any(isinstance(s, LocalPath) for state in states for s in sources_of(state))
    needs_submodules = builds_folders and (top / ".gitmodules").exists()
    return {
        "NAME": f"lockmatrix{suffix}",
        "FOLDER": system.folder.format(name=f"lockmatrix{suffix}"),
        "PROJECT": shlex.quote(place),
        "BRANCH": f"lockmatrix/refresh{suffix}",
        "TITLE": shlex.quote(f"Refresh the locks of {place}" if suffix else "Refresh the locks"),
        "FORMAT": system.style,
        "PYTHON": own[0] if own else PYTHONS[0],
        "PYTHONS": own[0] if own else f">={PYTHONS[0]},<={PYTHONS[-1]}.99",
        "OLDEST_PYTHON": own[0] if own else "3.11",
        "SUBMODULES": "submodules: recursive" if needs_submodules else "",
    }


def _secret_for(variable: str) -> str:
    """The name of the secret that holds a variable. GitHub keeps its own prefix to itself."""
    return f"LOCKMATRIX_{variable}" if variable.startswith("GITHUB_") else variable


def _secret_values(logins: list[str]) -> dict[str, str]:
    """The lines that hand the secrets on."""
    variables = _MIRRORS | {name: _secret_for(name) for name in logins}
    given = []
    for variable, name in variables.items():
        own_token = " || github.token" if variable == "GITHUB_TOKEN" else ""
        given.append(f"{variable}: ${{{{ secrets.{name} || vars.{name}{own_token} }}}}")
    names = variables.values()
    return {
        "SECRETS": " ".join([*_MIRRORS.values(), *logins]),
        "SECRETS_AS_VARIABLES": "\n".join(given),
        "SECRETS_PASSED": "\n".join(f"{name}: ${{{{ secrets.{name} }}}}" for name in names),
        "SECRETS_DECLARED": "\n".join(f"{name}: {{ required: false }}" for name in names),
    }


def _secret_notes(session: Session, secrets: Mapping[str, str]) -> list[str]:
    notes = []
    for name, purpose in secrets.items():
        # GitHub drops a job's output that has a secret in it, as `aws-gpu` has the user `aws`.
        kind = "variable" if name.endswith("_USERNAME") else "secret"
        notes.append(f"give CI the {kind} {_secret_for(name)}, {purpose}")
    default = session.settings.declared_default
    if default and not default.layer.is_committed:
        notes.append(
            "if CI needs this machine's default index, give it the secret UV_DEFAULT_INDEX: "
            "its URL with any login"
        )
    return notes


def _filled(template: str, values: Mapping[str, str]) -> str:
    """A template with each `@KEY@` replaced. A line with no more than that gives any number."""
    lines = []
    for line in (TEMPLATES / template).read_text(encoding="utf-8").splitlines():
        if alone := re.fullmatch(r"( *)@([A-Z_]+)@", line):
            lines += [alone[1] + each for each in values[alone[2]].splitlines()]
        else:
            lines.append(re.sub(r"@([A-Z_]+)@", lambda key: values[key[1]], line))
    return "\n".join(lines) + "\n"
