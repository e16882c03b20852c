"""The workflows of `init --ci github`, played against a bare repository."""

import os
import shutil
from pathlib import Path

import pytest
from support.hub import BRANCH, fails_in_the_lab

LOCKS = ["requirements/cpu.txt", "requirements/cuda.txt"]


def play(hub, project, workflow, folder=".", **event):
    project.run("-C", project.root / folder, "init", "--ci", "github", expect=0)
    hub.receive(project)
    return hub.play(workflow, **event)


def refresh(hub, project):
    return play(hub, project, "lockmatrix-refresh.yml")


def rounds(hub):
    return [job.partition(" / ")[0] for job in hub.started if job.endswith("/ judge")]


def test_what_fails_on_one_runner_alone_is_held_and_one_green_request_opens(
    hub, lab, project, index
):
    index.add("idna 2")
    index.add("six 2", files=fails_in_the_lab("six"))

    assert refresh(hub, project) == [], hub.log

    (pull,) = hub.pulls
    assert rounds(hub) == ["first", "second"]
    assert (pull["head"], pull["base"]) == (BRANCH, "main")
    assert pull["body"].startswith("## Compatibility matrix: 2 passed")
    assert "six 1 -&gt; 2 breaks imports on cuda" in pull["body"]
    assert "bad kernel" in pull["body"]
    assert hub.proposed("cuda") == ["idna==2", "six==1"]
    assert hub.proposed("cpu") == ["idna==2", "six==2"]
    assert hub.git("diff", "--name-only", "main", BRANCH).split() == LOCKS
    assert hub.git("rev-parse", f"{BRANCH}^") == hub.git("rev-parse", "main")


@pytest.mark.slow
def test_an_absent_runner_holds_nothing_and_is_named_in_the_updated_request(
    hub, upgraded, lab, project
):
    upgraded.write("body.md", "last week's")
    upgraded.run("propose", "--body=body.md", expect=0)
    upgraded.git("checkout", "--", "requirements")
    upgraded.lock()
    hub.absent.add("lab")

    assert refresh(hub, project) == ["first / verify cuda", "propose"], hub.log

    (pull,) = hub.pulls
    assert rounds(hub) == ["first"]
    assert pull["body"].startswith("## Compatibility matrix: 1 missing, 1 passed")
    assert "cuda: no result was given by runner lab" in pull["body"]
    assert hub.proposed("cuda") == ["idna==1", "six==2"]


@pytest.mark.slow
def test_a_flaky_runner_holds_nothing_and_is_named(hub, lab, project, index, tmp_path):
    runs = f"runs = open({str(tmp_path / 'runs')!r}, 'a')"
    project.write("smoke.py", f"{runs}\nruns.write('.')\nassert runs.tell() % 2 == 0")
    project.write("run.py", "import os\nif os.environ['RUNNER_NAME'] == 'lab':\n import smoke")
    project.edit("lockmatrix.toml", '"-c", "import idna, six"', '"run.py"')
    index.add("six 2")

    assert refresh(hub, project) == [], hub.log

    assert "cuda: smoke is flaky" in hub.pulls[0]["body"]
    assert (rounds(hub), hub.proposed("cuda")) == (["first"], ["idna==1", "six==2"])


@pytest.mark.slow
def test_the_rounds_end_though_a_failure_cannot_be_held(hub, lab, project, index):
    index.add("six 2", files=fails_in_the_lab("six"))
    project.edit("requirements/cuda.in", "six", "six>=2")

    assert refresh(hub, project) == ["propose"], hub.log

    (pull,) = hub.pulls
    assert rounds(hub) == ["first", "second", "third"]
    assert pull["body"].startswith("## Compatibility matrix: 1 failed, 1 passed")
    assert "it blames a move of six from 1" in pull["body"]
    assert b"bad kernel" in hub.artifacts["proposal-3"][1][Path("matrix.html")]


@pytest.mark.slow
def test_a_damaged_result_is_a_missing_one(hub, lab, project, index):
    index.add("six 2")
    act = hub.act

    def act_on_a_full_disk(action, options, work):
        if options.get("name") == "result-1-cuda":
            Path(options["path"], "cuda.json").write_text("")
        return act(action, options, work)

    hub.act = act_on_a_full_disk
    assert refresh(hub, project) == ["propose"], hub.log
    assert hub.pulls[0]["body"].startswith("## Compatibility matrix: 1 missing, 1 passed")


@pytest.mark.slow
def test_a_fork_needs_no_gpu_runner(hub, project):
    project.edit("lockmatrix.toml", "[targets.cuda]", '[targets.cuda]\nrunner = "gpu"')

    assert play(hub, project, "lockmatrix.yml", **{"github.event.repository.fork": True}) == [], (
        hub.log
    )
    assert hub.started["verify cuda"] == "ubuntu-24.04"


@pytest.mark.slow
def test_an_absent_runner_is_waited_for_in_the_first_round_alone(hub, lab, project, index):
    project.edit("lockmatrix.toml", "[targets.cpu]", '[targets.cpu]\nrunner = "gone"')
    hub.absent.add("gone")
    index.add("idna 2")
    index.add("six 2", files=fails_in_the_lab("six"))

    assert refresh(hub, project) == ["first / verify cpu", "propose"], hub.log

    assert rounds(hub) == ["first", "second"]
    assert list(hub.started.values()).count("gone") == 1
    assert "cpu: no result was given by runner gone" in hub.pulls[0]["body"]
    assert hub.proposed("cuda") == ["idna==2", "six==1"]


def lock_a_six_that_fails(project, index):
    index.add("six 2", files={"six.py": "from idna import gone"})
    project.lock("--upgrade")


@pytest.mark.slow
def test_a_committed_lock_that_has_stopped_passing_is_fixed(hub, project, index):
    lock_a_six_that_fails(project, index)

    assert refresh(hub, project) == [], hub.log

    assert hub.proposed("cpu") == ["idna==1", "six==1"]
    assert "downgraded" in hub.pulls[0]["body"]


@pytest.mark.slow
def test_one_that_has_no_cure_fails_the_run_though_nothing_is_upgraded(hub, project, index):
    lock_a_six_that_fails(project, index)
    index.remove("six 1")

    assert refresh(hub, project) == ["propose"], hub.log

    assert (rounds(hub), hub.pulls) == (["first"], [])
    assert hub.log.endswith("still-failing\n")


@pytest.mark.slow
def test_a_project_in_a_folder_with_private_indexes(hub, project, new_index, monkeypatch):
    named, by_variable, bare = new_index(), new_index(), new_index()
    for number, private in enumerate((named, by_variable, bare)):
        private.credentials = f"ci:password{number}x"
        private.add(f"corp{number} 1")
    hub.secrets = {
        "UV_INDEX_OUR_CORP_USERNAME": "ci",
        "UV_INDEX_OUR_CORP_PASSWORD": "password0x",
        "TOKEN": "password1x",
        "UV_INDEX": f"http://ci:password2x@{bare.host}/simple",
    }
    for name, value in hub.secrets.items():
        monkeypatch.setenv(name, value)
    project.write("my app/uv.toml", f'[[index]]\nname = "our-corp"\nurl = "{named.url}"')
    project.write("my app/lockmatrix.toml", f'extra-indexes = ["{bare.url}"]\n[targets.cpu]')
    line = f"--extra-index-url http://ci:${{TOKEN}}@{by_variable.host}/simple"
    project.write("my app/requirements/cpu.in", f"{line}\ncorp0\ncorp1\ncorp2")
    project.run("-C", project.root / "my app", "lock", expect=0)
    named.add("corp0 2")

    assert play(hub, project, "lockmatrix-my20app.yml", "my app") == [], hub.log
    assert hub.play("lockmatrix-my20app-refresh.yml") == [], hub.log

    changed = hub.git("diff", "--name-only", "main", f"{BRANCH}-my20app")
    assert changed == "my app/requirements/cpu.txt"
    assert "password" not in hub.log + hub.git("log", "--all", "--patch")
    hub.secrets["TOKEN"] = ""
    assert "check" in hub.play("lockmatrix-my20app.yml")


@pytest.mark.slow
def test_a_mirror_is_taken_from_a_secret(hub, project, index, monkeypatch):
    monkeypatch.setenv("UV_DEFAULT_INDEX", "http://127.0.0.1:9/simple")
    monkeypatch.setattr(hub, "secrets", {"UV_DEFAULT_INDEX": index.url})

    assert play(hub, project, "lockmatrix.yml") == [], hub.log


@pytest.mark.slow
def test_a_failure_on_a_runner_fails_its_job_and_the_report(hub, lab, project, index):
    index.add("six 2", files=fails_in_the_lab("six"))
    project.lock("--upgrade")

    assert play(hub, project, "lockmatrix.yml") == ["verify cuda", "report"], hub.log
    assert b"bad kernel" in hub.artifacts["report"][1][Path("matrix.html")]


@pytest.mark.slow
def test_the_check_fetches_no_wheel_twice_where_the_index_gives_no_hashes(hub, project, index):
    index.hashes = False
    index.add("six 2", files={"six.py": "", "six.bin": os.urandom(2**21)})
    project.lock("--upgrade")
    project.run("init", "--ci", "github", expect=0)
    workflow = project.read(".github/workflows/lockmatrix.yml")
    project.write(".github/workflows/lockmatrix.yml", workflow.partition("\n  plan:")[0])
    shutil.rmtree(os.environ["UV_CACHE_DIR"])
    fetched = []

    def note(request):
        if request.command == "GET" and request.path.endswith(".whl"):
            fetched.append((request.is_ours, request.headers["Range"]))

    index.intercept = note
    assert play(hub, project, "lockmatrix.yml") == [], hub.log
    assert (True, None) in fetched
    fetched.clear()

    assert hub.play("lockmatrix.yml") == [], hub.log
    assert all(span for _, span in fetched)
