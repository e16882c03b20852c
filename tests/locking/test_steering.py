"""One loop steers every kind of lock, within one budget, and `lock` writes nothing worse."""

import pytest
from support.torches import add_torch
from support.uv_projects import configure_views, uv_project

RULE = '[[rules]]\nrequire = "b>=9"\nwhen = "a>=2"\nreason = "it crashes"'


@pytest.fixture(params=["requirements", "uv.lock"])
def ruled(request, project, index):
    """A project whose rule cannot be met, so that `a` must step down to 1."""
    index.add_versions("a", *"1234")
    index.add("b 1")
    if request.param == "uv.lock":
        uv_project(project, ["a", "b"], cpu=[])
        configure_views(project, RULE, extras=["cpu"])
    else:
        project.configure(RULE, cpu="a\nb")
    return project


def test_each_decision_is_logged_with_its_reason(ruled):
    run = ruled.run("-v", "lock", "--format=json", expect=0)
    assert run.moves["cpu", "a"][1] == "1"
    assert "b>=9 (a rule: it crashes)" in run.err
    assert run.err.count("debug: cpu: no lock with") == 3
    assert "a!=2" in run.err
    assert "budget" not in run.err


def test_solving_again_for_another_targets_sake_costs_nothing(project, index, monkeypatch):
    monkeypatch.setattr("lockmatrix.locking.budget.TRIES", 5)
    index.add_versions("a", *"1234")
    index.add_versions("c", "1", "2")
    index.add("b 1")
    project.configure(f'same-version = ["c"]\n{RULE}', cpu="a\nb\nc", cuda="c<2")
    project.lock()
    assert project.pins("cpu") == {"a": "1", "b": "1", "c": "1"}


def test_a_search_that_runs_out_says_so(ruled, monkeypatch):
    monkeypatch.setattr("lockmatrix.locking.budget.TRIES", 2)
    assert "cpu: the search has used up its budget, so a lock may" in ruled.refused().err


def test_so_does_the_search_for_fewest_moves(project, index, monkeypatch):
    monkeypatch.setattr("lockmatrix.locking.budget.TRIES", 0)
    for name in "xyz":
        index.add_versions(name, "1", "2")
    index.add("new 3", "x==2", "y==2")
    index.add("new 2", "y==2", "z==2")
    index.add("new 1", "x==2", "z==2")
    project.configure(cpu="new\nx\ny\nz")
    project.seed("requirements/cpu.txt", "x==1\ny==1\nz==1")
    assert "more pins may move than must" in project.lock().err


@pytest.mark.parametrize("output", ["requirements/cpu.txt", "pylock.cpu.toml"])
def test_an_error_is_written_only_if_the_old_lock_has_it_too(project, index, output):
    add_torch(index, "2.13.0+cu130")
    index.add("six 1")
    index.add("ext 1+rocm7.2")
    project.configure(f'output = "{output}"', cpu="torch")
    assert "[wrong-build]" in project.refused().out
    project.lock_despite("wrong-build")

    project.write("requirements/cpu.in", "torch\nsix")
    run = project.run("lock", expect=1)

    assert "The errors above remain." in run.out
    assert "six" in project.pins("cpu", output)
    project.write("requirements/cpu.in", "torch\nsix\next")
    assert "[mixed-builds]" in project.refused().out
