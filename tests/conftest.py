import os
import sys
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from hypothesis import settings
from support.index import Index
from support.workspace import PYTHON, Workspace

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

#: `--quick` runs one in so many of each file's tests.
QUICK_STEP = 5
#: Of a `sampled` test's cases, one in so many is not marked slow.
SAMPLED_STEP = 3


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run a sample of every file's tests")


_cases_seen = Counter()


def pytest_itemcollected(item):
    if item.get_closest_marker("sampled"):
        if _cases_seen[item.path, item.originalname] % SAMPLED_STEP:
            item.add_marker("slow")
        _cases_seen[item.path, item.originalname] += 1


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Under `--quick`, keep the first case of a file's first test, and of every few after it."""
    if not config.getoption("--quick"):
        return
    by_file = defaultdict(dict)
    for item in items:
        if not item.get_closest_marker("downloads"):
            by_file[item.path].setdefault(item.originalname, item)
    kept = [item for tests in by_file.values() for item in list(tests.values())[::QUICK_STEP]]
    config.hook.pytest_deselected(items=[item for item in items if item not in kept])
    items[:] = kept


@pytest.fixture
def new_index():
    """Start further loopback indexes: mirrors, extra indexes."""
    started = []

    def start(**options):
        started.append(Index(**options))
        return started[-1]

    yield start
    for each in started:
        each.close()


@pytest.fixture
def index(new_index):
    return new_index()


@pytest.fixture
def vendor(new_index):
    """Every named PyTorch index is mirrored by this one."""
    return new_index(vendor=True)


@pytest.fixture(scope="session")
def python_folder(tmp_path_factory):
    """A folder with only this Python. First on PATH, it saves each test a second of uv's search."""
    folder = tmp_path_factory.mktemp("python")
    if os.name == "posix":
        (folder / f"python{PYTHON}").symlink_to(Path(sys.executable).resolve())
    return folder


@pytest.fixture
def project(tmp_path, index, vendor, python_folder, monkeypatch, capfd):
    """An empty project that can reach the loopback indexes, and none of the user's settings."""
    for name in [name for name in os.environ if name.startswith(("UV_", "PIP_", "SSL_CERT_DIR"))]:
        monkeypatch.delenv(name)
    settings = {
        "PATH": f"{python_folder}{os.pathsep}{os.environ['PATH']}",
        "UV_DEFAULT_INDEX": index.url,
        "LOCKMATRIX_TORCH_MIRROR": vendor.url,
        "UV_CACHE_DIR": tmp_path / "cache",
        "UV_HTTP_RETRIES": 0,
        "UV_PYTHON_DOWNLOADS": "never",
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_CACHE_DIR": tmp_path / "pip-cache",
        "PIP_RETRIES": 0,
        "XDG_CONFIG_HOME": tmp_path / "config",
        "XDG_CONFIG_DIRS": tmp_path / "config",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, str(value))
    return Workspace(tmp_path / "project", capfd)


@pytest.fixture(params=["uv", "pip-tools"])
def resolver(request):
    """A line of configuration for each back end."""
    return f'resolver = "{request.param}"\n'
