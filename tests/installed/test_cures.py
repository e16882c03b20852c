"""`fix --python`: the printed command is run, and has to cure the environment."""

from functools import partial

import pytest
from support.extensions import publish_extension, publish_torch
from support.installing import UsersEnvironment, add_module, add_removed_name
from support.native import NEW, OLD, add_native, add_native_torch, library, needs_gcc
from support.probing import write_files
from support.torches import installed

from lockmatrix.verify.verifier import Verifier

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


@pytest.mark.slow
def test_a_dependency_moves_before_what_the_user_installed(index, env):
    for version in "12":
        add_module(index, f"arrays {version}", f"size = {version}")
    add_module(
        index, "table 1", "from arrays import size\nassert size == 1, 'arrays changed'", "arrays"
    )
    add_module(index, "table 2", "", "arrays")
    assert env.install("table==1").cure().endswith("--no-deps arrays==1")


@pytest.mark.slow
def test_a_package_that_the_cure_leaves_unneeded_is_no_loss(index, env):
    add_removed_name(index)
    add_module(index, "toolkit 4", "", "client")
    files = {"client-1.dist-info/entry_points.txt": "[console_scripts]\nclient = client.cli:main\n"}
    add_module(index, "client 1", files=files | {"client/cli.py": "import colours"})
    assert env.install("web").run("fix", expect=0).out.split()[-1] == "toolkit==2"


def test_unmet_requirements_are_met_and_nothing_else_moves(index, env):
    index.add_versions("array", "1", "2", "3")
    index.add_versions("six", "1", "2")
    index.add("idna 1")
    add_module(index, "jit 1", "", "array<3", "idna", "six[fast]")
    run = env.install("--no-deps", "jit", "array", "six==1").run("fix", expect=0)
    assert run.out.rstrip().endswith("--no-deps array==2 idna==1")
    assert "warning" not in run.err


@pytest.mark.slow
def test_a_package_that_takes_setuptools_for_granted_gets_it(index, env):
    add_module(index, "setuptools 80")
    add_module(index, "compiler 1", "import setuptools")
    add_module(index, "compiler 2")
    assert env.install("compiler==1").run("fix", expect=0).out.split()[-1] == "setuptools==80"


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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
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
    add_module(index, "corp 1")
    if origin == "a file":
        env.install(tmp_path / wheel.filename)
    else:
        env.install("--default-index", private.url, "corp")
    assert env.run("fix", "--format=json", expect=1).json["command"] is None
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_private_package_comes_from_the_index_that_has_it(index, new_index, env, monkeypatch):
    private = new_index()
    add_module(index, "corp 1")
    add_module(index, "corp 99")
    add_module(private, "corp 1", "raise ImportError('broken')")
    add_module(private, "corp 2")
    env.install("--default-index", private.url, "corp==1")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    assert env.cure().endswith(f"--default-index {private.url.rstrip('/')} corp==2")


@pytest.mark.slow
def test_a_command_runs_on_the_copy_and_so_do_the_environments_scripts(project, index, env):
    add_removed_name(index)
    scripts = "[console_scripts]\nserve = server:main\n"
    code = "def main():\n    from toolkit import quote"
    files = {"server-1.dist-info/entry_points.txt": scripts}
    add_module(index, "server 1", code, "toolkit", files=files)
    env.install("server")
    assert (
        env.run("fix", "--", "sh", "-c", "../env/bin/serve", expect=0).out.split()[-1]
        == "toolkit==2"
    )
    assert env.cure("--", "serve").endswith("toolkit==2")


@pytest.mark.slow
def test_the_projects_own_lines_that_would_undo_the_cure_are_named(project, index, env):
    add_removed_name(index)
    project.configure(cpu="web\ntoolkit>=3")
    project.lock()
    run = env.install("web").run("fix", expect=0)
    assert "requirements/cpu.in:2 asks for `toolkit>=3`; change it to allow `toolkit==2`" in run.out


@pytest.mark.slow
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


def test_what_a_private_package_lacks_is_not_taken_from_strangers(index, new_index, env):
    add_module(index, "corp-lib 99")
    private = new_index()
    add_module(private, "corp 1", "", "corp-lib")
    env.install("--no-deps", "--default-index", private.url, "corp")
    assert env.run("fix", "--format=json", expect=1).json["command"] is None


def test_pip_is_told_the_one_index_of_a_private_package(index, new_index, env, monkeypatch):
    private = new_index()
    add_module(private, "corp 1", "raise ImportError('broken')")
    add_module(private, "corp 2")
    env.install("--default-index", private.url, "corp==1")
    add_module(index, "pip 25")
    env.install("pip").installed_by("pip")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    command = env.run("fix", "--format=json", expect=0).json["command"]
    assert command.endswith(f"--index-url {private.url.rstrip('/')} corp==2")


def test_a_clash_is_not_cured_by_removing_what_the_project_imports(project, index, env):
    for name in ("mine", "otherlib"):
        add_module(index, f"{name} 1", files={"common/x.py": f"# {name}"})
    project.write("main.py", "import mine, otherlib")
    run = env.install("mine").install("otherlib").run("fix", "--format=json", expect=1)
    assert run.json["command"] is None


@pytest.mark.slow
def test_a_repair_that_breaks_an_import_is_not_offered(index, env):
    add_module(index, "six 1")
    add_module(index, "six 2", "new = 1")
    add_module(index, "old 1", "", "six<2")
    add_module(index, "app 1", "from six import new", "six")
    env.install("--no-deps", "old", "app", "six")
    assert env.run("fix", "--format=json", expect=1).json["command"] is None


@pytest.mark.slow
def test_an_import_with_no_cure_does_not_hide_the_cure_of_another(index, env):
    add_removed_name(index)
    add_module(index, "camera 1", "raise OSError('libGL.so.1: cannot open shared object file')")
    report = env.install("camera", "web").run("fix", "--format=json", expect=1).json
    assert (report["unsolved"]["reason"], report["command"].split()[-1]) == (
        "machine",
        "toolkit==2",
    )


def test_what_the_project_asks_for_and_imports_is_installed(project, index, env):
    index.add_versions("six", "1", "2")
    project.write("requirements.txt", "six<2\nunused")
    project.write("main.py", "import six")
    assert "main.py:1: `six` is asked for and imported, and is not installed" in env.causes()
    assert env.cure().endswith("--no-deps six==1")


def test_a_trial_that_writes_to_a_package_does_not_reach_the_environment(index, env):
    add_removed_name(index)
    code = (
        "import toolkit\nif hasattr(toolkit, 'quote'): open(__path__[0] + '/seen', 'w').write('x')"
    )
    add_module(index, "notes 1", code, "toolkit", files={"notes/seen": ""})
    assert "toolkit==2" in env.install("notes", "web").run("fix", expect=0).out


@pytest.mark.slow
def test_the_installers_own_constraints_and_overrides_hold(project, index, env, monkeypatch):
    add_removed_name(index)
    env.install("web")
    project.write("bounds.txt", "toolkit!=2")
    monkeypatch.setenv("UV_CONSTRAINT", str(project.root / "bounds.txt"))
    assert env.run("fix", expect=0).out.split()[-1] == "toolkit==1"
    project.write("uv.toml", 'override-dependencies = ["toolkit>=3"]')
    assert "`override-dependencies` in uv.toml would choose" in env.run("fix", expect=1).out


@pytest.mark.slow
def test_a_script_goes_with_its_release(index, env):
    script = {"tool-1.dist-info/entry_points.txt": "[console_scripts]\nrun-it = helper:main\n"}
    add_module(index, "tool 1", "raise ImportError('broken')", "helper", files=script)
    add_module(index, "tool 2", "", "helper")
    add_module(index, "helper 1", "def main(): pass")
    env.install("tool==1").run("fix", "--", "run-it", expect=1)


def test_a_torch_that_the_driver_cannot_run_comes_from_another_index(
    index, vendor, env, tmp_path, monkeypatch
):
    add_native_torch(index, "2.13.0")
    add_native(index, "nvidia-cuda-runtime-cu12 12.6", {"libcudart.so.12": library()})
    files = {"version.py": "cuda = '12.6'", "lib/libc10_cuda.so": library("libcudart.so.12")}
    add_native(vendor, "torch 2.13.0+cu126", files, "nvidia-cuda-runtime-cu12")
    machine = {"sys/module/nvidia/version": "550.1", "dev/nvidiactl": "", "dev/nvidia0": ""}
    write_files(tmp_path / "machine", machine)
    on_it = partial(Verifier, machine=tmp_path / "machine")
    monkeypatch.setattr("lockmatrix.cli.search_options.Verifier", on_it)
    run = env.install("torch").run("fix", "--probe=binaries", expect=0)
    assert "`imports`, which was not asked for, fails as before" in run.out
    removal, installation = run.out.splitlines()[-1].split(" && ")
    assert removal.endswith(" nvidia-cuda-runtime")
    assert "/cu126 --index-strategy unsafe-first-match " in installation
    assert installation.endswith("nvidia-cuda-runtime-cu12==12.6 torch==2.13.0+cu126")
