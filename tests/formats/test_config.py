"""Reading the configuration, and what is said about a bad one."""

import contextlib
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lockmatrix.errors import InputError
from lockmatrix.formats.config import MAX_TARGETS, build_project, load_project
from lockmatrix.formats.config_keys import CONFIG, TARGET_KEYS


def load(project, text, file="lockmatrix.toml"):
    project.write(file, text)
    return load_project(project.root)


def problems(project, text, file="lockmatrix.toml"):
    with pytest.raises(InputError) as caught:
        load(project, text, file)
    return [line.strip() for line in str(caught.value).splitlines()[1:]]


def test_top_level_keys_are_defaults_for_every_target(project):
    config = """
        python = "3.12"
        cooldown = "2 weeks"
        same-version = ["Apache_TVM_ffi"]
        inputs = ['in\\{target}.in']
        [targets.cpu]
        [targets.mi300]
        accelerator = "rocm"
        python = "3.11"
        torch = { provided = "2.13.0", index = "rocm7.2" }
        """
    loaded = load(project, config)
    assert [(t.accelerator, t.platform.python, t.inputs, t.output) for t in loaded.targets] == [
        ("cpu", "3.12", ("in/cpu.in",), "requirements/cpu.txt"),
        ("rocm", "3.11", ("in/mi300.in",), "requirements/mi300.txt"),
    ]
    assert (loaded.cooldown, loaded.same_version) == (timedelta(days=14), ("apache-tvm-ffi",))


def test_the_project_is_found_from_a_folder_inside_it(project):
    load(project, "[tool.lockmatrix.targets.cpu]", "pyproject.toml")
    project.write("src/deep/module.py", "")
    assert load_project(project.root / "src/deep").root == project.root


def test_two_configurations_are_refused(project):
    project.write("pyproject.toml", "[tool.lockmatrix.targets.cpu]")
    project.write("lockmatrix.toml", "[targets.cpu]")
    assert "keep one of them" in project.run("lock", expect=2).err


def test_all_problems_come_at_once_with_their_keys(project):
    config = """
        python = 3.11
        same-versions = ["xgrammar"]
        [targets.cuda]
        platform = "x86_64-manylinux_228"
        torch.indx = "cu130"
        archs = ["sm90", "hopper"]
        [[rules]]
        require = "xgrammar>=0.1.29"
        targets = ["cdua"]
        [[accept]]
        code = "version-skw"
        """
    project.write("lockmatrix.toml", config)
    assert project.run("check", expect=2).err.splitlines() == [
        "error: lockmatrix.toml has 8 problems",
        "  python: expected a string in quotes, found 3.11",
        "  same-versions: unknown key (perhaps you meant `same-version`)",
        "  targets.cuda.platform: `x86_64-manylinux_228` is not a platform"
        " (perhaps you meant `x86_64-manylinux_2_28`)",
        "  targets.cuda.torch.indx: unknown key (perhaps you meant `index`)",
        "  targets.cuda.archs[1]: expected something like `sm90` or `gfx942`, found `hopper`",
        "  accept[0].code: `version-skw` is not known (perhaps you meant `version-skew`)",
        "  accept[0].reason: is required",
        "  rules[0].targets: there is no target `cdua` (perhaps you meant `cuda`)",
    ]


def test_keys_in_a_pyproject_are_given_in_full(project):
    text = "[tool.lockmatrix.targets.cpu]\nhashes = 'no'\n[tool.lockmatrix.targets.gpu]"
    assert [problem.split(":")[0] for problem in problems(project, text, "pyproject.toml")] == [
        "tool.lockmatrix.targets.cpu.hashes",
        "tool.lockmatrix.targets.gpu.accelerator",
    ]


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("", "targets: expected 1 to"),
        (
            '[targets.all]\naccelerator = "cpu"',
            "targets.all: `all` stands for every target in the nox sessions",
        ),
        ('[targets.gpu]\naccelerator = "cdua"', "targets.gpu.accelerator: `cdua` is not known"),
        ('[targets.cpu]\ntorch.index = "cu130"', "targets.cpu.torch.index: serves cuda, not cpu"),
        ('[targets.rocm]\narchs = ["sm90"]', "targets.rocm.archs: names another vendor"),
        ("[targets.cpu]\ninputs = []", "targets.cpu.inputs: must name at least one file"),
        ('[targets.cpu]\ninputs = "a.in"', "targets.cpu.inputs: expected a list"),
        ('[targets.cpu]\nplatform = "s390x-pc-windows-msvc"', "targets.cpu.platform: `s390x-pc"),
        ('[targets.cpu]\n[targets."../up"]', "targets.../up: expected something like"),
        ('[targets."a/b"]\naccelerator = "cpu"', "targets.a/b: expected something like"),
        ('output = "a.txt"\n[targets.cpu]\n[targets.xpu]', "targets.xpu.output: `cpu` writes"),
        ('[targets.cpu]\noutput = "requirements/cpu.in"', "targets.cpu.output: requirements/cpu"),
        ('[targets.cpu]\noutput = "pyproject.toml"', "targets.cpu.output: a TOML lock must be"),
        ('[targets.cpu]\n[commands]\nimports = ["true"]', "commands.imports: a built-in probe"),
        ("[targets.cpu]\n[commands]\nsmoke = []", "commands.smoke: must name a program"),
        ('cooldown = "soon"\n[targets.cpu]', "cooldown: expected something like `7 days`"),
        ('[targets.cpu]\n[[rules]]\nrequire = "a=1"', "rules[0].require: "),
    ],
)
def test_one_mistake_is_one_problem(project, config, expected):
    assert [each[: len(expected)] for each in problems(project, config)] == [expected]


def test_a_bad_rule_does_not_renumber_the_next(project):
    config = '[targets.cpu]\n[[rules]]\nreason = "x"\n[[rules]]\nrequire = "a"\ntargets = ["z"]'
    assert problems(project, config) == [
        "rules[0].require: is required",
        "rules[1].targets: there is no target `z`",
    ]


def test_a_command_may_have_an_empty_argument(project):
    loaded = load(project, '[targets.cpu]\n[commands]\nsmoke = ["pytest", "-m", ""]')
    assert loaded.commands == {"smoke": ("pytest", "-m", "")}


@pytest.mark.parametrize(
    "output", ["../a.txt", "a/../../b.txt", "/a.txt", "..\\a.txt", ".", "C:/a"]
)
def test_an_output_stays_inside_the_project(project, output):
    [problem] = problems(project, f"[targets.cpu]\noutput = '{output}'")
    assert problem.endswith("is not a file inside the project")


def test_the_number_of_targets_is_limited(project):
    tables = ['accelerator = "cpu"', *(f"[targets.t{n}]" for n in range(MAX_TARGETS))]
    assert len(load(project, "\n".join(tables)).targets) == MAX_TARGETS
    [problem] = problems(project, "\n".join([*tables, "[targets.more]"]))
    assert f"1 to {MAX_TARGETS}" in problem


def test_a_misspelt_target_on_the_command_line_gets_advice(project):
    project.configure(cpu="", cuda="")
    assert "perhaps you meant `cuda`" in project.run("check", "-t", "cdua", expect=2).err


WORDS = st.sampled_from(
    [
        *CONFIG.schema["properties"],
        *("cpu", "rocm", "3.11", "macos", "a>=1", "7 days", "sm90", "cu130", "fork", "..", ""),
        *("require", "when", "reason", "code", "provided", "index", "modules", "lockfile"),
    ]
)
VALUES = st.recursive(
    WORDS | st.text(max_size=5) | st.booleans() | st.integers(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=150)
@given(
    st.dictionaries(WORDS, VALUES, max_size=3),
    st.dictionaries(st.sampled_from(list(TARGET_KEYS)), VALUES, max_size=3),
)
def test_any_table_gives_a_project_or_an_input_error(tmp_path_factory, top, own):
    with contextlib.suppress(InputError):
        table = {"targets": {"cpu": own}} | top
        assert build_project(tmp_path_factory.getbasetemp(), table, "", "lockmatrix.toml").targets


@pytest.mark.parametrize(
    ("settings", "key"),
    [
        ('[tool.uv]\nindex = [{ name = "x" }]', "tool.uv.index[0].url"),
        ('[tool.uv]\npip = "x"', "tool.uv.pip"),
        ("[tool]\nuv = 1", "tool.uv"),
    ],
)
def test_malformed_uv_settings_are_named(project, settings, key):
    project.configure(cpu="")
    project.write("pyproject.toml", settings)
    assert f"{key}: " in project.run("lock", expect=2).err
