"""PyTorch's indexes under each of their names, and other indexes' corners."""

import pytest
from support.index import build_wheel
from support.torches import add_torch, installed

from lockmatrix.model.vendors import PYTORCH_INDEXES

NIGHTLY = "2.15.0.dev20261201"


@pytest.fixture
def mirror(vendor, new_index):
    """Gives a loopback index for each name under the mirror."""
    indexes = {}

    def forward(handler):
        name, _, project = handler.path.removeprefix("/simple/").rstrip("/").rpartition("/")
        if name in indexes:
            return handler.reply(302, headers={"Location": f"{indexes[name].url}/{project}/"})
        return handler.reply(403)

    vendor.intercept = forward
    return lambda name: indexes.setdefault(name, new_index(vendor=True))


@pytest.mark.parametrize(
    ("named", "override"),
    [("nightly/cu134", "torch"), (f"{PYTORCH_INDEXES}/nightly/cu134/", "torch>=2.15.0.dev0")],
)
def test_an_override_locks_a_nightly_and_its_stand_in_is_a_nightly(
    project, index, mirror, named, override
):
    add_torch(index, "2.14.0")
    index.add("triton 3.8")
    mirror("nightly/cu134").add("triton 3.9+gitabc")
    add_torch(mirror("nightly/cu134"), f"{NIGHTLY}+cu134", "triton==3.9+gitabc")
    add_torch(mirror("nightly/cpu"), f"{NIGHTLY}+cpu")
    config = f'torch.index = "{named}"\noverrides = ["nightly.txt"]\n[commands]\nsmoke = ["true"]'
    project.configure(config, cuda="torch==2.14.0")
    project.write("nightly.txt", override)

    project.lock()
    project.run("verify", "--probe", "smoke", expect=0)

    assert project.pins("cuda") == {"torch": f"{NIGHTLY}+cu134", "triton": "3.9+gitabc"}
    assert project.check().codes == []
    stand_in = installed(project.root / ".lockmatrix/envs/cuda+stand-in")
    assert stand_in == {"torch": f"{NIGHTLY}+cpu", "triton": "3.8"}


def test_it_may_be_an_inputs_only_index(project, mirror):
    add_torch(mirror("cpu"), "2.13.0+cpu")
    project.configure(cpu=f"--index-url {PYTORCH_INDEXES}/cpu\ntorch")

    project.lock()
    project.run("sync", expect=0)

    assert f"--index-url {PYTORCH_INDEXES}/cpu\n" in project.read("requirements/cpu.txt")
    project.write("requirements/cpu.in", f"--index-url {PYTORCH_INDEXES}/cpu\ntorch\nunknown")
    assert "unknown" in project.refused(status=1).out


def test_as_an_extra_index_it_hides_no_package_and_no_wheel(project, index, mirror, resolver):
    add_torch(mirror("cpu"), "2.13.0+cpu", "markup", "old>=2")
    mirror("cpu").add("markup 1", tag="cp313-cp313-win_amd64")
    mirror("cpu").add("old 1")
    wheel = index.add("markup 1")
    index.add("old 2")
    index.add("six 1")
    project.configure(resolver, cpu=f"--extra-index-url {PYTORCH_INDEXES}/cpu\ntorch\nsix")

    project.lock()
    project.run("sync", expect=0)

    assert project.pins("cpu") == {"markup": "1", "old": "2", "six": "1", "torch": "2.13.0+cpu"}
    assert project.hashes("cpu", "markup") == {wheel.sha256}
    assert project.check("--online").codes == []


def test_a_copy_that_lacks_a_pins_release_does_not_move_it(project, index, mirror):
    mirror("cpu").add("six 1")
    index.add_versions("six", "1", "2")
    project.configure(cpu=f"--extra-index-url {PYTORCH_INDEXES}/cpu\nsix")
    project.seed("requirements/cpu.txt", "six==2")
    assert project.plan().moves == {}


@pytest.mark.parametrize(
    ("image", "status"), [("2.13.0a0+8145d630e8.nv26.6", 0), ("2.13.1a0+8145d630e8.nv26.6", 1)]
)
def test_a_vendors_image_provides_the_release_that_it_is_built_for(project, index, image, status):
    add_torch(index, "2.13.0")
    add_torch(index, image)
    config = '[commands]\nsmoke = ["true"]\n[targets.cuda]\ntorch.provided = "2.13.0"\n'
    project.configure(
        f'{config}[targets.image]\naccelerator = "cuda"',
        cuda="torch==2.13.0",
        image=f"torch=={image}",
    )
    project.lock()
    project.run("sync", "-t", "image", "--env", "image", expect=0)

    project.run("sync", "-t", "cuda", "--env", "image", expect=status)

    arguments = ["-t", "cuda", "--python", "image/bin/python", "--probe", "smoke", "--format=json"]
    [result] = project.run("verify", *arguments).json["targets"]
    assert (result["lock"] is not None) == (status == 0)


def test_a_vendors_many_packages_take_a_handful_of_runs(project, index, vendor):
    devices = [f"rocm-sdk-device-gfx{number}" for number in range(26)]
    for name in ("rocm-sdk-libraries", *devices):
        vendor.add(f"{name} 7.2")
    needs = [f'{name}==7.2; extra == "device-all"' for name in devices]
    vendor.add("rocm 7.2", 'rocm-sdk-libraries; extra == "libraries"', *needs, tag="sdist")
    index.add("rocm-sdk-libraries 0.1")
    add_torch(vendor, "2.13.0+rocm7.2", "rocm[libraries,device-all]==7.2")
    project.configure('torch.index = "rocm7.2"', rocm="torch")

    run = project.lock("-v")

    assert project.read("requirements/rocm.txt").count("# from torch.index") == 29
    assert project.pins("rocm")["rocm-sdk-libraries"] == "7.2"
    assert run.err.count(" pip compile requirements.in") <= 8


def test_a_file_that_changes_behind_its_url_is_found_and_hashed_again(project, index):
    file = index.add("app 1")
    project.configure(cpu=f"app @ http://{index.host}/files/{file.filename}")
    project.lock()
    assert project.check("--online").codes == []
    file.data = build_wheel("app", "1", files={"app.py": "changed = True"})[1]

    [finding] = project.check("--online").json["findings"]
    assert (finding["code"], finding["package"]) == ("wrong-hash", "app")
    assert project.plan().json["files"] == []

    project.lock("-P", "app")
    assert project.hashes("cpu", "app") == {file.sha256}
    assert project.check("--online").codes == []


def test_why_says_that_a_newer_release_is_on_a_later_index(project, index, new_index):
    first = new_index()
    first.add("six 1")
    index.add_versions("six", "1", "2")
    project.configure(f'extra-indexes = ["{first.url}"]', cpu="six")
    project.lock()

    out = project.run("why", "six", expect=0).out

    assert "2 is only on a later index" in out
    assert "lock -P" not in out
    project.edit("lockmatrix.toml", "extra-", 'index-strategy = "unsafe-best-match"\nextra-')
    assert project.plan("-P", "six").moves == {("cpu", "six"): ("1", "2")}


@pytest.mark.parametrize(
    "line", ["-e git+http://127.0.0.1:9/x.git#egg=x[gpu]", "./gone-1-py3-none-any.whl"]
)
def test_a_line_that_uv_refuses_is_named_where_it_stands(project, index, line):
    index.add("six 1")
    project.configure(cpu=f"# a comment\nsix\n{line}")

    error = project.refused(status=2).err

    assert "error: requirements/cpu.in:3: " in error
    assert "line 2" not in error
