"""A view is built as `uv sync --frozen` builds it, or refused as that refuses it."""

import os
import subprocess

import pytest
from support.building import BACKEND, add_sdist
from support.uv_projects import configure_views, uv_project
from uv import find_uv_bin

#: A build that notes its settings and the torch that it found.
NOTING = BACKEND.replace(
    '    name = "NAME',
    """    import importlib.metadata, os
    torch = [each.version for each in importlib.metadata.distributions(name="torch")]
    settings = args[0] if args else options.get("config_settings")
    facts = [settings or None, torch, os.environ.get("FLAVOUR")]
    pathlib.Path("NAME/built.txt").write_text(str(facts))
    name = "NAME""",
)
ROUTED = """
index = [{ name = "vendor", url = "VENDOR", explicit = true }]
sources.torch.index = "vendor"
"""
MATCHING = 'extra-build-dependencies.ext = [{ requirement = "torch", match-runtime = true }]'
CASES = {
    "settings for one package": ([], 'config-settings-package.ext = { a = "1", b = ["2", "3"] }'),
    "settings for all": ([], 'config-settings.a = "1"\nconfig-settings-package.Ext.b = "2"'),
    "variables": ([], 'extra-build-variables.ext.FLAVOUR = "mild"'),
    "no wheel of one package": ([], 'no-binary-package = ["ext"]'),
    "the newest torch": (["torch"], ""),
    "the newest torch, though the lock's is routed": (["torch"], ROUTED),
    "a constrained torch": (["torch"], 'build-constraint-dependencies = ["torch<2"]'),
    "the lock's torch": (["torch"], MATCHING),
    "the lock's routed torch": (["torch"], ROUTED + MATCHING),
    "an added torch": ([], 'extra-build-dependencies.ext = ["torch"]'),
    "an added torch that is routed": ([], ROUTED + 'extra-build-dependencies.ext = ["torch"]'),
    "the same, under a constraint": (
        [],
        f'{ROUTED}extra-build-dependencies.ext = ["torch"]\n'
        'build-constraint-dependencies = ["torch<2.5"]',
    ),
    "no isolation": ([], 'no-build-isolation-package = ["ext"]'),
    "a torch that no index has": (["torch==2+cpu"], ROUTED),
}


def built_in(folder):
    notes = [path.read_text() for path in folder.glob("lib/*/site-packages/ext/built.txt")]
    return notes or sorted(path.name for path in folder.glob("lib/*/site-packages/ext-*"))


@pytest.mark.parametrize("case", CASES)
@pytest.mark.sampled
def test_a_build_gets_what_uv_gives_it(project, index, vendor, tmp_path, monkeypatch, case):
    requires, settings = CASES[case]
    monkeypatch.setattr("support.building.BACKEND", NOTING)
    index.add_versions("torch", "1", "2", "3")
    vendor.add_versions("torch", "2+cpu", "2.5+cpu")
    add_sdist(index, "ext", requires=requires, has_metadata=True)
    if "binary" in settings:
        index.add("ext 1")
    uv_project(project, ["ext", "torch==2"], settings.replace("VENDOR", vendor.url), cpu=[])
    configure_views(project, extras=["cpu"])
    env = os.environ | {"UV_CACHE_DIR": str(tmp_path / "other-cache")}
    command = [find_uv_bin(), "sync", "--frozen"]
    done = subprocess.run(command, cwd=project.root, env=env, capture_output=True)

    run = project.run("sync", "--env", "ours")

    assert bool(run.status) == bool(done.returncode), run.text
    if not done.returncode:
        assert built_in(project.root / "ours") == built_in(project.root / ".venv") != []


def test_a_change_of_the_settings_builds_it_again(project, index, monkeypatch):
    monkeypatch.setattr("support.building.BACKEND", NOTING)
    add_sdist(index, "ext", has_metadata=True)
    index.add("ext 1")
    uv_project(project, ["ext"], cpu=[])
    configure_views(project, extras=["cpu"])
    folders = [project.root / "ours", project.root / ".lockmatrix/envs/cpu"]

    for setting, built in [
        ("", "ext-1.dist-info"),
        ('no-binary-package = ["ext"]', "[None, [], None]"),
        ('config-settings-package.ext.a = "1"', "[{'a': '1'}, [], None]"),
    ]:
        project.write("pyproject.toml", f"{project.read('pyproject.toml')}{setting}\n")
        project.run("sync", expect=0)
        project.run("sync", "--env", "ours", expect=0)
        assert [built_in(folder) for folder in folders] == [[built], [built]]
