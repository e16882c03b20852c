"""The user's settings decide where `lock` fetches, never what it writes."""

import pytest
from support.workspace import Workspace

from lockmatrix.index.settings import Settings

SECRET = "s3cr3t-t0ken"
LOGIN = "${INDEX_USER}:${INDEX_TOKEN}"
TORCH_SOURCES = """
    [targets.xpu]
    torch.index = "xpu"
    [targets.rocm]
    torch = { provided = "2.13.0", index = "rocm7.2" }
"""


@pytest.mark.parametrize(
    ("place", "text"),
    [
        ("UV_DEFAULT_INDEX", "{url}"),
        ("UV_DEFAULT_INDEX", "company={url}/"),
        ("PIP_INDEX_URL", "{url}"),
        ("project/uv.toml", '[[index]]\nurl = "{url}"\ndefault = true'),
        ("project/pyproject.toml", '[tool.uv.pip]\nindex-url = "{url}"'),
        ("config/uv/uv.toml", 'index-url = "{url}"'),
        ("config/pip/pip.conf", "[global]\nindex-url = {url}"),
    ],
)
def test_the_default_index_is_the_users_own(project, index, monkeypatch, tmp_path, place, text):
    index.add("six 1")
    project.configure(cpu="six")
    monkeypatch.delenv("UV_DEFAULT_INDEX")
    if "/" in place:
        project.write(tmp_path / place, text.format(url=index.url))
    else:
        monkeypatch.setenv(place, text.format(url=index.url))
    if place.endswith("pip.conf"):
        # The machine's own pip.conf must not be able to win.
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / place))

    project.lock()

    assert project.pins("cpu") == {"six": "1"}
    assert "/simple/six/" in index.requests
    assert index.host not in project.read("requirements/cpu.txt")


def test_neither_mirror_nor_folder_nor_settings_reach_a_lock(
    project, index, vendor, new_index, monkeypatch, tmp_path, capfd
):
    index.add_versions("six", "1", "2", "3rc1")
    index.add("torch 2.13.0", "six")
    vendor.add("torch 2.13.0+xpu", "six")
    mirror, vendor_mirror, ambient = new_index(), new_index(vendor=True), new_index()
    mirror.files, vendor_mirror.files = index.files, vendor.files
    ambient.add("unneeded 99")
    elsewhere = Workspace(tmp_path / "another place" / "checkout", capfd)
    for each in (project, elsewhere):
        each.configure(TORCH_SOURCES, cuda="torch", rocm="torch", xpu="torch")
    project.lock()
    project.write(tmp_path / "caps.txt", "six<2")
    project.write(tmp_path / "config/uv/uv.toml", 'resolution = "lowest"')
    settings = {
        "UV_DEFAULT_INDEX": mirror.url,
        "LOCKMATRIX_TORCH_MIRROR": vendor_mirror.url,
        "UV_CACHE_DIR": tmp_path / "another cache",
        "UV_CONSTRAINT": tmp_path / "caps.txt",
        "UV_OVERRIDE": tmp_path / "caps.txt",
        "UV_PYTHON": "3.9",
        "UV_PRERELEASE": "allow",
        "UV_EXCLUDE_NEWER": "2001-01-01",
        "UV_EXTRA_INDEX_URL": ambient.url,
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.chdir(elsewhere.root / "requirements")

    elsewhere.lock()

    assert elsewhere.snapshot() == project.snapshot()
    assert mirror.requests
    assert vendor_mirror.requests


def test_both_back_ends_write_the_same_bytes_whatever_pip_is_told(
    project, index, monkeypatch, tmp_path
):
    index.add("app 1", "Tiny_Thing", "six")
    index.add("tiny-thing 1", "six")
    index.add_versions("six", "1", "2", "3")
    project.configure(cpu="app\n-c caps.txt")
    project.write("requirements/caps.txt", "six<3")
    project.lock()
    by_uv = project.read("requirements/cpu.txt")
    (project.root / "requirements/cpu.txt").unlink()
    project.write(tmp_path / "ambient.txt", "six<2")
    monkeypatch.setenv("PIP_CONSTRAINT", str(tmp_path / "ambient.txt"))
    project.configure('resolver = "pip-tools"', cpu="app\n-c caps.txt")

    project.lock()

    assert project.read("requirements/cpu.txt") == by_uv


@pytest.fixture
def private(new_index, monkeypatch):
    """An index that wants a login, which is in two variables."""
    private = new_index()
    private.credentials = f"ci:{SECRET}"
    monkeypatch.setenv("INDEX_USER", "ci")
    monkeypatch.setenv("INDEX_TOKEN", SECRET)
    return private


def assert_no_secret(project, run):
    assert SECRET not in run.text
    assert not [file for file, data in project.snapshot().items() if SECRET.encode() in data]


def test_a_login_in_an_input_stays_unexpanded(project, private, resolver):
    private.add("inhouse 1")
    option = f"--extra-index-url http://{LOGIN}@{private.host}/simple"
    project.configure(resolver, cpu=f"{option}\ninhouse")

    run = project.lock()

    assert project.pins("cpu") == {"inhouse": "1"}
    assert f"\n{option}\n" in project.read("requirements/cpu.txt")
    assert_no_secret(project, run)


@pytest.mark.parametrize("output", ["requirements/cpu.txt", "pylock.cpu.toml"])
def test_a_login_in_the_torch_index_stays_unexpanded(project, private, output):
    private.vendor = True
    private.add("torch 2.13.0+cpu")
    config = f'output = "{output}"\ntorch.index = "http://{LOGIN}@{private.host}/cpu"'
    project.configure(config, cpu="torch")

    run = project.lock()

    assert "2.13.0+cpu" in project.read(output)
    assert_no_secret(project, run)


def test_a_login_in_a_requirements_address_stays_unexpanded(project, private):
    wheel = private.add("inhouse 1")
    line = f"inhouse @ http://{LOGIN}@{private.host}/files/{wheel.filename}"
    project.configure(cpu=line)

    run = project.lock()

    assert line in project.read("requirements/cpu.txt")
    assert project.hashes("cpu", "inhouse") == {wheel.sha256}
    assert_no_secret(project, run)


def test_the_default_indexs_login_is_used_and_never_written(project, private, monkeypatch):
    private.add("six 1")
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"http://ci:{SECRET}@{private.host}/simple")
    project.configure('output = "pylock.cpu.toml"', cpu="six")

    assert_no_secret(project, project.lock())


@pytest.mark.parametrize(("failure", "status"), [(401, 3), (503, 3), (None, 1)])
def test_no_error_shows_a_secret(project, private, resolver, failure, status):
    private.add("inhouse 1")
    private.failure = failure
    option = f"--index-url http://{LOGIN}@{private.host}/simple"
    project.configure(resolver, cpu=f"{option}\ninhouse==2")

    assert_no_secret(project, project.refused(status=status))


def test_a_variable_that_is_not_set_is_named(project, private, monkeypatch):
    monkeypatch.delenv("INDEX_TOKEN")
    project.configure(cpu=f"--extra-index-url http://{LOGIN}@{private.host}/simple\ninhouse")

    assert "INDEX_TOKEN" in project.refused(status=2).err


@pytest.mark.parametrize(("value", "is_read"), [("0", True), ("false", True), ("1", False)])
def test_uv_no_config_is_a_switch(project, index, monkeypatch, tmp_path, value, is_read):
    index.add("six 1")
    project.configure(cpu="six")
    project.write("uv.toml", "offline = true")
    monkeypatch.setenv("UV_NO_CONFIG", value)
    assert project.run("lock").status == (3 if is_read else 0)


def test_an_insecure_host_may_be_an_ipv6_address(project, monkeypatch):
    monkeypatch.setenv("UV_INSECURE_HOST", "[::1]:8443")
    settings = Settings(project.root)
    assert settings.is_insecure("https://[::1]:8443/simple")
    assert not settings.is_insecure("https://[::1]/simple")
