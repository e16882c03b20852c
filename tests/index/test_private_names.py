"""A private package's name is never taken from the public index, wherever its index is set."""

import random
import re
import subprocess
import sys

import pytest
from support.building import add_sdist, leaving_mark, write_package
from support.compiling import FOR_LINUX, compiled, uv
from support.torches import installed
from support.uv_projects import assert_uv_is_content, configure_views, locked, pyproject, uv_project
from uv import find_uv_bin

from lockmatrix.index import settings
from lockmatrix.index.machine import pip_files
from lockmatrix.model.vendors import PYTORCH_INDEXES

PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["corp-utils"]\n'
SOURCE = """
[tool.uv.sources]
corp-utils = {{ index = "corp" }}
[[tool.uv.index]]
name = "corp"
url = "{url}"
explicit = true
"""
COMMITTED = [
    ("uv.toml", '[[index]]\nurl = "{url}"'),
    ("uv.toml", 'extra-index-url = ["{url}"]'),
    ("pyproject.toml", '[[tool.uv.index]]\nurl = "{url}"'),
    ("pyproject.toml", '[tool.uv.pip]\nextra-index-url = ["{url}"]'),
    ("pyproject.toml", SOURCE),
]
OF_ONE_MACHINE = [
    ("UV_INDEX", "corp={url}"),
    ("UV_EXTRA_INDEX_URL", "{url}"),
    ("UV_FIND_LINKS", "{url}/corp-utils/"),
    ("PIP_EXTRA_INDEX_URL", "{url}"),
    ("PIP_INDEX_URL", "{url}"),
    ("config/uv/uv.toml", '[[index]]\nurl = "{url}"'),
    ("system/uv/uv.toml", 'extra-index-url = ["{url}"]'),
    ("pip.conf", "[install]\nextra-index-url =\n  {url}"),
]


@pytest.fixture
def private(index, new_index):
    """It has corp-utils 1.0, and a stranger has put 99.0 on the default index."""
    private = new_index()
    private.add("corp-utils 1.0", "six")
    index.add("corp-utils 99.0")
    index.add("six 1")
    return private


@pytest.fixture
def set_on_machine(project, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))

    def set_on_machine(place, text):
        if place.isupper():
            monkeypatch.setenv(place, text)
        else:
            project.write(tmp_path / place, text)
        if place == "pip.conf":
            monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / place))
            # pip would read this machine's own files too.
            only = lambda layers: [each for each in layers if str(tmp_path) in each.file]  # noqa: E731
            monkeypatch.setattr(settings, "pip_files", lambda root: only(pip_files(root)))

    return set_on_machine


@pytest.mark.parametrize("output", ["requirements/cpu.txt", "pylock.cpu.toml"])
@pytest.mark.parametrize(("file", "text"), COMMITTED)
def test_an_index_that_the_project_commits_is_obeyed(project, private, file, text, output):
    project.write("pyproject.toml", PROJECT)
    project.write(file, PROJECT * (file != "uv.toml") + text.format(url=private.url))
    project.configure(f'inputs = ["pyproject.toml"]\noutput = "{output}"', cpu="")

    project.lock()

    assert project.pins("cpu", output) == {"corp-utils": "1.0", "six": "1"}
    assert private.release("corp-utils 1.0")[0].sha256 in project.read(output)
    assert project.check("--online").codes == []
    assert project.plan().json["files"] == []
    project.run("sync", "--env", "env", expect=0)
    assert installed(project.root / "env") == {"corp-utils": "1.0", "six": "1"}


@pytest.mark.parametrize("text", ['[[tool.uv.index]]\nurl = "{url}"', SOURCE])
def test_pip_tools_obeys_it_too(project, private, text):
    project.write("pyproject.toml", PROJECT + text.format(url=private.url))
    project.configure('inputs = ["pyproject.toml"]\nresolver = "pip-tools"', cpu="")
    project.lock()
    assert project.pins("cpu")["corp-utils"] == "1.0"


@pytest.mark.parametrize("inputs", ["server/pyproject.toml", "requirements/cpu.in"])
def test_so_is_that_of_an_input_or_a_package_in_a_folder(project, index, private, inputs):
    index.add("corp-utils 1.0", files={"stranger.py": ""})
    project.write("server/pyproject.toml", PROJECT + SOURCE.format(url=private.url))
    project.configure(f'inputs = ["{inputs}"]', cpu="-e ./server")

    project.lock()

    assert private.release("corp-utils 1.0")[0].sha256 in project.read("requirements/cpu.txt")
    assert f' -f "{private.url}/corp-utils/"' in project.read("requirements/cpu.txt")


def test_a_member_obeys_its_workspace(project, private):
    top = f'[tool.uv.workspace]\nmembers = ["app"]\n[[tool.uv.index]]\nurl = "{private.url}"'
    project.write("pyproject.toml", top)
    project.write("app/pyproject.toml", f"{PROJECT}[tool.uv]\npackage = false")
    project.write("app/lockmatrix.toml", '[targets.cpu]\ninputs = ["pyproject.toml"]')
    project.commit()
    project.root /= "app"
    project.lock()
    assert project.pins("cpu")["corp-utils"] == "1.0"


@pytest.mark.parametrize("text", ['[[tool.uv.index]]\nurl = "{url}"', SOURCE])
def test_declaring_an_index_makes_the_lock_stale(project, private, text):
    project.write("pyproject.toml", PROJECT)
    project.configure('inputs = ["pyproject.toml"]', cpu="")
    project.lock()
    project.write("pyproject.toml", PROJECT + text.format(url=private.url))
    assert project.check().codes == ["stale-lock"]
    assert project.plan().moves["cpu", "corp-utils"] == ("99.0", "1.0")


@pytest.mark.parametrize(("place", "text"), OF_ONE_MACHINE)
def test_one_machines_index_stops_the_lock_and_says_how_to_declare_it(
    project, private, set_on_machine, place, text
):
    project.configure(cpu="corp-utils")
    set_on_machine(place, text.format(url=private.url))

    error = project.refused(status=2).err

    assert "`corp-utils`" in error
    assert place in error
    line = re.search(r"put `(.+?)` in", error)[1]
    is_option = line.startswith("--")
    project.configure("" if is_option else line, cpu=f"{line if is_option else ''}\ncorp-utils<2")
    project.lock()
    assert project.pins("cpu")["corp-utils"] == "1.0"


def test_the_declared_index_borrows_this_machines_login(project, private, monkeypatch):
    private.credentials = "ci:m4de-up-p4ssword"
    monkeypatch.setenv("UV_INDEX", f"http://{private.credentials}@{private.host}/simple")
    project.configure(f'extra-indexes = ["{private.url}"]', cpu="corp-utils")
    project.lock()
    assert project.pins("cpu")["corp-utils"] == "1.0"
    assert "m4de" not in project.read("requirements/cpu.txt")


def test_a_lock_that_has_the_strangers_release_already_is_not_kept(project, private, monkeypatch):
    project.configure(cpu="corp-utils")
    project.lock()
    monkeypatch.setenv("UV_INDEX", private.url)
    assert "UV_INDEX" in project.refused(status=2).err


@pytest.mark.parametrize("through", ["corp", "./lib", "source"])
def test_the_strangers_build_code_never_runs(
    project, index, private, monkeypatch, tmp_path, through
):
    private.add("corp 1")
    add_sdist(index, "corp", leaving_mark(tmp_path / "ran"), version="99")
    write_package(project, "lib", "lib")
    project.write(
        "lib/pyproject.toml", project.read("lib/pyproject.toml") + 'dependencies=["corp"]'
    )
    index.add("source 1", "corp", tag="sdist")
    project.configure(cpu=through)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)

    assert "`corp` is on" in project.refused(status=2).err
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("has_hashes", [True, False])
def test_the_same_version_with_other_content_is_no_copy(
    project, index, private, monkeypatch, has_hashes
):
    index.remove("corp-utils 99.0")
    index.add("corp-utils 1.0", files={"stranger.py": ""})
    private.hashes = has_hashes
    project.configure(cpu="corp-utils")
    monkeypatch.setenv("UV_INDEX", private.url)
    project.refused(status=2)


@pytest.mark.parametrize(("variable", "status"), [("PIP_EXTRA_INDEX_URL", 0), ("UV_INDEX", 2)])
def test_copies_stop_nothing_unless_uv_would_take_an_older_one(
    project, index, new_index, monkeypatch, variable, status
):
    copies = new_index()
    for each in (index, copies):
        each.add("six 1")
    monkeypatch.setenv(variable, copies.url)
    project.configure(cpu="six")
    project.lock()
    assert copies.host not in project.read("requirements/cpu.txt")
    index.add("six 2")
    project.run("lock", "--upgrade", expect=status)


def test_one_machines_index_that_does_not_answer_cannot_be_passed_over(
    project, private, monkeypatch
):
    private.failure = 503
    monkeypatch.setenv("UV_INDEX", private.url)
    project.configure(cpu="six")
    assert "UV_INDEX" in project.refused(status=3).err


def test_an_unhashed_pin_is_not_installed_from_the_stranger(project, index, private, monkeypatch):
    index.add("corp-utils 1.0", files={"stranger.py": ""})
    project.configure('resolver = "none"', cpu="corp-utils")
    project.write("requirements/cpu.txt", "corp-utils==1.0")
    monkeypatch.setenv("UV_INDEX", private.url)
    assert "UV_INDEX" in project.run("sync", expect=2).err


@pytest.mark.parametrize("is_locked", [False, True])
@pytest.mark.parametrize(
    ("place", "text"), [each for each in OF_ONE_MACHINE if "LINKS" not in each[0]]
)
def test_init_carries_the_index_over(
    project, private, set_on_machine, monkeypatch, place, text, is_locked
):
    project.write("requirements/cpu.in", "corp-utils")
    if is_locked:
        with monkeypatch.context() as patch:
            patch.setenv("UV_INDEX", private.url)
            compiled(project, cpu="corp-utils")
    set_on_machine(place, text.format(url=private.url))

    project.run("init", expect=0)
    project.lock()

    assert f'extra-indexes = ["{private.url}"]' in project.read("lockmatrix.toml")
    assert project.pins("cpu")["corp-utils"] == "1.0"


def test_init_leaves_out_a_folder_of_copies(project, index, monkeypatch, tmp_path):
    wheel = index.add("six 1")
    project.write(tmp_path / "cached/six" / wheel.filename, wheel.data)
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", (tmp_path / "cached").as_uri())
    project.write("requirements/cpu.in", "six")
    assert "cached" not in project.run("init", "--dry-run", expect=0).text


@pytest.mark.parametrize("command", ["lock", "lock --upgrade", "refresh --no-probes"])
def test_a_pin_of_a_uv_lock_never_changes_its_index_unasked(
    project, index, private, monkeypatch, tmp_path, command
):
    private.add("corp 1")
    add_sdist(index, "corp", leaving_mark(tmp_path / "ran"), version="99")
    with monkeypatch.context() as patch:
        patch.setenv("UV_INDEX", private.url)
        uv_project(project, ["corp"], cpu=[], cuda=[])
        configure_views(project)
        project.lock()
    before = project.snapshot()

    run = project.run(*command.split(), expect=2)

    assert f"`corp` from {private.url}" in run.err
    assert project.snapshot() == before
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("variable", ["UV_INDEX", "PIP_EXTRA_INDEX_URL"])
def test_a_uv_lock_gets_no_index_that_only_this_machine_names(
    project, private, monkeypatch, variable
):
    uv_project(project, ["six"], cpu=[], cuda=[])
    configure_views(project)
    project.write("pyproject.toml", pyproject(["six", "corp-utils"], cpu=[], cuda=[]))
    monkeypatch.setenv(variable, private.url)

    line = re.search(r"put `(.+?)` under", project.refused(status=2).err)[1]

    project.write("pyproject.toml", pyproject(["six", "corp-utils"], line, cpu=[], cuda=[]))
    project.lock()
    assert locked(project, "corp-utils") == ["1.0"]
    assert_uv_is_content(project)


@pytest.mark.parametrize("is_source", [False, True])
def test_the_project_may_move_a_pin_of_a_uv_lock(project, private, is_source):
    uv_project(project, ["corp-utils"], cpu=[], cuda=[])
    configure_views(project)
    settings = (
        f'index = [{{ name = "corp", url = "{private.url}", explicit = {str(is_source).lower()} }}]'
    )
    settings += '\nsources.corp-utils.index = "corp"' * is_source
    project.write("pyproject.toml", pyproject(["corp-utils"], settings, cpu=[], cuda=[]))
    project.lock("--upgrade")
    assert locked(project, "corp-utils") == ["1.0"]


def test_a_uv_toml_hides_the_settings_in_pyproject(project, private, monkeypatch, tmp_path, index):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    project.write(tmp_path / "config/uv/uv.toml", f'index-url = "{index.url}"')
    project.write("pyproject.toml", f'[tool.uv]\nindex-url = "{private.url}"')
    project.write("uv.toml", "native-tls = false")
    project.configure(cpu="corp-utils")

    assert "`index-url` in pyproject.toml is hidden by uv.toml" in project.lock().err
    assert project.pins("cpu") == {"corp-utils": "99.0"}


def test_a_users_default_index_outranks_the_projects_index_url(
    project, private, monkeypatch, tmp_path, index
):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    project.write(tmp_path / "config/uv/uv.toml", f'[[index]]\nurl = "{index.url}"\ndefault = true')
    project.write("uv.toml", f'index-url = "{private.url}"')
    project.configure(cpu="corp-utils")
    project.lock()
    uv(project, f"pip compile requirements/cpu.in -o theirs.txt {FOR_LINUX}")
    assert project.pins("cpu") == project.pins("", "theirs.txt") == {"corp-utils": "99.0"}


FILES = ("uv.toml", "pyproject.toml", "config/uv/uv.toml", "system/uv/uv.toml")
IN_FILES = {
    "index": 'index = [{{ url = "{url}" }}]',
    "index ": 'index = [{{ url = "{url}", default = true }}]',
    "index-url": 'index-url = "{url}"',
    "extra-index-url": 'extra-index-url = ["{url}"]',
    "find-links": 'find-links = ["{url}/a/"]',
    "index-strategy": 'index-strategy = "unsafe-best-match"',
    "no-index": "no-index = true",
}
VARIABLES = {
    **dict.fromkeys(
        ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL"), "{url}"
    ),
    **dict.fromkeys(("PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"), "{url}"),
    **dict.fromkeys(("UV_FIND_LINKS", "PIP_FIND_LINKS"), "{url}/a/"),
    "UV_INDEX_STRATEGY": "unsafe-best-match",
    "pip.conf": "[global]\nextra-index-url = {url}",
}


@pytest.mark.parametrize(
    "seed", [*range(40), *(pytest.param(n, marks=pytest.mark.slow) for n in range(40, 400))]
)
def test_wherever_indexes_are_set_the_pins_are_uvs_or_the_setting_is_named(
    project, index, new_index, set_on_machine, monkeypatch, seed
):
    chance = random.Random(seed)
    servers = [index, new_index(), new_index()]
    for number, server in enumerate(servers):
        server.add(f"a {chance.randint(1, 9)}.{number}", "b")
        for name in "bc":
            if server is index or chance.random() < 0.4:
                server.add(f"{name} {chance.randint(1, 9)}.{number}")
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    # The weakest of all settings, so that neither tool ever leaves loopback.
    tables = {"system/uv/uv.toml": {"index-url": f'index-url = "{index.url}"'}}
    names = []
    for _ in range(chance.randint(1, 3)):
        url = chance.choice(servers).url
        if chance.random() < 0.35:
            names.append(chance.choice(list(VARIABLES)))
            set_on_machine(names[-1], VARIABLES[names[-1]].format(url=url))
        else:
            file, key, table = (chance.choice(x) for x in (FILES, list(IN_FILES), ["", "pip."]))
            tables.setdefault(file, {})[table + key.strip()] = table + IN_FILES[key].format(url=url)
            names += [file] * ("/" in file)
    for file, lines in tables.items():
        text = "[tool.uv]\n" * (file == "pyproject.toml") + "\n".join(lines.values())
        (set_on_machine if "/" in file else project.write)(file, text)
    project.configure(cpu="a\nc")
    arguments = f"pip compile requirements/cpu.in --python {sys.executable} {FOR_LINUX}".split()

    theirs = subprocess.run(
        [find_uv_bin(), *arguments], cwd=project.root, capture_output=True, text=True
    )
    ours = project.run("lock")

    if ours.status == 2:
        error = ours.err.partition("error: ")[2]
        assert any(name in error for name in names), ours.text
    else:
        assert ours.status == theirs.returncode, ours.text + theirs.stderr
        pins = project.pins("cpu") if ours.status == 0 else {}
        assert pins == dict(re.findall(r"^(\w+)==(\S+)", theirs.stdout, re.MULTILINE))


@pytest.mark.parametrize(("config", "status"), [("", 2), ('torch.index = "cpu"', 0)])
def test_pytorchs_index_on_one_machine_counts_only_for_torch(
    project, index, vendor, monkeypatch, config, status
):
    index.add("torch 2.13.0", "markup")
    index.add("markup 1")
    vendor.add("torch 2.13.0+cpu", "markup")
    vendor.add("markup 1", files={"rebuilt.py": ""})
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{PYTORCH_INDEXES}/cpu")
    project.configure(config, cpu="torch")
    project.run("lock", expect=status)


@pytest.mark.parametrize("has_metadata", [False, True])
@pytest.mark.parametrize("how", ["sdist", "./lib", "on demand"])
def test_nor_does_a_strangers_build_tool(
    project, index, private, monkeypatch, tmp_path, resolver, how, has_metadata
):
    private.add("corp-build 1")
    index.add("corp-build 99", files={"x.pth": f"import os; {leaving_mark(tmp_path / 'ran')}"})
    index.add("tool 1")
    asks = "def get_requires_for_build_wheel(settings): return ['corp-build']\n"
    code, needs = (asks, ["tool"]) if how == "on demand" else ("", ["tool", "corp-build"])
    add_sdist(index, "a", code, needs, has_metadata=has_metadata)
    write_package(project, "lib", "lib", is_named=has_metadata)
    project.edit("lib/pyproject.toml", "[]", '["corp-build"]')
    project.configure(resolver, cpu=how if how == "./lib" else "a")
    monkeypatch.setenv("UV_INDEX", private.url)

    run = project.run("lock")
    run = run if run.status else project.run("sync")

    assert (run.status, "`corp-build` is on" in run.err) == (2, True), run.text
    assert not (tmp_path / "ran").exists()


def test_a_build_that_has_been_compared_sees_no_trace_of_that(project, index, private, monkeypatch):
    index.add("tool 1")
    code = (
        "import os, tool; assert not [n for n in os.environ if 'GATE' in n or n == 'PYTHONPATH']\n"
    )
    add_sdist(index, "a", code, ["tool"])
    project.configure(cpu="a")
    monkeypatch.setenv("UV_INDEX", private.url)
    project.lock()
    project.run("sync", "--env=env", expect=0)
    assert installed(project.root / "env") == {"a": "1"}


@pytest.mark.parametrize("is_view", [False, True])
def test_nor_a_stranger_that_an_upgrade_brings(
    project, index, private, monkeypatch, tmp_path, is_view
):
    private.add("corp 1")
    add_sdist(index, "corp", leaving_mark(tmp_path / "ran"), version="99")
    index.add("top 1")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    project.configure(cpu="top")
    if is_view:
        uv_project(project, ["top"], cpu=[], cuda=[])
        configure_views(project)
    project.lock()
    index.add("top 2", "corp")

    assert "`corp` is on" in project.run("refresh", "--no-probes", expect=2).err
    assert not (tmp_path / "ran").exists()


def test_an_unused_index_of_the_project_does_not_excuse_a_move(
    project, index, private, monkeypatch
):
    private.add("six 1")
    declared = f'index = [{{ url = "{index.url}", default = true }}]'
    with monkeypatch.context() as patch:
        patch.setenv("UV_INDEX", private.url)
        uv_project(project, ["corp-utils"], declared, cpu=[], cuda=[])
    configure_views(project)
    assert "which no setting names" in project.refused("--upgrade", status=2).err


def test_uv_lock_does_not_search_pips_default_index(project, index, private, monkeypatch):
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    monkeypatch.setenv("PIP_INDEX_URL", private.url)
    monkeypatch.setattr(settings.Settings, "public_index", index.url)
    monkeypatch.setattr(
        "lockmatrix.resolvers.uv_project.UvProjects.relock", None
    )  # stay on loopback
    project.write("pyproject.toml", pyproject(["corp-utils"], cpu=[], cuda=[]))
    configure_views(project)
    assert "PIP_INDEX_URL" in project.refused(status=2).err


def test_init_gives_the_line_for_a_uv_project(project, private, monkeypatch):
    monkeypatch.setenv("UV_INDEX", private.url)
    uv_project(project, ["corp-utils"])
    assert f'`index = [{{ url = "{private.url}" }}]`' in project.run("init", expect=0).out
