"""Targets that hold the same packages share probes, and the probes of one share an import."""

import dataclasses
import json
import logging
import re
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.building import BACKEND, write_package
from support.probing import Environment, write_files
from support.torches import keep_only, publish

import lockmatrix.stack.probes
from lockmatrix.stack.protocol import PROBES, Request
from lockmatrix.verify.interpreter import isolated_environment
from lockmatrix.verify.launcher import Job, Launcher
from lockmatrix.verify.selection import request_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the targets are Linux ones")
needs_xgrammar = pytest.mark.skipif(not find_spec("xgrammar"), reason="xgrammar is not installed")
COUNTS = "open('imported.log', 'a').write('x')\n"
CRASH = "import os, signal; os.kill(os.getpid(), signal.SIGSEGV)"
#: Makes the tests' back end build into the source folder, for the six that it finds.
IN_PLACE = """
    import six
    pathlib.Path("pkg/built.py").write_text(f"SIX = {six.__version__!r}")
    files = {path: text for path, text in files.items() if "dist-info" in path}
    files |= {"pkg.pth": str(pathlib.Path.cwd()), "pkg-1.dist-info/RECORD": "pkg.pth,,"}
"""
CONFIG = """
accelerator = "cpu"
[optional-imports]
six = ["mine"]
[commands]
name = ["python", "-c", "import os; print(os.environ['LOCKMATRIX_TARGET'])"]
"""


def probes_of(project, *arguments, expect=0):
    targets = project.run("verify", "--format=json", *arguments, expect=expect).json["targets"]
    return {each["name"]: {probe["name"]: probe for probe in each["probes"]} for each in targets}


def shared(probes):
    facts = {name: probe["facts"] for name, probe in probes.items()}
    return {name: each["shared_with"] for name, each in facts.items() if "shared_with" in each}


def test_equal_environments_share_and_nothing_is_remembered(project, index):
    index.add_versions("six", "1", "2")
    project.write("mine.py", COUNTS)
    project.configure(CONFIG, a="six==1", b="six==1", other="six==2")
    project.lock()

    probes = probes_of(project)

    assert [shared(each) for each in probes.values()] == [
        {},
        {"imports": "a", "optional-import": "a"},
        {},
    ]
    assert [each["name"]["detail"] for each in probes.values()] == ["a", "b", "other"]
    assert project.read("imported.log") == "xx"
    run = project.run("verify", expect=0)
    assert project.read("imported.log") == "xxxx"
    assert "  shared with a: optional-import\n" in run.out
    assert "a, b: optional-import passed in" in run.err


def test_a_shared_failure_fails_every_target_and_leads_the_output(project, index):
    index.add("six 1")
    project.write("mine.py", "import six")
    project.configure(CONFIG, a="six", b="six")
    project.lock()

    first, second, table, *_ = project.run("verify", expect=1).out.split("\n\n")

    assert "FAIL  optional-import  mine.py:1: without six" in first
    assert second.splitlines()[1].endswith("(shared with a)")
    assert [row.split()[:2] for row in table.splitlines()[1:]] == [["a", "failed"], ["b", "failed"]]


def test_one_version_with_other_files_is_not_shared(project, index):
    for folder, code in [("good", ""), ("bad", "raise ValueError")]:
        file = index.add("six 1", files={"six.py": code})
        project.write(f"{folder}/six-1-py3-none-any.whl", file.data)
    inputs = {name: f"./{name}/six-1-py3-none-any.whl" for name in ("good", "bad")}
    project.configure('accelerator = "cpu"', **inputs)
    project.lock()
    probes = probes_of(project, expect=1)
    assert [each["imports"]["status"] for each in probes.values()] == ["passed", "failed"]


def test_each_target_judges_the_shared_imports_for_itself(project, index, vendor, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    publish(index, vendor)
    keep_only(vendor, "cpu")
    index.add(
        "needy 1", "engine", files={"needy.py": "raise RuntimeError('Found no NVIDIA driver')"}
    )
    project.configure('[targets.cpu]\ntorch.index = "cpu"', cpu="needy", cuda="needy")
    project.lock()

    probes = probes_of(project, "--probe=imports", expect=1)

    assert probes["cpu"]["imports"]["status"] == "failed"
    assert probes["cuda"]["imports"]["status"] == "passed"
    assert "needy" in probes["cuda"]["imports"]["facts"]["not_shown"]
    assert shared(probes["cuda"]) == {"imports": "cpu"}


def launch(env, jobs, caplog):
    """Run the jobs, and give the number of interpreters that were started."""
    finished = []
    with caplog.at_level(logging.DEBUG, "lockmatrix"):
        Launcher(env.python, env.folder, isolated_environment(), "cpu").run(jobs, finished.append)
    assert sorted(map(id, finished)) == sorted(map(id, jobs))
    return sum(message.startswith("run: ") for message in caplog.messages)


def engine_job(env, name, source, seconds=300):
    write_files(env.folder, {f"{name}.py": source})
    request = Request("engine", matcher=f"{name}.py:Adapter", project_root=str(env.folder))
    return Job([request], seconds, may_fork=True)


@needs_xgrammar
def test_one_import_serves_all_probes_and_each_fails_alone(tmp_path, caplog):
    env = Environment(tmp_path, stack=True)
    adapter = (Path(__file__).parents[1] / "engine/adapter.py").read_text()
    at_exit = "import atexit, os; atexit.register(os.kill, os.getpid(), 11)\n"
    at_exit += f"from lockmatrix.stack.probes import _load; _load.REQUESTS = 5\n{adapter}"
    spoils = "import xgrammar; xgrammar.GrammarMatcher = None; raise SystemExit('gave up')"
    jobs = [
        engine_job(env, "crash", CRASH),
        engine_job(env, "spoils", spoils),
        engine_job(env, "leaves", "import os; os._exit(0)"),
        engine_job(env, "flood", "while True: print('x' * 2**20)"),
        engine_job(env, "hang", "import time; time.sleep(600)", seconds=2),
        engine_job(env, "at_exit", at_exit),
        Job([Request("termination")], 300, may_fork=True),
    ]

    assert launch(env, jobs, caplog) == 1

    assert [job.results[0].detail.splitlines()[0] for job in jobs[:-1]] == [
        "the probe died of SIGSEGV",
        "the probe exited with status 1: gave up",
        "the probe exited with status 0 before it had a result",
        "the probe was stopped after printing more than 64 MiB",
        "the probe was stopped at its time limit of 2 s",
        "the probe died of SIGSEGV",
    ]
    assert jobs[-1].results[0].status == "passed"


def test_if_the_shared_import_fails_each_probe_says_why_for_itself(tmp_path, caplog):
    env = Environment(tmp_path)
    jobs = [Job([Request(name)], 60, may_fork=True) for name in ("termination", "kernel-launch")]
    assert launch(env, jobs, caplog) == 3
    assert "needs `xgrammar`, which is not installed" in jobs[0].results[0].detail
    assert [job.results[0].status for job in jobs] == ["failed", "skipped"]


def test_a_crash_on_one_targets_request_spares_the_others(tmp_path, caplog):
    env = Environment(tmp_path)
    env.add("triton", "1", {"triton/__init__.py": ""})
    env.add("xgrammar", "1", {"xgrammar/__init__.py": CRASH})
    job = Job([Request("kernel-launch", accelerator=each) for each in ("cpu", "cuda")], 60)
    launch(env, [job], caplog)
    assert [result.status for result in job.results] == ["skipped", "failed"]


def test_a_crash_that_does_not_come_again_still_counts(tmp_path, caplog):
    env = Environment(tmp_path)
    once = f"import os\nif not os.path.exists('crashed'):\n    os.mkdir('crashed'); {CRASH}"
    env.add("triton", "1", {"triton/__init__.py": ""})
    env.add("xgrammar", "1", {"xgrammar/__init__.py": once, "xgrammar/kernels/__init__.py": ""})
    job = Job([Request("kernel-launch", accelerator=each) for each in ("rocm", "cuda")], 60)
    launch(env, [job], caplog)
    assert [result.detail.splitlines()[0] for result in job.results] == [
        "the probe died of SIGSEGV"
    ] * 2


def test_every_field_that_a_probe_reads_is_told_to_it():
    whole = Request(**{field.name: "set" for field in dataclasses.fields(Request)})
    folder = Path(lockmatrix.stack.probes.__file__).parent
    for name in PROBES:
        source = (folder / f"{name.replace('-', '_')}.py").read_text()
        told = request_of(name, whole)
        for field in re.findall(r"\brequest\.(\w+)", source):
            assert getattr(told, field) == "set", f"{name} reads {field}"


def test_a_command_may_use_another_targets_environment(project, index):
    index.add("six 1")
    command = json.dumps([sys.executable, "-m", "lockmatrix", "sync", "-t"])
    script = "import os, subprocess\nother = 'ab'.replace(os.environ['LOCKMATRIX_TARGET'], '')\n"
    project.write("nested.py", f"{script}subprocess.run([*{command}, other], check=True)")
    config = 'accelerator = "cpu"\n[commands]\nnested = ["python", "nested.py"]'
    project.configure(config, a="six", b="six")
    project.lock()
    probes = probes_of(project, "--timeout=60")
    assert [each["nested"]["status"] for each in probes.values()] == ["passed", "passed"]


def test_each_target_is_probed_on_its_own_build_of_an_editable_folder(project, index):
    # They differ in length, or Python would keep the first build's bytecode within one second.
    index.add_versions("six", "1", "2.0")
    backend = BACKEND.replace("    with zipfile", f"{IN_PLACE}    with zipfile")
    write_package(project, "pkg", "pkg", backend=f"{backend}build_editable = build_wheel\n")
    project.write(
        "pkg/pkg/check.py", "import six, pkg.built\nassert pkg.built.SIX == six.__version__"
    )
    project.write(".gitignore", "built.py")
    config = 'accelerator = "cpu"\nno-build-isolation = ["pkg"]\nengine.imports = ["pkg.check"]'
    project.configure(config, a="-e ./pkg\nsix==1", b="-e ./pkg\nsix==2.0")
    project.lock()
    project.commit()
    assert [each["imports"]["status"] for each in probes_of(project).values()] == ["passed"] * 2


@needs_xgrammar
@pytest.mark.slow
def test_an_adapter_that_needs_the_gpu_is_skipped_only_on_a_stand_in(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    project.write("adapter.py", "raise RuntimeError('Found no NVIDIA driver on your system')")
    project.configure('engine.matcher = "adapter.py:matcher"', cpu="", cuda="")
    arguments = ("--python", sys.executable, "--probe=engine", "-t", "cpu", "-t", "cuda")
    probes = probes_of(project, *arguments, expect=1)
    assert [each["engine"]["status"] for each in probes.values()] == ["failed", "skipped"]


@pytest.mark.parametrize("name", ["engine", "conformance", "binaries", "imports"])
def test_a_command_may_not_take_a_probes_name(project, name):
    project.configure(f'commands.{name} = ["true"]', cpu="")
    assert "a built-in probe has this name" in project.run("verify", expect=2).err


def test_a_matcher_that_is_not_there_is_refused_at_once(project):
    project.configure('engine.matcher = "a.py:b"', cpu="six")
    assert "there is no file a.py" in project.run("verify", expect=2).err
