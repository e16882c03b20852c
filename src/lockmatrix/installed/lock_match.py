"""An environment that someone else built: which target it is for, and whether it holds the lock."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lockmatrix.errors import InputError
from lockmatrix.formats.inputs import read_inputs
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Project, Target
from lockmatrix.model.sources import Repository, is_archive
from lockmatrix.model.vendors import TORCH_FAMILY, is_build_of
from lockmatrix.system.addresses import as_url
from lockmatrix.system.files import Files
from lockmatrix.verify.identity import Identity, has_other_toolkit
from lockmatrix.verify.interpreter import Interpreter
from lockmatrix.verify.local_sources import ignored_digests
from lockmatrix.verify.records import read_record, scan_installed


def target_for(interpreter: Interpreter, project: Project) -> Target:
    """The target that the environment best fits, else one made up to fit it."""
    accelerator = interpreter.accelerator
    locked = (t for t in project.targets if t.output and t.platform.runs_here())
    fitting = [t for t in locked if t.accelerator == accelerator]
    torch = str(interpreter.versions.get("torch"))
    if fitting:
        return min(
            fitting,
            key=lambda t: (
                not interpreter.is_python_of(t.platform),
                has_other_toolkit(t, torch),
            ),
        )
    here = Platform.here(interpreter.python_name)
    made_up = Target(accelerator, accelerator, here, (), None)
    for file in ("pyproject.toml", "requirements.txt"):  # what the project itself asks for
        with suppress(InputError):
            target = replace(made_up, inputs=(file,))
            if read_inputs(Files(project.root), target).requirements:
                return target
    return made_up


def differences(
    interpreter: Interpreter, project: Project, target: Target, lock: Lock, identity: Identity
) -> list[str]:
    """The names of all that the environment has otherwise than the lock, or cannot vouch for.

    A pin to a URL or a commit must have been installed from there. A folder must be an editable
    install, or have been installed by `sync` as it is now.
    """
    found = [] if interpreter.is_python_of(target.platform) else ["Python"]
    record = read_record(interpreter.prefix)
    files = scan_installed(interpreter.prefix).files if record else {}
    ignored = ignored_digests(lock.pins, project.root) if record else {}
    for name, pin in lock.by_name.items():
        version = interpreter.versions.get(name)
        if version and pin.version and pin in lock.provided:
            is_same = is_build_of(version, pin.version)
            is_same = is_same and not has_other_toolkit(target, str(version))
        elif version is None or not pin.as_demand().allows(version):
            is_same = False
        elif record and name in record.pins and name not in TORCH_FAMILY:
            is_untouched = record.files.get(name) == files.get(name)
            is_same_build = record.ignored.get(name) == ignored.get(name)
            is_same = is_untouched and is_same_build and record.pins[name] == identity.of_pin(pin)
        else:
            is_same = _is_from_source(pin, interpreter.by_name[name].direct_url, project.root)
        if not is_same:
            found.append(name)
    return found


def _is_from_source(pin: Pin, direct_url: Mapping[str, Any], root: Path) -> bool:
    """Whether an installer's note says that it took the pin's commit, archive or very folder."""
    if pin.source is None:
        return True
    if isinstance(pin.source, Repository):
        return bool(direct_url.get("vcs_info", {}).get("commit_id") == pin.source.revision)
    if is_archive(pin.source):
        sha256 = direct_url.get("archive_info", {}).get("hashes", {}).get("sha256")
        is_other_file = sha256 and pin.sha256_hashes and f"sha256:{sha256}" not in pin.hashes
        return "archive_info" in direct_url and not is_other_file
    # Nothing tells which state of a folder a copy was built from.
    is_editable = direct_url.get("dir_info", {}).get("editable", False)
    return bool(is_editable) and direct_url.get("url") == as_url(pin.source, root)
