"""Which locks `check` finds with no configuration, what it guesses, and how it says so."""

import pytest
from support.compiling import FOR_LINUX, compiled, headed, uv_compile

from lockmatrix.adopt.infer import infer_project
from lockmatrix.adopt.names import accelerator_in, python_named_in

CUDA_TORCH = "six==1\ntorch==2.8.0+cu128\n"
CUSTOM = "python build/update.py"


@pytest.fixture(autouse=True)
def _releases(index):
    index.add_versions("six", "1", "2")
    index.add("web 1", "six")


def found(run):
    return [(each["code"], each["severity"]) for each in run.json["findings"]]


def read(run):
    return [each["file"] for each in run.json["read"]]


def skipped(run):
    return {each["file"]: each["reason"] for each in run.json["skipped"]}


def guessed(run):
    return {each["key"]: each["value"] for each in run.json["guessed"]}


@pytest.mark.parametrize(
    "file",
    [
        "requirements-rocm.txt",
        "server/requirements_intel.txt",
        "deploy/images/serving/ubi9/amd/requirements.txt",
        "locks/cu126.txt",
        "requirements/cpu.lock",
    ],
)
def test_a_wrong_build_is_found_in_a_pinned_file_with_no_header(project, file):
    project.write(file, CUDA_TORCH)

    run = project.check()

    assert (run.status, found(run)) == (1, [("wrong-build", "error")])
    assert [(each["file"], each["pins"]) for each in run.json["read"]] == [(file, 2)]


def test_a_bare_list_with_cudas_runtime_is_one_finding(project):
    pins = "nvidia-cublas-cu12==12.6\nnvidia-cudnn-cu12==9\ntorch==2.7.0\n"
    project.write("requirements-rocm.txt", pins)

    assert project.check().codes == ["wrong-build"]


@pytest.mark.parametrize(
    ("name", "content", "accelerator"),
    [
        ("requirements-gpu.txt", "cpu", "cuda"),
        ("requirements-gpu.txt", "rocm", "rocm"),
        ("amd-gpu", None, "rocm"),
        ("intel", "cuda", "xpu"),
        ("intel", "cpu", "cpu"),
        ("intel-cpu", None, "cpu"),
        ("cu128", None, "cuda"),
        ("rocm6.4", None, "rocm"),
        ("cuda/tools/cpu.txt", None, "cpu"),
        ("linux-amd64.txt", None, None),
        ("ship/intelligence.txt", None, None),
    ],
)
def test_a_name_means_what_it_says(name, content, accelerator):
    assert accelerator_in(name, content) == accelerator


@pytest.mark.parametrize(
    ("path", "python"),
    [
        ("requirements_lock_3_13.txt", "3.13"),
        ("requirements_lock_3_14_ft.txt", "3.14t"),
        ("requirements-3.14t.txt", "3.14t"),
        ("requirements-3.12-test.txt", "3.12"),
        ("ubi9-python-3.12/pylock.toml", "3.12"),
        ("py39/dev.txt", "3.9"),
        ("lock.cp313t.txt", "3.13t"),
        ("locks/3.12/dev.txt", "3.12"),
        ("airflow-3.10/requirements.txt", None),
        ("torch-2.3.12.txt", None),
        ("rocm6_3_10.txt", None),
        ("cu130.txt", None),
    ],
)
def test_a_path_may_name_the_python(path, python):
    assert python_named_in(path) == python


@pytest.mark.parametrize(
    ("file", "text", "python"),
    [
        (".python-version", "# ours\n3.13\n", "3.13"),
        ("app/.python-version", "3.14t", "3.14t"),
        ("pyproject.toml", '[project]\nrequires-python = ">=3.13.4"', "3.13.4"),
        ("app/pyproject.toml", '[project]\nrequires-python = "<3.11"', "3.10"),
    ],
)
def test_the_project_around_a_lock_may_name_the_python(project, file, text, python):
    project.write("app/requirements.txt", "six==1")
    project.write(file, text)

    assert guessed(project.check())["python"] == python


def test_python_and_glibc_follow_from_the_name_and_the_pins(project, index):
    index.add("tpu 1", tag="cp313-cp313-manylinux_2_31_x86_64")
    index.add("tpu 2", tag="cp314-cp314t-manylinux_2_28_x86_64")
    project.write("requirements.in", "tpu")
    for name, version in [("3_13", 1), ("3_14_ft", 2)]:
        pins = f"tpu=={version}\n    # via -r requirements.in\n"
        project.write(f"requirements_lock_{name}.txt", headed(CUSTOM, pins))

    run = project.check("--online")

    assert run.codes == ["drift"]
    platforms = [each["value"] for each in run.json["guessed"] if each["key"] == "platform"]
    assert platforms == ["x86_64-manylinux_2_31", "x86_64-manylinux_2_28"]
    project.run("init", expect=0)
    assert project.check("--online").codes == ["drift"]


def test_a_free_threaded_python_has_no_use_for_the_other_builds_wheels(project, index):
    index.add("fast 1", tag="cp314-cp314-manylinux_2_28_x86_64")
    index.add("fast 1", tag="cp310-abi3-manylinux_2_28_x86_64")
    project.write("requirements.in", "fast")
    command = "uv pip compile requirements.in --python 3.14t --python-platform linux"
    project.write("requirements.txt", headed(command, "fast==1\n"))

    assert found(project.check("--online")) == [("no-wheel", "error")]


def test_a_pylock_names_its_own_glibc_and_needs_no_header(project, index):
    index.add("tpu 1", tag="py3-none-manylinux_2_34_x86_64")
    project.write("a.in", "tpu")
    file = "images/a/b/c/d/pylock.toml"
    uv_compile(project, f"a.in -o {file} --no-header", where="--universal")

    run = project.check()

    assert (read(run), run.codes) == ([file], [])
    assert guessed(run)["platform"] == "x86_64-manylinux_2_34"


def test_a_guess_leads_to_a_warning_and_is_named(project, index):
    project.write("requirements.txt", "cupy-cuda12x==13\ntorch==2.8.0+cpu\n")

    run = project.check()

    assert (run.status, found(run)) == (0, [("foreign-runtime", "warning")])
    assert "rests on a guess: accelerator cpu" in run.json["findings"][0]["message"]


def test_a_guessed_python_makes_no_error_online(project, index):
    index.add("fast 1", tag="cp313-cp313-manylinux_2_28_x86_64")
    project.write("requirements.in", "fast")
    command = "uv pip compile requirements.in --python-platform linux"
    project.write("requirements.txt", headed(command, "fast==1\n"))

    assert found(project.check("--online")) == [("no-wheel", "warning")]


def test_an_error_that_holds_under_every_guess_stays_one(project, index):
    index.add("old 1", "six<2")
    project.write("requirements.in", "old")
    project.write("requirements.txt", headed("pip-compile requirements.in", "old==1\nsix==2\n"))

    assert found(project.check("--online")) == [("conflict", "error")]


def test_a_lock_that_names_no_index_may_be_from_another(project):
    project.write("requirements-cuda.txt", CUDA_TORCH)

    assert found(project.check("--online")) == [("vanished", "warning")]


def test_separate_projects_may_differ(project):
    for folder, version in [("engine", "0.2.3"), ("tools", "0.2.1")]:
        project.write(f"{folder}/pyproject.toml", "")
        project.write(f"{folder}/requirements.txt", f"xgrammar=={version}")

    assert found(project.check()) == [("version-skew", "warning")]


def test_a_universal_lock_is_checked_under_its_markers(project):
    pins = "torch==2.8.0+cpu ; sys_platform == 'win32'\ntorch==2.8.0+{} ; sys_platform == 'linux'\n"
    project.write("rocm.txt", headed(CUSTOM, pins.format("rocm6.4")))
    assert project.check().codes == []

    project.write("rocm.txt", headed(CUSTOM, pins.format("cu128")))

    [finding] = project.check().json["findings"]
    assert (finding["code"], finding["line"]) == ("wrong-build", 4)


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("requirements-files.in", "docs/requirements.txt\n"),
        ("requirements/notes.txt", "These are not requirements at all."),
        ("requirements/blob.txt", b"\0\1\2"),
        ("requirements/dev.txt", "-r gone.txt"),
        ("pylock.toml", "lock-version = "),
        ("poetry.lock", ""),
        ("tool.py.lock", ""),
        ("examples/demo/requirements.txt", "six==1"),
        ("docs/site/requirements.txt", "sphinx"),
    ],
)
def test_one_odd_file_is_listed_and_hides_nothing(project, file, content):
    project.write("requirements-rocm.txt", CUDA_TORCH)
    project.write(file, content)

    run = project.check()

    assert (run.status, run.codes, list(skipped(run))) == (1, ["wrong-build"], [file])
    assert f"Skipped {file}: " in project.run("check").out


@pytest.mark.parametrize("options", ["", "--no-header"])
@pytest.mark.parametrize("damage", ["<<<<<<< ours", "what is this"])
def test_a_lock_that_cannot_be_read_is_not_green(project, options, damage):
    compiled(project, options, cpu="web", cuda="web")
    project.edit("requirements/cuda.txt", "web==1", f"{damage}\nweb==1")

    run = project.run("check", expect=2)

    assert run.out.endswith("but 1 file could not be read.\n")
    assert "No findings" not in run.out


def test_a_lock_is_read_though_a_file_in_its_header_is_not_there(project):
    project.write("rocm.in", "torch")
    command = f"uv pip compile rocm.in -c generated.txt {FOR_LINUX}"
    project.write("rocm.txt", headed(command, CUDA_TORCH))

    assert found(project.check()) == [("wrong-build", "error")]


def test_a_configured_target_that_cannot_be_read_hides_no_other(project):
    project.configure(cpu="web", rocm="web")
    project.lock()
    project.write("requirements/cpu.in", "web ==== 1")
    project.write("requirements/rocm.in", "web>1")

    run = project.check()

    assert (run.status, run.codes, read(run)) == (2, ["stale-lock"], ["requirements/rocm.txt"])
    assert "requirements/cpu.in:1" in run.json["error"]["message"]


def test_in_a_checkout_git_says_which_files_are_the_projects(project):
    for file in (".ci/requirements.txt", "scratch/requirements.txt", "gone/requirements.txt"):
        project.write(file, "six==1")
    project.write("service/pyproject.toml", "")
    project.write("service/uv.lock", "")
    project.write(".gitignore", "scratch/\nuv.lock")
    project.commit()
    (project.root / "gone/requirements.txt").unlink()

    assert infer_project(project.root).lock_files == [".ci/requirements.txt"]
    assert skipped(project.check()) == {"service/uv.lock": "git ignores it"}


def test_with_no_lock_read_it_does_not_say_no_findings(project):
    project.write("requirements.txt", "web")
    project.write("pdm.lock", "")

    assert project.run("check", expect=0).out == (
        "Skipped pdm.lock: PDM's format is not read\n\n"
        "No lock was read. Nothing contradicts itself in 1 requirement file.\n"
    )


def test_the_text_is_brief_and_the_json_is_whole(project):
    for number in range(8):
        project.write(f"image{number}/requirements.txt", "six==1")

    assert "Read 3 more, which `--format json` lists" in project.run("check").out
    assert len(read(project.check())) == 8


@pytest.mark.parametrize(("name", "codes"), [("nixl", []), ("nvidia-nccl", ["two-cuda-majors"])])
def test_a_package_with_a_build_for_each_cuda_mixes_nothing(project, name, codes):
    project.write("requirements-cuda.txt", f"{name}-cu12==1\n{name}-cu13==1\ntorch==2.13.0+cu130")

    assert project.check().codes == codes
