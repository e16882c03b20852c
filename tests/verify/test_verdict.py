"""Exit 0 means that all that was asked was shown."""

import os
import sys

import pytest
from support.native import add_native, library, needs_gcc

from lockmatrix.model.results import ProbeResult
from lockmatrix.verify.probes import with_pins

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the targets are Linux ones")

FOREIGN = 'platform = "s390x-manylinux_2_28"\n'
SMOKE = 'commands.smoke = ["python", "smoke.py"]\n'
NO_FFMPEG = {"av/__init__.py": "import ctypes; ctypes.CDLL('libavutil.so.1')"}


@pytest.fixture(autouse=True)
def without_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")


def locked(project, config="", **inputs):
    project.configure(config, **inputs)
    project.lock("--resolve-only")


def status_of(project, *arguments, expect):
    return project.run(*arguments, "--format=json", expect=expect).json["targets"][0]["status"]


def refuse_wheels(index):
    index.intercept = lambda it: it.is_ours and it.path.endswith(".whl") and it.reply(503)


@pytest.mark.parametrize("config", ["", FOREIGN, 'platform = "macos"'])
def test_a_wheel_that_cannot_be_fetched_is_incomplete(project, index, config):
    index.add("six 1")
    locked(project, config, cpu="six")
    refuse_wheels(index)

    assert status_of(project, "verify", "--output=saved.json", expect=3) == "incomplete"
    assert "[unread-wheel]" in project.run("check", "--online", expect=3).out
    assert "1 incomplete" in project.run("report", "saved.json", expect=3).out
    index.add("six 2")
    assert "incomplete" in project.run("refresh", expect=3).out
    assert project.pins("cpu") == {"six": "1"}
    index.intercept = lambda it: False
    project.run("verify", "--output=saved.json", expect=0)
    project.run("report", "saved.json", expect=0)


@needs_gcc
def test_so_is_a_damaged_library_until_it_is_accepted(project, index):
    add_native(index, "kernels 1", {"_C.so": library()[:100]})
    locked(project, cpu="kernels")
    assert "kernels/_C.so" in project.run("verify", expect=3).out
    accept = '[[accept]]\ncode = "unread-wheel"\npackage = "kernels"\nreason = "never loaded"'
    project.configure(accept, cpu="kernels")
    assert "[unread-wheel, accepted]" in project.run("verify", expect=0).out


def test_a_probe_that_runs_on_no_target_is_incomplete(project, index):
    index.add_versions("six", "1", "2")
    locked(project, FOREIGN, cpu="six==1")
    project.commit()
    locked(project, FOREIGN, cpu="six==2")
    for verb in ("verify", "bisect"):
        assert "no target ran `imports`" in project.run(verb, "--probe=imports", expect=3).out
        project.run(verb, expect=0)


def test_so_is_a_report_in_which_nothing_ran(project):
    project.write("saved.json", '{"schema": 1, "targets": [{"name": "cpu"}]}')
    assert status_of(project, "report", "saved.json", expect=3) == "incomplete"


def test_a_named_package_that_lacks_a_system_library_is_incomplete(project, index):
    index.add("av 1", files=NO_FFMPEG)
    locked(project, cpu="av", cuda="av")

    run = project.run("verify", "-t", "cpu", expect=3)

    assert "`av` cannot be imported here: it needs the system library libavutil.so.1" in run.out
    assert "skip-imports" in run.out
    project.run("verify", "-t", "cuda", expect=0)
    locked(project, 'engine.skip-imports.av = "the image has FFmpeg"', cpu="av")
    project.run("verify", expect=0)


def test_a_stand_in_does_not_pass_for_a_gpu_runner(project, index):
    index.add("six 1")
    locked(project, 'runner = "h100"', cuda="six")
    project.run("verify", "--output=saved.json", expect=0)
    assert "1 no device" in project.run("report", "saved.json", expect=3).out
    assert status_of(project, "report", "saved.json", "--default-runners", expect=0) == "passed"


def test_results_of_some_probes_pass_only_once_they_add_up(project, index):
    index.add("six 1")
    locked(project, cpu="six")
    project.run("verify", "--probe=imports", "--output=saved/a.json", expect=0)
    assert "`--probe` left out binaries" in project.run("report", "saved", expect=3).out
    assert "<error" in project.run("report", "saved", "--format=junit", expect=3).out
    project.run("verify", "--probe=binaries", "--output=saved/b.json", expect=0)
    project.run("report", "saved", expect=0)


def test_a_result_goes_stale_with_whatever_could_change_it(project, index):
    index.add("six 1")
    project.write("smoke.py", "")
    locked(project, SMOKE, cuda="six")
    project.run("verify", "--output=saved.json", expect=0)
    for config in (
        f"{SMOKE}driver = 570",
        f'{SMOKE}archs = ["sm90"]',
        f'{SMOKE}system-libraries = ["libcudart.so.*"]',
        f'{SMOKE}stand-in = "real"',
        f'{SMOKE}engine.skip-imports.six = "why"',
        f'{SMOKE}[[accept]]\ncode = "missing-symbol"\nreason = "why"',
        SMOKE.replace('"]', '", "--all"]'),
    ):
        project.configure(config, cuda="six")
        assert "1 stale" in project.run("report", "saved.json", expect=3).out, config
    project.configure(f'{SMOKE}cooldown = "7d"', cuda="six")
    project.write("README.md", "words")
    project.run("report", "saved.json", expect=0)
    for file in ("helper.py", "pytest.ini", "tests/data.json", "app/build/__init__.py"):
        project.write(file, "")
        project.run("report", "saved.json", expect=3)
        (project.root / file).unlink()
    project.write("requirements/cuda.in", "six\n-r nothing.in")
    project.run("report", "saved.json", expect=2)


def test_a_baseline_does_not_excuse_a_command_that_now_fails_otherwise(project, index):
    index.add_versions("six", "1", "2")
    project.write("smoke.py", "import six; raise SystemExit(f'{six.__version__} failed')")
    locked(project, SMOKE, cpu="six==1")
    project.run("verify", "--output=old.json", expect=1)
    project.run("report", "old.json", "--baseline=old.json", expect=0)
    locked(project, SMOKE, cpu="six==2")
    project.run("verify", "--output=new.json", expect=1)
    assert "unproved" in project.run("report", "new.json", "--baseline=old.json", expect=3).out


def test_a_result_with_odd_facts_is_still_reported(project, index):
    index.add("six 1")
    locked(project, cpu="six")
    saved = project.run("verify", "--format=json").out
    project.write("saved.json", saved.replace('"findings": []', '"findings": 5'))
    project.run("report", "saved.json", expect=0)


def test_a_no_deps_lock_of_another_platform_must_have_what_it_needs(project, index):
    index.add("plugin 1", "lib")
    locked(project, f"{FOREIGN}no-deps = true", cpu="plugin")
    assert "its pins need lib" in project.run("verify", expect=3).out


def test_lock_reports_the_errors_in_a_lock_that_it_leaves_to_another_tool(project):
    project.configure('resolver = "none"', cpu="six>1")
    project.write("requirements/cpu.txt", "six==1")
    assert "[stale-lock]" in project.run("lock", expect=1).out


def test_an_environment_that_differs_from_the_named_lock_is_incomplete(project, index):
    index.add_versions("six", "1", "2")
    locked(project, cpu="six==1")
    project.run("sync", "--env", "env", expect=0)
    python = ["verify", "--python", "env/bin/python"]
    project.run(*python, "-t", "cpu", expect=0)
    project.write("requirements/cpu.in", "six==2")
    assert "[stale-lock]" in project.run(*python, "-t", "cpu", expect=1).out

    project.lock()

    assert "it differs in six" in project.run(*python, "-t", "cpu", expect=3).out
    project.run(*python, expect=0)
    (project.root / "requirements/cpu.txt").unlink()
    project.run(*python, "-t", "cpu", expect=3)


def test_for_another_platform_a_wheel_must_have_the_locked_hash(project, index):
    index.add("six 1")
    locked(project, FOREIGN, cpu="six")
    index.add("six 1", files={"six.py": "rebuilt = True"})
    for options in ([], ["--probe=binaries"]):
        assert "[wrong-hash]" in project.run("verify", *options, expect=1).out
    accept = '[[accept]]\ncode = "wrong-hash"\nreason = "why"'
    project.configure(FOREIGN + accept, cpu="six")
    project.run("verify", expect=0)


@needs_gcc
@pytest.mark.parametrize(
    ("padding", "is_listed"), [(0, True), (2**21, True), (2**21, False)], ids=str
)
def test_what_a_mirror_once_served_is_not_kept(project, index, padding, is_listed):
    data = {"data.bin": os.urandom(padding)}
    sound = add_native(index, "kernels 1", data | {"_C.so": library()}).data
    file = add_native(index, "kernels 1", data | {"_C.so": library("libcudart.so.12")})
    index.vendor = not is_listed  # whose pages give no sizes
    locked(project, cpu="kernels")
    index.intercept = lambda it: it.path.endswith(".whl") and it.reply(200, sound)
    first = project.run("verify", "--probe=binaries")
    assert padding or first.status == 3

    index.intercept = lambda it: False

    assert file.data != sound
    assert "[missing-library]" in project.run("verify", "--probe=binaries", expect=1).out


@pytest.mark.parametrize("keys", ["no-deps = true", 'exclude = ["lib"]'])
def test_an_overlay_needs_a_version_that_its_base_has(project, index, keys):
    index.add_versions("lib", "1", "2")
    index.add("plugin 1", "lib>=2")
    config = f'[targets.plugin]\naccelerator = "cpu"\nruntime = ["requirements/cpu.txt"]\n{keys}'
    project.configure(config, cpu="lib==1", plugin="plugin")
    assert "`plugin==1` needs `lib>=2`" in project.refused().out
    project.lock_despite("runtime-conflict")

    assert project.check("--online").codes == ["runtime-conflict"]
    assert "[runtime-conflict]" in project.run("verify", "-t", "plugin", expect=1).out
    locked(project, config, cpu="lib==2", plugin="plugin")


def test_a_grid_of_binaries_says_what_passes(project, index):
    index.add_versions("six", "1", "2")
    locked(project, cpu="six")
    run = project.run("verify", "--probe=binaries", "--with=six==1", "--with=six==2", expect=0)
    assert "cpu  passes  passes" in run.out


def test_an_error_is_annotated_at_its_path_in_the_repository(project):
    project.write("server/lockmatrix.toml", "[targets.cpu]")
    project.write("server/requirements/cpu.in", "six\nsix=1")
    project.commit()
    project.root /= "server"
    for verb in ("lock", "verify", "check"):
        run = project.run(verb, "--format=github", expect=2)
        assert "file=server/requirements/cpu.in,line=2" in run.out
    project.write("requirements/cpu.in", "six")
    project.seed("requirements/cpu.txt", "")
    run = project.run("verify", "--probe=binaries", "--format=github", expect=1)
    assert "file=server/requirements/cpu.in,line=1" in run.out


def test_every_unmet_pin_fails_imports():
    has = {"labelled": "2.0+cpu", "other": "2.0+cpu", "spelt": "01.0-1", "stale": "1.0"}
    found = ProbeResult("imports", "passed", "loads", facts={"installed": has, "faults": []})
    met = {"labelled": "2.0", "spelt": "1.post1"}
    assert with_pins(found, met).detail == "2 pins match; loads"

    result = with_pins(found, met | {"absent": "1.0", "other": "2.0+xpu", "stale": "1.1"})

    assert result.faults == {"environment"}
    assert result.detail.splitlines()[:3] == [
        "absent==1.0 is pinned but not installed",
        "other==2.0+xpu is pinned but 2.0+cpu is installed",
        "stale==1.1 is pinned but 1.0 is installed",
    ]
