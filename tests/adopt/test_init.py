"""`init` adopts the locks that are there, or scaffolds a project that has none."""

import tomllib

import pytest
from support.compiling import FOR_LINUX, compiled, headed, pip_compile, uv_compile
from support.index import build_wheel
from support.torches import add_torch, keep_only, publish
from support.workspace import PYTHON

from lockmatrix.formats.config import load_project

PYPROJECT = '[project]\nname = "app"\nversion = "1"\n'
HOOK = """\
repos:
- repo: https://example.org/uv-pre-commit
  rev: v1
  hooks:
  - id: pip-compile
    args: [{}]
"""


@pytest.fixture(autouse=True)
def _releases(index):
    index.add_versions("six", "1", "2")
    index.add("web 1", "six")
    index.add("lint 1")


def init(project, *arguments):
    return "\n".join(project.run("init", "--format=json", *arguments, expect=0).json["notes"])


def config(project):
    return tomllib.loads(project.read("lockmatrix.toml"))


def targets(project):
    return {target.name: target for target in load_project(project.root).targets}


def assert_quiet(project):
    run = project.check()
    assert run.status == 0, run.text
    assert set(run.codes) <= {"drift"}
    assert any(each["pins"] for each in run.json["read"]), "no lock was read"


@pytest.fixture
def adopt(project, index):
    """Run `init`, and see that `check` is content and that `lock` moves nothing."""

    def adopt():
        index.add_versions("six", "9")
        index.add_versions("lint", "9")
        before = project.snapshot()
        notes = init(project)
        assert project.snapshot().items() - before.items() == {
            ("lockmatrix.toml", project.read("lockmatrix.toml").encode())
        }
        assert_quiet(project)
        old = {t.name: project.pins(t.name, t.output) for t in targets(project).values()}
        assert project.plan().moves == {}
        assert old == {t.name: project.pins(t.name, t.output) for t in targets(project).values()}
        assert_quiet(project)
        return notes

    return adopt


def test_what_the_targets_share_is_said_once(project, adopt):
    compiled(project, "--generate-hashes", cpu="web", cuda="web\nlint")

    assert adopt() == ""
    assert config(project) == {
        "python": PYTHON,
        "platform": "x86_64-manylinux_2_28",
        "inputs": ["requirements/{target}.in"],
        "output": "requirements/{target}.txt",
        "hashes": "all",
        "targets": {"cpu": {}, "cuda": {}},
    }


def test_same_version_starts_with_what_already_agrees(project, index, adopt):
    index.add_versions("apache-tvm-ffi", "0.1.10", "0.1.11")
    index.add("xgrammar 0.2.7", "apache-tvm-ffi")
    compiled(project, cuda="xgrammar", rocm="xgrammar\napache-tvm-ffi<0.1.11")

    assert "disagree: 0.1.11 on cuda; 0.1.10 on rocm" in adopt()
    assert config(project)["same-version"] == ["xgrammar"]


def test_drift_that_nothing_forces_is_left_alone(project, adopt):
    compiled(project, cpu="web", cuda="web\nsix<2")
    project.write("requirements/cuda.in", "web\nsix")

    adopt()


@pytest.mark.parametrize("options", ["", "--generate-hashes", "--allow-unsafe"])
def test_pip_compile_locks_keep_or_lack_setuptools_as_before(project, index, adopt, options):
    index.add("setuptools 70")
    index.add("builder 1", "setuptools")
    project.write("requirements/dev.in", "web\nbuilder")
    pip_compile(project, f"dev.in {options}", "requirements")

    adopt()

    assert targets(project)["dev"].omit == (() if "unsafe" in options else ("setuptools",))


@pytest.mark.parametrize(
    ("line", "option"),
    [("-c base.txt", ""), ("-r base.txt", ""), ("", "-c requirements/base.txt")],
)
def test_a_layered_lock_goes_on_following_its_base(project, adopt, line, option):
    compiled(project, base="web")
    compiled(project, option, all=f"{line}\nsix\nlint")
    adopt()

    project.lock("-P", "six")

    assert project.pins("base")["six"] == project.pins("all")["six"] == "9"


def test_overrides_and_excludes_carry_over(project, index, adopt):
    index.add("old 1", "six<2", "lint")
    project.write("overrides.txt", "six==2")
    project.write("excludes.txt", "Lint  # never imported\n")
    compiled(project, "--override overrides.txt --excludes excludes.txt", cpu="old")

    adopt()

    assert project.pins("cpu") == {"old": "1", "six": "2"}


def test_a_lock_with_no_dependencies_stays_so(project, adopt):
    compiled(project, "--no-deps", cpu="web")

    adopt()

    assert project.pins("cpu") == {"web": "1"}


@pytest.mark.parametrize("folder", [".", "service"])
def test_uvs_settings_carry_over(project, index, adopt, folder):
    index.add("old 1", "six<2", "lint", "web")
    index.add("web 2", "six")
    settings = """
        [tool.uv]
        override-dependencies = ["six==2"]
        constraint-dependencies = ["web<2"]
        exclude-dependencies = ["lint"]
        pip = { python-version = "3.12", python-platform = "aarch64-manylinux_2_28" }
    """
    project.write(f"{folder}/pyproject.toml", settings)
    project.write(f"{folder}/cpu.in", "old")
    uv_compile(project, "cpu.in -o cpu.txt", folder, where="")

    assert adopt() == ""
    project.lock("--upgrade")

    assert project.pins("cpu", f"{folder}/cpu.txt") == {"old": "1", "six": "2", "web": "1"}
    assert config(project)["python"] == "3.12"
    assert config(project)["platform"] == "aarch64-manylinux_2_28"


def test_uvs_settings_do_not_reach_a_lock_made_without_them(project, adopt):
    project.write("pyproject.toml", '[tool.uv]\nexclude-dependencies = ["six"]')
    compiled(project, "--no-config", cpu="web")

    adopt()

    assert project.pins("cpu") == {"six": "2", "web": "1"}


@pytest.mark.parametrize("options", ["--extra a --extra b", "--all-extras", "--extra a --group g"])
def test_extras_and_groups_carry_over(project, adopt, options):
    tables = 'optional-dependencies = { a = ["web"], b = ["lint"] }\n'
    project.write("pyproject.toml", f'{PYPROJECT}{tables}[dependency-groups]\ng = ["lint"]')
    uv_compile(project, f"pyproject.toml {options} -o requirements.txt")

    adopt()

    assert project.pins("main", "requirements.txt") == {"lint": "1", "six": "2", "web": "1"}


@pytest.mark.parametrize("record", ["the lock", "a hook", "an input", "the settings"])
def test_an_extra_index_carries_over(project, new_index, adopt, record):
    extra = new_index()
    extra.add("private 1", "six")
    option = f"--extra-index-url {extra.url}"
    if record == "the settings":
        project.write("pyproject.toml", f'[[tool.uv.index]]\nurl = "{extra.url}"')
    if record == "a hook":
        arguments = f"requirements/cpu.in, --index, 'own={extra.url}'"
        project.write(".pre-commit-config.yaml", HOOK.format(arguments))
    options = {"the lock": f"{option} --emit-index-url", "a hook": option}.get(record, "")
    compiled(project, options, cpu=f"{option if record == 'an input' else ''}\nprivate")

    adopt()


def test_pip_compile_takes_the_best_of_all_indexes_and_so_do_we(project, new_index, adopt):
    extra = new_index()
    extra.add("six 1")
    project.write("requirements.in", f"--extra-index-url {extra.url}\nweb")
    pip_compile(project, "")

    adopt()

    assert project.pins("main", "requirements.txt")["six"] == "2"


def test_a_login_in_a_header_reaches_neither_the_file_nor_the_screen(project):
    url = "https://me:hunter2@example.org/simple"
    project.write("cpu.in", "six")
    project.write("cpu.txt", headed(f"uv pip compile cpu.in --extra-index-url {url} -i {url}"))

    notes = init(project)

    assert "hunter2" not in notes + project.read("lockmatrix.toml")
    assert "the login for https://example.org/simple does not carry over" in notes


def test_a_hook_speaks_for_a_lock_with_no_header(project, adopt):
    arguments = "cpu.in -o cpu.txt --no-header --python-version 3.10 --python-platform linux"
    project.write("cpu.in", "web")
    project.write(".pre-commit-config.yaml", HOOK.format(", ".join(arguments.split())))
    uv_compile(project, arguments, where="")

    assert "replace the pip-compile hooks" in adopt()
    assert config(project)["python"] == "3.10"


def test_a_hook_wins_over_the_header(project):
    compiled(project, cpu="web")
    arguments = "requirements/cpu.in, -o, requirements/cpu.txt, --python-version, 3.13"
    project.write(".pre-commit-config.yaml", HOOK.format(arguments))

    init(project)

    assert config(project)["python"] == "3.13"


def test_a_hook_that_writes_outside_the_project_is_left_out(project):
    compiled(project, cpu="web")
    project.write(".pre-commit-config.yaml", HOOK.format("requirements/cpu.in, -o, ../x.txt"))

    assert "../x.txt is left out" in init(project)
    assert list(targets(project)) == ["cpu"]


@pytest.mark.parametrize("text", ["repos: [", "- a list", "repos: [a]"])
def test_a_broken_hook_file_is_named(project, text):
    project.write(".pre-commit-config.yaml", text)

    assert ".pre-commit-config.yaml" in project.run("init", expect=2).err


def wall(*names):
    return " ".join(f"--no-emit-package {name}" for name in names)


def test_a_wall_of_hidden_packages_becomes_a_provided_torch(project, index, vendor, adopt):
    publish(index, vendor)
    index.add("cupy-cuda12x 1", "lint")
    index.add("ray 1", "cupy-cuda12x")
    hidden = wall("torch", "triton", "nvidia-cublas", "nvidia-unused", "cupy-cuda12x")
    compiled(project, cuda="engine")
    compiled(project, hidden, rocm="engine\nray")
    add_torch(index, "2.14.0", "sympy")

    assert "taken to be 2.13.0, as in requirements/cuda.txt" in adopt()
    assert config(project)["targets"]["rocm"] == {
        "torch": {"provided": "2.13.0"},
        "omit": ["cupy-cuda12x"],
    }
    assert project.pins("rocm") == {"engine": "1", "lint": "1", "ray": "1", "sympy": "1"}


def test_a_hidden_package_that_an_input_asks_for_stays_hidden(project, index, vendor, adopt):
    publish(index, vendor)
    index.add("nvidia-ml-py 1")
    hidden = wall("torch", "triton", "nvidia-cublas", "nvidia-ml-py")
    compiled(project, hidden, rocm="torch==2.13.0\nnvidia-ml-py")

    adopt()


def test_what_leaks_through_a_wall_is_named(project, index, vendor):
    publish(index, vendor)
    compiled(project, wall("torch", "triton"), rocm="torch==2.13.0")

    assert "will leave the lock: nvidia-cublas" in init(project)
    assert project.plan().moves == {("rocm", "nvidia-cublas"): ("13", None)}


def test_a_cuda_lock_that_hides_torch_alone_keeps_its_runtime(project, index, vendor, adopt):
    publish(index, vendor)
    compiled(project, wall("torch"), cuda="torch==2.13.0")

    adopt()

    assert "nvidia-cublas" in project.pins("cuda")


def test_a_hidden_torch_of_unknown_version_is_asked_for(project, index, vendor, adopt):
    publish(index, vendor)
    compiled(project, wall("torch", "triton", "nvidia-cublas"), rocm="engine")

    assert "set `torch.provided`" in adopt()


def test_a_torch_backend_becomes_the_torch_index(project, index, vendor, adopt):
    publish(index, vendor)
    keep_only(vendor, "cpu")
    project.write("test.in", "torch")
    command = f"uv pip compile test.in -o test.txt --torch-backend cpu {FOR_LINUX}"
    project.write("test.txt", headed(command, "sympy==1\ntorch==2.13.0+cpu\n"))

    adopt()

    assert config(project)["targets"]["test"] == {"torch": {"index": "cpu"}}


def test_what_cannot_carry_over_is_listed(project):
    compiled(project, "--resolution lowest --exclude-newer 2024-01-01", cpu="web", cuda="web")
    project.write("requirements/any.in", "web")
    uv_compile(project, "requirements/any.in -o requirements/any.txt", where="--universal")
    project.write("setup.py", "")
    project.write("app.txt", headed("uv pip compile setup.py"))
    project.write("build.txt", headed("pip-compile --only-build-deps --all-build-deps setup.py"))
    project.write("uv.toml", 'override-dependencies = ["six<9"]')

    left = "is left to its present tool, and only checked"

    assert sorted(note for note in init(project).splitlines() if "assumed" not in note) == [
        f"app.txt {left}: only a build can tell the dependencies in setup.py",
        f"build.txt {left}: it holds build dependencies",
        "cpu, cuda: `--exclude-newer 2024-01-01` does not carry over: set it under `[tool.uv]`",
        "cpu, cuda: `--resolution lowest` does not carry over",
        f"requirements/any.txt {left}: it serves every platform at once",
    ]
    assert [name for name, t in targets(project).items() if not t.is_read_only] == ["cpu", "cuda"]


def test_a_dry_run_prints_the_file_and_writes_nothing(project):
    compiled(project, cpu="web")
    before = project.snapshot()

    printed = project.run("init", "--dry-run", expect=0).out

    assert project.snapshot() == before
    init(project)
    assert printed == project.read("lockmatrix.toml")


def test_a_configuration_is_never_overwritten(project):
    project.configure(cpu="web")
    before = project.snapshot()

    assert "already configures" in project.run("init", expect=2).err
    assert project.snapshot() == before


def test_only_the_chosen_targets_are_written(project):
    init(project, "-t", "cpu", "-t", "xpu")

    assert list(targets(project)) == ["cpu", "xpu"]


def scaffold(project):
    notes = init(project)
    project.lock()
    assert project.check().codes == []
    assert list(targets(project)) == ["cpu", "cuda", "rocm", "xpu"]
    return notes


def test_a_project_without_torch_is_scaffolded_without_it(project):
    project.write(
        "pyproject.toml", f'{PYPROJECT}requires-python = ">=3.12"\ndependencies = ["web"]'
    )

    scaffold(project)

    assert "torch" not in project.read("lockmatrix.toml")
    assert config(project)["python"] == "3.12"
    assert project.pins("rocm") == {"six": "2", "web": "1"}


@pytest.mark.parametrize("dependency", ["torch==2.13.0", "torch<2.14", "torchvision", "trainer"])
def test_a_scaffold_provides_the_torch_that_cuda_gets(project, index, vendor, dependency):
    publish(index, vendor)
    add_torch(index, "2.14.0", "sympy")
    index.add("torchvision 0.28.0", "torch==2.13.0")
    index.add("trainer 1", "torch<2.14")
    project.write("pyproject.toml", f'{PYPROJECT}dependencies = ["{dependency}"]')

    scaffold(project)

    assert project.pins("cuda")["torch"] == "2.13.0"
    assert config(project)["targets"]["xpu"] == {"torch": {"provided": "2.13.0", "index": "xpu"}}
    assert project.pins("xpu").keys() - {"trainer"} == {"sympy"}


def test_a_scaffold_holds_xgrammar_to_one_version(project, index, vendor):
    publish(index, vendor)
    index.add("apache-tvm-ffi 0.1.11")
    index.add("xgrammar 0.2.7", "torch", "apache-tvm-ffi")
    project.write("pyproject.toml", f'{PYPROJECT}dependencies = ["xgrammar"]')

    scaffold(project)

    assert config(project)["same-version"] == ["xgrammar", "apache-tvm-ffi"]


def test_a_scaffold_needs_no_index(project, index):
    project.write("pyproject.toml", f'{PYPROJECT}dependencies = ["torch"]')
    index.failure = 503

    init(project)

    assert config(project)["targets"]["cpu"] == {"torch": {"index": "cpu"}}


def test_dynamic_dependencies_are_read_from_where_setuptools_reads_them(project):
    dynamic = '[tool.setuptools.dynamic]\ndependencies.file = ["deps/run.txt"]'
    project.write("pyproject.toml", f'{PYPROJECT}dynamic = ["dependencies"]\n{dynamic}')
    project.write("deps/run.txt", "web")

    scaffold(project)

    assert project.pins("cpu") == {"six": "2", "web": "1"}


@pytest.mark.parametrize(
    "pyproject", [None, "[tool.ruff]", f'{PYPROJECT}dynamic = ["dependencies"]']
)
def test_with_nothing_to_read_a_scaffold_starts_an_input(project, pyproject):
    if pyproject:
        project.write("pyproject.toml", pyproject)

    assert "list the project's dependencies in requirements/common.in" in scaffold(project)


def test_a_scaffold_never_locks_over_hand_written_files(project):
    project.write("requirements/common.txt", "web")
    project.write("requirements/cpu.txt", "-r common.txt\nlint")

    init(project)
    project.lock()

    assert project.read("requirements/cpu.txt") == "-r common.txt\nlint"
    assert project.pins("locks/cpu") == {"lint": "1", "six": "2", "web": "1"}


@pytest.mark.parametrize(
    "entry",
    [
        'url = "./wheels"\nformat = "flat"',
        'url = "{uri}"\nformat = "flat"',
        'url = "./wheels"',
        'url = "{uri}"\nformat = "flat"\nname = "own"\nexplicit = true\n'
        '[tool.uv.sources]\nsix.index = "own"',
    ],
)
def test_a_flat_or_local_index_is_obeyed_where_it_stands(project, entry):
    filename, data = build_wheel("six", "7")
    project.write(f"wheels/{'' if 'flat' in entry else 'six/'}{filename}", data)
    project.write("wheels/six/index.html", f'<a href="{filename}">{filename}</a>')
    entry = entry.format(uri=(project.root / "wheels").as_uri())
    project.write(
        "pyproject.toml", f'{PYPROJECT}dependencies = ["six"]\n[[tool.uv.index]]\n{entry}'
    )

    init(project)
    project.lock()

    assert "extra-indexes" not in project.read("lockmatrix.toml")
    assert project.pins("cpu") == {"six": "7"}
    project.run("sync", "-t", "cpu", expect=0)


def test_a_flat_index_behind_a_lock_counts_as_find_links(project):
    compiled(project, "", cpu="six")
    uri = (project.root / "wheels").as_uri()
    project.write("pyproject.toml", f'[[tool.uv.index]]\nurl = "{uri}"\nformat = "flat"')

    assert "does not carry over" not in init(project)
    target = targets(project)["cpu"]
    assert (target.options, target.is_read_only) == ((("--find-links", uri),), False)


@pytest.mark.parametrize(("options", "step"), [("", "lock --dry-run"), ("--universal", "check")])
def test_the_next_step_is_to_lock_only_if_a_lock_is_ours_to_write(project, options, step):
    project.write("requirements.in", "six")
    project.write("requirements.txt", headed(f"uv pip compile requirements.in {options}"))
    assert f"Next: `lockmatrix {step}`" in project.run("init", expect=0).out
