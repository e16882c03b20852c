"""`check` in a tree that has no configuration."""

import pytest
from support.compiling import compiled, headed, pip_compile, uv, uv_compile

from lockmatrix.adopt.infer import infer_project
from lockmatrix.formats.compile_command import CompileCommand

PYPROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["web"]\n'


@pytest.fixture(autouse=True)
def _releases(index):
    index.add_versions("six", "1", "2")
    index.add_versions("xgrammar", "0.2.1", "0.2.3")
    index.add("web 1", "six")
    index.add("lint 1")


def targets(project):
    return {target.name: target for target in infer_project(project.root).targets}


def assert_quiet(project):
    run = project.check()
    assert run.status == 0, run.text
    assert set(run.codes) <= {"drift"}
    assert any(each["pins"] for each in run.json["read"]), "no lock was read"


def test_skew_and_a_foreign_runtime_are_found_with_no_request_and_no_write(project, index):
    index.add("cupy-cuda12x 1")
    index.add("ray 1", "cupy-cuda12x")
    compiled(project, cpu="xgrammar\nray", cuda="xgrammar\nray", rocm="xgrammar<0.2.3")
    before = project.snapshot()
    index.requests.clear()

    run = project.check()

    assert run.status == 1
    assert [(f["code"], f["target"], f["package"]) for f in run.json["findings"]] == [
        ("version-skew", "rocm", "xgrammar"),
        ("foreign-runtime", "cpu", "cupy-cuda12x"),
    ]
    assert index.requests == []
    assert project.snapshot() == before


def test_a_pip_compile_lock_is_held_against_its_input(project):
    project.write("requirements.in", "web\nsix<2")
    pip_compile(project, "")
    assert_quiet(project)

    project.write("requirements.in", "web\nsix>=2")

    [finding] = project.check().findings("stale-lock")
    assert (finding["file"], finding["package"]) == ("requirements.txt", "six")


def test_a_test_lock_is_held_against_the_runtime_file_above_it(project):
    project.write("requirements/cpu.txt", "six==1")
    project.write("requirements/test/cpu.in", "web")
    uv_compile(project, "requirements/test/cpu.in -o requirements/test/cpu.txt")

    [finding] = project.check().json["findings"]

    assert (finding["code"], finding["package"]) == ("runtime-conflict", "six")


def test_a_lock_of_the_same_name_above_is_not_a_runtime(project):
    compiled(project, dev="web")
    project.write("requirements/oldest/dev.in", "six==1")
    uv_compile(project, "requirements/oldest/dev.in -o requirements/oldest/dev.txt")

    assert list(targets(project)) == ["dev", "oldest-dev"]
    assert_quiet(project)


@pytest.mark.parametrize(("tracked", "codes"), [("0.2.3", []), ("0.2.4", ["crate-skew"])])
def test_a_crate_nearby_is_held_against_the_locks(project, tracked, codes):
    compiled(project, cpu="xgrammar")
    crates = [("tags", f"0.2.0+xgrammar.{tracked}.abc"), ("zstd-sys", "2.0.1+zstd.1.5.7")]
    entry = '[[package]]\nname = "{}"\nversion = "{}"\n'
    project.write("rust/Cargo.lock", "".join(entry.format(*crate) for crate in crates))

    assert project.check().codes == codes


def test_loose_files_get_their_inputs_checked(project):
    project.write("requirements/common.txt", "xgrammar==0.1.27")
    project.write("requirements/rocm.txt", "-r common.txt\nxgrammar==0.1.29")
    project.write("requirements/cpu.txt", "-r common.txt")

    [finding] = project.check().json["findings"]

    assert (finding["code"], finding["target"]) == ("conflict", "requirements/rocm.txt")


def test_files_that_are_not_the_projects_or_not_for_pip_are_passed_over(project):
    compiled(project, cpu="web")
    project.write("requirements/README.txt", "Read me first!")
    project.write("requirements/apt.txt", "g++\nlibfoo=1.2")
    for folder in ("examples/demo", "env", "plugin", "node_modules/x", ".tox"):
        project.write(f"{folder}/requirements.in", "six==2")
        project.write(f"{folder}/requirements.txt", headed("uv pip compile requirements.in"))
    project.write("env/pyvenv.cfg", "")
    project.write("plugin/lockmatrix.toml", "")

    assert list(targets(project)) == ["cpu"]


def test_an_empty_folder_is_told_what_to_do(project):
    assert "lockmatrix init" in project.run("check", expect=2).err


@pytest.mark.parametrize(
    ("folder", "arguments"),
    [
        ("requirements", "cpu.in -o cpu.txt"),
        ("scripts", "../requirements/cpu.in -o ../requirements/cpu.txt"),
        (".", "./requirements/cpu.in --output-file=./requirements/cpu.txt"),
        (".", "{root}/requirements/cpu.in -o {root}/requirements/cpu.txt"),
        (".", "--directory requirements cpu.in -o cpu.txt"),
    ],
)
def test_paths_are_read_from_where_the_command_ran(project, folder, arguments):
    project.write("requirements/cpu.in", "web")
    project.write("cpu.in", "lint")
    project.write("scripts/lock.sh", "")
    uv_compile(project, arguments.format(root=project.root.as_posix()), folder)

    assert targets(project)["cpu"].inputs == ("requirements/cpu.in",)
    assert_quiet(project)


def test_under_a_custom_header_the_comments_name_the_inputs(project):
    project.write("requirements/dev.in", "lint")
    project.write("requirements/base.in", "web")
    files = "requirements/dev.in requirements/base.in -o requirements/dev.txt"
    uv_compile(project, f"{files} --custom-compile-command 'make lock'")

    assert targets(project)["dev"].inputs == ("requirements/base.in", "requirements/dev.in")
    assert_quiet(project)


def test_under_a_custom_header_with_no_comments_the_input_is_the_namesake(project):
    project.write("requirements/dev.in", "web")
    pip_compile(project, "--no-annotate requirements/dev.in", CUSTOM_COMPILE_COMMAND="make lock")

    assert targets(project)["dev"].inputs == ("requirements/dev.in",)


@pytest.mark.parametrize(
    "arguments",
    [
        "$(touch ran) `touch ran` -o requirements.txt; touch ran",
        "a.in -o requirements.txt --python ./ran.sh && touch ran",
        "../outside.in -o requirements.txt",
        "{outside} -o requirements.txt",
        "a.in -c ../outside.in -o requirements.txt",
        "a.in --excludes ../outside.in -o requirements.txt",
        "a.in --group ../outside.in:dev -o requirements.txt",
        "a.in -o ../outside.in",
        "'a.in -o requirements.txt",
        "- -o",
        "requirements.txt -o requirements.txt",
        "a.in --python-platform toaster --python-version 99 --torch-backend ../x",
        pytest.param("x" * 5000, id="endless"),
    ],
)
def test_a_header_is_never_run_and_leads_nowhere_outside(project, tmp_path, arguments):
    outside = tmp_path / "outside.in"
    outside.write_text("private-name==1\n")
    project.write("a.in", "six")
    command = f"uv pip compile {arguments.format(outside=outside)}"
    project.write("requirements.txt", headed(command))
    before = project.snapshot()

    said = project.run("check", expect=0).text + project.run("init", "--dry-run", expect=0).text

    assert "private-name" not in said
    assert project.snapshot() == before
    assert outside.read_text() == "private-name==1\n"


@pytest.mark.parametrize(
    ("is_uv", "words", "options"),
    [
        (False, "-p a.in", {"pre": [""]}),
        (False, "-r a.in", {"rebuild": [""]}),
        (False, "--only-build-deps a.in", {"only-build-deps": [""]}),
        (True, "-p 3.10 a.in", {"python-version": ["3.10"]}),
        (True, "-n a.in", {"no-cache": [""]}),
        (True, "-ob.txt a.in", {"output-file": ["b.txt"]}),
        (True, "a.in --novel -o b.txt", {"novel": [""], "output-file": ["b.txt"]}),
        (True, "-c x --constraint=y a.in", {"constraints": ["x", "y"]}),
    ],
)
def test_a_flag_does_not_swallow_the_next_word(is_uv, words, options):
    command = CompileCommand.parse(words.split(), is_uv=is_uv)
    assert (command.inputs, command.options) == (("a.in",), options)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_lock_made_on_windows_is_found(project, encoding):
    project.write("requirements/cpu.in", "six==2")
    text = headed(r"uv pip compile .\requirements\cpu.in -o requirements\cpu.txt")
    project.write("requirements/cpu.txt", text.replace("\n", "\r\n").encode(encoding))

    assert project.check().codes == ["stale-lock"]


@pytest.mark.parametrize(
    ("marker", "where"),
    [
        ('python_version < "3.11"', "--python-version 3.10"),
        ('python_version < "3.13"', "--python-version 3.13"),
        ('sys_platform == "linux"', "--python-platform macos"),
        ('sys_platform == "win32"', "--python-platform windows"),
    ],
)
def test_a_lock_from_an_unnamed_machine_is_not_called_stale(project, marker, where):
    project.write("requirements.in", f"web\nlint; {marker}")
    uv_compile(project, "requirements.in -o requirements.txt", where=where)
    assert_quiet(project)

    project.edit("requirements.txt", where, "")

    assert_quiet(project)


def test_a_backend_for_another_accelerator_is_a_finding(project):
    project.write("cuda.in", "torch")
    command = "uv pip compile cuda.in -o cuda.txt --torch-backend cpu"
    project.write("cuda.txt", headed(command, "torch==2.8.0+cpu\n"))

    assert project.check().codes == ["wrong-build"]


def test_a_universal_lock_is_read_through_its_markers(project):
    project.write("requirements.in", 'six==1; os_name == "nt"\nsix==2; os_name != "nt"')
    uv_compile(project, "requirements.in -o requirements.txt", where="--universal")

    assert_quiet(project)


def test_a_pylock_is_found(project):
    project.write("cpu.in", "web")
    uv_compile(project, "cpu.in -o pylock.cpu.toml")
    assert_quiet(project)

    project.write("cpu.in", "web\nsix<2")

    assert project.check().codes == ["stale-lock"]


@pytest.mark.parametrize("dependencies", ['["web"]', "[]"])
def test_a_lock_of_one_dependency_group_is_not_called_stale(project, dependencies):
    text = PYPROJECT.replace('["web"]', dependencies)
    project.write("pyproject.toml", f'{text}[dependency-groups]\ndev = ["lint"]')
    project.write("requirements/docs.in", "six")
    uv_compile(project, "--group dev -o requirements/dev.txt")
    uv_compile(project, "requirements/docs.in --group dev -o requirements/docs.txt")

    assert_quiet(project)


def test_an_export_of_a_uv_lock_is_not_called_stale(project):
    project.write("pyproject.toml", f'{PYPROJECT}[dependency-groups]\ndev = ["lint"]')
    uv(project, "export --only-dev -o requirements.txt")

    assert_quiet(project)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("setup.py", "raise SystemExit('ran')"),
        ("pyproject.toml", "[tool.poetry.dependencies]\nxgrammar = '*'"),
        ("pyproject.toml", '[project]\nname = "app"\ndynamic = ["dependencies"]'),
    ],
)
def test_the_pins_are_checked_even_where_only_a_build_knows_the_inputs(project, file, text):
    project.write(file, text)
    for name, version in [("cpu", "0.2.1"), ("cuda", "0.2.3")]:
        pins = f"xgrammar=={version}\n    # via app ({file})\n"
        project.write(f"{name}.txt", headed(f"uv pip compile {file} -o {name}.txt", pins))

    assert project.check().codes == ["version-skew"]


def test_a_lock_that_includes_another_is_not_called_stale(project):
    header = "#\n# This file is autogenerated by pip-compile-multi\n#\n"
    project.write("requirements/base.in", "six")
    project.write("requirements/base.txt", f"{header}six==1\n")
    project.write("requirements/dev.in", "-r base.in\nlint")
    project.write("requirements/dev.txt", f"{header}-r base.txt\nlint==1\n")

    assert_quiet(project)
