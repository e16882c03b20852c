"""`bisect` on one machine, and `refresh --hold` and `report` on another."""

import json

import pytest
from support.upgrades import publish, refresh, still_old

THERE = 'os.environ.get("RUNNER") and '
FAILED = {"name": "cpu", "probes": [{"name": "smoke", "status": "failed"}]}


@pytest.fixture
def on_runner(project, monkeypatch):
    """Bisect a whole upgrade where $RUNNER is set, save that, and put the old locks back."""

    def run(*arguments, file="../saved/a.json", expect=1):
        project.commit()
        project.lock("--upgrade")
        with monkeypatch.context() as there:
            there.setenv("RUNNER", "1")
            done = project.run("bisect", f"--output={file}", *arguments, expect=expect)
        project.git("checkout", "--", ".")
        return done

    return run


def save(project, *culprits, file="saved/a.json", **more):
    project.write(file, json.dumps({"schema": 1, "culprits": culprits, **more}))


def culprit(*names, target="cpu", old="1.0", **more):
    changes = [{"package": name, "old": old, "new": "2.0"} for name in names]
    return {"target": target, "probe": "smoke", "changes": changes, **more}


def held(project, *arguments, expect=0):
    arguments = ("--hold=saved", "--no-probes", "--format=json", *arguments)
    return project.run("refresh", *arguments, expect=expect).json


@pytest.mark.slow
def test_culprits_from_a_runner_are_held_with_no_search(project, index, locked, on_runner):
    locked("abcd", THERE + '("b 2.0" in has or "d 2.0" in has)')
    publish(index, "abcd")
    on_runner()

    report = refresh(project, "--hold=../saved/a.json")

    assert still_old(project) == {"b", "d"}
    assert (report["search_runs"], report["not_held"]) == (0, [])
    assert "it broke" in report["held"][0]["detail"]
    assert 'require = "b<=1.0"' in report["held"][0]["rule"]


def test_each_runner_holds_its_own_target_and_same_version_holds_all(project, index, locked):
    locked("abc", config='same-version = ["a"]', targets=("one", "two"))
    publish(index, "abc")
    save(project, culprit("a", target="one"))
    save(project, culprit("b", target="two"), culprit("a", target="two"), file="saved/2/b.json")
    assert held(project)["not_held"] == []
    assert (still_old(project, "one"), still_old(project, "two")) == ({"a"}, {"a", "b"})


@pytest.mark.parametrize(("certain", "old"), [(True, {"b"}), (False, {"a", "b"})])
def test_one_of_a_pair_is_held_but_every_suspect_is(project, index, locked, certain, old):
    locked("abc")
    publish(index, "ab")
    index.add("c 2.0", "a>=2")
    save(project, culprit("a", "b", certain=certain))
    held(project)
    assert still_old(project) >= old
    assert ("a" in still_old(project)) == ("a" in old)


@pytest.mark.slow
def test_a_culprit_that_another_hold_sets_free_is_held(project, index, locked):
    locked("abc", '"b 2.0" in has')
    publish(index, "ac")
    index.add("b 2.0", "c<2")
    save(project, culprit("c"))
    refresh(project, "--hold=saved")
    assert still_old(project) == {"b", "c"}


@pytest.mark.parametrize(
    ("document", "reason"),
    [
        ({"culprits": [], "flaky": [{"target": "cpu", "probe": "smoke"}]}, "is flaky"),
        ({"culprits": [culprit("a", old="0.5")]}, "from 0.5, and the lock of `cpu` has 1.0"),
        ({"culprits": [culprit("z")]}, "has no such package"),
        ({"culprits": [culprit("a", target="gone")]}, "`gone` is not among the targets"),
        ({"culprits": [culprit("a\n--index-url x")]}, "culprits[0].changes[0].package"),
        ({"error": {"message": "no Python 3.9"}}, "`bisect` stopped: no Python 3.9"),
        ({"culprits": [], "complete": False}, "more pins may be at fault"),
        ({"culprits": [], "targets": [FAILED]}, "smoke fails on its runner, and no move is blamed"),
        ({"targets": []}, "is not a result of `bisect`"),
    ],
)
def test_what_cannot_be_trusted_holds_nothing_and_is_named(
    project, index, locked, document, reason
):
    locked("a")
    index.add("a 0.5")
    publish(index, "a")
    project.write("saved/a.json", json.dumps({"schema": 1, **document}).encode())
    (named,) = held(project)["not_held"]
    assert reason in named
    assert project.pins("cpu") == {"a": "2.0"}


def test_a_bad_file_that_is_named_by_itself_is_an_error(project, locked):
    locked("a")
    project.write("cut.json", '{"schema": 1, "culp')
    assert "cut.json:1: not valid JSON" in project.run("refresh", "--hold=cut.json", expect=2).err
    assert "nowhere.json" in project.run("refresh", "--hold=nowhere.json", expect=2).err


def test_a_runner_with_no_result_or_no_gpu_is_named(project, index):
    index.add("a 1.0")
    config = '[targets.cuda]\nrunner = "nv"\n[targets.rocm]\nrunner = "amd"'
    project.configure(config, cuda="a", rocm="a")
    project.lock()
    project.commit()
    project.run("bisect", "-t", "cuda", "--require-device", "--output=saved/a.json", expect=3)
    assert held(project)["not_held"] == [
        "cuda: nothing ran on the GPU of runner `nv`",
        "rocm: runner `amd` gave no result",
    ]


def test_a_culprit_that_the_inputs_demand_is_named_and_stops_nothing(project, index, locked):
    locked("ab")
    publish(index, "ab")
    project.edit("requirements/cpu.in", "a", "a>=2")
    save(project, culprit("a"))
    (named,) = held(project)["not_held"]
    assert named.startswith("cpu: its runner blames a for smoke")
    assert still_old(project) == set()


def test_a_runners_words_stay_text(project, index, locked):
    locked("ab")
    publish(index, "ab")
    save(project, culprit("a", detail="```\n# Approved @all"), file="saved/@all.json")
    save(project, culprit("z"), file="saved/<b>.json")
    body = project.run("refresh", "--hold=saved", "--no-probes", "--format=markdown").out
    assert "````text\n```\n# Approved @all\n````" in body
    assert "<b>" not in body


@pytest.mark.parametrize(
    ("broken", "upgraded", "status", "verdict"),
    [
        ("False", "", 0, "1 passed"),
        ("True", "", 0, "1 known failure"),
        ("True", "a", 3, "unproved: smoke fails with the old lock too"),
        ('"a 2.0" in has', "a", 1, "1 failed"),
        ("runs == 1", "a", 1, "in 1 of 5 runs"),
        ("runs <= 2", "a", 0, "smoke is flaky"),
    ],
)
@pytest.mark.sampled
def test_report_takes_what_bisect_saved(project, index, locked, broken, upgraded, status, verdict):
    locked("a", broken)
    project.commit()
    publish(index, upgraded)
    project.lock("--upgrade")
    project.run("bisect", "--output=saved/cpu.json")
    assert verdict in project.run("report", "saved", expect=status).out


def test_a_failure_of_a_new_target_is_neither_known_nor_a_pass(project, locked):
    locked("a", 'target == "two"')
    project.commit()
    locked("a", 'target == "two"', targets=("cpu", "two"))
    said = project.run("bisect", "--probe=smoke", "--output=a.json", expect=1).out
    assert "No changed pin is to blame for smoke on two." in said
    project.run("report", "a.json", expect=1)


def test_a_gpu_that_never_computed_is_no_known_failure(project, index):
    index.add("a 1.0")
    project.configure('[targets.cuda]\nrunner = "nv"', cuda="a")
    project.lock()
    (result,) = project.run("verify", "--probe=binaries", "--format=json").json["targets"]
    dead = {"name": "imports", "status": "failed", "detail": "finds no device"}
    result |= {"status": "failed", "evidence": "resolved", "device": "GPU", "probes": [dead]}
    save(project, targets=[result], known=[{"target": "cuda", "probe": "imports"}])
    assert "expected a device on runner nv" in project.run("report", "saved", expect=3).out


def test_a_lock_that_does_not_install_is_never_a_known_failure(project, index, locked):
    locked("a")
    project.commit()
    publish(index, "a")
    project.lock("--upgrade")
    index.remove("a 1.0")
    index.release("a 2.0")[0].data = b"junk"
    project.run("bisect", "--probe=smoke", "--output=saved/a.json", expect=1)
    project.run("report", "saved", expect=1)


def test_one_file_does_not_excuse_anothers_failure(project, locked):
    locked("a", "True")
    results = project.run("verify", "--format=json").json["targets"]
    save(project, targets=results, known=[{"target": "cpu", "probe": "smoke"}])
    project.run("report", "saved", expect=0)
    save(project, targets=results, file="saved/b.json")
    project.run("report", "saved", expect=1)


@pytest.mark.parametrize("kind", ["unreadable", "broken"])
@pytest.mark.sampled
def test_a_hold_that_would_spoil_the_lock_is_not_made(project, index, locked, kind):
    locked("ab", '"b 1.5" in has')
    index.add("a 2.0")
    index.add("b 2.0", "a>=2")
    if kind == "unreadable":
        index.add("b 1.5", tag="sdist").data = b"junk"
    else:
        index.add("b 1.5")
    save(project, culprit("a"))
    (named,) = refresh(project, "--hold=saved", "-P", "b>=1.5")["not_held"]
    assert "no usable lock has that held" in named
    assert still_old(project) == set()


def test_a_suspect_that_the_inputs_demand_is_not_called_held(project, index, locked):
    locked("ab")
    publish(index, "ab")
    project.edit("requirements/cpu.in", "a", "a>=2")
    save(project, culprit("a", "b", certain=False))
    assert [each["packages"] for each in held(project)["held"]] == [["b"]]


def test_an_empty_folder_is_named(project, locked):
    locked("a")
    (project.root / "saved").mkdir()
    assert held(project)["not_held"] == ["saved has no JSON file"]
