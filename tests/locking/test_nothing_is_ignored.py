"""What an input says binds the lock, and what the user wrote is not written over."""

import pytest
from support.building import write_package

ZEROS = "0" * 64
each_format = pytest.mark.parametrize("output", ["requirements/cpu.txt", "pylock.cpu.toml"])


@pytest.mark.parametrize(
    "pyproject",
    [
        r"""
        [project]
        name = "engine"
        dependencies = ["six; sys_platform == \"linux\""]
        [tool.uv]
        constraint-dependencies = ["six<2; sys_platform == \"linux\""]
        """,
        """
        project = { name = "engine", dependencies = ["six", "tiny; os_name != 'six<2'"] }
        tool.uv.constraint-dependencies = ['six<2']
        """,
        r"""
        [project]
        name = "engine"
        dependencies = ["\u0073ix"]
        [tool.uv]
        constraint-dependencies = ["\u0073ix<2"]
        """,
    ],
)
def test_a_constraint_in_the_same_pyproject_holds(project, index, pyproject):
    index.add_versions("six", "1", "2")
    index.add("tiny 1")
    project.write("pyproject.toml", pyproject)
    project.configure('inputs = ["pyproject.toml"]\nconstraints = ["pyproject.toml"]', cpu="")

    project.lock()

    assert project.pins("cpu")["six"] == "1"


def test_an_entry_with_escaped_quotes_has_its_line(project, index):
    entry = r'"six==9; sys_platform == \"linux\""'
    project.write("pyproject.toml", f'[project]\nname = "e"\ndependencies = [\n{entry}]')
    project.configure('inputs = ["pyproject.toml"]', cpu="")
    assert "pyproject.toml:4  six==9" in project.refused().out


@pytest.mark.parametrize("line", ["-r common.txt", "--requirement=common.txt", "-c common.txt"])
@pytest.mark.parametrize("verb", ["lock", "refresh", "sync", "bundle --apply bundle.json"])
def test_a_hand_written_file_at_the_output_path_is_refused(project, index, line, verb):
    index.add("six 1")
    project.configure(cpu="six")
    project.lock()
    project.run("bundle", "--save", "bundle.json", expect=0)
    project.write("requirements/common.txt", "six")
    project.write("requirements/cpu.txt", f"six==1\n{line}\n")
    before = project.snapshot()

    run = project.run(*verb.split(), expect=2)

    assert "requirements/cpu.txt:2: includes common.txt, so it is not a lock" in run.err
    assert project.snapshot() == before


@pytest.mark.parametrize("config", ["", "hashes = false", 'output = "pylock.cpu.toml"'])
@pytest.mark.parametrize("inputs", ["{line}", "a\n-c caps.txt"])
def test_a_hash_in_an_input_that_fits_no_file_is_refused(project, index, config, inputs):
    index.add("a 1.0")
    line = f"a==1.0 --hash=sha256:{ZEROS}"
    project.configure(config, cpu=inputs.format(line=line))
    project.write("requirements/caps.txt", line)

    [finding] = project.refused("--format", "json").findings("wrong-hash")

    assert (finding["package"], finding["line"]) == ("a", 1)


@pytest.mark.parametrize("spelling", [" --hash=sha256:", "#sha256="])
@pytest.mark.parametrize("config", ["", "hashes = false"])
def test_a_wrong_hash_on_a_url_is_refused(project, index, spelling, config):
    wheel = index.add("a 1.0")
    project.configure(
        config, cpu=f"a @ http://{index.host}/files/{wheel.filename}{spelling}{ZEROS}"
    )
    assert project.refused("--format", "json").codes == ["wrong-hash"]


def test_the_hashes_in_an_input_are_the_only_files_locked(project, index):
    wheel, sdist = index.add("a 1.0"), index.add("a 1.0", tag="sdist")
    project.configure(cpu="a==1.0")
    project.lock()

    project.write("requirements/cpu.in", f"a==1.0 --hash=sha256:{wheel.sha256.upper()}")
    assert project.check().codes == ["wrong-hash"]
    project.lock()
    assert (project.hashes("cpu", "a"), project.check().codes) == ({wheel.sha256}, [])

    project.write("requirements/cpu.in", f"a==1.0 --hash=sha256:{ZEROS}")
    project.refused()

    hashes = f"--hash=sha256:{wheel.sha256} --hash=sha256:{sdist.sha256}"
    project.write("requirements/cpu.in", f"a==1.0 {hashes}")
    project.lock()
    assert project.hashes("cpu", "a") == {wheel.sha256, sdist.sha256}


def test_another_targets_hashes_do_not_bind_a_layer_on_another_platform(project, index):
    index.add("a 1.0", tag="py3-none-manylinux_2_17_x86_64")
    arm = index.add("a 1.0", tag="py3-none-manylinux_2_17_aarch64")
    config = '[targets.cuda]\nplatform = "aarch64-manylinux_2_28"'
    project.configure(config, cpu="a", cuda="-r cpu.txt")

    project.lock()

    assert (project.hashes("cuda", "a"), project.check().codes) == ({arm.sha256}, [])

    project.write("requirements/another-projects.txt", project.read("requirements/cpu.txt"))
    project.write("requirements/cuda.in", "a\n-c another-projects.txt")
    project.lock()


def test_an_acceptance_for_one_target_leaves_the_finding_on_the_others(project, index):
    index.add("xgrammar 0.2.7")
    crate = 'lockfile = "Cargo.lock"\ncrate = "tags"\ntracks = "xgrammar"'
    accept = 'code = "crate-skew"\ntargets = ["cpu"]\nreason = "has no Rust"'
    project.configure(f"[[cargo]]\n{crate}\n[[accept]]\n{accept}", cpu="xgrammar", cuda="xgrammar")
    project.write("Cargo.lock", "[[package]]\nversion = '0.2.4'  # by hand\nname = 'tags'\n")
    project.lock_despite("crate-skew")

    assert [each["targets"] for each in project.check().findings("crate-skew")] == [["cuda"]]
    assert project.check("-t", "cpu").status == 0

    project.edit("lockmatrix.toml", '["cpu"]', '["cuda", "cpu"]')
    assert project.check().codes == []


@pytest.mark.parametrize(("accepted", "left"), [("rocm", []), ("cpu", [["rocm", "cpu", "cuda"]])])
def test_a_skew_is_accepted_on_the_target_that_differs(project, accepted, left):
    accept = f'[[accept]]\ncode = "version-skew"\ntargets = ["{accepted}"]\nreason = "a fork"'
    project.configure(f'same-version = ["a"]\n{accept}', cpu="a", cuda="a", rocm="a")
    for target, version in {"cpu": 2, "cuda": 2, "rocm": 1}.items():
        project.write(f"requirements/{target}.txt", f"a=={version}")

    assert [each["targets"] for each in project.check().findings("version-skew")] == left


@each_format
@pytest.mark.parametrize("path", ["httplib/", "./httplib/", "git-tools/", "../beside"])
def test_a_folder_is_a_folder_whatever_it_is_called(project, output, path):
    write_package(project, path, "pkg")
    project.configure(f'output = "{output}"', cpu=path)

    project.lock()

    assert project.check().codes == []
    assert project.plan().json["files"] == []
    project.run("sync", expect=0)


@pytest.mark.parametrize("comment", [b"# Agentic coding: see AGENTS.md\n", b"# caf\xe9\n"])
def test_a_comment_atop_pyproject_is_only_a_comment(project, index, comment):
    index.add("six 1")
    project.write("pyproject.toml", comment + b'[project]\nname = "e"\ndependencies = ["six"]\n')
    project.run("init", "-t", "cpu", expect=0)
    project.lock()
    assert project.pins("cpu") == {"six": "1"}
