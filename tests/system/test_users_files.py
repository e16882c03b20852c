"""No command replaces a file that it did not write, or removes a package without naming it."""

import pytest
from support.building import write_package
from support.compiling import compiled, uv
from support.torches import installed

LOCK = "requirements/cpu.txt"


@pytest.mark.parametrize("command", ["lock", "refresh --no-probes"])
@pytest.mark.parametrize(
    "text",
    ["six==1\n", "# kept for Ada\nsix==1  # why\n", "# to do\n", "six\n", "-e ./lib\n", "lib\n"],
)
def test_a_hand_written_output_is_kept(project, index, text, command):
    index.add("six 1")
    write_package(project, "lib", "lib")
    project.configure(cpu="six")
    project.write(LOCK, text)

    run = project.run(*command.split(), expect=2)

    assert "`inputs`" in run.err
    assert project.read(LOCK) == text


def test_it_can_be_handed_over_with_its_pins(project, index):
    index.add_versions("six", "1", "2")
    project.configure(cpu="six")
    project.write(LOCK, "six==1\n")
    line = project.refused(status=2).err.partition("make `")[2].partition("`")[0]
    project.write(LOCK, f"{line}\nsix==1\n")

    project.lock()

    assert project.pins("cpu") == {"six": "1"}
    assert project.check().codes == []


@pytest.mark.parametrize("options", ["", "--no-header"])
def test_what_a_resolver_wrote_is_replaced(project, index, options):
    index.add("six 1")
    compiled(project, options, cpu="six")
    project.configure(cpu="six")
    assert project.plan().json["files"] == [LOCK]


def test_an_option_that_leaves_a_lock_is_named(project, index):
    index.add("six 1")
    project.configure(cpu="six")
    project.lock()
    project.edit(LOCK, "\nsix==", "\n--trusted-host 127.0.0.1\nsix==")
    assert "`--trusted-host 127.0.0.1` leaves" in project.lock().err


@pytest.mark.parametrize("command", ["verify --output", "bisect --output", "bundle --save"])
def test_json_is_saved_only_over_our_own(project, index, command):
    index.add("six 1")
    project.configure(cpu="six")
    project.lock()
    project.commit()
    assert "did not write" in project.run(*command.split(), "requirements/cpu.in", expect=2).err
    assert project.read("requirements/cpu.in") == "six"
    for _ in range(2):
        project.run(*command.split(), "saved.json", expect=0)


def test_init_keeps_a_first_input_that_it_cannot_use(project):
    project.write("requirements/common.in", "# Ask Ada what goes here.\n")
    project.run("init", expect=0)
    assert project.read("requirements/common.in") == "# Ask Ada what goes here.\n"


@pytest.mark.parametrize("folder", [".venv", ".lockmatrix/envs/cpu"])
def test_sync_names_each_package_that_it_removes(project, index, folder):
    index.add("six 1")
    index.add("extra 1")
    project.configure(cpu="six")
    project.lock()
    arguments = ["sync", "--env", folder] if folder == ".venv" else ["sync"]
    project.run(*arguments, expect=0)
    write_package(project, "built", "built")
    uv(project, f"pip install --python {folder} ./built extra")

    error = project.run(*arguments, expect=0).err

    assert "removing built" in error
    assert "removing extra" in error
    assert installed(project.root / folder) == {"six": "1"}


def test_and_each_build_that_it_replaces(project, index):
    index.add("six 1")
    project.configure(cpu="six")
    project.lock()
    write_package(project, "mine", "six")
    uv(project, "venv .venv")
    uv(project, "pip install --python .venv ./mine")
    assert "replacing six 1, installed from" in project.run("sync", "--env=.venv", expect=0).err


def test_a_link_to_the_users_folder_is_not_emptied(project, index):
    project.configure(cpu="")
    project.lock()
    project.write("mine/notes.txt", "kept")
    (project.root / ".lockmatrix/envs").mkdir(parents=True)
    (project.root / ".lockmatrix/envs/cpu").symlink_to(project.root / "mine")
    project.run("sync", expect=2)
    assert project.read("mine/notes.txt") == "kept"


def test_a_pylock_with_its_authors_comments_is_kept(project):
    text = '# Ada\'s\nlock-version = "1.0"\ncreated-by = "me"\npackages = []\n'
    project.configure('output = "pylock.cpu.toml"', cpu="")
    project.write("pylock.cpu.toml", text)
    project.refused(status=2)


def test_so_is_other_json_that_has_a_schema(project):
    project.configure(cpu="")
    project.lock()
    project.write("my.json", '{"schema": "mine", "precious": 1}')
    project.run("bundle", "--save", "my.json", expect=2)
