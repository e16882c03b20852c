"""What the reports of `refresh` and of `diff --format markdown` lead with."""

import json
import re

import pytest
from support.native import add_native, fatbin, library, needs_gcc
from support.torches import add_torch

from lockmatrix.reports.risks import tags_section
from lockmatrix.upgrade.tags import tag_changes


@pytest.fixture(params=["refresh", "diff"])
def upgrade(request, project):
    """Upgrade everything, by `refresh` or by hand, and give the report in Markdown."""

    def run():
        if request.param == "refresh":
            return project.run("refresh", "--no-probes", "--format=markdown", expect=0).out
        project.commit()
        project.lock("--upgrade")
        return project.run("diff", "--format=markdown", expect=0).out

    return run


def packages_by_section(body):
    _, *parts = re.split(r"(?m)^(?:## |<details><summary>)([^<\n]+)", body)
    names = (re.findall(r"(?m)^\| (?!package|target|---)([\w-]+)", part) for part in parts[1::2])
    return list(zip(parts[::2], names, strict=True))


def test_each_change_stands_under_its_risk(project, index, upgrade):
    moves = {
        "protobuf": ("6.1", "7.0"),
        "young": ("0.9", "1.0"),
        "triton": ("3.7", "3.8"),
        "certifi": ("2025.1", "2026.1"),
        "minor": ("0.1", "0.2"),
    }
    for name, (old, _) in moves.items():
        index.add(f"{name} {old}")
    index.add("app 1.0", *moves)
    project.configure(cpu="app")
    project.lock()
    for name, (_, new) in moves.items():
        index.add(f"{name} {new}")
    index.add("app 1.1", *moves)

    assert packages_by_section(upgrade()) == [
        ("Major upgrades", ["protobuf", "young"]),
        ("torch and the decoding stack", ["triton"]),
        ("Other packages that the inputs name", ["app"]),
        ("Download size", ["cpu"]),
        ("2 other packages", ["certifi", "minor"]),
    ]


def test_another_targets_lock_names_nothing(project, index, upgrade):
    index.add("app 1.0", "dep")
    index.add("dep 1.0")
    project.configure('accelerator = "cpu"', base="app", top="-r base.txt")
    project.lock()
    index.add("dep 1.1")
    assert packages_by_section(upgrade())[-1] == ("1 other package", ["dep"])


def test_the_size_counts_the_wheels_that_each_target_takes(project, index, upgrade):
    def add(release, kilobytes, *requires, **more):
        return len(index.add(release, *requires, files={"x": "x" * kilobytes * 1000}, **more).data)

    old = add("a 1.0", 100, "gone") + add("gone 1.0", 700)
    project.configure(cpu="a")
    project.lock()
    add("a 1.1", 9000, tag="py3-none-win_amd64")
    new = add("a 1.1", 3000, "new") + add("new 1.0", 200)
    assert f"| cpu | +{(new - old) / 1e6:.1f} MB |" in upgrade()


def test_a_size_that_no_index_gives_is_not_counted_as_zero(project, index, vendor, upgrade):
    index.add("a 1.0")
    vendor.add("torch 2.13.0+cpu")
    project.configure('torch.index = "cpu"', cpu="a\ntorch")
    project.lock()
    index.add("a 1.1")
    vendor.add("torch 2.14.0+cpu")
    assert re.search(r"for want of a size \|\n.*\n\| cpu \| \S+ kB \| torch \|", upgrade())


@needs_gcc
def test_a_new_cuda_and_lost_gpus_lead(project, index, upgrade):
    def add(release, file, code, *requires):
        add_native(index, release, {file: library(nvidia=fatbin(code))}, *requires)

    index.add("nvidia-cublas-cu12 12.8")
    index.add("nvidia-cublas 13.0")
    add("torch 2.13.0", "lib/libtorch_cuda.so", "sm70 sm80 sm90", "nvidia-cublas-cu12")
    add("kernels 1.0", "_C.so", "sm80 sm90", "torch")
    project.configure(cuda="kernels")
    project.lock()
    add("torch 2.14.0", "lib/libtorch_cuda.so", "sm80 sm90 sm120", "nvidia-cublas")
    add("kernels 1.1", "_C.so", "sm80 ptx80", "torch")

    assert re.search(r"(?s)## (.*?)\n\n(.*?)\n\n", upgrade()).groups() == (
        "GPUs and drivers",
        "- cuda: CUDA 12 -&gt; 13, which needs NVIDIA driver 580 or newer\n"
        "- cuda: torch no longer has code for sm70; gains sm120\n"
        "- cuda: kernels now has only PTX for sm90; gains sm100",
    )


@needs_gcc
def test_losing_ptx_loses_the_newer_gpus(project, index, upgrade):
    add_torch(index, "2.13.0")
    add_native(index, "kernels 1.0", {"_C.so": library(nvidia=fatbin("sm80 ptx80"))}, "torch")
    project.configure(cuda="kernels")
    project.lock()
    add_native(index, "kernels 1.1", {"_C.so": library(nvidia=fatbin("sm80"))}, "torch")
    assert "- cuda: kernels no longer has code for sm90, sm100\n" in upgrade()


def test_diff_sees_that_a_provided_torch_has_another_cuda(project, index, vendor):
    add_torch(index, "2.13.0")
    for label in ("cu128", "cu130"):
        add_torch(vendor, f"2.13.0+{label}")
    project.configure('torch = { provided = "2.13.0", index = "cu128" }', cuda="torch")
    project.lock()
    project.commit()
    project.edit("lockmatrix.toml", "cu128", "cu130")
    project.lock()
    body = project.run("diff", "--format=markdown", expect=0).out
    assert "CUDA 12 -&gt; 13" in body
    assert "the GPU code of torch on cuda: it could not be read" in body


def test_diff_says_what_it_could_not_compare_and_needs_no_inputs(project, index):
    index.add("xgrammar 1.0")
    project.configure(cpu="xgrammar")
    project.lock()
    project.commit()
    index.add("xgrammar 2.0")
    project.lock("--upgrade")
    (project.root / "requirements/cpu.in").unlink()
    index.failure = 401
    body = project.run("diff", "--format=markdown", expect=0).out
    assert body.startswith("## Major upgrades")
    assert "## Not compared\n\n- sizes and GPU code" in body
    assert "lockmatrix bisect HEAD --probe tool-calls" in body


def test_the_json_has_the_risks(project, index):
    old, _ = index.add("a 1.0"), project.configure(cpu="a")
    project.lock()
    new = index.add("a 2.0", files={"x": "x" * 999})
    risks = project.run("refresh", "--no-probes", "--format=json").json["risks"]
    assert [change["package"] for change in risks["major"] + risks["named"]] == ["a", "a"]
    size = len(new.data) - len(old.data)
    assert risks["sizes"] == [{"target": "cpu", "bytes": size, "unknown": []}]


def test_tags_are_grouped_by_parser_and_share_a_sample():
    def tag(end):
        return json.dumps({"format": {"begin": "<call>", "end": end}})

    then = dict.fromkeys(["a/auto", "a/named", "b/auto", "c/auto", "same/auto"], tag("</call>"))
    now = dict.fromkeys(["a/auto", "a/named", "b/auto", "d/auto"], tag("</call>\n"))
    tags = sorted(tag_changes(then, now | {"same/auto": tag("</call>")}))

    assert tags_section(tags, "markdown").split("\n\n")[1:] == [
        "- c: auto (gone)\n- d: auto (new)",
        "- a: auto, named\n- b: auto",
        '```diff\n- "end": "</call>"\n+ "end": "</call>\\n"\n```',
    ]
