"""After `init`, `lock` keeps every pin, build and marker, and `check` keeps every error."""

import shutil
import tomllib

import pytest
from support.compiling import FOR_LINUX, compiled, headed, uv, uv_compile
from support.torches import add_torch
from support.uv_projects import pyproject, torch_sources
from support.workspace import PYTHON


@pytest.fixture(autouse=True)
def _releases(index):
    index.add_versions("six", "1", "2")
    index.add_versions("xgrammar", "0.2.1", "0.2.3")
    index.add("web 1", "six")
    index.add("nvidia-cublas 13")


def init(project):
    return "\n".join(project.run("init", "--format=json", expect=0).json["notes"])


def config(project):
    return tomllib.loads(project.read("lockmatrix.toml"))


def errors(project):
    return [f["code"] for f in project.check().json["findings"] if f["severity"] == "error"]


def assert_left_alone(project, file, words):
    before = project.read(file)

    assert words in init(project)

    status = project.check().status
    assert f'`resolver = "none"`: {file}' in project.run("lock", "--upgrade", expect=status).out
    project.run("refresh", expect=status)
    assert project.read(file) == before
    assert [each["file"] for each in project.check().json["read"]] == [file]


def test_a_lock_with_markers_under_a_custom_header_is_left_as_it_is(project):
    project.write("requirements.in", 'web\nxgrammar; os_name == "nt"')
    options = "-o requirements.txt --custom-compile-command 'make lock'"
    uv_compile(project, f"requirements.in {options}", where="--universal")

    assert_left_alone(project, "requirements.txt", "it has markers")

    project.write("requirements.in", "web>1")
    assert "the tool that writes it" in project.check().findings("stale-lock")[0]["hint"]


@pytest.mark.parametrize(
    ("options", "pins", "words"),
    [
        ("--torch-backend cpu", "torch==2.13.0", "would pin the build cpu"),
        ("", "torch==2.13.0", "would add `nvidia-cublas`"),
        ("", "torch==2.13.0+own", "which index `torch==2.13.0+own` is from"),
        ("-f wheels", "torch==2.12.0+cpu", "`--find-links wheels`"),
        ("-i http://127.0.0.1:9/own", "torch==2.12.0+cpu", "`--index-url http://127.0.0.1:9/own`"),
    ],
)
def test_a_build_that_lock_would_replace_is_left_as_it_is(project, index, options, pins, words):
    add_torch(index, "2.13.0", "nvidia-cublas")
    project.write("cpu.in", "torch")
    project.write("cpu.txt", headed(f"uv pip compile cpu.in {options} {FOR_LINUX}", pins))

    assert_left_alone(project, "cpu.txt", words)


@pytest.mark.parametrize("backend", ["--torch-backend cu132", ""])
def test_torchao_stays_on_torchs_index(project, index, vendor, backend):
    add_torch(vendor, "2.13.0+cu132")
    vendor.add("torchao 0.18.0+cu132")
    index.add("torchao 0.18.0")
    pins = {"torch": "2.13.0+cu132", "torchao": "0.18.0+cu132"}
    project.write("cuda.in", "torch\ntorchao")
    text = "".join(f"{name}=={version}\n" for name, version in pins.items())
    project.write("cuda.txt", headed(f"uv pip compile cuda.in {backend} {FOR_LINUX}", text))

    init(project)

    assert project.plan().moves == {}
    assert project.pins("cuda", "cuda.txt") == pins
    assert config(project)["targets"]["cuda"]["torch"] == {
        "index": "cu132",
        "packages": ["torchao"],
    }


@pytest.mark.parametrize(
    ("platform", "tag"),
    [("macos", "macosx_11_0_arm64"), ("aarch64-manylinux_2_28", "manylinux_2_28_aarch64")],
)
def test_the_cpu_indexs_unlabelled_torch_stays_so(project, vendor, platform, tag):
    vendor.add("torch 2.13.0", tag=f"py3-none-{tag}")
    vendor.add("torch 2.13.0+cpu", tag="py3-none-manylinux_2_28_aarch64")
    project.write("cpu.in", "torch")
    options = f"--torch-backend cpu -p {PYTHON} --python-platform {platform}"
    project.write("cpu.txt", headed(f"uv pip compile cpu.in {options}", "torch==2.13.0\n"))

    init(project)
    project.lock()

    assert project.pins("cpu", "cpu.txt") == {"torch": "2.13.0"}


def test_a_cpu_lock_with_the_default_torch_keeps_it_and_its_error(project, index, vendor):
    add_torch(index, "2.13.0", "nvidia-cublas")
    add_torch(vendor, "2.13.0+cpu")
    compiled(project, cpu="torch")
    project.edit("requirements/cpu.txt", " -o ", " --torch-backend cpu -o ")
    assert errors(project) == ["wrong-build"]

    init(project)

    run = project.run("lock", "--format=json", expect=1)
    assert (run.moves, run.json["written"]) == ({}, True)
    assert errors(project) == ["wrong-build"]


def test_the_sources_of_a_compiled_pyproject_carry_over(project, index, vendor):
    add_torch(index, "2.13.0", "nvidia-cublas")
    add_torch(vendor, "2.13.0+cpu")
    project.write("lib/pyproject.toml", pyproject(["six"], name="lib"))
    settings = f'{torch_sources(vendor, cpu=1)}\nsources.lib.path = "lib"'
    project.write("pyproject.toml", pyproject(["lib"], settings, cpu=["torch"]))
    uv_compile(project, "pyproject.toml --extra cpu -o cpu.txt")

    init(project)
    project.lock()

    assert project.pins("cpu", "cpu.txt") == {"six": "2", "torch": "2.13.0+cpu"}
    assert "\n./lib\n" in project.read("cpu.txt")


def test_paths_in_a_nested_lock_start_from_where_its_tool_ran(project):
    project.write("app/lib/pyproject.toml", pyproject(["six"], name="own"))
    project.write("app/cpu.in", "./lib")
    uv_compile(project, "cpu.in -o cpu.txt", "app")
    assert (project.check().status, project.check().json["read"][0]["pins"]) == (0, 2)

    assert_left_alone(project, "app/cpu.txt", "paths that start from app")


def test_locks_that_disagree_on_xgrammar_still_do_after_init(project):
    compiled(project, cpu="xgrammar<0.2.3", cuda="xgrammar")
    assert errors(project) == ["version-skew"]

    assert "stays an error" in init(project)

    assert errors(project) == ["version-skew"]


def test_our_locks_follow_one_that_is_left_to_its_tool(project):
    compiled(project, cuda="xgrammar")
    project.write("requirements-rocm.txt", "xgrammar==0.2.1")
    init(project)
    assert errors(project) == ["version-skew"]

    assert project.plan().moves == {("cuda", "xgrammar"): ("0.2.3", "0.2.1")}

    project.write("requirements/cuda.in", "xgrammar>0.2.1")
    assert "requirements-rocm.txt first, by its tool" in project.refused().out


@pytest.mark.parametrize(
    ("text", "code"),
    [("torch==2.8.0+cu128", "wrong-build"), ("six<2\nsix>=2", "conflict")],
)
def test_an_error_in_a_file_that_nobody_locks_is_one_after_init(project, text, code):
    compiled(project, cpu="web")
    project.write("requirements-rocm.txt", text)
    assert errors(project) == [code]

    init(project)

    assert code in errors(project)


def test_a_lock_with_every_platforms_hashes_still_installs_on_the_others(project, index):
    def publish(version):
        for tag in ("cp311-cp311", "cp313-cp313"):
            for arch in ("x86_64", "aarch64"):
                index.add(f"fast {version}", tag=f"{tag}-manylinux_2_28_{arch}")
        return {file.sha256 for file in index.release(f"fast {version}")}

    hashes = publish(1)
    project.write("requirements/cuda.in", "fast")
    where = "--python-version 3.11 --python-platform x86_64-manylinux_2_28"
    uv_compile(
        project, "requirements/cuda.in -o requirements/cuda.txt --generate-hashes", where=where
    )

    init(project)
    project.lock()

    assert project.hashes("cuda", "fast") == hashes
    elsewhere = "--python-version 3.13 --python-platform aarch64-manylinux_2_28 --target there"
    uv(project, f"pip install --require-hashes -r requirements/cuda.txt {elsewhere}")
    newer = publish(2)
    project.lock("--upgrade")
    assert project.hashes("cuda", "fast") == newer

    for setting, count in [("true", 1), ('"all"', 4)]:
        project.configure(f"hashes = {setting}", cuda="fast")
        project.edit("lockmatrix.toml", PYTHON, "3.11")
        project.lock()
        assert len(project.hashes("cuda", "fast")) == count


def test_a_pip_compile_lock_that_stays_with_its_tool_is_installed_as_pip_would(project, vendor):
    vendor.vendor = False
    vendor.add("six 0.1")
    project.write("requirements.in", "six")
    header = f"# This file is autogenerated by pip-compile with Python {PYTHON}\n"
    header += "# by the following command:\n#\n#    pip-compile\n#"
    project.write("wheels/.keep", "")
    options = f"--find-links wheels\n--extra-index-url {vendor.url}"
    project.write(
        "requirements.txt", f"{header}\n{options}\nsix==2\n    # via -r requirements.in\n"
    )
    init(project)
    assert config(project)["resolver"] == "none"
    assert config(project)["index-strategy"] == "unsafe-best-match"
    project.run("verify", "--probe=imports", expect=0)

    project.edit("lockmatrix.toml", "unsafe-best-match", "first-index")
    shutil.rmtree(project.root / ".lockmatrix")
    assert 'set `index-strategy = "unsafe-best-match"`' in project.run("sync", expect=1).err
