"""Branches of the project, and repositories that it depends on."""

import subprocess

from support.building import write_package


def merge(project, ours, theirs, style="merge"):
    """Make each change on its own branch, and say whether git merges them by itself."""
    project.git("checkout", "--quiet", "-b", "theirs")
    theirs()
    project.commit()
    project.git("checkout", "--quiet", "ours")
    ours()
    project.commit()
    try:
        project.git("-c", f"merge.conflictStyle={style}", "merge", "theirs")
    except subprocess.CalledProcessError:
        return False
    return True


def commit_in(project, folder, code=""):
    """Commit to the branch `main` of a package that is named as its folder. Gives the URL."""
    write_package(project, folder, folder.name, code)
    for command in ("init -q -b main", "add .", "commit -qm Save"):
        project.git("-C", str(folder), *command.split())
    return folder.as_uri()
