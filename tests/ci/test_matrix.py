"""One table, many targets."""

import json
import tomllib
from pathlib import Path

import jsonschema
import pytest

from lockmatrix.formats import config
from lockmatrix.formats.config import load_project

TABLE = """
[targets.cpu]

[targets.cuda]
matrix = { python = ["3.11", "3.12"], cuda = ["cu128", "cu130"], arch = ["x86_64", "aarch64"] }
platform = "{arch}-manylinux_2_28"
torch.index = "{cuda}"
runner = "gpu-{arch}"
"""
SMALL = '[targets.cuda]\ntorch.index = "{cuda}"\nmatrix.cuda = ["cu128", "cu130"]\n'


def targets_of(project, text):
    project.write("lockmatrix.toml", text)
    return {target.name: target for target in load_project(project.root).targets}


def test_one_table_gives_eight_locks_their_jobs_and_one_group(project, index, vendor, new_index):
    builds = {label: new_index(vendor=True) for label in ("cu128", "cu130")}
    vendor.intercept = lambda handler: handler.reply(
        302, headers={"Location": builds[handler.path.split("/")[2]].url + handler.path[13:]}
    )
    wheels = {}
    for label, python, arch in [
        (label, python, arch)
        for label in builds
        for python in ("3.11", "3.12")
        for arch in ("x86_64", "aarch64")
    ]:
        tag = "cp{0}-cp{0}-manylinux_2_28_{1}".format(python.replace(".", ""), arch)
        wheels[f"cuda-{python}-{label}-{arch}"] = builds[label].add(
            f"torch 2.13.0+{label}", tag=tag
        )
    index.add("six 1")
    project.write("lockmatrix.toml", TABLE)
    project.write("requirements/cuda.in", "torch")
    project.write("requirements/cpu.in", "six")

    project.lock()

    for name, wheel in wheels.items():
        assert project.pins(name) == {"torch": wheel.version}
        assert project.hashes(name, "torch") == {wheel.sha256}
    assert project.check().codes == []
    jobs = project.run("matrix", "-t", "cuda", "--format", "json").json["jobs"]
    assert {job["target"]: job["runner"] for job in jobs} == {
        name: f"gpu-{name.rpartition('-')[2]}" for name in wheels
    }

    project.edit("lockmatrix.toml", 'runner = "gpu-{arch}"', "")
    project.run("verify", "-t", "cuda-*-aarch64", "--output", "results/arm.json", expect=0)
    assert "4 missing, 4 skipped" in project.run("report", "results", "-t", "cuda", expect=3).out
    project.run(
        "verify", "-t", "*x86_64", "--probe=binaries", "--output=results/x86.json", expect=0
    )
    rows = project.run("report", "results", "-t", "cuda", "--format=json", expect=3).json["targets"]
    assert {row["name"]: (row["family"], row["evidence"]) for row in rows} == dict.fromkeys(
        wheels, ("cuda", "wheels")
    )
    text = project.run("report", "results").out
    assert "\ncuda (all) " in text
    assert "\n  cuda-3.12-cu130-aarch64 " in text
    assert (
        ">cuda: 4 incomplete, 4 skipped</th>"
        in project.run("report", "results", "--format=html").out
    )


def test_a_cell_can_be_left_out_and_written_by_itself(project):
    text = TABLE.replace(
        '"aarch64"] }',
        '"aarch64"], exclude = [{ arch = "aarch64" }, { python = "3.11", cuda = "cu130" }] }',
    )
    targets = targets_of(project, text + '[targets."cuda-3.11-cu130-x86_64"]\naccelerator = "cuda"')
    assert {name: target.family for name, target in targets.items()} == {
        "cpu": None,
        "cuda-3.11-cu128-x86_64": "cuda",
        "cuda-3.12-cu128-x86_64": "cuda",
        "cuda-3.12-cu130-x86_64": "cuda",
        "cuda-3.11-cu130-x86_64": None,
    }


def test_shared_values_and_a_shared_matrix_expand_in_each_cell(project):
    text = """
        matrix.python = ["3.11", "3.12"]
        output = "pylock.{target}.toml"
        constraints = ["{target}/py{python}.txt"]
        extra-indexes = ["https://example.org/${python}"]
        [targets.cpu]
        [targets.xpu]
        matrix = {}
        constraints = []
    """
    targets = targets_of(project, text)
    cell = targets["cpu-3.12"]
    assert list(targets) == ["cpu-3.11", "cpu-3.12", "xpu"]
    assert (cell.inputs, cell.output) == (("requirements/cpu.in",), "pylock.cpu-3_12.toml")
    assert (cell.platform.python, cell.constraints) == ("3.12", ("cpu/py3.12.txt",))
    assert cell.extra_indexes == ("https://example.org/${python}",)


def test_rules_and_acceptances_take_a_family_or_a_glob(project):
    rules = '[[rules]]\nrequire = "six<2"\ntargets = ["cuda"]\n'
    accept = '[[accept]]\ncode = "broken-rule"\nreason = "known"\ntargets = ["*-cu128"]\n'
    project.write("lockmatrix.toml", f"{SMALL}[targets.cpu]\n{rules}{accept}")
    for name in ("cpu", "cuda"):
        project.write(f"requirements/{name}.in", "six")
    for name in ("cpu", "cuda-cu128", "cuda-cu130"):
        project.write(f"requirements/{name}.txt", "six==2")

    assert [each["targets"] for each in project.check().json["findings"]] == [["cuda-cu130"]]
    assert "no target `cuda-cu9*`" in project.run("check", "-t", "cuda-cu9*", expect=2).err


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (SMALL + 'runner = "{cdua}"', "targets.cuda.runner: `cdua` is no axis"),
        (SMALL + 'matrix.exclude = []\nrunner = "{exclude}"', "`exclude` is no axis"),
        ("[targets.cpu]\nmatrix.exclude = []", "has no axis"),
        (SMALL + "matrix.python = [3.11]", "targets.cuda.matrix.python[0]: expected a string"),
        (SMALL + 'matrix.python = ["three"]', "targets.cuda.python: expected something like"),
        (SMALL + 'python = "3.11"\nmatrix.python = ["3.12"]', "python: is also an axis"),
        (SMALL + "matrix.python = []", "matrix.python: must list its values"),
        (SMALL + 'matrix.exclude = [{ cuda = "cu129" }]', "no cell has `cu129` for `cuda`"),
        (SMALL + "matrix.exclude = [{}]", "leaves no cell"),
        (SMALL + 'output = "one.txt"', "put {target} in the path"),
        (SMALL + '[targets.cuda-cu128]\naccelerator = "cuda"', "the name of another target"),
        ('runner = "{cuda}"\n[targets.cpu]\n' + SMALL, "targets.cpu.runner: `cuda` is no axis"),
        (SMALL + '[[rules]]\nrequire = "a"\ntargets = ["rocm*"]', "there is no target `rocm*`"),
        (SMALL + '[[rules]]\ntogether = ["a", "A"]', "at least two packages"),
        (SMALL + '[[rules]]\ntogether = ["a", "b"]\nwhen = "c"', "a rule of its own"),
    ],
)
def test_a_mistake_is_reported_once_at_the_key_that_was_written(project, text, problem):
    project.write("lockmatrix.toml", text)
    error = project.run("matrix", expect=2).err
    assert "has 1 problem\n" in error
    assert problem in error


def test_an_axis_that_changes_nothing_is_warned_of(project):
    project.write("lockmatrix.toml", '[targets.cuda]\nmatrix.cuda = ["cu128", "cu130"]')
    assert "no value has {cuda}" in project.run("matrix", expect=0).err


def test_the_schema_takes_placeholders():
    schema = json.loads((Path(config.__file__).parents[1] / "config.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    assert list(validator.iter_errors(tomllib.loads(TABLE))) == []
