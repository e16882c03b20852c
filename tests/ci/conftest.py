import os

import pytest
from support.hub import Hub


@pytest.fixture
def hub(project, index, tmp_path, monkeypatch):
    """The project, locked and pushed."""
    hub = Hub(tmp_path / "hub")
    monkeypatch.setenv("PATH", f"{hub.folder}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    index.add("six 1")
    index.add("idna 1")
    config = '[commands]\nsmoke = ["python", "-c", "import idna, six"]'
    project.configure(config, cpu="idna\nsix", cuda="idna\nsix")
    project.lock()
    hub.host(project)
    return hub


@pytest.fixture
def upgraded(hub, project, index):
    index.add("six 2")
    project.lock("--upgrade")
    return project


@pytest.fixture
def lab(hub, project):
    """The target `cuda` has a runner of its own. It needs no GPU, since there is none here."""
    own = '[targets.cuda]\nrunner = "lab"\naccelerator = "cpu"'
    project.edit("lockmatrix.toml", "[targets.cuda]", own)
    project.lock()
