"""Packages with no wheel, in `lock` and in `sync`."""

import tomllib

import pytest
from support.building import BACKEND, add_sdist, write_package
from support.torches import add_torch, evaluate, installed, keep_only, publish

EXTRA = 'extra-build-dependencies = { ext = ["torch"] }\n'


def noting(module):
    """Code for a build, which leaves in the package the version of a module that it imported."""
    return (
        f"import {module}\nopen('ext/__init__.py', 'w').write('on = %r' % {module}.__version__)\n"
    )


def built_on(project, target="cpu", *arguments):
    run = project.run("sync", "-t", target, "--format", "json", *arguments, expect=0)
    return evaluate(project.root / run.json["environment"], "import ext; print(ext.on)")


def asked_for_cudas_torch(index):
    return any("/files/torch-" in path or "nvidia" in path for path in index.requests)


@pytest.mark.parametrize("said_in", ["the sdist", "a key", "tool.uv"])
def test_a_build_gets_the_targets_own_torch(project, index, vendor, said_in):
    publish(index, vendor)
    keep_only(vendor, "cpu")
    add_sdist(index, "ext", noting("torch"), ["torch"] if said_in == "the sdist" else [])
    project.configure(
        'torch.index = "cpu"\n' + (EXTRA if said_in == "a key" else ""), cpu="ext\ntorch"
    )
    if said_in == "tool.uv":
        project.write("pyproject.toml", f"[tool.uv]\n{EXTRA}")

    assert "building ext==1" in project.lock().err
    assert built_on(project) == "2.13.0+cpu"
    assert not asked_for_cudas_torch(index)


def test_the_login_for_the_torch_index_serves_the_build_too(project, index, vendor, monkeypatch):
    add_torch(vendor, "2.13.0+cpu")
    vendor.credentials = "ci:secret-token"
    monkeypatch.setenv("TOKEN", "secret-token")
    add_sdist(index, "ext", noting("torch"), ["torch"])
    project.configure(f'torch.index = "http://ci:${{TOKEN}}@{vendor.host}/simple"', cpu="ext")

    assert "secret-token" not in project.lock("-v").text
    assert built_on(project) == "2.13.0+cpu"


def test_a_cpu_lock_with_no_torch_builds_on_a_cpu_one(project, index, vendor, resolver):
    publish(index, vendor)
    keep_only(vendor, "cpu")
    add_sdist(index, "ext", noting("torch"), ["torch"])
    project.configure(resolver, cpu="ext\n-c bounds.txt")
    project.write("requirements/bounds.txt", "torch==2.13.0")

    project.lock()

    assert project.pins("cpu") == {"ext": "1"}
    assert built_on(project) == "2.13.0+cpu"
    assert not asked_for_cudas_torch(index)


def test_a_wheel_that_was_built_on_one_torch_is_not_reused_on_another(project, index):
    for version in ("2.12.0", "2.13.0"):
        add_torch(index, version)
    add_sdist(index, "ext", noting("torch"), ["torch"], has_metadata=True)
    project.configure('accelerator = "cpu"', old="ext\ntorch<2.13", new="ext\ntorch>=2.13")
    project.lock()
    assert [built_on(project, "old"), built_on(project, "new")] == ["2.12.0", "2.13.0"]

    project.write("requirements/old.in", "ext\ntorch>=2.13")
    project.lock()
    assert built_on(project, "old") == "2.13.0"


def test_a_build_in_an_image_uses_the_images_torch(project, index, vendor):
    publish(index, vendor)
    add_torch(index, "2.13.0a0+8145d630e8.nv26.6")
    add_sdist(index, "ext", noting("torch"), ["torch"], has_metadata=True)
    project.configure(
        '[targets.cuda]\ntorch.provided = "2.13.0"\n[targets.image]\naccelerator = "cuda"',
        cuda="ext\ntorch",
        image="torch==2.13.0a0+8145d630e8.nv26.6",
    )
    project.lock()
    project.run("sync", "-t", "image", "--env", "image", expect=0)

    assert built_on(project, "cuda", "--env", "image") == "2.13.0a0+8145d630e8.nv26.6"


def test_build_constraints_hold_and_a_change_to_them_builds_again(project, index):
    index.add_versions("tool", "1", "2", "3")
    add_sdist(index, "ext", noting("tool") + "assert tool.__version__ < '3'\n", ["tool"])
    project.configure(cpu="ext")
    assert "cannot build ext==1" in project.refused().err

    project.configure('build-constraints = ["build.txt"]', cpu="ext")
    for version in "12":
        project.write("build.txt", f"tool=={version}")
        project.lock()
        assert built_on(project) == version


def test_a_folder_gets_its_extra_dependencies_by_its_projects_name(project, index):
    index.add("tool 1")
    write_package(project, "ext", "ext", is_named=False, backend=noting("tool") + BACKEND)
    project.configure('extra-build-dependencies.ext = ["tool"]', cpu="./ext")
    assert "under `[project]`" in project.refused().err

    table = '[project]\nname = "ext"\nversion = "1"\ndynamic = ["dependencies"]\n'
    project.write("ext/pyproject.toml", project.read("ext/pyproject.toml") + table)
    project.lock()
    assert built_on(project) == "1"


def test_a_build_dependency_can_match_the_locks_version(project, index):
    index.add_versions("tool", "1", "2")
    add_sdist(index, "ext", noting("tool"))
    project.configure(cpu="ext\ntool<2")
    assert "`extra-build-dependencies`" in project.refused().err

    entry = '{ requirement = "tool", match-runtime = true }'
    project.configure(f"extra-build-dependencies.ext = [{entry}]", cpu="ext\ntool<2")
    project.lock()
    assert built_on(project) == "1"

    project.write("requirements/cpu.in", "ext\ntool==2")
    project.lock()
    assert built_on(project) == "2"


@pytest.mark.parametrize("value", ['["ext", "torch"]', "true"])
def test_a_build_with_no_isolation_sees_the_rest_of_the_lock(project, index, vendor, value):
    publish(index, vendor)
    keep_only(vendor, "cpu")
    add_sdist(index, "ext", "import six\n" + noting("torch"))
    project.configure(f'torch.index = "cpu"\nno-build-isolation = {value}', cpu="ext\nsix\ntorch")

    project.lock()

    assert built_on(project) == "2.13.0+cpu"
    assert not asked_for_cudas_torch(index)


def test_an_sdist_on_the_torch_index_gets_its_back_end_from_the_default_one(project, index, vendor):
    index.add("tool 1")
    add_torch(vendor, "2.13.0+cpu")
    add_sdist(vendor, "ext", noting("tool"), ["tool"])
    project.configure('torch = { index = "cpu", packages = ["ext"] }', cpu="ext\ntorch")
    project.lock()
    assert built_on(project) == "1"


@pytest.fixture
def trace(tmp_path):
    """A file, and code for a build that creates it."""
    file = tmp_path / "ran"
    return file, f"open({str(file)!r}, 'w').close()\n"


@pytest.mark.parametrize(
    "setting",
    ["UV_NO_BUILD=1", "UV_NO_BUILD_PACKAGE=Ext", "PIP_ONLY_BINARY=:all:", "uv.toml", "key"],
)
def test_no_code_runs_where_builds_are_forbidden(project, index, trace, monkeypatch, setting):
    add_sdist(index, "ext", trace[1])
    project.configure("no-build = true" if setting == "key" else "", cpu="ext")
    if setting == "uv.toml":
        project.write("uv.toml", "no-build = true")
    elif "=" in setting:
        monkeypatch.setenv(*setting.split("="))

    assert "building from source is disabled" in project.refused().out
    project.write("requirements/cpu.txt", "ext==1")
    assert "no-build" in project.run("sync", expect=1).err
    project.run("check", "--online")
    project.run("verify", expect=1)
    assert not trace[0].exists()


@pytest.mark.parametrize("line", ["-e ./pkg", "./pkg", "ext\n--no-binary ext"])
def test_nor_where_a_resolver_would_make_an_exception(project, index, trace, resolver, line):
    add_sdist(index, "ext", trace[1])
    write_package(project, "pkg", "pkg", is_named=False, backend=trace[1] + BACKEND)
    project.configure(f"{resolver}no-build = true", cpu=line)

    assert "`no-build`" in project.run("lock").err
    project.write("requirements/cpu.txt", line.replace("ext\n", "ext==1\n"))
    assert "`no-build`" in project.run("sync").err
    assert not trace[0].exists()


def test_nor_that_of_a_dependency_by_url(project, index, trace, resolver):
    add_sdist(index, "ext", trace[1])
    app = index.add("app 1", f"ext @ http://{index.host}/files/ext-1.tar.gz")
    line = f"app @ http://{index.host}/files/{app.filename}"
    project.configure(f"{resolver}no-build = true", cpu=f"{line}\n--only-binary :none:")
    project.refused()
    assert not trace[0].exists()


def test_a_folder_with_static_metadata_is_locked_with_no_build(project, trace):
    write_package(project, "pkg", "pkg", backend=trace[1] + BACKEND)
    project.configure("no-build = true", cpu="-e ./pkg")
    project.lock()
    assert "\n-e ./pkg\n" in project.read("requirements/cpu.txt")
    assert not trace[0].exists()


def test_a_pin_that_may_no_longer_be_built_says_why_it_moves(project, index, monkeypatch):
    add_sdist(index, "ext", has_metadata=True)
    project.configure(cpu="ext")
    project.lock()
    index.add("ext 2")
    monkeypatch.setenv("UV_NO_BUILD", "1")

    assert project.plan().reasons == {
        ("cpu", "ext"): "1 has no wheel, and building it is forbidden"
    }
    project.run("sync", expect=0)
    assert installed(project.root / ".lockmatrix/envs/cpu") == {"ext": "2"}


def test_init_carries_the_settings_of_uv_and_of_a_command(project, index):
    index.add("six 1")
    project.write(
        "pyproject.toml",
        """
        [tool.uv]
        build-constraint-dependencies = ["tool<2"]
        extra-build-dependencies.Ext = ["ninja", { requirement = "torch", match-runtime = true }]
        no-build-isolation-package = ["flash_attn"]
        """,
    )
    project.write("requirements/cpu.in", "six")
    project.write("build.txt", "tool")
    command = "requirements/cpu.in -o requirements/cpu.txt -b build.txt --only-binary six"
    header = f"# This file was autogenerated by uv\n#    uv pip compile {command}"
    project.write("requirements/cpu.txt", f"{header}\nsix==1\n")

    run = project.run("init", expect=0)

    assert "does not carry over" not in run.text
    assert (
        tomllib.loads(project.read("lockmatrix.toml")).items()
        >= {
            "build-constraints": ["build.txt", "pyproject.toml"],
            "extra-build-dependencies": {
                "ext": ["ninja", {"requirement": "torch", "match-runtime": True}]
            },
            "no-build-isolation": ["flash-attn"],
            "no-build": ["six"],
        }.items()
    )
    project.lock()
