"""`torch.packages` takes other packages than the torch family from torch's index."""

import pytest
from support.torches import add_torch, installed

LISTED = '[targets.rocm]\ntorch = { index = "rocm7.2", packages = ["xformers", "torchao"] }\n'
PROVIDED = LISTED.replace("{ ", '{ provided = "2.13.0", ')


@pytest.fixture(autouse=True)
def published(index, vendor):
    add_torch(index, "2.13.0")
    add_torch(vendor, "2.13.0+rocm7.2")
    index.add("engine 1", "xformers")
    index.add("xformers 2", "torch")
    vendor.add("xformers 1+rocm7.2", "torch")
    vendor.add("torchao 1+rocm7.2")


@pytest.mark.parametrize("config", [LISTED, PROVIDED])
@pytest.mark.parametrize("asked", ["xformers", "engine"])
def test_a_listed_package_comes_from_there_if_it_is_needed(project, resolver, config, asked):
    project.configure(resolver + config, rocm=asked)
    project.lock()
    assert project.pins("rocm")["xformers"] == "1+rocm7.2"
    assert "torchao" not in project.pins("rocm")
    assert project.check("--online").codes == []


def test_one_that_only_that_index_has_is_found_through_a_dependent(project, index):
    index.add("quantiser 1", "torchao")
    project.configure(LISTED, rocm="quantiser")
    project.lock()
    assert project.pins("rocm") == {"quantiser": "1", "torchao": "1+rocm7.2"}


def test_listing_a_package_makes_the_lock_stale_and_moves_it(project):
    project.configure('[targets.rocm]\ntorch.index = "rocm7.2"', rocm="engine")
    project.lock()
    project.configure(LISTED, rocm="engine")
    assert project.check().codes == ["stale-lock"]
    assert project.plan().moves == {("rocm", "xformers"): ("2", "1+rocm7.2")}


def test_it_never_falls_back_to_the_default_index(project):
    project.configure(LISTED, rocm="xformers>=2")
    assert "xformers" in project.refused().text
    project.configure(LISTED.replace("torchao", "engine"), rocm="engine")
    assert "`torch.packages` lists engine, and the torch index has none" in project.refused().text


def test_it_is_installed_from_there_beside_any_torch(
    project, new_index, vendor, monkeypatch, tmp_path
):
    project.configure(PROVIDED.replace('"rocm7.2"', f'"{vendor.url}"'), rocm="engine")
    project.lock()
    project.run("sync", "-t", "rocm", "--env", tmp_path / "env", expect=0)
    assert installed(tmp_path / "env")["xformers"] == "1+rocm7.2"

    cpu = new_index(vendor=True)
    add_torch(cpu, "2.13.0+cpu")
    monkeypatch.setenv("LOCKMATRIX_TORCH_MIRROR", cpu.url)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "-1")
    project.run("verify", expect=0)
    stand_in = installed(project.root / ".lockmatrix/envs/rocm+stand-in")
    assert (stand_in["torch"], stand_in["xformers"]) == ("2.13.0+cpu", "1+rocm7.2")


def test_it_needs_an_index(project):
    project.configure('torch.packages = ["xformers"]', rocm="engine")
    assert "torch.packages: needs `torch.index`" in project.refused(status=2).err
