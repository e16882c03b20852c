"""What `lock` moves, and what it says about it."""

import pytest

SAME = 'same-version = ["xgrammar", "apache-tvm-ffi"]\n'


@pytest.fixture(params=["uv", "pip-tools"])
def resolver(request):
    return f'resolver = "{request.param}"\n'


def moves(run):
    return {(c["target"], c["package"]): (c["old"], c["new"]) for c in run.json["changes"]}


def test_a_bump_moves_only_what_it_forces(project, index, resolver):
    index.add_versions("apache-tvm-ffi", "0.1.9", "0.1.11", "0.1.16")
    index.add_versions("six", "1", "2")
    index.add("xgrammar 0.2.3", "apache-tvm-ffi>=0.1.9", "six")
    index.add("xgrammar 0.2.7", "apache-tvm-ffi>=0.1.10", "six")
    project.configure(resolver + SAME, cpu="-r common.in", cuda="-r common.in")
    project.write("requirements/common.in", "xgrammar==0.2.7")
    project.write("requirements/cpu.txt", "xgrammar==0.2.3\napache-tvm-ffi==0.1.9\nsix==1")
    project.write("requirements/cuda.txt", "xgrammar==0.2.3\napache-tvm-ffi==0.1.11\nsix==1")

    run = project.lock("--format", "json")

    assert moves(run) == {
        ("cpu", "xgrammar"): ("0.2.3", "0.2.7"),
        ("cuda", "xgrammar"): ("0.2.3", "0.2.7"),
        ("cpu", "apache-tvm-ffi"): ("0.1.9", "0.1.11"),
    }
    assert "xgrammar 0.2.7 needs apache-tvm-ffi>=0.1.10" in run.out
