"""What `check --online` learns from the indexes."""

import hashlib

import pytest
from support.compiling import headed

LINUX = "py3-none-manylinux_2_28_x86_64"


def found(project):
    run = project.check("--online")
    assert run.status in (0, 1), run.text
    return [
        "{severity} {code} {package} {file}:{line}".format(**each).replace("requirements/", "")
        for each in run.json["findings"]
    ]


def message(project):
    return project.check("--online").json["findings"][0]["message"]


def given(project, inputs, lock, config=""):
    project.configure(config, cpu=inputs)
    project.write("requirements/cpu.txt", lock)


def test_a_sound_lock_passes_and_nothing_is_written(project, index, vendor):
    index.add("six 1")
    index.add("xgrammar 0.2.7", "six", "torch", "triton")
    index.add("triton 3")
    index.add("torch 2.13.0", "six", "triton==3")
    vendor.add("torch 2.13.0+xpu", "six", "triton-xpu")
    vendor.add("triton-xpu 3")
    config = '[targets.xpu]\ntorch.index = "xpu"\n[targets.rocm]\ntorch.provided = "2.13.0"'
    project.configure(config, cuda="xgrammar", rocm="xgrammar", xpu="xgrammar")
    project.lock()
    before = project.snapshot()
    assert found(project) == []
    assert project.snapshot() == before


def test_a_lock_without_a_dependency_is_not_closed(project, index):
    index.add("apache-tvm-ffi 0.1.10")
    index.add("xgrammar 0.2.7", "apache-tvm-ffi>=0.1.10", "colorama; os_name == 'nt'")
    given(project, "xgrammar", "\nxgrammar==0.2.7")
    assert project.check().codes == []
    assert found(project) == ["error not-closed apache-tvm-ffi cpu.txt:2"]


def test_an_extra_that_an_input_asks_for_must_be_locked(project, index):
    index.add("six 1")
    index.add("engine 1", 'six; extra == "old"')
    given(project, "engine", "engine==1")
    assert found(project) == []
    given(project, "engine[old]", "engine==1")
    assert found(project) == ["error not-closed six cpu.txt:1"]


def test_a_pin_below_another_packages_floor_is_a_conflict(project, index):
    index.add_versions("apache-tvm-ffi", "0.1.9", "0.1.10")
    index.add("xgrammar 0.2.7", "apache-tvm-ffi>=0.1.10")
    given(project, "xgrammar", "xgrammar==0.2.7\napache-tvm-ffi==0.1.9")
    assert found(project) == ["error conflict apache-tvm-ffi cpu.txt:2"]
    assert "apache-tvm-ffi>=0.1.10" in message(project)


@pytest.mark.parametrize(
    ("floor", "expected"), [("2", ["error runtime-conflict six cpu.txt:1"]), ("1", [])]
)
def test_a_lock_must_install_beside_what_its_runtime_needs(project, index, floor, expected):
    index.add_versions("six", "1", "2")
    index.add("server 1", f"six>={floor}")
    given(project, "six", "six==1", 'runtime = ["serve.txt"]')
    project.write("serve.txt", "server")
    assert found(project) == expected


@pytest.mark.parametrize(
    ("config", "has_sdist", "severity"),
    [("", True, "warning"), ('require-wheels = ["fast"]', True, "error"), ("", False, "error")],
)
def test_a_wheel_for_a_newer_glibc_names_both(project, index, config, has_sdist, severity):
    index.add("fast 1", tag=LINUX)
    index.add("fast 2", tag="py3-none-manylinux_2_39_x86_64")
    if has_sdist:
        index.add("fast 2", tag="sdist")
    given(project, "fast", "fast==2", config)
    assert found(project) == [f"{severity} no-wheel fast cpu.txt:1"]
    assert "needs glibc 2.39, and the target has 2.28" in message(project)


def test_an_older_glibc_and_a_source_only_project_are_fine(project, index):
    index.add("fast 1", tag="py3-none-manylinux2014_x86_64")
    index.add("plain 1", tag="sdist")
    given(project, "fast\nplain", "fast==1\nplain==1")
    assert found(project) == []


def test_yanked_and_vanished_pins_are_told_apart(project, index):
    for name in ("kept", "pulled", "lost"):
        index.add_versions(name, "1", "2")
    index.yank("kept 2")
    index.yank("pulled 1")
    index.remove("lost 1")
    given(project, "kept\npulled\nlost\nunknown", "kept==1\npulled==1\nlost==1\nunknown==1")
    assert found(project) == [
        "error vanished lost cpu.txt:3",
        "error vanished unknown cpu.txt:4",
        "warning yanked pulled cpu.txt:2",
    ]


@pytest.mark.parametrize("index_lists_hashes", [True, False])
def test_hashes_are_held_against_the_files(project, index, index_lists_hashes):
    index.hashes = index_lists_hashes
    own = index.add("fast 1", tag=LINUX).sha256
    other = index.add("fast 1", tag="py3-none-win_amd64").sha256
    for hashes, expected in [
        ([own], []),
        ([own, other], []),
        ([other], ["error missing-hash fast cpu.txt:1"]),
        ([own, "0" * 64], ["error wrong-hash fast cpu.txt:1"]),
    ]:
        given(project, "fast", "fast==1" + "".join(f" --hash=sha256:{each}" for each in hashes))
        assert found(project) == expected


@pytest.mark.parametrize(
    ("machine", "expected"),
    [("s390x", ["warning marker-without-wheel fast cpu.in:2"]), ("arm64", [])],
)
def test_a_marker_must_not_promise_a_machine_with_no_wheel(project, index, machine, expected):
    index.add("fast 1", tag=LINUX)
    index.add("fast 1", tag="py3-none-macosx_11_0_arm64")
    marker = f"platform_machine == 'x86_64' or platform_machine == '{machine}'"
    given(project, f"\nfast; {marker}", "fast==1")
    assert found(project) == expected


@pytest.mark.parametrize(
    ("upstream", "expected"), [("2", ["warning upstream-release fast cpu.in:1"]), ("2rc1", [])]
)
def test_a_release_is_offered_in_place_of_a_fork(project, index, upstream, expected):
    index.add(f"fast {upstream}")
    project.write("pyproject.toml", '[project]\nname = "fast"\nversion = "1"\ndependencies = []\n')
    project.commit()
    line = f"fast @ git+{project.root.as_uri()}@{project.git('rev-parse', 'HEAD').strip()}"
    given(project, line, line)
    assert found(project) == ["warning fork fast cpu.in:1", *expected]


@pytest.mark.parametrize("status", [403, 503])
def test_an_index_that_refuses_proves_nothing(project, index, status):
    given(project, "six", "six==1")
    index.failure = status
    run = project.check("--online")
    assert run.status == 3
    assert str(status) in run.json["error"]["message"]


@pytest.mark.parametrize(
    ("lock", "code"), [("web==1", "not-closed"), ("web==1\nsix==1", "conflict")]
)
def test_the_hint_for_another_tools_lock_names_that_tool(project, index, lock, code):
    index.add_versions("six", "1", "2")
    index.add("web 1", "six>=2")
    given(project, "web", lock, 'resolver = "none"')
    (finding,) = project.check("--online").findings(code)
    assert finding["hint"] == "regenerate requirements/cpu.txt with the tool that writes it"


def test_a_missing_lock_of_another_tool_is_left_to_that_tool(project):
    project.configure('resolver = "none"', cpu="six")
    assert "with the tool that writes it" in project.run("sync").err


def test_with_no_configuration_the_hint_begins_with_init(project, index):
    index.add("six 1")
    index.add("web 1", "six")
    project.write("requirements.in", "web")
    project.write(
        "requirements.txt", headed("uv pip compile requirements.in -o requirements.txt", "web==1")
    )
    (finding,) = project.check("--online").findings("not-closed")
    assert finding["hint"] == "run `lockmatrix init`, and then `lockmatrix lock`"


@pytest.mark.parametrize(
    ("options", "is_read"),
    [
        ("--no-binary :all:", False),
        ("--no-binary :all:\n--no-binary :none:", True),
        ("--no-binary one,two,:none:", True),
        ("--no-binary :all:\n--only-binary :none:", False),
        ("--no-binary :all:\n--only-binary one,two", True),
    ],
)
def test_wheels_are_read_unless_no_binary_covers_them(project, index, options, is_read):
    for name in ("one", "two"):
        index.add(f"{name} 1", files={"shared/module.py": f"NAME = {name!r}"})
    given(project, f"{options}\none\ntwo", "one==1\ntwo==1", "no-deps = true")
    assert bool(found(project)) == is_read


@pytest.mark.parametrize("is_html", [False, True], ids=["json", "html"])
def test_an_archived_project_is_a_warning_and_a_quarantined_one_an_error(project, index, is_html):
    index.vendor = is_html
    for name in ("old", "worse", "bad", "kept", "fine"):
        index.add(f"{name} 1")
    project.configure(cpu="old\nworse\nbad\nkept\nfine")
    project.lock()
    index.marks["old"] = {"status": "archived", "reason": "use new"}
    index.marks["worse"] = {"status": "deprecated"}
    index.marks["fine"] = {"status": "active"}
    run = project.check("--online")
    assert (run.status, run.codes) == (0, ["archived", "archived"])
    assert run.json["findings"][0]["message"] == "the index marks `old` as archived: use new"

    index.marks["bad"] = index.marks["kept"] = {"status": "quarantined"}
    index.remove("bad 1")  # as an index must; a mirror may have kept the files
    run = project.check("--online")

    errors = [(f["code"], f["package"]) for f in run.json["findings"] if f["severity"] == "error"]
    assert (run.status, errors) == (1, [("quarantined", "bad"), ("quarantined", "kept")])


@pytest.mark.parametrize("has_files", [True, False])
def test_a_quarantined_project_is_not_locked(project, index, has_files):
    if has_files:
        index.add("bad 1")
    index.marks["bad"] = {"status": "quarantined"}
    project.configure(cpu="bad")

    assert "quarantined" in project.refused().text


def test_a_file_is_fetched_once_for_a_hash_that_the_index_does_not_give(project, index):
    wheel = index.add("six 1")
    line = f"six==1 --hash=sha512:{hashlib.sha512(wheel.data).hexdigest()}"
    given(project, "six", line, 'resolver = "none"')
    assert found(project) == []
    whole = []
    index.intercept = lambda request: whole.extend(
        [request.path] * (request.is_ours and ".whl" in request.path)
    )

    assert (found(project), whole) == ([], [])
    index.add("six 1", files={"six.py": "replaced"})
    assert "wrong-hash" in project.check("--online").codes


def test_nor_is_it_fetched_again_from_a_server_that_refuses_head(project, index):
    index.hashes, index.headers = False, {"ETag": '"1"'}
    index.add("six 1")
    project.configure(cpu="six")
    project.lock()
    assert found(project) == []
    spans = []

    def refuse_head(request):
        if request.is_ours and request.command == "HEAD":
            return request.reply(403)
        spans.extend([request.headers["Range"]] * (request.is_ours and ".whl" in request.path))
        return False

    index.intercept = refuse_head
    assert (found(project), spans) == ([], ["bytes=0-0"])
