"""Next steps that depend on who writes a target's lock: lockmatrix, uv or another tool."""

import posixpath
import shlex

from packaging.version import Version

from lockmatrix.model.project import LockedCrate, Target
from lockmatrix.model.requirements import Demand

FIX = "`lockmatrix fix` looks for the nearest versions that pass"


def fix_environment(python: str) -> str:
    """The same for an installed environment."""
    return f"`lockmatrix fix --python {shlex.quote(python)}` looks for the command that cures it"


def relock(target: Target) -> str:
    """How to bring the target's lock up to date."""
    if target.is_read_only:
        return f"regenerate {target.output} with the tool that writes it"
    return "run `lockmatrix lock`"


def relock_pin(target: Target, package: str) -> str:
    """How to have one package of the target's lock, a name or `NAME==VERSION`, locked anew."""
    if target.is_read_only:
        return f"lock `{package}` anew with the tool that writes {target.output}"
    return f"run `lockmatrix lock -P {package}`"


def after_init(hint: str) -> str:
    """A hint as it reads for a project with no configuration, where `init` comes before `lock`."""
    return hint.replace("run `lockmatrix lock", "run `lockmatrix init`, and then `lockmatrix lock")


def line_for(target: Target, demand: Demand) -> str:
    """The line that bounds a package in one view of a uv.lock, and not in the others."""
    if target.extras:
        place = f"the extra `{target.extras[0]}`"
    elif target.groups:
        place = f"the group `{target.groups[0]}`"
    else:
        platform = target.platform
        marker = f"{platform.marker} and python_version == '{platform.markers['python_version']}'"
        line = f'constraint-dependencies = ["{demand}; {marker}"]'
        return f"add `{line}` under `[tool.uv]` in {target.pyproject}"
    return f'add `"{demand}"` to {place} in {target.inputs[0]}, which must be in `conflicts`'


def move_crate(crate: LockedCrate, locked: Version) -> str:
    """How to bring a crate and its package to one release, from either side."""
    manifest = posixpath.join(posixpath.dirname(crate.location.file), "Cargo.toml")
    command = f"cargo update --manifest-path {shlex.quote(manifest)} -p {crate.name} --precise"
    if crate.names_release:
        wanted, version = f"the VERSION that ends in `+{crate.tracks}.{locked}`", "VERSION"
    else:
        wanted = version = f"{locked.major}.{locked.minor}.{locked.micro}"
    return (
        f"move `{crate.name}` to {wanted}: allow that in {manifest}, and run "
        f"`{command} {version}`; or move `{crate.tracks}` to {crate.release}: allow that in the "
        f"inputs, and run `lockmatrix lock -P {crate.tracks}=={crate.release}`"
    )
