"""`verify` and `fix` before `init`, and files as other tools really write them."""

import tomllib

import pytest
from support.building import write_package
from support.compiling import uv
from support.installing import add_module, add_removed_name
from support.torches import add_torch
from support.workspace import PYTHON

CONDAS_FREEZE = """
certifi @ file:///croot/certifi_1725551672989/work/certifi
numpy @ file:///home/conda/feedstock_root/build_artifacts/numpy_1732314280888/work/dist/n.whl
torch==2.5.1
"""
SYSTEMS_FREEZE = """
distro-info===1.1build1
# Editable install with no version control (mine==1.0)
-e /nowhere/my project
pkg_resources==0.0.0
python-apt==2.4.0+ubuntu3
six==1
## The following requirements were added by pip freeze:
idna==1
"""


def configured(project):
    project.run("init", expect=0)
    document = tomllib.loads(project.read("lockmatrix.toml"))
    targets = document.pop("targets")
    return {name: document | table for name, table in targets.items()}


def guessed(project, key):
    return [each["value"] for each in project.check().json["guessed"] if each["key"] == key]


def test_verify_leaves_nothing_for_git_to_see(project, index):
    add_removed_name(index)
    marks = "import os; os.makedirs('app.egg-info', exist_ok=True); open('app.egg-info/x', 'w')"
    write_package(project, "app", "app", marks)
    project.write("requirements.txt", "./app\ntoolkit==2\nweb==1\n")
    project.commit()
    run = project.run("verify", expect=0)
    assert "guessed: python" in run.out
    assert project.git("status", "--porcelain") == ""


def test_a_uv_lock_is_verified_and_its_cure_only_printed(project, index):
    add_removed_name(index)
    project.write("pyproject.toml", '[project]\nname = "x"\nversion = "1"\ndependencies = ["web"]')
    uv(project, "lock")
    project.commit()
    assert "cannot import name 'quote'" in project.run("verify", expect=1).out
    assert "pin `toolkit==2`" in project.run("fix", expect=1).out
    assert project.git("status", "--porcelain") == ""


@pytest.mark.parametrize("line", ["web==1", "web"])
def test_a_file_that_is_not_whole_is_installed_as_pip_would(project, index, line):
    add_removed_name(index)
    project.write("requirements.txt", line)
    assert "cannot import name 'quote'" in project.run("verify", expect=1).out
    assert "requirements.txt; pin `toolkit==2`" in project.run("fix", expect=1).out
    project.write("requirements.txt", f"{line}\ntoolkit==2")
    project.run("verify", expect=0)


def test_a_freeze_may_need_a_later_patch_release_of_python(project, index):
    wheel = index.add("six 1")
    wheel.metadata += f"Requires-Python: >={PYTHON}.1\n"
    project.write("requirements.txt", "six==1")
    project.write("src/app.egg-info/requires.txt", "idna==1")
    project.run("verify", expect=0)


def test_pins_that_pip_would_refuse_together_fail(project, index):
    index.add_versions("six", "1", "2")
    add_module(index, "old 1", "", "six<2")
    project.write("requirements.txt", "old==1\nsix==2")
    assert "check: conflict" in project.run("verify", expect=1).out
    project.run("fix", expect=1)


def test_an_install_that_fails_under_a_guess_is_incomplete(project, index):
    index.add("six 1", tag="cp39-cp39-manylinux_2_17_x86_64")
    project.write("requirements.txt", f"six==1 --hash=sha256:{index.release('six 1')[0].sha256}")
    assert "guessed: python" in project.run("verify", expect=3).out


def test_a_lock_that_cannot_be_read_keeps_verify_from_passing(project, index):
    index.add("six 1")
    project.write("requirements.txt", "six==1")
    project.write("pylock.toml", "lock-version = [")
    assert "pylock.toml" in project.run("verify", expect=2).err
    project.run("verify", "-t", "main", expect=0)


def test_init_takes_a_frozen_file_for_the_lock_that_check_does(project, index):
    index.add("six 1")
    project.write("requirements.txt", "six==1")
    before = project.check().json["read"]
    [table] = configured(project).values()
    assert (table["output"], table["resolver"]) == ("requirements.txt", "none")
    assert project.check().json["read"] == before


def test_a_pinned_addition_is_an_input_for_both(project, index):
    index.add("six 1")
    index.add("idna 1")
    project.write("requirements.txt", "idna")
    project.write("requirements-rocm.txt", "six==1")
    assert project.check().json["read"] == []
    assert configured(project)["rocm"]["inputs"] == ["requirements.txt", "requirements-rocm.txt"]


def test_the_result_for_a_list_that_is_not_whole_counts_in_the_report(project, index):
    add_removed_name(index)
    add_module(index, "app 1", "", "toolkit")
    project.write("requirements.txt", "app==1")
    configured(project)
    assert "were taken for toolkit" in project.run("verify", "--output=r.json", expect=0).out
    project.run("report", "r.json", expect=0)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_condas_freeze_is_for_cuda_and_its_dead_paths_are_named(project, encoding):
    project.write("requirements.txt", CONDAS_FREEZE.lstrip().encode(encoding))
    [finding] = project.check().findings("dead-path")
    assert "line 1: certifi @ /croot/certifi_1725551672989/work/certifi" in finding["message"]
    assert "line 2: numpy @ /home/conda/" in finding["message"]
    assert guessed(project, "accelerator") == ["cuda"]


def test_a_systems_freeze_is_verified_without_what_only_it_had(project, index):
    index.add("six 1")
    index.add("idna 1")
    project.write("freeze.txt", SYSTEMS_FREEZE)
    [finding] = project.check().findings("dead-path")
    assert len(finding["message"].splitlines()) == 5
    [result] = project.run("verify", "--format=json", expect=1).json["targets"]
    statuses = {probe["name"]: probe["status"] for probe in result["probes"]}
    assert (statuses["imports"], statuses["check: dead-path"]) == ("passed", "failed")


def test_a_freeze_keeps_its_rocm_version(project, vendor):
    add_torch(vendor, "2.14.0+rocm10.1")
    project.write("requirements.txt", "torch==2.14.0+rocm10.1")
    [table] = configured(project).values()
    assert (table["accelerator"], table["torch"]) == ("rocm", {"index": "rocm10.1"})


@pytest.mark.parametrize("text", ["# platform: linux-64\nnumpy=2.0.1=py311_1\n", "@EXPLICIT\n"])
def test_condas_export_is_refused_as_condas(project, text):
    project.write("requirements.txt", text)
    for verb in ("check", "verify", "init"):
        assert "is conda's export" in project.run(verb, expect=2).err


@pytest.mark.parametrize(
    ("file", "platform"),
    [
        ("ci_windows_depset.lock", "x86_64-pc-windows-msvc"),
        ("macos_depset_py3.10.lock", "aarch64-apple-darwin"),
        ("osx-x86_64/requirements.txt", "x86_64-apple-darwin"),
        ("requirements-linux-arm64.txt", "aarch64-manylinux_2_28"),
        ("twin_machine.lock", "x86_64-manylinux_2_28"),
    ],
)
def test_a_name_states_the_platform(project, index, file, platform):
    index.add("six 1")
    project.write(file, "six==1\n    # via app\n")
    assert [table["platform"] for table in configured(project).values()] == [platform]


def test_without_pytorchs_index_the_hint_offers_the_locks_own_torch(project, index, vendor):
    index.add("nvidia-cublas 13")
    add_torch(index, "2.13.0", "nvidia-cublas")
    project.configure(cuda="torch")
    project.lock()
    vendor.close()
    run = project.run("verify", expect=3)
    assert 'give `cuda` `stand-in = "real"`' in run.out
    assert "pass  binaries" in run.out
    project.edit("lockmatrix.toml", "[targets.cuda]", '[targets.cuda]\nstand-in = "real"')
    project.run("verify", expect=0)
