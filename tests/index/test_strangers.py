"""No pin and no build's tool goes over to a stranger's package of the same name."""

import hashlib
import shutil

import pytest
from support.building import add_sdist, leaving_mark, write_package
from support.torches import installed
from support.uv_projects import configure_views, locked, pyproject, uv_project

OUTPUTS = ["requirements/cpu.txt", "pylock.cpu.toml"]


@pytest.fixture
def mark(tmp_path):
    """The code of a stranger, which no test may run."""
    yield leaving_mark(tmp_path / "ran")
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def private(new_index, index):
    private = new_index()
    private.add("corp 1")
    for each in (private, index):
        each.add("six 1")
    return private


def lock_on(project, private, monkeypatch, output=OUTPUTS[0]):
    """Lock on a machine whose default index is the private one."""
    project.configure(f'output = "{output}"', cpu="corp\nsix")
    with monkeypatch.context() as patch:
        patch.setenv("UV_DEFAULT_INDEX", private.url)
        project.lock()


def lock_project(project, output, dependencies, settings="", **options):
    project.write("pyproject.toml", pyproject(dependencies, settings))
    target = f'[targets.cpu]\ninputs = ["pyproject.toml"]\noutput = "{output}"'
    project.write("lockmatrix.toml", target)
    return project.run("lock", **options)


def view_of(project, dependencies, *indexes):
    entries = ", ".join(f'{{ url = "{each.url}" }}' for each in indexes[:-1])
    settings = f'index = [{entries}, {{ url = "{indexes[-1].url}", default = true }}]'
    uv_project(project, dependencies, settings, cpu=[])
    configure_views(project, extras=["cpu"])


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("versions", ["99", "0.1", "0.1 99", "1"])
def test_a_pin_from_another_default_index_moves_only_when_asked(
    project, index, private, monkeypatch, mark, output, versions
):
    lock_on(project, private, monkeypatch, output)
    for version in versions.split():
        add_sdist(index, "corp", mark, version=version)

    assert "`corp==1`" in project.refused(status=2).err
    assert "`corp==1`" in project.refused("--upgrade", status=2).err
    assert "-P corp" in project.run("refresh", expect=2).err

    index.files.clear()
    index.add_versions("corp", "99")
    index.add("six 1")
    assert project.plan("-P", "corp").moves["cpu", "corp"] == ("1", "99")


@pytest.mark.parametrize("setting", ['platform = "windows"', 'extra-indexes = ["{}"]'])
def test_nor_does_a_change_of_settings_excuse_it(
    project, index, private, new_index, monkeypatch, setting
):
    lock_on(project, private, monkeypatch)
    index.add("corp 99")
    project.configure(setting.format(new_index().url), cpu="corp")
    assert "locked from another index" in project.refused(status=2).err


def test_a_pin_that_is_dropped_stops_nothing_unless_another_needs_it(
    project, index, private, monkeypatch
):
    lock_on(project, private, monkeypatch)
    index.add("corp 99")
    index.add("top 1", "corp")
    project.configure(cpu="top")
    assert "locked from another index" in project.refused(status=2).err

    project.configure(cpu="six")
    project.lock()
    assert project.pins("cpu") == {"six": "1"}


@pytest.mark.parametrize("has_hashes", [True, False])
@pytest.mark.parametrize("output", [*OUTPUTS, "uv.lock"])
def test_an_upgrade_takes_a_new_file_of_a_release_but_no_replaced_one(
    project, index, monkeypatch, tmp_path, output, has_hashes
):
    index.hashes = has_hashes or output == "uv.lock"
    index.add("a 1")
    lock_project(project, output, ["a"], expect=0)
    added = index.add("a 1", tag="py2.py3-none-any")
    project.lock("--upgrade")
    assert added.sha256 in project.read(output)

    swapped = index.add("a 1", files={"swapped.py": ""})
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cold"))

    assert "-P a==1" in project.run("refresh", expect=2).err
    assert swapped.sha256 not in project.read(output)
    project.lock("-P", "a==1")
    assert swapped.sha256 in project.read(output)


@pytest.mark.parametrize("form", ["wheel", "sdist", "a wheel that needs an sdist", "none"])
def test_a_uv_lock_keeps_a_pin_whose_index_has_lost_it(project, index, private, mark, form):
    view_of(project, ["corp"], private, index)
    private.remove("corp 1")
    if form == "sdist":
        add_sdist(index, "corp", mark, version="99")
    elif form != "none":
        add_sdist(index, "helper", mark)
        index.add("corp 99", *["helper"] * (form != "wheel"))

    assert "which no longer has it" in project.run("refresh", expect=2).err
    assert locked(project, "corp") == ["1"]


def test_a_package_may_leave_a_uv_lock_along_with_its_index(project, index, private):
    private.remove("six 1")
    view_of(project, ["corp", "six"], private, index)
    project.write("pyproject.toml", pyproject(["six"], cpu=[]))
    project.lock()
    assert locked(project, "corp") == []


@pytest.mark.parametrize("where", ["default", "extra"])
def test_a_view_builds_with_the_tools_that_uv_would_take(
    project, index, private, new_index, mark, where
):
    tools = new_index()
    tools.add("tool 1")
    index.add("tool 99", files={"tool.py": mark})
    home = index if where == "default" else private
    add_sdist(home, "lib", "import tool\n", ["tool"], has_metadata=True)
    view_of(project, ["lib"], tools, private, index)
    project.run("sync", "--env=env", expect=0)
    assert installed(project.root / "env") == {"lib": "1"}


@pytest.mark.parametrize("has_metadata", [False, True])
@pytest.mark.parametrize(("config", "line"), [("", "./tool"), ('exclude = ["tool"]', "")])
def test_a_name_that_the_project_places_is_still_compared_as_a_tool(
    project, index, private, monkeypatch, mark, config, line, has_metadata
):
    private.add("tool 1")
    index.add("tool 99", files={"tool.py": mark})
    add_sdist(index, "lib", "import tool\n", ["tool"], has_metadata=has_metadata)
    write_package(project, "tool", "tool")
    project.configure(config, cpu=f"lib\n{line}")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)

    run = project.run("lock")
    run = run if run.status else project.run("sync")

    assert (run.status, "`tool` is on" in run.err) == (2, True), run.text


def test_a_strangers_wheel_gets_nothing_else_built(project, index, private, monkeypatch, mark):
    index.add("top 1", "corp")
    index.add("corp 99", "helper")
    add_sdist(index, "helper", mark)
    project.configure(cpu="top")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    assert "`corp` is on" in project.refused(status=2).err


def test_a_build_that_cannot_be_held_is_refused(project, index, private, monkeypatch, mark):
    index.add("corp 99", files={"corp.py": mark})
    add_sdist(index, "lib", "import corp\n", ["corp"])
    project.write("uv.toml", 'extra-build-variables.lib.PYTHONPATH = "elsewhere"')
    project.configure(cpu="lib")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    assert "sets PYTHONPATH for `lib`" in project.refused(status=2).err


@pytest.mark.parametrize("output", OUTPUTS)
def test_nor_does_a_lock_whose_declared_index_has_lost_the_name(
    project, index, private, mark, output
):
    project.configure(f'output = "{output}"\nextra-indexes = ["{private.url}"]', cpu="corp")
    project.lock()
    private.remove("corp 1")
    add_sdist(index, "corp", mark, version="99")
    assert "locked from another index" in project.run("refresh", expect=2).err

    private.add("corp 2")  # so it was only pruned
    assert project.plan("--upgrade").moves["cpu", "corp"] == ("1", "2")


@pytest.mark.parametrize("has_hashes", [True, False])
@pytest.mark.parametrize("setting", ['hashes = "all"', 'platform = "windows"'])
def test_a_change_of_settings_takes_no_replaced_file(project, index, setting, has_hashes):
    index.hashes = has_hashes
    index.add("a 1")
    project.configure(cpu="a")
    project.lock()
    index.add("a 1", files={"swapped.py": ""})
    shutil.rmtree(project.root.parent / "cache/lockmatrix-v1/hashes", ignore_errors=True)
    project.configure(setting, cpu="a")
    assert "-P a==1" in project.refused(status=2).err


def test_other_files_or_kinds_of_hash_in_a_uv_lock_replace_nothing(project, index):
    for tag in ("py3-none-linux_x86_64", "py3-none-win_amd64", "py3-none-any"):
        file = index.add("a 1", tag=tag)
    file.hash_kinds = ("md5",)
    uv_project(project, ["a"], "environments = [\"sys_platform != 'win32'\"]", cpu=[])
    configure_views(project, extras=["cpu"])
    file.hash_kinds = ("sha256",)
    project.edit("pyproject.toml", "win32", "cygwin")
    project.lock("--upgrade")
    assert "win_amd64" in project.read("uv.lock")
    assert file.sha256 in project.read("uv.lock")


@pytest.mark.parametrize("output", [OUTPUTS[0], "uv.lock"])
def test_a_project_with_no_index_builds_with_its_own_folder(project, index, private, mark, output):
    private.add("tool 1")
    add_sdist(private, "lib", "import tool\n", ["tool"])
    index.add("tool 99", files={"tool.py": mark})
    (project.root / "wheels").mkdir()
    for file in private.files.values():
        (project.root / "wheels" / file.filename).write_bytes(file.data)
    lock_project(project, output, ["lib"], 'no-index = true\nfind-links = ["wheels"]', expect=0)

    project.run("sync", "--env=env", expect=0)

    assert installed(project.root / "env")["lib"] == "1"
    assert project.check().codes == []
    assert index.requests == []


@pytest.mark.parametrize("has_metadata", [False, True])
@pytest.mark.parametrize("output", [OUTPUTS[0], "uv.lock"])
def test_a_name_that_has_a_source_is_not_built_with_from_elsewhere(
    project, index, private, mark, output, has_metadata
):
    index.add("corp 99", files={"corp.py": mark})
    add_sdist(index, "lib", "import corp\n", ["corp"], has_metadata=has_metadata)
    settings = f'index = [{{ name = "own", url = "{private.url}", explicit = true }}]'
    run = lock_project(project, output, ["lib", "corp"], f'{settings}\nsources.corp.index = "own"')
    run = run if run.status else project.run("sync")
    assert (run.status, "a build needs `corp`" in run.err) == (2, True), run.text


@pytest.mark.parametrize("kind", ["sha256", "sha512"])
def test_another_tools_lock_is_taken_over_only_with_its_files(project, index, kind):
    file = index.add("a 1")
    project.configure(cpu="a")
    project.seed(
        "requirements/cpu.txt", f"a==1 --hash={kind}:{hashlib.new(kind, file.data).hexdigest()}"
    )
    index.add("a 1", files={"swapped.py": ""})
    assert "-P a==1" in project.refused(status=2).err

    index.add("a 1")
    project.lock()
    assert file.sha256 in project.read("requirements/cpu.txt")


def test_a_fresh_clone_looks_up_each_package_once(project, index, monkeypatch, tmp_path):
    monkeypatch.setattr("lockmatrix.index.client._PAGES_KEPT", 16)
    names = [f"p{number}" for number in range(80)]
    for name in names:
        index.add(f"{name} 1")
    project.configure(cpu="\n".join(names), cuda="\n".join(names))
    project.lock()
    monkeypatch.setenv("UV_CACHE_DIR", str(tmp_path / "cold"))
    ours = []
    index.intercept = lambda handler: handler.is_ours and ours.append(handler.path)

    project.lock()

    assert len(ours) < 1.5 * len(names)
