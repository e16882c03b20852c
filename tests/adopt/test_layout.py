"""`init` in a project with no locks follows its layout, and invents no target."""

import pytest
from support.torches import add_torch
from support.uv_projects import pyproject

from lockmatrix.formats.config import load_project

DYNAMIC = """
[project]
name = "app"
dynamic = ["version", "dependencies", "optional-dependencies"]
[tool.setuptools.dynamic]
dependencies.file = ["requirements.txt"]
optional-dependencies.cpu.file = ["requirements/cpu.txt"]
optional-dependencies.rocm.file = "requirements/rocm.txt"
"""


@pytest.fixture(autouse=True)
def _releases(index):
    for name in ("base", "more", "other"):
        index.add(f"{name} 1")


def pins_after_init(project):
    project.run("init", expect=0)
    project.lock()
    assert project.check().status == 0
    targets = load_project(project.root).targets
    return {t.name: project.pins(t.name, t.output) for t in targets if not t.is_read_only}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {"pyproject.toml": pyproject(["base"], cpu=[], amd=["more"], test=["other"])},
            {"cpu": "base", "amd": "base more"},
        ),
        (
            {"pyproject.toml": pyproject(["base"], '[dependency-groups]\ngpu = ["more"]')},
            {"gpu": "base more"},
        ),
        (
            {"pyproject.toml": pyproject(["base"]), "pyproject_xpu.toml": pyproject(["other"])},
            {"cpu": "base", "xpu": "other"},
        ),
        (
            {"requirements.txt": "base", "requirements-rocm.txt": "more==1"},
            {"rocm": "base more"},
        ),
        (
            {"requirements.txt": "base\nother", "requirements-rocm.txt": "base\nmore"},
            {"cpu": "base other", "rocm": "base more"},
        ),
        (
            {
                "pyproject.toml": DYNAMIC,
                "requirements.txt": "base",
                "requirements/cpu.txt": "# nothing more",
                "requirements/rocm.txt": "base\nmore",
                "requirements-vllm-rocm.txt": "other",
                "constraints-dev.txt": "base==1  # via -r requirements.txt",
            },
            {"cpu": "base", "rocm": "base more"},
        ),
    ],
)
def test_each_target_has_the_inputs_that_are_named_for_it(project, files, expected):
    for file, text in files.items():
        project.write(file, text)

    assert {name: " ".join(pins) for name, pins in pins_after_init(project).items()} == expected


def test_the_plain_file_beside_other_accelerators_is_cudas(project, index, vendor):
    add_torch(index, "2.13.0")
    add_torch(vendor, "2.13.0+xpu")
    project.write("pyproject.toml", pyproject(["torch"]))
    project.write("pyproject_xpu.toml", pyproject(["torch==2.13.0+xpu"]))

    assert pins_after_init(project) == {"cuda": {"torch": "2.13.0"}, "xpu": {"torch": "2.13.0+xpu"}}


def test_uvs_sources_indexes_and_overrides_carry_over(project, index, vendor, new_index):
    private = new_index()
    private.add("own 1", "base<1", "other")
    add_torch(index, "2.13.0")
    add_torch(vendor, "2.13.0+cu128")
    vendor.add("torchao 1+cu128")
    settings = f"""
        override-dependencies = ["base==1", "other; os_name == 'never'"]
        index = [
            {{ url = "{private.url}" }},
            {{ name = "t", url = "{vendor.url}", explicit = true }},
        ]
        sources.torch = [{{ index = "t", extra = "cu128" }}]
        sources.torchao.index = "t"
    """
    project.write("pyproject.toml", pyproject(["own"], settings, cu128=["torch", "torchao"]))

    assert pins_after_init(project) == {
        "cu128": {"base": "1", "own": "1", "torch": "2.13.0+cu128", "torchao": "1+cu128"}
    }


def test_uvs_settings_are_obeyed_and_not_copied(project, index):
    index.add("own 1", "base", "other")
    index.add("base 2")
    settings = 'constraint-dependencies = ["base<2"]\nexclude-dependencies = ["other"]'
    project.write("pyproject.toml", pyproject(["own"], settings))

    assert pins_after_init(project)["cpu"] == {"base": "1", "own": "1"}
    assert "constraints" not in project.read("lockmatrix.toml")
    assert "exclude" not in project.read("lockmatrix.toml")


def test_a_pyproject_as_an_input_has_the_files_that_setuptools_would_read(project):
    project.write("pyproject.toml", DYNAMIC)
    project.write("requirements.txt", "base")
    project.write("requirements/rocm.txt", "more")
    project.configure(
        'inputs = ["pyproject.toml"]\noutput = "lock.txt"\n[targets.rocm]\nextras = ["rocm"]'
    )

    project.lock()

    assert project.pins("rocm", "lock.txt") == {"base": "1", "more": "1"}
