"""`verify` runs probes, and claims no more than they showed."""

import json
import sys
from contextlib import nullcontext

import pytest
from support.torches import installed, keep_only, publish

from lockmatrix.formats.config import load_project
from lockmatrix.formats.state import locked_state
from lockmatrix.model.results import ProbeResult, TargetResult
from lockmatrix.reports.results import render_results
from lockmatrix.resolvers.session import Session
from lockmatrix.system.files import Files
from lockmatrix.verify.hardware import detect_devices
from lockmatrix.verify.options import VerifyOptions
from lockmatrix.verify.verifier import Verifier

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the targets are Linux ones")
without_amd = pytest.mark.skipif(
    any(device.accelerator == "rocm" for device in detect_devices()), reason="an AMD GPU is here"
)
ROCM = '[targets.rocm]\ntorch = { provided = "2.13.0", index = "rocm7.2" }\n'
S390X = 'platform = "s390x-manylinux_2_28"\n'
CRASH = "import os, signal; os.kill(os.getpid(), signal.SIGSEGV)"


@pytest.fixture(autouse=True)
def published(index, vendor):
    publish(index, vendor)
    keep_only(vendor, "cpu")


def commands(**programs):
    rows = (f"{name} = {json.dumps(['python', '-c', code])}\n" for name, code in programs.items())
    return "[commands]\n" + "".join(rows)


def locked(project, config="", **inputs):
    project.configure(config, **inputs)
    project.lock()


def verify(project, *arguments, expect=0):
    [result] = project.run("verify", "--format", "json", *arguments, expect=expect).json["targets"]
    return result


def that_ran(result):
    return [probe for probe in result["probes"] if probe["name"] != "binaries"]


def statuses(result):
    return {probe["name"]: probe["status"] for probe in that_ran(result)}


def details(result):
    return {probe["name"]: probe["detail"] for probe in that_ran(result)}


def verify_on(machine, project, **options):
    loaded = load_project(project.root)
    verifier = Verifier(
        Session(loaded.root, nullcontext), loaded, VerifyOptions(**options), machine
    )
    return verifier.verify(locked_state(Files(loaded.root), loaded.targets[0]))


@pytest.fixture
def mi300(tmp_path):
    properties = "vendor_id 4098\nsimd_count 1216\ngfx_target_version 90402\ndrm_render_minor 128"
    files = {"sys/class/kfd/kfd/topology/nodes/1/properties": properties}
    for name, text in (files | {"dev/kfd": "", "dev/dri/renderD128": ""}).items():
        (tmp_path / "machine" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "machine" / name).write_text(text)
    return tmp_path / "machine"


def test_commands_run_in_the_locks_environment_from_the_projects_root(project):
    code = "import os, six; print(six.__version__, os.environ['LOCKMATRIX_TARGET'], os.getcwd())"
    locked(project, commands(smoke=code), cpu="six==1")

    result = verify(project, "--require-device", "--output", "out/cpu.json")

    assert (result["name"], result["status"], result["evidence"]) == ("cpu", "passed", "device")
    assert statuses(result) == {"imports": "passed", "smoke": "passed"}
    assert details(result)["smoke"] == f"1 cpu {project.root}"
    assert json.loads(project.read("out/cpu.json")) == {"schema": 1, "targets": [result]}
    assert [line.split() for line in project.run("verify").out.splitlines()[:2]] == [
        ["target", "status", "evidence", "binaries", "imports", "smoke"],
        ["cpu", "passed", "device", "pass", "pass", "pass"],
    ]


def test_each_way_of_failing_is_named_and_the_rest_still_run(project):
    config = commands(
        wrong="raise SystemExit('bad answer')",
        crash=CRASH,
        flood="while True: print('x' * 2**20)",
        stray="import subprocess; subprocess.Popen(['sleep', '600']); print('done')",
    )
    locked(project, config + 'lost = ["./no-such-program"]', cpu="six")

    result = verify(project, expect=1)

    assert [name for name, s in statuses(result).items() if s == "passed"] == ["imports", "stray"]
    assert {name: text.splitlines()[0] for name, text in details(result).items()} == {
        "imports": "1 pin matches; six loads",
        "wrong": "`python` exited with status 1: bad answer",
        "crash": "`python` died of SIGSEGV",
        "flood": "`python` was stopped after printing more than 64 MiB",
        "stray": "done (it left processes running, which were stopped)",
        "lost": "cannot run ./no-such-program: No such file or directory",
    }
    assert len(json.dumps(result)) < 20_000
    run = project.run("verify", "--probe", "crash", "--format", "github", expect=1)
    assert run.out.startswith("::error title=cpu%3A crash::`python` died of SIGSEGV%0Ahint: ")


@pytest.mark.parametrize("probe", ["imports", "hang"])
def test_a_probe_that_hangs_is_stopped(project, index, probe):
    index.add("triton 9", files={"triton/__init__.py": "import time; time.sleep(600)"})
    locked(project, commands(hang="import triton"), cpu="triton")
    result = verify(project, "--probe", probe, "--timeout", "0.5", expect=1)
    assert "was stopped at its time limit of 0.5 s" in details(result)[probe]


@pytest.mark.parametrize(
    ("condition", "words"), [("True", "alone"), ("'torch' in sys.modules", "after torch")]
)
def test_a_crash_at_import_names_the_signal_and_spares_other_probes(
    project, index, condition, words
):
    index.add("triton 9", files={"triton/__init__.py": f"import sys\nif {condition}: {CRASH}"})
    locked(project, 'torch.index = "cpu"\n' + commands(smoke="import torch"), cpu="engine")
    result = verify(project, expect=1)
    assert statuses(result) == {"imports": "failed", "smoke": "passed"}
    assert f"`import triton` {words}" in details(result)["imports"]
    assert "SIGSEGV" in details(result)["imports"].splitlines()[0]


def test_the_callers_packages_do_not_leak_in(project, monkeypatch):
    project.write("elsewhere/triton.py", CRASH)
    project.write("elsewhere/sitecustomize.py", CRASH)
    locked(project, commands(leak="import triton"), cpu="six")
    project.run("sync", expect=0)
    monkeypatch.setenv("PYTHONPATH", str(project.root / "elsewhere"))
    result = verify(project, expect=1)
    assert statuses(result) == {"imports": "passed", "leak": "failed"}
    assert "No module named 'triton'" in details(result)["leak"]


def test_a_probe_that_does_not_apply_is_no_pass(project):
    locked(project, cpu="six")
    result = verify(project, "--probe", "grammar", expect=3)
    assert (result["status"], result["evidence"]) == ("incomplete", "resolved")
    assert "perhaps you meant `grammar`" in project.run("verify", "--probe", "gramar", expect=2).err


@pytest.mark.parametrize(("name", "config"), [("cuda", ""), ("rocm", ROCM)])
def test_without_the_device_a_cpu_torch_stands_in(project, index, tmp_path, name, config):
    locked(project, config, **{name: "engine"})

    result = verify_on(tmp_path / "no-devices", project)

    assert (result.status, result.evidence, result.device) == ("passed", "stand-in", None)
    assert installed(project.root / f".lockmatrix/envs/{name}+stand-in") == {
        "engine": "1",
        "sympy": "1",
        "torch": "2.13.0+cpu",
        "triton": "3.8",
    }


def test_a_present_device_is_used_with_no_fall_back(project, index, vendor, mi300):
    publish(index, vendor)
    keep_only(vendor, "rocm7.2")
    locked(project, ROCM, rocm="engine")

    result = verify_on(mi300, project, require_device=True)

    assert result.status == "failed"
    assert "built for ROCm but finds no device" in result.probes[0].detail
    assert [path.name for path in (project.root / ".lockmatrix/envs").iterdir()] == ["rocm"]
    assert result.evidence != "device", "nothing ran on the device"


def test_a_command_alone_does_not_prove_a_device(project, index, vendor, mi300):
    publish(index, vendor)
    keep_only(vendor, "rocm7.2")
    locked(project, ROCM + commands(smoke="import torch"), rocm="engine")
    assert verify_on(mi300, project, probes=("smoke",)).evidence != "device"


@without_amd
def test_a_required_device_that_is_absent_proves_nothing(project):
    locked(project, ROCM, rocm="engine")
    result = verify(project, "--require-device", expect=3)
    assert (result["status"], result["probes"]) == ("incomplete", [])
    assert result["note"] == "nothing ran: this machine has no rocm device"
    assert not (project.root / ".lockmatrix/envs").exists()


def test_a_foreign_platform_stops_at_wheels(project, index):
    index.add("plain 1", tag="sdist")
    locked(project, S390X, cpu="six==1")
    result = verify(project)
    assert (result["status"], result["evidence"]) == ("skipped", "wheels")
    verify(project, "--require-device", expect=3)

    locked(project, S390X, cpu="six==1\nplain")
    assert verify(project)["evidence"] == "resolved"

    index.remove("six 1")
    assert details(verify(project, expect=1))["install"].startswith("`six==1` is not on the index")


def test_an_existing_environment_needs_no_lock_index_or_configuration(project, index):
    locked(project, commands(smoke="import six"), cpu="six==1")
    project.run("sync", "--env", "image", expect=0)
    index.requests.clear()
    arguments = ("--python", "image/bin/python")
    assert verify(project, *arguments)["lock"] is not None

    project.write("requirements/cpu.txt", "six==2")
    result = verify(project, *arguments)
    assert (result["lock"], result["note"]) == (
        None,
        "not the lock's environment: it differs in six",
    )

    (project.root / "requirements/cpu.txt").unlink()
    assert statuses(verify(project, *arguments)) == {"imports": "passed", "smoke": "passed"}
    (project.root / "lockmatrix.toml").unlink()
    assert statuses(verify(project, *arguments)) == {"imports": "passed"}
    assert index.requests == []


@pytest.mark.parametrize(("program", "words"), [("gone", "no such"), ("false", "not a working")])
def test_a_program_that_is_no_python_is_refused(project, program, words):
    assert words in project.run("verify", "--python", program, expect=2).err


def test_another_version_is_tried_over_pins_and_rules_and_nothing_is_kept(project):
    rule = '[[rules]]\nrequire = "six>=2"\n'
    locked(project, rule + commands(smoke="import six; print(six.__version__)"), cpu="six==2")
    lock, folder = project.read("requirements/cpu.txt"), project.root / ".lockmatrix/envs/cpu"
    project.run("sync", expect=0)

    result = verify(project, "--with", "six==1")

    assert (details(result)["smoke"], result["tried"], result["lock"]) == ("1", ["six==1"], None)
    assert (project.read("requirements/cpu.txt"), installed(folder)) == (lock, {"six": "2"})
    assert verify(project, "--with", "six==9", expect=1)["evidence"] is None


def test_several_versions_make_a_grid(project, index):
    index.add("app 1", "six<2")
    index.add("app 2", "six")
    code = "import app, six; assert app.__version__ == six.__version__"
    locked(project, commands(smoke=code), cpu="app")
    tried = [f"--with={name}=={version}" for name in ("app", "six") for version in (1, 2)]

    run = project.run("verify", "--probe", "smoke", *tried, expect=1)

    assert run.out.split("\n\n")[1].splitlines() == [
        "            six==1         six==2",
        "cpu app==1  passes         does not resolve",
        "cpu app==2  fails (smoke)  passes",
    ]


def test_a_target_that_cannot_be_set_up_does_not_lose_the_others_results(project, vendor):
    provided = '[targets.xpu]\naccelerator = "cpu"\ntorch.provided = "2.13.0"\n'
    locked(project, f"[targets.cpu]\n{provided}", cpu="six", xpu="torch")
    vendor.remove("torch 2.13.0+cpu")
    vendor.add("torch 2.12.0+cpu")
    run = project.run("verify", "--format", "json", expect=1)
    assert [result["status"] for result in run.json["targets"]] == ["passed", "failed"]


@pytest.mark.parametrize(("value", "evidence"), [("", "stand-in"), ("0", "resolved")])
def test_a_hidden_device_gets_a_stand_in(
    project, index, vendor, mi300, monkeypatch, value, evidence
):
    publish(index, vendor)
    locked(project, ROCM, rocm="engine")
    keep_only(vendor, "rocm7.2" if value else "cpu")
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", value)
    assert verify_on(mi300, project).evidence == evidence


def test_an_index_out_of_reach_is_a_result_and_not_a_pass(project, index):
    locked(project, "", cpu="six")
    index.failure = 503
    result = verify(project, expect=3)
    assert (result["status"], result["unavailable"]) == ("incomplete", True)


def test_a_traceback_names_modules_and_not_this_machines_folders(project, index):
    index.add("broken 1", files={"broken.py": "raise ValueError('no')"})
    locked(project, commands(smoke="import broken"), cpu="broken")
    assert 'File "broken.py", line 1' in that_ran(verify(project, expect=1))[-1]["detail"]


def test_an_annotation_says_which_versions_were_tried():
    probes = (ProbeResult("imports", "failed", "broken"),)
    result = TargetResult("cpu", "cpu", "linux", "device", probes, tried=("six==1",))
    assert "title=cpu with six==1" in render_results([result], "github")
