"""What `refresh` makes sure of before it resolves, and how far it goes."""

from datetime import UTC, datetime

import pytest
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


@pytest.mark.slow
def test_the_default_budget_grows_with_the_changes(project, index, locked, monkeypatch):
    monkeypatch.setattr("lockmatrix.upgrade.trials._LEAST_BUDGET", 0)
    locked("abcdefgh", '"b 2.0" in has')
    publish(index, "abcdefgh")
    report = refresh(project)
    assert (report["search_runs"], report["unproved"]) == (8 // 3, False)


@pytest.mark.parametrize(
    ("at_hand", "status", "warning"),
    [("2.14.0", 0, "only its upgrade can be probed"), ("2.13.0", 3, "may move to torch==2.14.0")],
)
def test_a_torch_that_only_one_side_has_is_warned_of_first(
    project, index, vendor, monkeypatch, at_hand, status, warning
):
    add_torch(index, "2.13.0")
    project.configure('[commands]\nsmoke = ["python", "-c", "import torch"]', cuda="torch")
    project.lock()
    add_torch(index, "2.14.0")
    wheel = add_torch(vendor, f"{at_hand}+cpu")
    project.write(f"../wheels/{wheel.filename}", wheel.data)
    monkeypatch.setenv("UV_FIND_LINKS", str(project.root.parent / "wheels"))
    vendor.failure = 401

    said = project.run("refresh", "--probe=smoke", expect=status).err

    assert said.index(warning) < said.index("resolving")


def test_the_first_line_tells_of_locks_left_alone_and_of_old_failures(project, index, locked):
    locked("a", "True")
    publish(index, "a")
    first = project.run("refresh", "--probe=smoke", "--dry-run").out.partition("\n")[0]
    assert first.endswith("Still failing, as with the old locks: smoke.")
    project.edit("lockmatrix.toml", "[commands]", 'resolver = "none"\n[commands]')
    assert project.run("refresh", expect=0).out.startswith("No lock changes. Left to another tool")
