"""Ask `uv lock --check` whether a uv.lock is current, with no network, no build and no write."""

import os
import re
import venv
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from packaging.specifiers import SpecifierSet

from lockmatrix.formats.uv_lock import UvLock, parse_uv_lock
from lockmatrix.model.locks import Freshness
from lockmatrix.model.origins import Location
from lockmatrix.resolvers.project_uv import NOT_PASSED_ON, NoSuchUvError, run_project_uv
from lockmatrix.system.files import Files, line_of, to_text
from lockmatrix.system.redaction import redact_foreign
from lockmatrix.system.staging import staging

_CHECK = ("lock", "--check", "--offline", "--no-cache", "--no-build-isolation", "--verbose")
#: uv wants a Python that the project allows, and runs it to build. This one claims such a version,
#: and gives a folder as its program, so no package's code can be started.
_STAND_IN = (
    "import platform, sys; sys.executable = sys._base_executable = sys.prefix; "
    "platform.python_version = lambda: {0!r}; "
    "platform.python_version_tuple = lambda: {0!r}.split('.')"
)
#: Offline, uv cannot go on to resolve. Its log has the reason why it tried.
_REASONS = (
    r"(?:Resolving despite|Ignoring) existing lockfile(?::| due to) (?!`--)(.*)",
    r"Static `[\w-]+` for (`[\w.-]+).* is out-of-date",
    r"error: The requested interpreter .* with (the project's Python requirement: `.*`)",
)
_BEST_FIRST = ("current", "unknown", "stale")


def ask_uv(root: Path, file: str, text: str) -> Freshness:
    """uv's word on a lock that is on disk.

    It may have been made under this machine's settings, or under the project's alone.
    """
    whole = parse_uv_lock(text, file)
    env = {name: value for name, value in os.environ.items() if name not in NOT_PASSED_ON}
    with staging({}) as private:
        python = _stand_in(private / "python", whole.requires_python)
        try:
            answers = [_answer(root, whole, python, env)]
            if answers[0].status != "current":
                answers.insert(0, _answer(root, whole, python, _as_anywhere(env, root, private)))
        except NoSuchUvError as error:
            return Freshness("unknown", f"{error}; {error.hint}")
    return min(answers, key=lambda answer: _BEST_FIRST.index(answer.status))


def _stand_in(folder: Path, allowed: SpecifierSet) -> Path:
    versions = [f"3.{minor}.{patch}" for minor in range(8, 30) for patch in range(40)]
    venv.create(folder, symlinks=os.name != "nt")
    for packages in folder.glob("[Ll]ib/**/site-packages"):
        claim = _STAND_IN.format(next(allowed.filter(versions), versions[0]))
        (packages / "claim.pth").write_text(claim, encoding="utf-8")
    return folder


def _as_anywhere(env: Mapping[str, str], root: Path, empty: Path) -> dict[str, str]:
    """The variables with none of this machine's settings. Its indexes are offered, and no more."""
    from lockmatrix.index.settings import Settings  # a current lock need not load it

    own = [each for each in Settings(root).indexes if not each.layer.is_committed]
    env = {name: value for name, value in env.items() if not name.startswith("UV_")}
    env |= dict.fromkeys(("XDG_CONFIG_HOME", "APPDATA"), str(empty))
    env["UV_INDEX"] = " ".join(each.entry["url"] for each in own if not each.is_flat)
    env["UV_FIND_LINKS"] = ",".join(
        e.entry["url"] for e in own if e.is_flat and e.layer.tool == "uv"
    )
    return {name: value for name, value in env.items() if value} | {"UV_NO_SYSTEM_CONFIG": "1"}


def _answer(root: Path, whole: UvLock, python: Path, env: Mapping[str, str]) -> Freshness:
    files, top = Files(root), whole.pyproject_of(None)
    if not files.exists(top):
        return Freshness("unknown", f"{top} is not checked out")
    # uv would otherwise start the project's own Python, and with it each `.pth` file there.
    env = {**env, "UV_PROJECT_ENVIRONMENT": str(python), "RUST_LOG": "uv=debug", "UV_NO_WRAP": "1"}
    done = run_project_uv([*_CHECK, "--python", python], (root / top).parent, env)
    if done.returncode == 0:
        return Freshness("current")
    log = redact_foreign(done.stderr)
    error = " ".join(log.rpartition("\nerror: ")[2].removeprefix("error: ").split())
    local = [whole.pyproject_of(each) for each in whole.packages if each.folder]
    absent = [file for file in local if _is_not_checked_out(root / file)]
    reason = next(filter(None, (re.search(pattern, log) for pattern in _REASONS)), None)
    if absent and not (reason and "member" not in reason[1].lower()):
        return Freshness("unknown", f"{absent[0]} is not checked out")
    if reason and not _is_always_resolved(files, whole, reason):
        return _located(Freshness("stale", _in_words(reason)), files, whole)
    if built := re.search(r"Preparing metadata for: ([\w.-]+)", log):
        return Freshness("unknown", f"only a build can tell what `{built[1]}` requires")
    if re.search(r"[Nn]etwork (connectivity is|was) disabled", error):
        return Freshness("unknown", "uv needs the network to tell")
    return Freshness("stale", f"uv refuses it: {error or done.ending}", Location(top))


def _is_not_checked_out(file: Path) -> bool:
    """git leaves an empty folder for a submodule. A package that was deleted leaves none."""
    return not any(next(filter(Path.is_dir, file.parents)).iterdir())


def _is_always_resolved(files: Files, whole: UvLock, reason: re.Match[str]) -> bool:
    """Whether uv doubts a package that it doubts in a current lock too, until it has resolved."""
    names = [each["name"] for each in whole.manifest.get("dependency-metadata", ())]
    for member in whole.members:
        # Poetry adds to a line, and hatchling drops the marker from a line for its own extra.
        text = to_text(files.data(whole.pyproject_of(member)) or b"").replace("_", "-").lower()
        rewritten = rf"tool\.poetry\.dependencies|{member.pin.name} ?\[[\w, -]*\] *;"
        is_rewritten = reason[0].startswith("Static") and re.search(rewritten, text)
        if is_rewritten or ".." in "".join(member.table["source"].values()):
            names.append(member.pin.name)
    doubted = re.search(r"(?:^|[Rr]equirements for:? |[Ee]xtras for:? )`([\w.-]+)", reason[1])
    return doubted is not None and doubted[1] in names


def _in_words(reason: re.Match[str]) -> str:
    """uv's reason, without the dumps of its own data that some have."""
    if reason[0].startswith("Static"):
        return f"the requirements of {reason[1]}` have changed"
    if reason[0].startswith("error"):
        return f"it is not for {reason[1]}"
    words = re.sub(r": `\S*[(\[].*", "", reason[1]).rstrip(":.")
    return words[:1].lower() + words[1:]


def _located(stale: Freshness, files: Files, whole: UvLock) -> Freshness:
    """The answer at the pyproject.toml that it names, and at the line of its last package."""
    names = re.findall(r"`([\w.-]+)", stale.reason)
    local = {each.pin.name: each for each in whole.packages if each.folder}
    file = whole.pyproject_of(local.get(names[0]) if names else None)
    change = re.findall(r"(?:from|to|added:?|changed:) `?([A-Za-z][\w.-]*)", stale.reason)
    line = line_of(to_text(files.data(file) or b""), f'"{change[-1]}') if change else None
    return replace(stale, location=Location(file, line), package=change[-1] if line else None)
