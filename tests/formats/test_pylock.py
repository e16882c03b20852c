"""Another tool's pylock file is read as an installer would read it."""

import pytest
from support.building import write_package
from support.torches import installed
from support.workspace import PYTHON


def pylock(project, packages, top=""):
    project.configure('output = "pylock.toml"\nresolver = "none"\ninputs = []\n[targets.cpu]')
    project.write("pylock.toml", f'lock-version = "1.0"\ncreated-by = "x"\n{top}\n{packages}')


def wheel_entry(server, file):
    wheel = f'url = "http://{server.host}/files/{file.filename}", hashes.sha256 = "{file.sha256}"'
    return f'[[packages]]\nname = "{file.project}"\nversion = "1"\nwheels = [{{ {wheel} }}]\n'


@pytest.mark.parametrize(
    ("top", "status"),
    [
        ('requires-python = ">=3.99"', 1),
        ("environments = [\"os_name == 'nt'\"]", 1),
        (f'requires-python = ">={PYTHON}.1"', 0),
    ],
)
def test_a_pylock_file_must_be_for_the_target(project, index, top, status):
    pylock(project, wheel_entry(index, index.add("six 1")), top)
    for verb in ("check", "sync"):
        project.run(verb, expect=status)


@pytest.mark.parametrize("has_namesake", [False, True])
def test_its_wheels_may_be_on_no_index(project, index, new_index, has_namesake):
    server = new_index()
    pylock(project, wheel_entry(server, server.add("corp 1", "six")))
    project.write(
        "pylock.toml", project.read("pylock.toml") + wheel_entry(index, index.add("six 1"))
    )
    if has_namesake:
        index.add("corp 1", files={"corp.py": "1 / 0"})

    assert project.check("--online").codes == []
    project.run("verify", expect=0)

    assert installed(project.root / ".lockmatrix/envs/cpu") == {"corp": "1", "six": "1"}
    server.remove("corp 1")
    assert ("wrong-hash" if has_namesake else "vanished") in project.check("--online").codes


@pytest.mark.parametrize("kind", ["vcs", "directory"])
def test_it_may_name_a_subfolder_of_a_repository_or_folder(project, kind):
    write_package(project, "mono/libs/pkg", "pkg")
    project.root /= "mono"
    project.commit()
    commit = project.git("rev-parse", "HEAD").strip()
    project.root = project.root.parent
    more = f', type = "git", commit-id = "{commit}"' * (kind == "vcs")
    source = f'{kind} = {{ path = "mono", subdirectory = "libs/pkg"{more} }}'
    pylock(project, f'[[packages]]\nname = "pkg"\n{source}')

    project.run("sync", "--env", "env", expect=0)

    assert installed(project.root / "env") == {"pkg": "1"}
