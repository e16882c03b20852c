import pytest
from support.installing import UsersEnvironment


@pytest.fixture
def env(project, tmp_path, monkeypatch):
    for name in ("LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        monkeypatch.delenv(name, raising=False)
    return UsersEnvironment(project, tmp_path / "env")
