"""An environment or a result stands for a lock only while all that it depends on is the same."""

import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.building import BACKEND, write_package
from support.torches import evaluate, installed, keep_only, publish
from support.workspace import PYTHON, Workspace
from uv import find_uv_bin

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the targets are Linux ones")

SMOKE = '[commands]\nsmoke = ["python", "-c", "import pkg; print(pkg.state)"]\n'
ROCM = '[targets.rocm]\ntorch = { provided = "2.13.0", index = "rocm7.2" }\n'
each_environment = pytest.mark.parametrize("where", [(), ("--env", "env")], ids=["ours", "theirs"])


def locked(project, config="", **inputs):
    project.configure(config, **inputs)
    project.lock()


def sync(project, *arguments):
    return Path(project.run("sync", "--format", "json", *arguments, expect=0).json["environment"])


def verify(project, *arguments):
    arguments = ("--format", "json", "--output", "out/result.json", *arguments)
    return project.run("verify", *arguments, expect=0).json["targets"][0]


def probed_state(project):
    return next(p["detail"] for p in verify(project)["probes"] if p["name"] == "smoke")


def standing(project):
    return project.run("report", "out", "--format", "json").json["targets"][0]["standing"]


def publish_state(index, state):
    return index.add("pkg 1", files={"pkg/__init__.py": f"state = {state!r}"})


@pytest.mark.parametrize("caching", [{}, {"Cache-Control": "max-age=3600"}])
def test_a_pin_with_a_new_hash_is_installed_again(project, index, caching):
    index.headers = caching
    publish_state(index, "old")
    locked(project, SMOKE, cpu="pkg")
    assert probed_state(project) == "old"
    sync(project, "--env", "env")

    publish_state(index, "new")
    project.lock("-P", "pkg")

    assert standing(project) == "stale"
    assert evaluate(sync(project, "--env", "fresh"), "import pkg; print(pkg.state)") == "new"
    assert evaluate(sync(project, "--env", "env"), "import pkg; print(pkg.state)") == "new"
    assert probed_state(project) == "new"


@pytest.mark.parametrize("in_git", [True, False])
@pytest.mark.parametrize(("folder", "is_named"), [("pkg", True), ("pkg", False), (".", True)])
@pytest.mark.sampled
def test_a_local_package_whose_source_changes_is_built_again(project, folder, is_named, in_git):
    write_package(project, folder, "pkg", "state = 'old'", is_named=is_named)
    locked(project, SMOKE.replace('"-c"', '"-Ic"'), cpu=f"./{folder}")
    if in_git:
        project.commit()
    assert probed_state(project) == "old"
    assert standing(project) == "current", "a saved result is no change of source"
    assert project.run("sync", "--format", "json").json["reused"] is True

    project.write(f"{folder}/pkg/__init__.py", "state = 'new'")

    assert standing(project) == "stale"
    assert evaluate(sync(project, "--env", "fresh"), "import pkg; print(pkg.state)") == "new"
    assert probed_state(project) == "new"

    project.write(f"{folder}/pkg/schema.json", "{}")
    assert standing(project) == "stale", "a file that git does not know yet counts too"


def test_a_local_source_is_the_same_in_another_checkout(project, tmp_path, capfd):
    write_package(project, "pkg", "pkg", "state = 'old'\n")
    project.write(".gitignore", "*.so\nout/")
    locked(project, SMOKE, cpu="./pkg")
    project.commit()
    for by_product in ("pkg/fast.so", "build/lib/pkg.py", "pkg.egg-info/PKG-INFO"):
        project.write(f"pkg/{by_product}", "built here")
    verify(project)
    clone = Workspace(tmp_path / "clone", capfd)
    project.git("clone", "--quiet", "--config", "core.autocrlf=true", ".", str(clone.root))
    shutil.copytree(project.root / "out", clone.root / "out")

    assert standing(clone) == "current"


def test_a_local_wheel_that_is_replaced_is_installed_again(project, new_index):
    wheel = publish_state(new_index(), "old")
    project.write(wheel.filename, wheel.data)
    locked(project, f"hashes = false\n{SMOKE}", cpu=f"./{wheel.filename}")
    assert probed_state(project) == "old"

    project.write(wheel.filename, publish_state(new_index(), "new").data)

    assert (standing(project), probed_state(project)) == ("stale", "new")


@each_environment
@pytest.mark.parametrize("damage", ["pkg", "pkg/__init__.py", "pkg-1.dist-info", "edit"])
def test_a_damaged_package_is_repaired(project, index, where, damage):
    publish_state(index, "whole")
    locked(project, cpu="pkg")
    [site_packages] = sync(project, *where).glob("lib/*/site-packages")
    path = site_packages / ("pkg/__init__.py" if damage == "edit" else damage)
    shutil.rmtree(path) if path.is_dir() else path.unlink()
    if damage == "edit":
        path.write_text("state = 'edited by hand'")

    assert evaluate(sync(project, *where), "import pkg; print(pkg.state)") == "whole"


@each_environment
@pytest.mark.parametrize("then", ["one", "one\nother==2"], ids=["leaves", "is upgraded"])
def test_a_shared_file_stays_when_one_of_its_owners_goes(project, index, where, then):
    for name in ("one", "other"):
        index.add(f"{name} 1", files={"shared.py": "state = 'there'"})
    index.add("other 2")
    locked(project, cpu="one\nother==1")
    sync(project, *where)

    locked(project, cpu=then)

    assert evaluate(sync(project, *where), "import shared; print(shared.state)") == "there"


def test_only_the_pins_that_changed_are_installed_again(project, index):
    index.add("stays 1")
    index.add_versions("moves", "1", "2")
    locked(project, cpu="stays\nmoves==1")
    [module] = sync(project).glob("lib/*/site-packages/stays/__init__.py")
    before = module.stat().st_ctime_ns

    locked(project, cpu="stays\nmoves==2")

    assert installed(sync(project)) == {"stays": "1", "moves": "2"}
    assert module.stat().st_ctime_ns == before


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (f'"{PYTHON}"', '"3.99"', "stale"),
        ("[targets.rocm]", '[targets.rocm]\nplatform = "macos"', "stale"),
        ("[targets.rocm]", '[targets.rocm]\nplatform = "x86_64-manylinux_2_17"', "stale"),
        ("[targets.rocm]", '[targets.rocm]\nplatform = "aarch64-manylinux_2_28"', "stale"),
        ("rocm7.2", "rocm7.1", "stale"),
        ("2.13.0", "2.14.0", "stale"),
        ("[targets.rocm]", '[targets.rocm]\nplatform = "linux"', "current"),
        ("[targets.rocm]", '[targets.rocm]\nrunner = "default"', "current"),
    ],
)
@pytest.mark.sampled
def test_a_result_is_for_one_platform_python_and_torch(project, index, vendor, old, new, expected):
    publish(index, vendor)
    keep_only(vendor, "cpu")
    locked(project, ROCM, rocm="six")
    verify(project)

    project.edit("lockmatrix.toml", old, new)

    assert standing(project) == expected


def test_an_existing_environment_with_other_files_does_not_speak_for_the_lock(project, index):
    publish_state(index, "old")
    locked(project, cpu="pkg")
    sync(project, "--env", "image")
    assert verify(project, "--python", "image/bin/python")["lock"] is not None

    publish_state(index, "new")
    project.lock("-P", "pkg")
    result = verify(project, "--python", "image/bin/python")

    assert (result["lock"], result["note"]) == (
        None,
        "not the lock's environment: it differs in pkg",
    )


def test_an_existing_environment_of_another_python_does_not_either(project, index):
    index.add("six 1")
    locked(project, cpu="six")
    sync(project, "--env", "image")
    project.edit("lockmatrix.toml", PYTHON, "3.99")

    assert "differs in Python" in verify(project, "--python", "image/bin/python")["note"]


@pytest.mark.parametrize("by_url", [True, False])
def test_an_image_holds_a_url_pin_only_if_it_was_installed_from_there(project, index, by_url):
    line = f"pkg @ http://{index.host}/files/{publish_state(index, 'old').filename}"
    locked(project, cpu=line)
    for command in (["venv", "-p", sys.executable], ["pip", "install", line if by_url else "pkg"]):
        subprocess.run(
            [find_uv_bin(), "-q", *command, *(["-p", ".venv"] if "pip" in command else [])],
            cwd=project.root,
            check=True,
        )

    assert bool(verify(project, "--python", ".venv/bin/python")["lock"]) == by_url


@pytest.mark.parametrize(
    ("values", "accelerator"),
    [("hip = '7.1'", "rocm"), ("cuda = '13.0'", "cuda"), ("xpu = '2025'", "xpu"), ("", "cpu")],
)
def test_an_images_torch_is_known_by_its_version_file(
    project, index, monkeypatch, values, accelerator
):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    files = {"torch/__init__.py": "", "torch/version.py": values}
    index.add("torch 2.9.1+git8907517", files=files)
    locked(project, cpu="torch")
    sync(project, "--env", "image")
    (project.root / "lockmatrix.toml").unlink()

    run = project.run("verify", "--python", "image/bin/python", "--require-device", "--format=json")

    assert run.json["targets"][0]["accelerator"] == accelerator
    assert run.status == (0 if accelerator == "cpu" else 3)


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ("\nsix==", "\n--index-url http://127.0.0.1:9/simple\nsix==", "edited-lock"),
        ("\nsix==", "\n--no-binary :all:\nsix==", "edited-lock"),
        ("\nsix==", "\n-r other.txt\nsix==", "edited-lock"),
        ("# Written", "--no-binary :all:\n# Written", "edited-lock"),
        ("# format", "--no-binary :all:\n# format", "edited-lock"),
        ("# Written", "tiny==1\n# Written", "edited-lock"),
        ("--pre\n", "", "edited-lock"),
        ("six==1\n", "", "edited-lock"),
        (None, "app\ntiny\n--pre", "stale-lock"),
    ],
)
def test_sync_and_verify_refuse_a_lock_that_is_edited_or_stale(project, index, old, new, code):
    index.add("app 1", "six")
    index.add("six 1")
    index.add("tiny 1")
    locked(project, "hashes = false", cpu="app\n--pre")
    assert "warning" not in project.run("sync", expect=0).err
    if old:
        project.edit("requirements/cpu.txt", old, new)
    else:
        project.write("requirements/cpu.in", new)

    assert code in project.check().codes
    assert f"[{code}]" in project.run("verify", "--probe=binaries", expect=1).out
    assert "--frozen" in project.run("sync", "--env", "env", expect=1).err
    assert not (project.root / "env").exists()
    run = project.run("sync", "--frozen", "--format", "json", expect=0)
    assert code in run.codes
    assert f"[{code}]" in run.err


def test_lock_takes_out_an_option_that_was_added_by_hand(project, index):
    index.add("six 1")
    locked(project, cpu="six")
    written = project.read("requirements/cpu.txt")
    project.edit("requirements/cpu.txt", "\nsix==", "\n--index-url http://127.0.0.1:9/\nsix==")
    [finding] = project.check().findings("edited-lock")
    assert project.read(finding["file"]).splitlines()[finding["line"] - 1].startswith("--index-url")

    project.lock()

    assert project.read("requirements/cpu.txt") == written


@pytest.mark.parametrize("config", ["", "hashes = false"])
def test_a_variable_that_points_at_another_file_is_followed(
    project, new_index, monkeypatch, config
):
    project.configure(f"{config}\n{SMOKE}", cpu="pkg @ ${URL}")
    for state in ("old", "new"):
        server = new_index()
        monkeypatch.setenv(
            "URL", f"http://{server.host}/files/{publish_state(server, state).filename}"
        )
        project.lock()
        assert probed_state(project) == state


def test_a_pin_that_someone_else_installed_is_not_taken_on_trust(project, index):
    publish_state(index, "old")
    locked(project, cpu="pkg")
    (sync(project, "--env", "env") / "lockmatrix.json").unlink()
    publish_state(index, "new")
    project.lock("-P", "pkg")

    assert evaluate(sync(project, "--env", "env"), "import pkg; print(pkg.state)") == "new"


def test_an_environment_changed_after_sync_does_not_speak_for_the_lock(project, index):
    publish_state(index, "old")
    locked(project, cpu="pkg")
    [module] = sync(project, "--env", "env").glob("lib/*/site-packages/pkg/__init__.py")
    module.unlink()
    module.write_text("state = 'another build'")

    assert "differs in pkg" in verify(project, "--python", "env/bin/python")["note"]


def test_a_folder_behind_a_variable_is_a_local_source(project, monkeypatch):
    write_package(project, "ext", "pkg", "state = 'old'")
    monkeypatch.setenv("PLACE", (project.root / "ext").as_uri())
    locked(project, SMOKE, cpu="pkg @ ${PLACE}")
    assert probed_state(project) == "old"
    project.write("ext/pkg/__init__.py", "state = 'new'")
    assert probed_state(project) == "new"


@pytest.mark.parametrize(
    ("file", "expected"), [("times.csv", "current"), ("CMakeLists.txt", "stale")]
)
def test_in_the_projects_own_folder_only_source_counts(project, file, expected):
    write_package(project, ".", "pkg")
    for here, there in ("ab", "ba"):
        (project.root / here).mkdir()
        (project.root / here / "loop").symlink_to(f"../{there}")
    locked(project, cpu=".")
    verify(project)

    project.write(file, "new")

    assert standing(project) == expected


@each_environment
@pytest.mark.parametrize("folder", ["pkg", "."])
def test_generated_code_that_git_ignores_is_built_again(project, folder, where):
    write_package(project, folder, "pkg", "from pkg.made import state")
    project.write(".gitignore", "made.py\nenv/\n*.log")
    project.write(f"{folder}/pkg/made.py", "state = 'old'")
    locked(project, cpu=f"./{folder}")
    project.commit()
    sync(project, *where)
    project.write(f"{folder}/build.log", "no source")
    assert project.run("sync", "--format", "json", *where).json["reused"] is not bool(where)

    project.write(f"{folder}/pkg/made.py", "state = 'new'")

    if where:
        assert "differs in pkg" in verify(project, "--python", "env/bin/python")["note"]
    assert evaluate(sync(project, *where), "import pkg; print(pkg.state)") == "new"


@pytest.mark.parametrize("is_ignored", [True, False])
def test_a_build_that_writes_into_its_source_is_pointed_out(project, is_ignored):
    backend = f"{BACKEND}\npathlib.Path('NAME/_version.py').write_text('')"
    write_package(project, "pkg", "pkg", backend=backend)
    locked(project, cpu="./pkg")
    project.write(".gitignore", "_version.py" if is_ignored else "")
    (project.root / "pkg/pkg/_version.py").unlink(missing_ok=True)
    project.commit()

    run = project.run("verify", "--output", "out/result.json", expect=0)

    assert ("the source of `pkg` changed" in run.err) is not is_ignored
    assert standing(project) == ("current" if is_ignored else "stale")
    assert project.run("sync", "--format", "json").json["reused"] is is_ignored


@pytest.mark.slow
def test_setuptools_does_not_pack_a_module_that_was_deleted(project):
    setuptools = Path(find_spec("setuptools").origin).parents[1]
    backend = (
        f"import sys; sys.path.append({str(setuptools)!r})\nfrom setuptools.build_meta import *"
    )
    for name in ("pkg", "other"):
        write_package(project, name, name, backend=backend)
        project.write(f"{name}/setup.cfg", f"[options]\npackages = {name}")
    project.write("pkg/pkg/gone.py", "")
    project.write("pkg/build/lib/pkg/long_gone.py", "")
    locked(project, cpu="./pkg\n./other")
    sync(project)

    (project.root / "pkg/pkg/gone.py").unlink()

    [package] = sync(project).glob("lib/*/site-packages/pkg")
    assert [path.name for path in package.glob("*.py")] == ["__init__.py"]
    [record] = package.parent.glob("other-*/RECORD")
    assert "pkg/" not in record.read_text()
    left = [path.name for path in (project.root / "pkg/build").rglob("*.py")]
    assert left == ["long_gone.py"], "only the user's own build is left"
