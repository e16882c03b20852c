"""What `refresh` makes sure of before it resolves, and how far it goes."""

from datetime import UTC, datetime

from support.torches import add_torch
from support.upgrades import publish, refresh, still_old


def test_every_missing_python_and_torch_is_named_before_anything_resolves(project, index, vendor):
    add_torch(index, "2.13.0")
    index.add("a 1.0")
    config = '[targets.old]\naccelerator = "cpu"\npython = "3.19"'
    project.configure(config, old="a", cuda="a\ntorch")
    project.lock()
    vendor.failure = 401
    index.requests.clear()

    said = project.run("refresh", expect=3).err

    assert "no Python 3.19 for target `old`" in said
    assert "no torch for target `cuda`" in said
    assert "--no-probes" in said
    assert "/simple/a/" not in index.requests
    project.run("refresh", "--no-probes", expect=0)
    project.run("refresh", "--probe=binaries", expect=0)


def test_with_no_probes_the_cooldown_and_checks_apply_and_nothing_runs(
    project, index, locked, runs
):
    locked("abc", "True", 'cooldown = "7 days"')
    publish(index, "a")
    index.add("b 2.0", uploaded=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
    index.add("c 2.0", "nvidia-cublas")
    index.add("nvidia-cublas 13")

    text = project.run("refresh", "--no-probes", "--dry-run", expect=0).out
    report = project.run("refresh", "--no-probes", "--format=json", expect=0).json

    assert text.partition("\n")[0].endswith("This is unproved: no probe ran.")
    assert (report["unproved"], report["targets"]) == (True, [])
    assert still_old(project) == {"b", "c"}
    assert not runs.exists()
    assert not (project.root / ".lockmatrix/envs").exists()
    assert "cannot go with" in project.run("refresh", "--no-probes", "--probe=smoke", expect=2).err


def test_the_default_budget_grows_with_the_changes(project, index, locked, monkeypatch):
    monkeypatch.setattr("lockmatrix.upgrade.trials._LEAST_BUDGET", 0)
    locked("abcdefgh", '"b 2.0" in has')
    publish(index, "abcdefgh")
    report = refresh(project)
    assert (report["search_runs"], report["unproved"]) == (8 // 3, False)
