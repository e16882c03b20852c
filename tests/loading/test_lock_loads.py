"""`lock` takes the releases whose native code loads, or says which would."""

import os

import pytest
from support.extensions import (
    NEWER_STABLE,
    STABLE,
    publish_extension,
    publish_stack,
    publish_torch,
    wheels_fetched,
)
from support.native import NEW, OLD, add_native, for_arm, library, needs_gcc
from support.uv_projects import assert_uv_is_content, configure_views, locked, pyproject

pytestmark = needs_gcc
EXAMPLE = "torch==2.8.0\ntorchcodec"
WHY_NOT = "1.0 needs libcudart.so.13, and torch 2.8.0 brings 12"


@pytest.fixture(autouse=True)
def _stack(index):
    publish_stack(index)
    index.add("six 1")


def versions(project, *names, target="cuda"):
    return tuple(project.pins(target).get(name) for name in names)


def test_the_newest_release_of_this_torchs_time_is_taken(project, index, resolver):
    project.configure(resolver, cuda=EXAMPLE)
    fetched = wheels_fetched(index, "torchcodec")

    run = project.lock()

    assert versions(project, "torch", "torchcodec") == ("2.8.0", "0.7")
    assert f"torchcodec  0.7     cuda     {WHY_NOT}" in run.out
    assert {name.split("-")[1] for name, _ in fetched} == {"1.0", "0.7"}
    project.run("verify", "--probe=binaries", expect=0)
    assert project.check("--online").codes == []


def test_a_pylock_file_is_steered(project):
    project.configure('output = "pylock.toml"', cuda=EXAMPLE)
    assert project.plan().json["passed_over"] == [
        {
            "target": "cuda",
            "package": "torchcodec",
            "version": "0.7",
            "passed_over": "1.0",
            "reason": WHY_NOT,
        }
    ]
    assert project.pins("cuda", "pylock.toml")["torchcodec"] == "0.7"


def test_a_uv_lock_is_steered_and_stays_uvs_own(project):
    project.write("pyproject.toml", pyproject(["six"], cpu=[], cuda=EXAMPLE.split()))
    configure_views(project)
    project.lock()
    assert locked(project, "torchcodec") == ["0.7"]
    assert_uv_is_content(project)
    assert project.plan("--upgrade").moves == {}


def test_a_uv_lock_whose_extras_need_two_releases_is_refused_with_a_version(project):
    old, new = ["torch==2.7.0", "torchcodec"], ["torch==2.8.0", "torchcodec"]
    project.write("pyproject.toml", pyproject(old=old, new=new))
    configure_views(project, 'accelerator = "cuda"', ["old", "new"])
    assert '`torchcodec==0.7` would load; add `"torchcodec==0.7"` to the extra `new`' in (
        project.refused().out
    )


def test_another_processor_is_steered_from_here(project, index):
    arm = "py3-none-manylinux_2_28_aarch64"
    for version, glibc in [("1", None), ("2", "GLIBC_2.34")]:
        add_native(index, f"lib {version}", {"a.so": for_arm(library(version=glibc))}, tag=arm)
    project.configure('platform = "aarch64-manylinux_2_28"', cpu="lib")
    assert "2 needs glibc 2.34, and the target has 2.28" in project.lock().out
    assert project.pins("cpu") == {"lib": "1"}


def test_a_release_that_links_and_is_for_another_torch_is_refused(project):
    project.configure(cuda="torch==2.8.0\ntorchcodec==0.8")
    [error] = project.refused("--format=json").json["findings"]
    assert (error["code"], error["file"], error["line"]) == (
        "mixed-builds",
        "requirements/cuda.in",
        2,
    )
    assert error["hint"] == (
        "`torchcodec==0.7` would load, but requirements/cuda.in:2 asks for `torchcodec==0.8`"
    )


def test_only_what_has_no_cure_is_reported(project, index):
    publish_extension(index, "torchao 1", "2025-09-01")
    publish_extension(index, "torchao 2", "2025-12-01", NEW)
    project.configure(cuda="torch==2.8.0\ntorchcodec==0.8\ntorchao")
    findings = project.refused("--format=json").json["findings"]
    assert [each["package"] for each in findings] == ["torchcodec"]


def test_a_free_torch_stays_the_newest_if_the_extension_can_move(project, index):
    publish_extension(index, "kernels 1", "2025-10-20")
    publish_extension(index, "kernels 2", "2025-10-21", cuda=12)
    project.configure(cuda="torch\nkernels")
    project.lock()
    assert versions(project, "torch", "kernels") == ("2.9.0", "1")


@pytest.mark.parametrize(
    ("pin", "torch"), [("torchcodec==0.5", "2.7.0"), ("torchcodec==0.7", "2.8.0")]
)
def test_otherwise_torch_moves_to_the_one_that_it_was_built_for(project, pin, torch):
    project.configure(cuda=f"torch\n{pin}")
    assert f"{pin.replace('==', ' ')} was built for torch {torch[:3]}" in project.lock().out
    assert versions(project, "torch") == (torch,)


def test_for_the_stable_interface_torch_goes_down_only_to_the_right_cuda(project, index):
    publish_extension(index, "kernels 1", "2025-05-01", STABLE, cuda=12)
    project.configure(cuda="torch\nkernels")
    project.lock()
    assert versions(project, "torch") == ("2.8.0",)


def test_a_locked_torch_moves_for_a_new_extension_and_says_so(project):
    project.configure(cuda="torch")
    project.lock()
    project.configure(cuda="torch\ntorchcodec==0.7")
    assert project.plan().reasons["cuda", "torch"].startswith("torchcodec 0.7 was built for")


def test_later_releases_of_the_stable_interface_are_not_passed_over(project, index):
    for version, date in [("1", "2025-09-01"), ("2", "2025-11-01"), ("3", "2025-11-02")]:
        publish_extension(index, f"kernels {version}", date, STABLE)
    publish_extension(index, "kernels 4", "2025-12-01", NEWER_STABLE)
    project.configure(cuda="torch==2.8.0\nkernels")
    project.lock()
    assert versions(project, "kernels") == ("3",)


def test_with_no_dates_the_newest_that_links_is_taken(project, index):
    for version, uses in enumerate([OLD, OLD, NEW, NEW]):
        add_native(index, f"kernels {version}", {"_C.so": library("", uses)}, uploaded=None)
    project.configure(cuda="torch==2.8.0\nkernels")
    project.lock()
    assert versions(project, "kernels") == ("1",)


@pytest.mark.parametrize("tag", ["py3-none-any", "sdist"])
def test_a_release_from_before_there_was_native_code_is_no_cure(project, index, tag):
    index.add("kernels 0.1", tag=tag)
    publish_extension(index, "kernels 2", "2025-12-01", NEW)
    project.configure(cuda="torch==2.8.0\nkernels")
    assert (
        "`torch==2.9.0` would let `kernels` load, but requirements/cuda.in:1 asks for "
        "`torch==2.8.0`"
    ) in project.refused().out


def test_a_package_that_pins_the_faulty_one_moves_if_nothing_else_can(project, index):
    index.add("engine 1", "torchcodec==0.7")
    index.add("engine 2", "torchcodec==1.0")
    project.configure(cuda="torch==2.8.0\nengine")
    project.lock()
    assert versions(project, "engine", "torchcodec") == ("1", "0.7")

    project.configure(cuda="torch==2.8.0\nengine==2")
    assert "engine 2 asks for `torchcodec==1.0`" in project.refused().out


def test_tvm_ffi_moves_as_torch_does(project, index):
    for version, symbol in [("1", "TVMFFIOld"), ("2", "TVMFFINew")]:
        add_native(index, f"apache-tvm-ffi {version}", {"libtvm_ffi.so": library(defines=symbol)})
    add_native(
        index, "grammar 1", {"a.so": library("libtvm_ffi.so", "TVMFFIOld")}, "apache-tvm-ffi"
    )
    project.configure(cpu="grammar")
    project.lock()
    assert project.pins("cpu")["apache-tvm-ffi"] == "1"


def test_the_build_whose_label_names_this_torch_is_taken(project, index):
    for label in ("pt27", "pt28", "pt29"):
        publish_extension(index, f"scatter 1+{label}", "2025-12-01")
    project.configure(cuda="torch==2.8.0\nscatter")
    assert project.plan().codes == []
    assert versions(project, "scatter") == ("1+pt28",)


@pytest.mark.parametrize(
    ("arch", "torch"), [("sm90", "2.9.0"), ("sm75", "2.8.0"), ("sm70", "2.7.0")]
)
def test_archs_steer_torch_and_its_extensions_follow(project, arch, torch):
    project.configure(f'archs = ["{arch}"]', cuda="torch\ntorchcodec")
    project.lock()
    codec = {"2.9.0": "1.0", "2.8.0": "0.7", "2.7.0": "0.5"}[torch]
    assert versions(project, "torch", "torchcodec") == (torch, codec)


def test_driver_steers_torch_and_what_carries_its_own_cuda(project, index):
    for version, major in [("1", 12), ("2", 13)]:
        own = f"libcudart-0a1b2c3d.so.{major}"
        add_native(index, f"solo {version}", {"a.so": library(own), own: library()})
    project.configure("driver = 570", cuda="torch\ntorchcodec\nsolo")
    project.lock()
    assert versions(project, "torch", "torchcodec", "solo") == ("2.8.0", "0.7", "1")


def test_a_provided_torch_is_not_moved(project, index):
    for version, date in [("1", "2025-09-01"), ("2", "2025-12-01")]:
        publish_extension(index, f"torchao {version}", date)
    project.configure('torch.provided = "2.8.0"', cuda="torchao")
    project.lock()
    assert project.pins("cuda") == {"torchao": "1"}


@pytest.mark.parametrize(
    ("provided", "version"), [("2.8.0", "1"), ("2.8.0+cu128", "1"), ("2.8.0+cu130", "2")]
)
def test_the_default_indexs_build_stands_for_a_provided_cuda_torch(
    project, index, provided, version
):
    publish_extension(index, "kernels 1", "2025-09-01", STABLE)
    publish_extension(index, "kernels 2", "2025-12-01", STABLE, cuda=13)
    publish_extension(index, "kernels 3", "2025-12-02", NEWER_STABLE)
    project.configure(f'torch.provided = "{provided}"', cuda="kernels")
    project.lock()
    assert project.pins("cuda") == {"kernels": version}


def test_an_extension_follows_a_provided_torch(project, index):
    for version, date in [("1", "2025-09-01"), ("2", "2025-12-01")]:
        publish_extension(index, f"torchao {version}", date)
    for torch, version in [("2.8.0", "1"), ("2.9.0", "2")]:
        project.configure(f'torch.provided = "{torch}"', cuda="torchao")
        project.lock()
        assert project.pins("cuda") == {"torchao": version}


def test_nor_is_an_ancient_release_reached_through_a_dependent(project, index):
    index.add("kernels 0.1")
    publish_extension(index, "kernels 2", "2025-12-01", NEW)
    index.add("engine 1", "kernels<2")
    index.add("engine 2", "kernels>=2")
    project.configure(cuda="torch==2.8.0\nengine")
    assert "engine 2" not in project.refused("--format=json").json["findings"][0]["hint"]


def test_a_library_that_is_wholly_absent_is_looked_for_in_torch_and_in_extras(project, index):
    add_native(index, "nvidia-curand 10", {"libcurand.so.10": library()})
    extra = 'nvidia-curand; extra == "cuda"'
    add_native(index, "runtime 1", {"a.so": library("libcurand.so.10")}, extra)
    project.configure(cuda="runtime")
    assert "`runtime[cuda]` brings wheels of the toolkit" in project.refused().out

    publish_torch(index, "2.8.0", **{"lib/libcurand.so.10": library()})
    project.configure(cuda="torch\nruntime")
    project.lock()
    assert versions(project, "torch") == ("2.8.0",)


def test_a_hint_for_one_of_several_targets_can_be_followed(project):
    project.configure('accelerator = "cuda"', old=EXAMPLE, new="torch==2.9.0\ntorchcodec")
    project.lock("--resolve-only")
    [error] = project.check("--online").findings("missing-library")
    assert "-P asks for `torchcodec==0.7`" in project.refused("-P", "torchcodec==0.7").out
    project.run(*error["hint"].split("`")[-2].split()[1:], expect=0)
    project.run("check", "--online", expect=0)


def test_targets_agree_on_a_release_that_loads_on_all(project, index):
    publish_extension(index, "kernels 1", "2025-05-01", STABLE)
    publish_extension(index, "kernels 2", "2025-12-01", NEWER_STABLE)
    config = 'accelerator = "cuda"\nsame-version = ["kernels"]'
    project.configure(config, old="torch==2.8.0\nkernels", new="torch\nkernels")
    project.lock()
    assert [project.pins(name)["kernels"] for name in ("old", "new")] == ["1", "1"]


def test_targets_that_cannot_agree_are_told_of_the_wheels(project):
    config = 'accelerator = "cuda"\nsame-version = ["torchcodec"]'
    project.configure(config, old=EXAMPLE, new="torch==2.9.0\ntorchcodec")
    [skew] = project.refused("--format=json").findings("version-skew")
    assert "a release that loads" in skew["message"]


def test_a_base_moves_its_torch_for_a_layer(project):
    project.configure('accelerator = "cuda"', base="torch", top="-r base.txt\ntorchcodec==0.7")
    project.lock()
    assert project.pins("base")["torch"] == "2.8.0"


@pytest.mark.parametrize("keys", ["no-deps = true", 'exclude = ["torch"]'])
def test_an_overlay_suits_the_torch_of_its_base(project, keys):
    config = f'accelerator = "cuda"\n[targets.top]\n{keys}\nruntime = ["requirements/base.txt"]'
    project.configure(config, top="torchcodec", base="torch==2.8.0")
    project.write("requirements/base.txt", "# Written by lockmatrix.\n")
    project.lock()
    assert project.pins("top") == {"torchcodec": "0.7"}

    project.write("requirements/base.in", "torch==2.9.0")
    assert "leave out `-t`" in project.refused("-t", "base").out
    project.lock()
    assert project.pins("top") == {"torchcodec": "1.0"}


def test_a_rule_binds_the_search(project):
    project.configure('rules = [{ require = "torchcodec!=0.7", reason = "why" }]', cuda=EXAMPLE)
    project.lock()
    assert versions(project, "torchcodec") == ("0.6",)


def test_an_accepted_fault_steers_nothing(project):
    accept = '[[accept]]\ncode = "missing-library"\npackage = "torchcodec"\nreason = "unused"'
    project.configure(accept, cuda=EXAMPLE)
    project.lock()
    assert versions(project, "torchcodec") == ("1.0",)


class TestOtherPublishers:
    @pytest.fixture(autouse=True)
    def _releases(self, index):
        publish_extension(index, "kernels 1", "2025-09-01")
        publish_extension(index, "kernels 2", "2025-12-01")

    def test_their_dates_choose_a_release(self, project):
        project.configure(cuda="torch==2.8.0\nkernels")
        assert project.plan().codes == []
        assert versions(project, "kernels") == ("1",)

    def test_and_otherwise_warn_and_move_no_torch(self, project):
        project.configure(cuda="torch\nkernels==1")
        [warning] = project.plan().json["findings"]
        assert (warning["code"], warning["severity"]) == ("mixed-builds", "warning")
        assert warning["hint"].startswith("`kernels==2` would load")
        assert versions(project, "torch") == ("2.9.0",)


@pytest.mark.parametrize(
    ("own", "dependent", "status"),
    [
        ("torch==2.8.0", "torchao", 0),
        ("torch>=2.7,<2.9", "torchao", 0),
        ("torch", "torchao==1 torch==2.8.0", 0),
        ("torch>=2.7,<3", "torchao", 1),
        ("torch", "torchao>=1 torch==2.8.0", 1),
    ],
)
def test_a_declaration_outranks_the_date(project, index, own, dependent, status):
    publish_extension(index, "torchao 1", "2025-12-01", OLD, own)
    index.add("engine 1", *dependent.split())
    project.configure(cuda="torch==2.8.0\nengine")
    project.run("lock", expect=status)


def test_an_override_does_not_change_what_a_release_was_built_for(project, index):
    publish_extension(index, "torchvision 1", "2025-09-01", OLD, "torch==2.7.0")
    project.configure('overrides = ["overrides.txt"]', cuda="torchvision")
    project.write("overrides.txt", "torch==2.8.0")
    assert "it requires torch==2.7.0" in project.refused().out


def test_the_dates_of_a_mirror_that_copied_all_at_once_say_nothing(project, index):
    for number, file in enumerate(index.files.values()):
        file.uploaded = f"2026-01-01T00:{number:02}:00Z"
    project.configure(cuda="torch==2.8.0\ntorchcodec==0.7")
    project.lock()
    assert "do not tell which torch" in project.run("verify", "--probe=binaries", expect=0).out


def test_a_build_from_torchs_index_has_the_date_of_its_twin(project, index, vendor):
    files = {"lib/libtorch_cpu.so": library(defines=f"{OLD} {STABLE}")}
    add_native(vendor, "torch 2.8.0+cpu", files)
    for version in ("0.7", "0.8"):
        publish_extension(vendor, f"torchcodec {version}+cpu", "2020-01-01")
    project.configure('torch.index = "cpu"', cpu=EXAMPLE)
    project.lock()
    assert project.pins("cpu")["torchcodec"] == "0.7+cpu"


class TestLockedPins:
    def test_they_stay_and_are_not_read(self, project, index):
        project.configure(cuda=EXAMPLE)
        run = project.lock("--resolve-only")
        assert ("unproved" in run.err, versions(project, "torchcodec")) == (True, ("1.0",))
        project.configure(cuda=f"{EXAMPLE}\nsix")
        fetched = wheels_fetched(index)

        assert project.plan().moves == {("cuda", "six"): (None, "1")}
        assert {name.split("-")[0] for name, _ in fetched} == {"six"}

    def test_adoption_with_a_provided_torch_reads_nothing(self, project, index):
        publish_extension(index, "kernels 1", "2025-12-01", NEW)
        project.configure('torch.provided = "2.8.0"', cuda="kernels")
        project.seed("requirements/cuda.txt", "kernels==1")
        assert "libraries" not in project.lock().err

    def test_a_new_extension_has_only_what_it_links_looked_at(self, project, index):
        project.configure(cuda="torch==2.8.0\nsix")
        project.lock("--resolve-only")
        project.configure(cuda="torch==2.8.0\nsix\ntorchcodec==0.7")
        fetched = wheels_fetched(index)
        project.lock()
        assert "six" not in {name.split("-")[0] for name, _ in fetched}

    def test_naming_one_mends_it_as_the_hint_says(self, project):
        project.configure(cuda=EXAMPLE)
        project.lock("--resolve-only")
        hint = "`torchcodec==0.7` would load; run `lockmatrix lock -P torchcodec==0.7`"
        assert hint in project.run("verify", "--probe=binaries", expect=1).out
        assert hint in project.run("check", "--online", expect=1).out

        for option in ("--upgrade", "-Ptorchcodec"):
            run = project.plan(option, "--dry-run")
            assert run.moves == {("cuda", "torchcodec"): ("1.0", "0.7")}
            assert run.reasons["cuda", "torchcodec"] == WHY_NOT

    @pytest.mark.parametrize(
        "command", ["lock --upgrade", "lock -P torchcodec", "refresh --no-probes"]
    )
    def test_an_upgrade_stops_at_what_loads(self, project, command):
        project.configure(cuda=EXAMPLE)
        project.lock("-P", "torchcodec==0.6")
        assert WHY_NOT in project.run(*command.split(), expect=0).out
        assert versions(project, "torchcodec") == ("0.7",)

    def test_one_that_links_a_moved_torch_follows_it(self, project):
        project.configure(cuda=EXAMPLE)
        project.lock()
        project.configure(cuda="torch==2.9.0\ntorchcodec")
        run = project.plan()
        assert run.moves["cuda", "torchcodec"] == ("0.7", "1.0")
        assert run.reasons["cuda", "torchcodec"].startswith("0.7 was built for torch 2.8")

    def test_torch_is_upgraded_only_as_far_as_a_pinned_extension_allows(self, project):
        project.configure(cuda="torch\ntorchcodec==0.7")
        project.lock()
        assert project.plan("--upgrade").moves == project.plan("-P", "torch").moves == {}

    @pytest.mark.parametrize("command", ["lock --upgrade", "refresh --no-probes"])
    def test_an_upgrade_that_brings_a_dependency_which_cannot_load_waits(
        self, project, index, command
    ):
        index.add("engine 1")
        project.configure(cpu="engine\nsix")
        project.lock()
        add_native(index, "lib 1", {"a.so": library(version="GLIBC_2.34")})
        for version in range(2, 12):
            index.add(f"engine {version}", "lib")
        index.add("six 2")
        assert "lib 1 needs glibc 2.34" in project.run(*command.split(), expect=0).out
        assert project.pins("cpu") == {"engine": "1", "six": "2"}

    def test_a_fault_that_was_there_does_not_block_torchs_move(self, project, index):
        add_native(index, "lib 1", {"a.so": library(version="GLIBC_2.34")})
        project.configure(cuda="torch==2.8.0\nlib")
        project.lock("--resolve-only")
        project.configure(cuda="torch==2.9.0\nlib")
        assert "The errors above remain" in project.run("lock", expect=1).out
        assert versions(project, "torch") == ("2.9.0",)

    def test_on_another_platform_they_are_judged_anew(self, project, index):
        for version, glibc in [("1", None), ("2", "GLIBC_2.34")]:
            add_native(index, f"lib {version}", {"a.so": library(version=glibc)})
        project.configure('platform = "x86_64-manylinux_2_34"', cpu="lib")
        project.lock()
        project.configure(cpu="lib")
        assert project.plan().moves == {("cpu", "lib"): ("2", "1")}


@pytest.mark.parametrize("version", ["1.0", "0.7"])
def test_a_wheel_out_of_reach_changes_no_choice_and_writes_nothing(project, index, version):
    project.configure(cuda=EXAMPLE)
    wheel = f"/torchcodec-{version}-"
    index.intercept = lambda it: it.is_ours and wheel in it.path and it.reply(503)
    project.refused(status=3)


class TestLargeLibraries:
    BALLAST = 5 * 2**20

    @pytest.fixture(autouse=True)
    def _large_torch(self, index):
        publish_torch(index, "2.8.0", os.urandom(self.BALLAST))

    def large_ones_read(self, project, index, inputs, config=""):
        """libtorch_cpu.so counts as one, and libtorch_cuda.so as two."""
        fetched = wheels_fetched(index, "torch-")
        project.configure(config, cuda=f"torch==2.8.0\n{inputs}")
        project.run("lock", "--dry-run")
        spans = (span.removeprefix("bytes=").split("-") for _, span in fetched)
        return sum(int(last) - int(first) for first, last in spans) // self.BALLAST

    def test_none_is_read_for_torch_alone_or_for_a_fault_that_shows_without(self, project, index):
        assert self.large_ones_read(project, index, "") == 0
        assert self.large_ones_read(project, index, "torchcodec==0.8,==0.7") == 0

    def test_each_is_read_once_and_the_gpus_only_if_need_be(self, project, index):
        publish_extension(index, "torchao 1", "2025-09-01", f"{OLD} _ZN2at4cuda4syncEv")
        assert self.large_ones_read(project, index, "torchao") == 1
        assert self.large_ones_read(project, index, "torchcodec") == 0
        assert self.large_ones_read(project, index, "", 'archs = ["sm80"]') == 2

    @pytest.mark.parametrize(("symbol", "status"), [("4syncEv", 0), ("4waitEv", 1)])
    def test_the_gpus_decides_for_another_publishers_release(self, project, index, symbol, status):
        publish_extension(index, "lib 1", "2025-09-01", f"_ZN2at4cuda{symbol}")
        project.configure(cuda="torch==2.8.0\nlib")
        project.run("lock", expect=status)


class TestWhy:
    def test_only_the_releases_that_load_fit(self, project):
        project.configure(cuda=EXAMPLE)
        project.lock()
        text = project.run("why", "torchcodec", expect=0).out
        assert "newest:  1.0, which needs libcudart.so.13, and torch 2.8.0 brings 12" in text
        assert text.endswith("as the dependents stand: 0.6, 0.7.\n")

    def test_so_do_only_the_torches_that_suit_the_extensions(self, project):
        project.configure(cuda="torch\ntorchcodec==0.7")
        project.lock()
        [target] = project.run("why", "torch", "--format=json", expect=0).json["targets"]
        assert target["fitting"] == ["2.8.0"]
        assert target["load_fault"].endswith("torchcodec 0.7, which was built for torch 2.8")
