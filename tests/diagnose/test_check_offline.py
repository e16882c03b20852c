"""What `check` finds with no network. Each finding has a near miss beside it."""

import pytest

SAME = 'same-version = ["xgrammar"]\n'
ARM = 'platform = "aarch64-manylinux_2_28"\n'
MAC = 'platform = "aarch64-apple-darwin"\n'
FORK = "git+https://example.invalid/someone/xgrammar.git"


def given(project, config="", **locks):
    """Targets whose locks were written by hand, from inputs that ask for nothing."""
    project.configure(config, **dict.fromkeys(locks, ""))
    for name, text in locks.items():
        project.write(f"requirements/{name}.txt", text)


def found(project, *arguments):
    """Every finding but the notes, as `SEVERITY CODE FILE:LINE`."""
    run = project.check(*arguments)
    assert run.status in (0, 1), run.text
    findings = [each for each in run.json["findings"] if each["severity"] != "note"]
    assert run.status == any(each["severity"] == "error" for each in findings)
    return [
        "{severity} {code} {file}:{line}".format(**each).replace("requirements/", "")
        for each in findings
    ]


def message(project):
    return project.check().json["findings"][0]["message"]


def line_with(project, file, text):
    lines = project.read(file).splitlines()
    return next(number for number, line in enumerate(lines, start=1) if line.startswith(text))


@pytest.fixture
def locked(project, index):
    index.add_versions("six", "1", "2")
    index.add("idna 3")
    index.add("xgrammar 0.2.7", "six")
    project.configure(SAME, **dict.fromkeys(("cpu", "cuda", "rocm", "xpu"), "-r common.in\n"))
    project.write("requirements/common.in", "xgrammar==0.2.7\nidna\n")
    project.lock()
    return project


def test_fresh_locks_pass_with_no_request_and_no_write(locked, index, vendor):
    before, asked = locked.snapshot(), len(index.requests)

    run = locked.run("check", expect=0)

    assert run.out == "No findings in 4 locks.\n"
    assert (locked.snapshot(), len(index.requests), vendor.requests) == (before, asked, [])


def test_a_missing_lock_is_an_error_on_its_own_target(locked):
    (locked.root / "requirements/rocm.txt").unlink()
    assert found(locked) == ["error missing-lock rocm.txt:None"]
    assert found(locked, "-t", "cpu") == []


def test_a_pin_edited_in_one_of_four_locks_is_located(locked):
    locked.edit("requirements/rocm.txt", "six==2", "six==1")
    line = line_with(locked, "requirements/rocm.txt", "six==")
    assert found(locked) == [f"error edited-lock rocm.txt:{line}"]
    assert "six==1" in message(locked)


def test_an_edit_to_a_pylock_is_located(project, index):
    index.add_versions("six", "1")
    index.add("idna 3")
    project.configure('output = "pylock.{target}.toml"', cpu="six\nidna")
    project.lock()
    assert found(project) == []
    project.edit("pylock.cpu.toml", index.release("six 1")[0].sha256, "0" * 64)
    line = line_with(project, "pylock.cpu.toml", 'name = "six"')
    assert found(project) == [f"error edited-lock pylock.cpu.toml:{line}"]


def test_a_pin_deleted_from_a_lock_is_noticed(locked):
    text = locked.read("requirements/cpu.txt")
    locked.edit("requirements/cpu.txt", text[text.index("six==") : text.index("xgrammar==")], "")
    assert found(locked) == ["error edited-lock cpu.txt:None"]


def test_comments_order_and_line_endings_make_no_lock_stale(locked):
    locked.write("requirements/common.in", "# ours\n\nIDNA\nxgrammar == 0.2.7  # pinned\n")
    locked.edit("requirements/cpu.txt", "\n", "\r\n")
    locked.edit("requirements/cuda.txt", "six==", "# reviewed\nsix==")
    assert found(locked) == []


@pytest.mark.parametrize(
    ("inputs", "start", "words"),
    [
        ("xgrammar==0.2.9\nidna", "xgrammar==", "requirements/common.in:1  xgrammar==0.2.9"),
        ("xgrammar==0.2.7", "idna==", "no input asks for `idna`"),
    ],
)
def test_a_changed_input_points_at_the_pin(locked, inputs, start, words):
    locked.write("requirements/common.in", inputs)
    line = line_with(locked, "requirements/cpu.txt", start)
    assert found(locked, "-t", "cpu") == [f"error stale-lock cpu.txt:{line}"]
    assert words in message(locked)


def test_a_new_requirement_points_at_its_line(locked):
    locked.write("requirements/xpu.in", "-r common.in\nanyio")
    assert found(locked) == ["error stale-lock xpu.in:2"]


def test_a_changed_setting_makes_the_lock_stale(locked):
    locked.edit("lockmatrix.toml", "[targets.cuda]\n", f"[targets.cuda]\n{ARM}")
    locked.edit("lockmatrix.toml", "[targets.rocm]\n", '[targets.rocm]\nrunner = "gpu"\n')
    assert found(locked) == ["error stale-lock cuda.txt:None"]


def test_contradictory_inputs_name_both_lines(project):
    given(project, rocm="xgrammar==0.1.29")
    project.write("requirements/common.in", "\n\nxgrammar==0.1.27")
    project.write("requirements/rocm.in", "-r common.in\nxgrammar==0.1.29")

    [conflict] = project.check().findings("conflict")

    assert (conflict["file"], conflict["line"]) == ("requirements/common.in", 3)
    assert conflict["message"].splitlines() == [
        "no version of `xgrammar` fits target `rocm`",
        "  requirements/common.in:3  xgrammar==0.1.27  (included at requirements/rocm.in:1)",
        "  requirements/rocm.in:2    xgrammar==0.1.29",
    ]
    assert conflict["hint"] == "pin it once, in requirements/common.in"


@pytest.mark.parametrize(
    "inputs",
    [
        "six>=1\nsix<2",
        "six==1\nsix==1.0.0",
        "six===1\nsix>=1",
        "six==1\nsix==2; sys_platform == 'darwin'",
        "six\n-c unused.in",
    ],
)
def test_inputs_that_leave_a_version_do_not_conflict(project, inputs):
    given(project, cpu="six==1")
    project.write("requirements/unused.in", "idna==1\nidna==2")
    project.write("requirements/cpu.in", inputs)
    assert found(project) == []


def test_skew_is_reported_on_the_odd_target(project):
    given(project, SAME, cpu="xgrammar==0.2.3", cuda="xgrammar==0.2.3", rocm="\nxgrammar==0.2.1")
    assert project.check().json == {
        "schema": 1,
        "findings": [
            {
                "code": "version-skew",
                "severity": "error",
                "target": "rocm",
                "targets": ["rocm", "cpu", "cuda"],
                "package": "xgrammar",
                "file": "requirements/rocm.txt",
                "line": 2,
                "message": "`xgrammar` is 0.2.1 on rocm, but 0.2.3 on cpu, cuda",
                "hint": "run `lockmatrix lock` for all targets together",
            }
        ],
        "read": [
            {"target": name, "file": f"requirements/{name}.txt", "pins": 1}
            for name in ("cpu", "cuda", "rocm")
        ],
        "skipped": [],
        "guessed": [],
    }
    assert project.run("check", "--format", "github", expect=1).out.splitlines()[0] == (
        "::error file=requirements/rocm.txt,line=2,title=version-skew::"
        "`xgrammar` is 0.2.1 on rocm, but 0.2.3 on cpu, cuda"
        "%0Ahint: run `lockmatrix lock` for all targets together"
    )
    assert "  at requirements/rocm.txt:2\n" in project.run("check").out


def test_builds_of_one_release_agree(project):
    given(project, 'same-version = ["torch"]', cpu="torch==2.13.0+cpu", xpu="torch==2.13+xpu")
    assert project.check().codes == []


def test_ordinary_drift_is_one_note_for_those_who_ask(project):
    given(project, cpu="a==1\nb==1\nc==1\nd==1", cuda="a==2\nb==2\nc==1")
    run = project.check()
    assert (run.status, run.codes) == (0, ["drift"])
    assert message(project) == "2 of 3 shared packages are at different versions"
    for style in ("text", "markdown", "github"):
        assert project.run("check", "--format", style).out == "No findings in 2 locks.\n"
    assert "[drift]" in project.run("check", "-v").out


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ("", ["cpu.txt:1", "rocm.txt:2"]),
        ('targets = ["rocm"]', ["rocm.txt:2"]),
        ('when = "tilelang==0.1.10"', ["rocm.txt:2"]),
        ('when = "tilelang>0.1.10"', []),
    ],
)
def test_a_rule_holds_where_it_applies(project, scope, expected):
    rule = f'[[rules]]\nrequire = "xgrammar>=0.1.29"\nreason = "wave64"\n{scope}\n'
    given(project, rule, cpu="xgrammar==0.1.27", rocm="tilelang==0.1.10\nxgrammar==0.1.27")
    assert found(project) == [f"error broken-rule {place}" for place in expected]
    assert not expected or "lockmatrix.toml:3  xgrammar>=0.1.29  (a rule: wave64)" in message(
        project
    )


def test_a_package_declared_absent_must_not_be_locked(project):
    absent = 'absent = { xgrammar = "no wheel" }'
    given(project, absent, cpu="engine==1\nxgrammar==0.2.7\n    # via engine", cuda="engine==1")
    assert found(project) == ["error absent-package cpu.txt:2"]
    assert "engine -> xgrammar" in message(project)


@pytest.mark.parametrize(
    ("config", "expected"),
    [("", ["error dropped-package cpu.in:2"]), ('absent = { xgrammar = "no wheel" }', [])],
)
def test_a_marker_may_drop_xgrammar_only_if_declared(project, config, expected):
    given(project, f'platform = "s390x-manylinux_2_28"\n{config}', cpu="")
    marker = '; platform_machine != "s390x"\n'
    project.write("requirements/cpu.in", f"six{marker}xgrammar{marker}")
    assert found(project) == expected


@pytest.mark.parametrize(
    ("target", "config", "lock", "expected"),
    [
        ("cuda", "", "torch==2.8.0+cpu", ["error wrong-build cuda.txt:1"]),
        ("cpu", "", "six==1\ntorch==2.8.0+cu130", ["error wrong-build cpu.txt:2"]),
        ("rocm", "", "nvidia-cublas==1\n  # via torch\ntorch==2", ["error wrong-build rocm.txt:3"]),
        ("cuda", "", "nvidia-cublas==1\n  # via torch\ntorch==2", []),
        ("rocm", "", "torch==2.8.0+rocm7.2", []),
        ("cpu", MAC, "torch==2.8.0\ntorchvision==0.23.0", []),
        ("cuda", 'allow = { torch = "docs only" }', "torch==2.8.0+cpu", []),
        ("cpu", "", "torch==2.7.0+cpu\ntorchvision==0.22.0", ["error mixed-builds cpu.txt:2"]),
        ("cuda", "", "torch==2+cu126\ntorchaudio==2+cu128", ["error mixed-builds cuda.txt:2"]),
        ("cpu", ARM, "torch==2.7.0+cpu\ntorchvision==0.22.0", []),
        ("cpu", "", "torch==2.13.0+cpu\ntorchaudio==2.11.0+cpu", []),
        ("xpu", "", "torch==2.13.0+xpu\ntorchcodec==0.9", []),
        ("cpu", "", "six==1\ncupy-cuda12x==13", ["error foreign-runtime cpu.txt:2"]),
        ("cuda", "", "rocm-sdk-core==7", ["error foreign-runtime cuda.txt:1"]),
        ("cpu", 'allow = { cupy_cuda12x = "never imported" }', "cupy-cuda12x==13", []),
        ("cpu", "", "nvidia-ml-py==13\ntritonclient==2\nmkl==2025\nintel-openmp==2025", []),
        ("xpu", "", "triton-xpu==3.8\ntriton==3.8", ["error two-tritons xpu.txt:2"]),
        ("xpu", "", "triton-xpu==3.8\ntriton==3.8+xpu", []),
        ("cuda", "", "torch==2+cu130\ncupy-cuda12x==13", ["warning two-cuda-majors cuda.txt:2"]),
        ("cuda", "", "torch==2+cu130\ncupy-cuda13x==13\nnvidia-nccl-cu13==2", []),
        (
            "cpu",
            MAC,
            "xgrammar==0.2.3\napache-tvm-ffi==0.1.13",
            ["error bad-combination cpu.txt:2"],
        ),
        ("cpu", MAC, "xgrammar==0.2.3\napache-tvm-ffi==0.1.13.post0", []),
        ("cpu", "", "xgrammar==0.2.3\napache-tvm-ffi==0.1.13", []),
    ],
)
def test_native_packages_must_suit_the_target(project, target, config, lock, expected):
    given(project, config, **{target: lock})
    assert found(project) == expected


def test_a_foreign_runtime_comes_once_with_its_chain(project):
    lock = """\
        cupy-cuda12x==13
            # via ray
        nvidia-cublas-cu12==12
            # via cupy-cuda12x
        ray==2
            # via -r requirements/cpu.in
        """
    given(project, cpu=lock)
    project.write("requirements/cpu.in", "ray")
    assert found(project) == ["error foreign-runtime cpu.txt:1"]
    assert "requirements/cpu.in -> ray -> cupy-cuda12x" in message(project)

    project.edit("lockmatrix.toml", "[targets.cpu]", '[targets.cpu]\nallow.cupy-cuda12x = "idle"')
    assert found(project) == []


def test_a_fork_in_a_shared_input_is_one_warning(project):
    given(project, cpu=f"xgrammar @ {FORK}@{'a' * 40}", rocm=f"xgrammar @ {FORK}@{'a' * 40}")
    project.configure(cpu="-r common.in", rocm="-r common.in")
    project.write("requirements/common.in", f"\n{FORK}@fix#egg=xgrammar")
    assert found(project) == ["warning fork common.in:2"]


def test_a_wheel_by_url_is_no_fork(project):
    line = "six @ https://example.invalid/six-1-py3-none-any.whl"
    given(project, cpu=line)
    project.write("requirements/cpu.in", line)
    assert found(project) == []


@pytest.mark.parametrize(
    ("runtime", "expected"),
    [("idna\nsix>=2", ["error runtime-conflict cpu.txt:1"]), ("idna\nsix>=1", [])],
)
def test_pins_are_held_against_runtime_files(project, runtime, expected):
    given(project, 'runtime = ["serve.txt"]', cpu="six==1")
    project.write("serve.txt", runtime)
    assert found(project) == expected


@pytest.mark.parametrize(
    ("version", "expected"),
    [
        ("0.2.0+xgrammar.0.2.4.dd729e7", ["error crate-skew rust/Cargo.lock:5"]),
        ("0.3.0+xgrammar.0.2.7.82505d0", []),
        ("0.2.7", []),
    ],
)
def test_a_crate_must_track_the_locked_release(project, version, expected):
    cargo = '[[cargo]]\nlockfile = "rust/Cargo.lock"\ncrate = "tags"\ntracks = "xgrammar"\n'
    given(project, cargo, cpu="xgrammar==0.2.7")
    lock = f'version = 4\n\n[[package]]\nname = "tags"\nversion = "{version}"\n'
    project.write("rust/Cargo.lock", lock)
    assert found(project) == expected


@pytest.mark.parametrize(
    ("scope", "left"),
    [
        ('code = "foreign-runtime"', []),
        ('code = "foreign-runtime"\ntargets = ["cpu"]', ["xpu"]),
        ('code = "foreign-runtime"\npackage = "CuPy_cuda12x"', ["xpu"]),
        ('code = "fork"', ["cpu", "xpu"]),
    ],
)
def test_an_acceptance_covers_only_what_it_names(project, scope, left):
    accept = f'[[accept]]\n{scope}\nreason = "known"\n'
    given(project, accept, cpu="cupy-cuda12x==13", xpu="nvidia-cublas==13")
    assert found(project) == [f"error foreign-runtime {name}.txt:1" for name in left]


@pytest.mark.parametrize(
    "file", ["foo-1.0%2Bcpu-py3-none-any.whl", "foo-1.0+cpu-py3-none-any.whl?from=a/b"]
)
def test_a_wheel_by_url_is_met_by_its_version_however_the_url_spells_it(project, file):
    project.configure('resolver = "none"', cpu=f"foo @ https://example.invalid/{file}")
    project.write("requirements/cpu.txt", "foo==1.0+cpu")
    assert found(project) == []
    project.write("requirements/cpu.txt", "foo==1.1+cpu")
    assert project.check().codes == ["stale-lock"]
