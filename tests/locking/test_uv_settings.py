"""Every setting of uv and pip, and every word of an input, is obeyed or named."""

import re
import subprocess
from importlib.metadata import version

import pytest
from pip._internal.commands import create_command
from support.building import add_sdist
from support.torches import installed
from support.uv_projects import pyproject
from uv import find_uv_bin

from lockmatrix.formats.config import load_project
from lockmatrix.formats.fates import fate_of
from lockmatrix.index.machine import key_of

PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["a"]\n'


@pytest.fixture
def releases(index):
    index.add("a 1", "b<3")
    index.add("a 2", "b<3", uploaded="2022-01-01T00:00:00Z")
    index.add("a 3rc1", "b<3")
    index.add_versions("b", "1", "2", "3")


@pytest.mark.parametrize("file", ["pyproject.toml", "server/pyproject.toml", "uv.toml"])
@pytest.mark.parametrize(
    ("setting", "pins"),
    [
        ('exclude-newer = "2021-01-01"', {"a": "1", "b": "2"}),
        ('exclude-newer-package = { a = "2021-01-01" }', {"a": "1", "b": "2"}),
        ('constraint-dependencies = ["b<2"]', {"a": "2", "b": "1"}),
        ('override-dependencies = ["b==3"]', {"a": "2", "b": "3"}),
        ('exclude-dependencies = ["b"]', {"a": "2"}),
        ("override-dependencies = [\"b; os_name == 'never'\"]", {"a": "2"}),
        ('resolution = "lowest"', {"a": "1", "b": "1"}),
        ('pip.prerelease = "allow"', {"a": "3rc1", "b": "2"}),
        ("pip.no-deps = true", {"a": "2"}),
        ('dependency-metadata = [{ name = "a", requires-dist = [] }]', {"a": "2"}),
    ],
)
@pytest.mark.sampled
def test_a_committed_setting_is_obeyed(project, releases, file, setting, pins):
    inputs = file if file != "uv.toml" else "pyproject.toml"
    project.write(inputs, PROJECT)
    project.configure(f'inputs = ["{inputs}"]', cpu="")
    project.lock()
    project.write(file, setting if file == "uv.toml" else f"{PROJECT}[tool.uv]\n{setting}")
    assert "stale-lock" in project.check().codes

    project.lock("--upgrade")

    assert project.pins("cpu") == pins
    assert project.check("--online").codes == []


def test_it_holds_for_pip_tools_and_for_an_install(project, releases, resolver):
    project.write("uv.toml", 'exclude-newer = "2021-01-01"\noverride-dependencies = ["b==3"]')
    project.configure(resolver, cpu="a")
    project.lock()
    project.run("sync", "--env", "env", expect=0)
    assert installed(project.root / "env") == {"a": "1", "b": "3"}


def test_uvs_no_build_makes_a_missing_wheel_an_error(project, index):
    index.add("s 1", tag="sdist")
    project.configure(cpu="s")
    project.lock()
    project.write("uv.toml", "no-build = true")
    assert {"stale-lock", "no-wheel"} <= set(project.check("--online").codes)


def test_a_target_key_comes_before_uvs_setting(project):
    project.write("uv.toml", '[pip]\npython-version = "3.13"\ntorch-backend = "cpu"')
    project.write("lockmatrix.toml", '[targets.cpu]\n[targets.cuda]\npython = "3.12"')
    cpu, cuda = load_project(project.root).targets
    assert (cpu.platform.python, cpu.torch.index) == ("3.13", "cpu")
    assert (cuda.platform.python, cuda.torch.index) == ("3.12", None)


def test_a_builds_settings_reach_it(project, index):
    code = "import sys; assert 'mint' in ' '.join(sys.orig_argv)\n"
    add_sdist(index, "s", code, has_metadata=True)
    project.write("uv.toml", 'config-settings-package = { s = { flavour = "mint" } }')
    project.configure(cpu="s")
    project.lock()
    project.run("sync", expect=0)


@pytest.mark.parametrize("file", ["requirements/cpu.txt", "uv.lock"])
def test_a_table_overrides_or_excludes_below_one_package(project, index, file):
    index.add("a 1", "b<2", "c")
    index.add_versions("b", "1", "2")
    settings = """
        override-dependencies = [{ package = { name = "a" }, dependencies = ["b>=2"] }]
        exclude-dependencies = [{ package = { name = "a", version = "1" }, dependencies = ["c"] }]
    """
    project.write("pyproject.toml", pyproject(["a"], settings))
    project.configure(f'[targets.cpu]\noutput = "{file}"\ninputs = ["pyproject.toml"]')

    assert project.plan().moves == {("cpu", "a"): (None, "1"), ("cpu", "b"): (None, "2")}
    assert project.check("--online").codes == []
    assert project.run("why", "b", expect=0).out.count("2")
    project.run("verify", "--probe=binaries", "--with", "b==2", expect=0)
    project.run("sync", expect=0)
    assert project.run("refresh", "--no-probes", "--format=json", expect=0).json["changes"] == []


def test_a_table_for_the_project_itself_is_for_a_uv_lock_alone(project, index):
    index.add_versions("b", "1", "2")
    setting = 'override-dependencies = [{ package.name = "app", dependencies = ["b>=2"] }]'
    project.write("pyproject.toml", pyproject(["b<2"], setting))
    project.configure('[targets.cpu]\ninputs = ["pyproject.toml"]')
    assert "pyproject.toml:5: a table in `[tool.uv]`" in project.refused(status=2).err

    project.configure('[targets.cpu]\noutput = "uv.lock"')

    assert project.plan().moves == {("cpu", "b"): (None, "2")}
    assert project.check().codes == []


@pytest.mark.parametrize(
    "setting",
    [
        "upgrade = true",
        'torch-backend = "auto"',
        "pip.all-extras = true",
    ],
)
def test_one_that_cannot_be_obeyed_is_refused_by_name(project, releases, setting):
    project.write("uv.toml", setting)
    project.configure(cpu="a")
    key = setting.split()[0].removeprefix("pip.")
    assert f"`{key}` in uv.toml cannot be obeyed" in project.refused(status=2).err


@pytest.mark.parametrize(
    ("place", "text", "words"),
    [
        ("project/uv.toml", "brand-new = 1", "`brand-new` in uv.toml is no setting"),
        ("project/uv.toml", "pip.brand-new = 1", "`brand-new` in uv.toml is no setting"),
        ("config/uv/uv.toml", "brand-new = 1", "uv.toml is no setting"),
        ("UV_BRAND_NEW", "1", "UV_BRAND_NEW is no setting"),
        ("PIP_BRAND_NEW", "1", "PIP_BRAND_NEW is no setting"),
        ("UV_EXCLUDE_NEWER", "2021-01-01", "UV_EXCLUDE_NEWER is not applied"),
        ("PIP_PRE", "1", "PIP_PRE is not applied"),
        ("config/uv/uv.toml", 'resolution = "lowest"', "uv.toml is not applied"),
    ],
)
def test_an_unknown_one_or_one_machines_is_named(
    project, releases, monkeypatch, tmp_path, place, text, words
):
    project.configure(cpu="a", cuda="a")
    assert "warning" not in project.lock().err
    monkeypatch.setenv(place, text) if place.isupper() else project.write(tmp_path / place, text)

    assert project.lock().err.count(words) == 1
    assert project.pins("cpu") == {"a": "2", "b": "2"}


@pytest.mark.slow  # a new uv or pip fails it, whatever has changed here
def test_every_setting_of_the_installed_uv_and_pip_has_a_fate():
    variables = set()
    for command in ("pip compile", "pip install", "lock", "sync", "venv"):
        arguments = [find_uv_bin(), *command.split(), "--help"]
        variables.update(
            re.findall(r"env: (UV_\w+)", subprocess.check_output(arguments, text=True))
        )
    names = list(map(key_of, variables))
    for option in create_command("install").parser.option_list_all:
        names += [("pip", name[2:]) for name in option._long_opts]
    assert len(names) > 120
    assert [name for name in names if fate_of(*name) is None] == []


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("project/uv.toml", 'http-proxy = "http://{proxy}"'),
        ("config/uv/uv.toml", 'http-proxy = "http://me:m4de-up@{proxy}"'),
        ("PIP_PROXY", "{proxy}"),
        ("HTTP_PROXY", "http://me:m4de-up@{proxy}"),
    ],
)
@pytest.mark.sampled
def test_a_proxy_carries_every_request(
    project, index, new_index, monkeypatch, tmp_path, resolver, place, text
):
    index.add("a 1")
    proxy, logins = new_index(), set()
    proxy.files = index.files
    proxy.intercept = lambda handler: logins.add(bool(handler.headers["Proxy-Authorization"]))
    text = text.format(proxy=proxy.host)
    monkeypatch.setenv(place, text) if place.isupper() else project.write(tmp_path / place, text)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    project.configure(resolver, cpu="a")

    project.lock()
    project.run("sync", expect=0)

    assert index.requests == []
    assert logins == {"@" in text}


def test_no_proxy_exempts_a_host(project, releases):
    project.write("uv.toml", 'http-proxy = "http://127.0.0.1:9"\nno-proxy = ["127.0.0.1"]')
    project.configure(cpu="a")
    project.lock()


@pytest.mark.skipif(version("uv").startswith("0.13."), reason="the setting came with uv 0.14")
def test_uv_is_told_which_certificates_to_trust(project, releases, monkeypatch):
    project.configure(cpu="a")
    monkeypatch.setenv("UV_TLS_CA_STORE", "nowhere")  # which only uv knows to be wrong
    assert "nowhere" in project.run("lock").text

    monkeypatch.setenv("UV_TLS_CA_STORE", "system")
    assert "UV_TLS_CA_STORE" not in project.lock().text


def test_no_cache_leaves_none(project, releases, monkeypatch, tmp_path):
    monkeypatch.setenv("UV_NO_CACHE", "1")
    project.configure(cpu="a")
    project.lock()
    project.run("sync", expect=0)
    assert not (tmp_path / "cache").exists()


@pytest.mark.parametrize(("value", "status"), [("1", 0), ("0", 3)])
def test_the_systems_settings_can_be_turned_off(
    project, releases, monkeypatch, tmp_path, value, status
):
    project.write(tmp_path / "system/uv/uv.toml", "offline = true")
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    monkeypatch.setenv("UV_NO_SYSTEM_CONFIG", value)
    project.configure(cpu="a")
    project.run("lock", expect=status)


def test_a_machine_that_asks_no_index_is_not_overruled(project, index, releases, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    project.configure(cpu="a")
    assert "PIP_NO_INDEX" in project.refused(status=2).err
    assert index.requests == []


def test_one_that_requires_hashes_gets_no_lock_without(project, releases, monkeypatch):
    project.configure("hashes = false", cpu="a")
    project.lock()
    monkeypatch.setenv("UV_REQUIRE_HASHES", "1")
    assert "UV_REQUIRE_HASHES" in project.run("sync", expect=1).err


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("a --index-url http://127.0.0.1:9", "`--index-url` needs a line of its own"),
        ("-e . --pre", "`--pre` needs a line of its own"),
        ("-r x.in y.in", "`y.in` belongs to no option"),
        ("--pre a", "`a` belongs to no option"),
        ("a --config-settings=x=y", "`config-settings-package`"),
        ("--hash=sha256:00", "belongs after a release"),
        ("a==1 --hash=crc32:00", "`crc32` is no kind of hash"),
        ("--only-final :all:", "`--only-final`"),
        ("-i http://127.0.0.1:9/a\n-i http://127.0.0.1:9/b", "`--index-url` twice"),
        ("a\u00a0==1", "no-break space (U+00A0)"),
        ("a==\u00a01", "no-break space (U+00A0)"),
        ("a\u200b", "zero width space (U+200B)"),
    ],
)
def test_a_word_that_would_be_lost_is_refused(project, line, words):
    project.configure(cpu=line)
    assert words in project.refused(status=2).err


@pytest.mark.parametrize(
    ("line", "words"),
    [("a[nope]", "`a` has no extra `nope`"), ("--prefer-binary\na", "cpu.in:1: `--prefer-binary`")],
)
def test_one_that_uv_warns_of_is_warned_of(project, releases, resolver, line, words):
    project.configure(resolver, cpu=line)
    assert words in project.lock().err


@pytest.mark.parametrize("comment", ["# see C:\\", "b<2  # see C:\\"])
def test_a_comment_does_not_swallow_the_next_line(project, releases, comment):
    project.configure(cpu=f"{comment}\na")
    project.lock()
    assert "a" in project.pins("cpu")


def test_an_input_for_another_python_is_refused(project, releases):
    project.write("pyproject.toml", f'{PROJECT}requires-python = ">=3.12"')
    project.write("lockmatrix.toml", '[targets.cpu]\ninputs = ["pyproject.toml"]')
    [finding] = project.refused("--format=json").findings("conflict")
    assert (finding["file"], finding["line"]) == ("pyproject.toml", 5)
    assert "conflict" in project.check().codes


@pytest.mark.parametrize(
    ("text", "setup", "words"),
    [
        ('[tool.poetry.dependencies]\na = "*"', "", "[tool.poetry]"),
        ('[project]\nname = "x"\n[tool.poetry.dependencies]\na = "*"', "", "[tool.poetry]"),
        ("[tool.black]", 'setup(install_requires=["a"])', "setup.py"),
        ('[build-system]\nrequires = ["flit_core"]', "", "its build back end"),
    ],
)
def test_dependencies_outside_project_are_not_taken_for_none(project, text, setup, words):
    project.write("pyproject.toml", text)
    project.write("setup.py", setup)
    project.configure('inputs = ["pyproject.toml"]', cpu="")
    assert words in project.refused(status=2).err
    project.run("check", expect=2)


@pytest.mark.parametrize(
    "config",
    [
        'rules = [{ require = "xgramar<2" }]',
        'rules = [{ require = "b", when = "xgramar" }]',
        'rules = [{ together = ["b", "xgramar"] }]',
        'same-version = ["xgramar"]',
        'require-wheels = ["xgramar"]',
        'no-build = ["xgramar"]',
        'absent = { xgramar = "no" }',
        'engine.skip-imports = { xgramar = "slow" }',
        'driver = "570"',
        '[targets.cpu]\ndriver = "570"',
        '[targets.cpu]\narchs = ["sm80"]',
    ],
)
def test_a_guard_that_matches_nothing_says_so(project, index, config):
    index.add("xgrammar 1", "b")
    index.add("b 1")
    project.configure(config, cpu="xgrammar")
    for run in (project.plan(), project.check()):
        [finding] = run.findings("unmatched")
        assert finding["severity"] == "warning"
        assert ("meant `xgrammar`" in finding["message"]) == ("xgramar" in config)


def test_one_that_matches_somewhere_or_names_a_module_is_quiet(project, index):
    index.add("pyyaml 1")
    config = 'driver = 570\nrequire-wheels = ["pyyaml"]\nengine.skip-imports = { yaml = "x" }'
    project.configure(config, cpu="", cuda="pyyaml")
    assert project.plan().codes == []


@pytest.mark.parametrize(
    ("cooldown", "hours"), [("7d", 168), ("1w", 168), ("12h", 12), ("P2D", 48), ("1 Day", 24)]
)
def test_values_are_read_as_people_write_them(project, cooldown, hours):
    project.configure(f'cooldown = "{cooldown}"\ndriver = 570.86\narchs = ["sm_80"]', cuda="")
    loaded = load_project(project.root)
    assert loaded.cooldown.total_seconds() == hours * 3600
    assert (loaded.targets[0].driver, loaded.targets[0].archs) == (570, ("sm80",))


def test_a_folder_of_results_may_have_been_through_macos(project, releases):
    project.configure(cpu="a")
    project.lock()
    project.run("verify", "--output=results/cpu.json", expect=0)
    project.write("results/._cpu.json", b"\0\5\26\7")
    project.run("report", "results", expect=0)


@pytest.mark.parametrize(
    "setting",
    [
        "no-binary = 3",
        'constraint-dependencies = "a<2"',
        "exclude-newer = 2021-01-01",
        "resolution = 3",
    ],
)
def test_a_setting_of_the_wrong_kind_is_named(project, setting):
    project.write("pyproject.toml", f"[tool.uv]\n{setting}")
    project.configure(cpu="a")
    assert f"tool.uv.{setting.split()[0]}: expected" in project.refused(status=2).err
