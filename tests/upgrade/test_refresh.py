"""`refresh` and `bisect`, with a command of the project's as the probe."""

import re
import tomllib
from datetime import UTC, datetime
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.torches import add_torch
from support.upgrades import bisect, packages, publish, refresh, still_old

from lockmatrix.system.minimal_subset import minimal_subset

TODAY = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@pytest.mark.slow
def test_one_culprit_among_32_is_held_and_the_rest_land(project, index, locked, runs):
    names = [f"p{number:02}" for number in range(32)]
    locked(names, '"p19 2.0" in has')
    publish(index, names)

    report = refresh(project)

    assert still_old(project) == {"p19"}
    assert [held["packages"] for held in report["held"]] == [["p19"]]
    assert len(runs.read_text().split()) <= 14
    assert project.check().status == 0


@pytest.mark.slow
def test_the_rule_that_it_offers_spares_the_next_search(project, index, locked):
    locked("ab", '"a 2.0" in has')
    publish(index, "ab")
    rule = refresh(project, "--dry-run")["held"][0]["rule"]
    assert still_old(project) == {"a", "b"}
    assert tomllib.loads(rule)["rules"][0]["require"] == "a<=1.0"

    project.write("lockmatrix.toml", project.read("lockmatrix.toml") + rule)

    assert refresh(project)["search_runs"] == 0
    assert still_old(project) == {"a"}


@pytest.mark.slow
def test_independent_culprits_are_all_held(project, index, locked):
    locked("abcdef", '"b 2.0" in has or "e 2.0" in has')
    publish(index, "abcdef")
    assert len(refresh(project)["held"]) == 2
    assert still_old(project) == {"b", "e"}


@pytest.mark.slow
def test_of_a_pair_the_one_that_costs_less_is_held(project, index, locked):
    locked("abcde", '{"b 2.0", "d 2.0"} <= has')
    publish(index, "abcd")
    index.add("e 2.0", "b>=2")

    (held,) = refresh(project)["held"]

    assert {change["package"] for change in held["changes"]} == {"b", "d"}
    assert still_old(project) == {"d"}
    assert 'when = "b==2.0"' in held["rule"]


@pytest.mark.slow
def test_a_package_that_only_drags_the_culprit_along_is_not_blamed(project, index, locked):
    locked("abz", '"z 2.0" in has')
    publish(index, "bz")
    index.add("a 2.0", "z>=2")
    assert [held["packages"] for held in refresh(project)["held"]] == [["z"]]
    assert still_old(project) == {"a", "z"}


@pytest.mark.parametrize(("config", "old"), [("", set()), ('same-version = ["a"]', {"a"})])
@pytest.mark.slow
def test_only_a_same_version_package_is_held_everywhere(project, index, locked, runs, config, old):
    locked("abc", 'target == "one" and "a 2.0" in has', config, targets=("one", "two"))
    publish(index, "abc")
    refresh(project)
    assert (still_old(project, "one"), still_old(project, "two")) == ({"a"}, old)
    assert runs.read_text().split().count("two") == 1


@pytest.mark.slow
def test_a_culprit_that_breaks_several_targets_is_told_once(project, index, locked):
    locked("ab", '"a 2.0" in has', targets=("one", "two"))
    publish(index, "ab")
    text = project.run("refresh", "--probe=smoke", expect=0).out
    assert re.findall(r".* breaks smoke on .*", text) == ["a 1.0 -> 2.0 breaks smoke on one, two."]
    assert 'targets = ["one", "two"]' in text


def test_when_the_budget_runs_out_all_suspects_are_held(project, index, locked):
    locked("abcdefgh", '"b 2.0" in has')
    publish(index, "abcdefgh")
    report = refresh(project, "--budget=1")
    assert (report["search_runs"], report["held"][0]["certain"]) == (1, False)
    assert still_old(project) == set("abcd")


@pytest.mark.slow
def test_an_upgrade_that_cannot_be_installed_is_held(project, index, locked):
    locked("abc")
    publish(index, "abc")
    file = index.release("b 2.0")[0]
    file.data = file.data.replace(b"WHEEL", b"WHEAL")
    assert refresh(project)["held"][0]["probe"] == "install"
    assert still_old(project) == {"b"}


def test_an_upgrade_that_check_rejects_is_held_with_no_probe_run(project, index, locked):
    locked("abc")
    publish(index, "ac")
    index.add("b 2.0", "nvidia-cublas")
    index.add("nvidia-cublas 13")
    report = refresh(project)
    assert (report["held"][0]["probe"], report["search_runs"]) == ("check: foreign-runtime", 0)
    assert project.pins("cpu") == {"a": "2.0", "b": "1.0", "c": "2.0"}


def test_nothing_is_written_if_the_culprit_cannot_be_held(project, index, locked):
    locked("ab", '"a 2.0" in has')
    publish(index, "ab")
    before = project.read("requirements/cpu.txt")
    unsolved = refresh(project, "-P", "a==2.0", expect=1)["unsolved"]
    assert (unsolved["probe"], packages(unsolved["changes"])) == ("smoke", ["a"])
    assert project.read("requirements/cpu.txt") == before


@pytest.mark.parametrize("run", [2, 5], ids=["on the old lock", "in the search"])
@pytest.mark.sampled
def test_a_flaky_run_neither_excuses_the_culprit_nor_blames_another(project, index, locked, run):
    locked("abcd", f'"d 2.0" in has or runs == {run}')
    publish(index, "abcd")
    report = refresh(project)
    assert (report["known"], report["flaky"]) == ([], [{"target": "cpu", "probe": "smoke"}])
    assert still_old(project) == {"d"}


def test_a_new_dependency_is_named_with_the_upgrade_that_brings_it(project, index, locked):
    locked("ab", '"new 1.0" in has')
    index.add("new 1.0")
    index.add("a 2.0", "new")
    publish(index, "b")
    text = project.run("refresh", "--probe=smoke", expect=0).out
    assert "a 1.0 -> 2.0 breaks smoke on cpu. That comes with new (added)." in text
    assert "\n    | `python` exited with status 1" in text
    assert project.pins("cpu") == {"a": "1.0", "b": "2.0"}


@pytest.mark.slow
def test_a_downgrade_that_breaks_is_held_with_a_floor(project, index, locked):
    index.add("z 3.0")
    locked("abz", '"z 1.0" in has')
    index.add("a 2.0", "z<2")
    publish(index, "b")
    assert 'require = "z>=3.0"' in refresh(project)["held"][0]["rule"]
    assert project.pins("cpu") == {"a": "1.0", "b": "2.0", "z": "3.0"}


def test_the_search_tries_no_mix_that_a_rule_forbids(project, index, locked):
    rule = '[[rules]]\nwhen = "a>=2"\nrequire = "c>=2"'
    locked("abcd", '{"a 2.0", "c 1.0"} <= has or "d 2.0" in has', rule)
    publish(index, "abcd")
    refresh(project)
    assert still_old(project) == {"d"}


@pytest.mark.parametrize("flag", ["-c", "-r"])
@pytest.mark.slow
def test_a_hold_reaches_the_lock_that_a_target_is_layered_on(project, index, locked, flag):
    locked("ab", 'target == "top" and "a 2.0" in has', targets=("base", "top"))
    project.write("requirements/top.in", f"{flag} base.txt\na\nb")
    project.lock()
    publish(index, "ab")
    assert 'targets = ["base", "top"]' in refresh(project)["held"][0]["rule"]
    assert still_old(project, "base") == still_old(project, "top") == {"a"}
    assert project.check().status == 0


def test_one_target_is_refreshed_without_leaving_the_others_behind(project, index, locked, runs):
    locked("abc", '"b 2.0" in has', 'same-version = ["a"]', targets=("one", "two"))
    publish(index, "abc")
    assert refresh(project, "-t", "one")["files"] == ["requirements/one.txt"]
    assert still_old(project, "one") == {"a", "b"}
    assert "two" not in runs.read_text()


def test_a_failure_that_an_edited_input_causes_is_not_called_known(project, index, locked):
    locked("ab", '"a 2.0" in has')
    publish(index, "ab")
    project.edit("requirements/cpu.in", "a", "a>=2")
    report = refresh(project, expect=1)
    assert (report["known"], report["unsolved"]["changes"], report["search_runs"]) == ([], [], 0)
    assert still_old(project) == {"a", "b"}


@pytest.mark.slow
def test_a_stale_lock_is_brought_up_to_date_around_the_culprit(project, index, locked):
    locked("abc", '"b 2.0" in has')
    publish(index, "abc")
    project.edit("requirements/cpu.in", "a", "a>=2")
    refresh(project)
    assert still_old(project) == {"b"}
    assert project.check().status == 0


@pytest.mark.parametrize(("broken", "status"), [("False", 0), ("True", 1)])
@pytest.mark.sampled
def test_a_missing_lock_is_written_only_if_it_passes(project, locked, broken, status):
    locked("a", broken)
    (lock := project.root / "requirements/cpu.txt").unlink()
    assert refresh(project, expect=status)["known"] == []
    assert lock.exists() == (status == 0)


def test_a_yanked_release_that_an_input_pins_holds_nothing_back(project, index, locked):
    locked("ab")
    project.edit("requirements/cpu.in", "a", "a==1.0")
    project.lock()
    index.yank("a 1.0")
    publish(index, "b")
    report = refresh(project)
    assert (report["held"], still_old(project)) == ([], {"a"})
    assert [finding["code"] for finding in report["findings"]] == ["yanked"]


@pytest.mark.slow
def test_a_failure_is_known_even_if_the_old_lock_no_longer_installs(project, index, locked):
    locked("ab", "True")
    publish(index, "ab")
    index.remove("a 1.0")
    assert [each["probe"] for each in refresh(project, expect=1)["known"]] == ["smoke"]
    assert still_old(project) == set()


def test_with_no_budget_a_failure_holds_every_upgrade(project, index, locked):
    locked("abc", '"b 2.0" in has')
    publish(index, "abc")
    assert "cannot be -1" in project.run("refresh", "--budget=-1", expect=2).err
    text = project.run("refresh", "--probe=smoke", "--budget=0", expect=0).out
    assert text.startswith("No lock changes. Held back 3 packages: a, b, c.")
    assert "Held back: a, b, c on cpu." in text


def test_the_cooldown_does_not_go_backwards_from_a_yanked_release(project, index, locked):
    index.add("a 1.5")
    locked("a", config='cooldown = "7 days"')
    index.yank("a 1.5")
    index.add("a 1.6", uploaded=TODAY)
    refresh(project)
    assert project.pins("cpu") == {"a": "1.5"}


def test_a_same_version_package_waits_while_it_is_young_anywhere(project, index, vendor, locked):
    index.add("torch 2.13.0")
    vendor.add("torch 2.13.0+cpu")
    config = 'cooldown = "7 days"\nsame-version = ["torch"]\n[targets.two]\ntorch.index = "cpu"'
    locked(["torch"], config=config, targets=("one", "two"))
    index.add("torch 2.14.0", uploaded=TODAY)
    vendor.add("torch 2.14.0+cpu")
    assert refresh(project)["changes"] == []


def test_a_downgrade_leads_the_report(project, index, locked):
    index.add("z 3.0")
    locked("az")
    index.add("a 2.0", "z<2")
    body = project.run("refresh", "--format=markdown", expect=0).out
    assert re.findall(r"^## (.*)", body, re.MULTILINE)[0] == "Downgrades"
    assert "| z | downgraded | 3.0 | 1.0 | cpu | a 2.0 needs z&lt;2 |" in body


def test_the_cooldown_keeps_young_pins_and_takes_no_young_release(project, index, locked):
    index.add("young 1.5", uploaded=TODAY)
    locked(["young", "waits", "urgent", "undated"], config='cooldown = "7 days"')
    index.add("waits 1.2")
    index.add("undated 2.0", uploaded=None)
    for name in ("young", "waits", "urgent"):
        index.add(f"{name} 2.0", uploaded=TODAY)

    report = refresh(project, "-P", "urgent")

    expected = {"young": "1.5", "waits": "1.2", "urgent": "2.0", "undated": "1.0"}
    assert project.pins("cpu") == expected
    assert {each["package"] for each in report["waiting"]} == {"young", "waits", "undated"}


def test_the_cooldown_keeps_torch_on_an_index_without_dates(project, index, vendor, locked):
    vendor.add("torch 2.13.0+cpu")
    locked(["torch"], config='cooldown = "7 days"\ntorch.index = "cpu"')
    vendor.add("torch 2.14.0+cpu")
    assert "no upload date" in refresh(project)["waiting"][0]["reason"]
    assert project.pins("cpu") == {"torch": "2.13.0+cpu"}


@pytest.mark.parametrize("withdraw", ["yank", "remove"])
def test_it_moves_off_a_withdrawn_release(project, index, locked, withdraw):
    index.add("a 1.5")
    locked("a")
    getattr(index, withdraw)("a 1.5")
    (change,) = refresh(project)["changes"]
    assert change["new"] == "1.0"
    assert ("yanked" if withdraw == "yank" else "no longer on the index") in change["reason"]


def test_exact_pins_with_newer_releases_are_listed(project, index, locked):
    locked("a")
    project.write("requirements/cpu.in", "a==1.0")
    project.lock()
    publish(index, "a")
    line = {"line": "requirements/cpu.in:1", "pin": "a==1.0", "newest": "2.0"}
    assert refresh(project)["outdated"] == [line]


@pytest.mark.slow
def test_the_body_keeps_output_as_text_and_fits_its_limit(project, index, locked, monkeypatch):
    names = [f"package-with-a-long-name-{number:02}" for number in range(24)]
    locked(names, f'"{names[0]} 2.0" in has')
    project.write("requirements/cpu.in", "app")
    index.add("app 1.0", *names)
    project.lock()
    publish(index, names[:1])
    for name in names[1:]:
        index.add(f"{name} 1.1")
    monkeypatch.setattr("lockmatrix.reports.upgrades.MAX_BODY", 1800)
    monkeypatch.setattr("lockmatrix.reports.upgrades.KEPT_FOR_EACH_PART", 200)

    body = project.run("refresh", "--probe=smoke", "--format=markdown", expect=0).out.strip()

    assert len(body) <= 1800
    assert re.search(r"^````text\n.*<b>it broke</b> ``` @someone\n````$", body, re.MULTILINE)
    assert "left out for length" in body
    assert body.endswith("</details>")


@pytest.mark.slow
def test_bisect_finds_each_culprit_and_changes_no_file(project, index, locked):
    locked("abcdef", '"b 2.0" in has or "e 2.0" in has')
    project.commit()
    publish(index, "abcdef")
    project.edit("requirements/cpu.in", "b", "b==2.0")
    project.lock("--upgrade")
    before = project.git("status", "--porcelain"), project.git("diff")

    found = bisect(project)

    assert [packages(each["changes"]) for each in found["culprits"]] == [["b"], ["e"]]
    assert found["complete"]
    assert (project.git("status", "--porcelain"), project.git("diff")) == before


@pytest.mark.slow
def test_bisect_blames_a_package_that_was_added(project, index, locked):
    locked("ab", '"new 1.0" in has')
    project.commit()
    publish(index, "ab")
    index.add("new 1.0")
    project.edit("requirements/cpu.in", "b", "b\nnew")
    project.lock("--upgrade")
    assert "new (added) breaks smoke on cpu" in project.run("bisect", expect=1).out


@pytest.mark.slow
def test_bisect_says_when_its_budget_may_hide_a_culprit(project, index, locked):
    locked("ab", '"a 2.0" in has or "b 2.0" in has')
    project.commit()
    publish(index, "ab")
    project.lock("--upgrade")
    found = bisect(project, "--budget=2")
    assert [packages(each["changes"]) for each in found["culprits"]] == [["a"]]
    assert not found["complete"]


@pytest.mark.slow
def test_bisect_does_not_blame_a_candidate_that_does_not_resolve(project, index, locked):
    index.add("gone 1.0", "a<2")
    locked(["a", "gone", "z"], '"z 2.0" in has')
    project.commit()
    publish(index, "az")
    project.edit("requirements/cpu.in", "gone", "")
    project.lock("--upgrade")
    assert [packages(each["changes"]) for each in bisect(project)["culprits"]] == [["z"]]


@pytest.mark.slow
def test_bisect_blames_a_provided_torch(project, index, vendor, locked):
    for version in ("2.13.0", "2.14.0"):
        add_torch(index, version)
        add_torch(vendor, f"{version}+cpu")
    config = 'torch = { provided = "2.13.0", index = "cpu" }'
    locked(["a", "torch", "z"], '"torch 2.14.0+cpu" in has', config)
    project.commit()
    publish(index, "az")
    project.edit("lockmatrix.toml", "2.13.0", "2.14.0")
    project.lock("--upgrade")
    assert [packages(each["changes"]) for each in bisect(project)["culprits"]] == [["torch"]]


def test_bisect_refuses_a_revision_without_locks(project, locked):
    project.write("README", "")
    project.commit()
    locked("a")
    assert "HEAD has no lock" in project.run("bisect", expect=2).err


def test_bisect_passes_when_nothing_breaks(project, index, locked):
    locked("a")
    project.commit()
    publish(index, "a")
    project.lock("--upgrade")
    assert "No probe that ran fails newly" in project.run("bisect", expect=0).out


@given(st.lists(st.frozensets(st.integers(0, 11), min_size=1, max_size=3), min_size=1, max_size=3))
def test_the_search_gives_a_failing_set_from_which_nothing_can_go(faults):
    def fails(items):
        return any(fault <= set(items) for fault in faults)

    found = minimal_subset(range(12), fails)

    assert fails(found)
    assert not any(map(fails, combinations(found, len(found) - 1)))
