"""A hold works for every kind of pin, in every format, and blames only the culprit."""

import pytest
from support.branches import commit_in
from support.upgrades import packages, publish, refresh
from support.uv_projects import assert_uv_is_content, locked, pyproject

SMOKE = '[commands]\nsmoke = ["python", "-c", "import forked"]'


def start(project, index, file, lines, config=""):
    for name in "abc":
        if not index.release(f"{name} 1.0"):
            index.add(f"{name} 1.0")
    project.write("pyproject.toml", pyproject(lines))
    project.configure(f'[targets.cpu]\noutput = "{file}"\ninputs = ["pyproject.toml"]\n{config}')
    project.lock()


@pytest.mark.parametrize("file", ["requirements/cpu.txt", "pylock.cpu.toml", "uv.lock"])
@pytest.mark.sampled
def test_a_branchs_new_commit_is_held_and_the_rest_lands(project, index, tmp_path, file):
    url = commit_in(project, tmp_path / "forked")
    good = project.git("-C", str(tmp_path / "forked"), "rev-parse", "HEAD").strip()
    start(project, index, file, ["a", f"forked @ git+{url}@main"], SMOKE)
    commit_in(project, tmp_path / "forked", "raise SystemExit(1)")
    publish(index, "a")

    report = refresh(project)

    assert [held["packages"] for held in report["held"]] == [["forked"]]
    assert packages(report["changes"]) == ["a"]
    assert good in project.read(file)
    assert project.check().status == 0


@pytest.mark.parametrize("file", ["requirements/cpu.txt", "uv.lock"])
def test_so_is_one_that_cannot_be_built(project, index, tmp_path, file):
    lines = [f"{name} @ git+{commit_in(project, tmp_path / name)}" for name in ("forked", "sound")]
    start(project, index, file, ["a", *lines])
    commit_in(project, tmp_path / "sound", "# later")
    (tmp_path / "forked/pyproject.toml").write_text("[project")
    project.git("-C", str(tmp_path / "forked"), "commit", "-qam", "Break")
    publish(index, "a")

    report = project.run("refresh", "--no-probes", "--format=json", expect=0).json

    assert [held["packages"] for held in report["held"]] == [["forked"]]
    assert packages(report["changes"]) == ["a", "sound"]
    assert "Held back: forked on cpu" in project.run("refresh", "--no-probes", expect=0).out


@pytest.mark.parametrize("how", ["its own", "a new dependency's", "an extra's"])
def test_a_release_with_no_wheel_for_a_view_is_blamed_alone(project, index, how):
    index.add("b 1.0", "c")
    index.add("c 1.0", 'fresh; extra == "x"')
    start(project, index, "uv.lock", ["a", "b"])
    publish(index, "ac")
    if how == "its own":
        index.add("b 2.0", "c", tag="py3-none-win_amd64")
    else:
        index.add("b 2.0", *(["c[x]"] if "extra" in how else ["c", "fresh"]))
        index.add("c 2.0", 'fresh; extra == "x"')
        index.add("fresh 1", tag="py3-none-win_amd64")

    report = project.run("refresh", "--no-probes", "--format=json", expect=0).json

    [held] = report["held"]
    assert packages(held["changes"]) == held["packages"] == ["b"]
    assert [locked(project, name) for name in "abc"] == [["2.0"], ["1.0"], ["2.0"]]
    assert_uv_is_content(project)
