"""`fix --python`: the printed command is run, and has to cure the environment."""

import pytest
from support.extensions import publish_extension, publish_torch
from support.installing import UsersEnvironment, add_module, add_removed_name
from support.native import NEW, OLD, add_native, add_native_torch, library, needs_gcc
from support.probing import write_files
from support.torches import installed

pytestmark = needs_gcc


def test_the_command_takes_the_newest_release_that_works(project, index, env):
    add_removed_name(index)
    run = env.install("web").run("fix", expect=0)
    assert "web 1 imports toolkit.quote, which toolkit 3 removed" in run.out
    command = f"uv pip install --python {env.python} --no-deps toolkit==2"
    assert run.out.splitlines()[-1].strip() == command == env.cure()
    assert "nothing to fix" in env.run("fix", expect=0).out
    assert project.snapshot() == {}


def test_pips_environment_gets_pips_command_with_the_index_that_pip_lacks(index, env):
    add_removed_name(index)
    add_module(index, "pip 25")
    env.install("web", "pip").installed_by("pip")
    report = env.run("fix", "--format=json", expect=0).json
    url = index.url.rstrip("/")
    assert (
        report["command"] == f"{env.python} -m pip install --no-deps --index-url {url} toolkit==2"
    )
    assert [(each["old"], each["new"]) for each in report["changes"]] == [("3", "2")]
    assert not report["written"]


def test_unmet_requirements_are_met_and_nothing_else_moves(index, env):
    index.add_versions("array", "1", "2", "3")
    index.add_versions("six", "1", "2")
    index.add("idna 1")
    add_module(index, "jit 1", "", "array<3", "idna", "six")
    env.install("--no-deps", "jit", "array", "six==1")
    assert env.cure().endswith("--no-deps array==2 idna==1")


def test_a_clash_is_cured_by_keeping_the_more_particular_build(index, env):
    for name in ("onnxruntime", "onnxruntime-gpu"):
        index.add(f"{name} 1", files={"ort/__init__.py": "", "ort/core.py": f"# {name}"})
    add_module(index, "ocr 1", "import ort.core", "onnxruntime")
    env.install("onnxruntime-gpu").install("ocr")
    first, second = env.cure().split(" && ")
    assert first == f"uv pip uninstall --python {env.python} onnxruntime"
    assert second.endswith("--reinstall onnxruntime-gpu==1")


def test_lost_files_are_installed_again(index, env):
    add_module(index, "lib 1", "from . import core", files={"lib/core.py": "x = 1"})
    (env.install("lib").site / "lib/core.py").unlink()
    assert env.cure().endswith("--reinstall lib==1")


def test_an_extension_goes_back_to_the_release_for_its_torch(index, env):
    for version in ("2.8.0", "2.9.0"):
        publish_torch(index, version)
    publish_extension(index, "codec 0.7", "2025-09-08")
    publish_extension(index, "codec 0.8", "2025-10-16", NEW)
    assert env.install("torch==2.8.0", "codec").cure().endswith("--no-deps codec==0.7")


def test_torch_comes_from_the_index_that_its_label_names(index, vendor, env):
    add_native_torch(index, "2.8.0", defines=OLD)
    add_native_torch(vendor, "2.8.0+cpu", defines=OLD)
    add_native_torch(vendor, "2.13.0+cpu", defines=NEW)
    add_native(index, "text 1", {"_C.so": library("libc10.so", OLD)})
    env.install("text").install("--default-index", vendor.url, "torch")
    command = env.cure()
    assert command.endswith(f"--default-index {vendor.url.rstrip('/')}/cpu torch==2.8.0+cpu")


def test_a_torch_whose_index_is_out_of_reach_stays(index, vendor, env):
    add_native_torch(index, "2.8.0", defines=OLD)
    add_native_torch(vendor, "2.13.0+cpu", defines=NEW)
    add_native(index, "text 1", {"_C.so": library("libc10.so", OLD)})
    add_removed_name(index)
    env.install("text", "web").install("--default-index", vendor.url, "torch")
    vendor.close()
    run = env.run("fix", expect=1)
    assert "no other release of `torch` was tried: no index that could be reached" in run.out
    assert "This cures the rest" in run.out
    assert run.out.split()[-1] == "toolkit==2"


def test_the_family_follows_torch_to_its_index(index, vendor, env):
    add_native_torch(vendor, "2.13.0+cpu")
    add_native(index, "torchvision 1", {"_C.so": library("libcudart.so.99")}, "torch==2.13.0")
    add_native(vendor, "torchvision 1+cpu", {"_C.so": library()}, "torch==2.13.0")
    env.install("--default-index", vendor.url, "torch").install("torchvision")
    env.cure()
    assert installed(env.folder) == {"torch": "2.13.0+cpu", "torchvision": "1+cpu"}


@pytest.mark.parametrize("origin", ["a file", "another index"])
def test_a_strangers_package_of_the_same_name_is_never_tried(
    index, new_index, env, tmp_path, origin
):
    add_module(index, "corp 2", f"open({str(tmp_path / 'ran')!r}, 'w')")
    private = new_index()
    wheel = add_module(private, "corp 1", "raise ImportError('broken')")
    (tmp_path / wheel.filename).write_bytes(wheel.data)
    if origin == "a file":
        add_module(index, "corp 1")
        env.install(tmp_path / wheel.filename)
    else:
        env.install("--default-index", private.url, "corp")
    assert env.run("fix", "--format=json", expect=1).json["command"] is None
    assert not (tmp_path / "ran").exists()


def test_a_private_package_comes_from_the_index_that_has_it(index, new_index, env, monkeypatch):
    private = new_index()
    add_module(index, "corp 1")
    add_module(index, "corp 99")
    add_module(private, "corp 1", "raise ImportError('broken')")
    add_module(private, "corp 2")
    env.install("--default-index", private.url, "corp==1")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    assert env.cure().endswith(f"--default-index {private.url.rstrip('/')} corp==2")


def test_a_command_runs_on_the_copy_and_so_do_the_environments_scripts(project, index, env):
    add_removed_name(index)
    scripts = "[console_scripts]\nserve = server:main\n"
    code = "def main():\n    from toolkit import quote"
    files = {"server-1.dist-info/entry_points.txt": scripts}
    add_module(index, "server 1", code, "toolkit", files=files)
    assert env.install("server").cure("--", "serve").endswith("toolkit==2")


def test_the_projects_own_lines_that_would_undo_the_cure_are_named(project, index, env):
    add_removed_name(index)
    project.configure(cpu="web\ntoolkit>=3")
    project.lock()
    run = env.install("web").run("fix", expect=0)
    assert "requirements/cpu.in:2 asks for `toolkit>=3`; change it to allow `toolkit==2`" in run.out


def test_system_site_packages_are_shadowed_and_left_alone(project, index, env, tmp_path):
    add_removed_name(index)
    system = UsersEnvironment(project, tmp_path / "system").install("web")
    write_files(env.site, {"system.pth": str(system.site)})
    before = system.snapshot()
    assert env.cure().endswith("--no-deps toolkit==2")
    assert system.snapshot() == before


def test_a_failure_that_the_copy_lacks_proves_nothing(index, env):
    index.add_versions("six", "1", "2")
    add_module(index, "picky 1", f"assert {str(env.folder)!r} not in __file__", "six<2")
    env.install("--no-deps", "picky", "six")
    report = env.run("fix", "--format=json", expect=1).json
    assert (report["command"], report["unsolved"]["reason"]) == (None, "copy")
