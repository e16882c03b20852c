"""`why` tells who needs a package, and what holds it where it is."""

import pytest
from support.compiling import compiled, headed, uv_compile
from support.torches import publish


@pytest.fixture(autouse=True)
def _releases(index):
    index.add_versions("ffi", "1", "2", "3", "4")
    index.add("grammar 1", "ffi>=2")
    index.add("kernels 1", "ffi<=3")
    index.add("server 1", "grammar")


def why(project, *arguments):
    return project.run("why", *arguments, "--format=json", expect=0).json


def account(project, *arguments):
    [only] = why(project, *arguments)["targets"]
    return only


def said(demands):
    return [(demand["from"], demand["requirement"]) for demand in demands]


def test_each_target_has_its_chain_window_and_blocker(project, resolver):
    project.configure(resolver, cpu="# first\nserver", cuda="grammar\nkernels")
    project.lock()

    report = why(project, "FFI")

    cpu, cuda = report["targets"]
    assert cpu["chain"] == ["requirements/cpu.in:2", "server", "grammar", "ffi"]
    assert (cpu["window"], cpu["fitting"], cpu["blockers"]) == (">=2", ["2", "3", "4"], [])
    assert said(cuda["demands"]) == [("grammar 1", "ffi>=2"), ("kernels 1", "ffi<=3")]
    assert (cuda["version"], cuda["newest"]) == ("3", "4")
    assert said(cuda["blockers"]) == [("kernels 1", "ffi<=3")]
    assert report["fits_all"] == ["2", "3"]


def test_the_text_reads_without_a_configuration_and_nothing_is_written(project):
    compiled(project, cpu="grammar", cuda="grammar\nkernels")
    before = project.snapshot()

    text = project.run("why", "ffi", expect=0).out

    assert "chain:   requirements/cpu.in:1 -> grammar -> ffi" in text
    assert "newest:  4, blocked by kernels 1 (ffi<=3)" in text
    assert text.endswith("Fits cpu, cuda at once, as the dependents stand: 2, 3.\n")
    assert project.snapshot() == before


def test_targets_that_cannot_agree_share_no_release(project):
    compiled(project, cpu="ffi<2", cuda="grammar")

    assert why(project, "ffi")["fits_all"] == []
    assert why(project, "ffi", "-t", "cpu")["fits_all"] == ["1"]


def test_a_pin_that_is_merely_old_comes_with_the_command_to_move_it(project, index):
    compiled(project, cpu="grammar")
    index.add("ffi 5")

    assert "5; nothing blocks it: `lockmatrix lock -P ffi`" in project.run("why", "ffi").out


def test_the_newest_release_can_be_blocked_by_its_own_needs(project, index):
    index.add("grammar 2", "ffi>=4")
    compiled(project, cpu="grammar\nffi<4")

    assert said(account(project, "grammar")["blockers"]) == [("grammar 2", "ffi>=4")]


def test_releases_that_cannot_be_had_are_not_offered(project, index):
    compiled(project, cpu="grammar")
    index.add("ffi 5", tag="py3-none-win_amd64")
    index.add_versions("ffi", "6", "7rc1")
    index.yank("ffi 6")

    assert account(project, "ffi")["fitting"] == ["2", "3", "4"]


def test_the_runtime_files_narrow_the_window(project, index):
    index.add("attention 1", "ffi>=3")
    project.write("requirements/cuda.txt", "attention\nkernels")
    project.write("requirements/test/cuda.in", "grammar")
    uv_compile(project, "requirements/test/cuda.in -o requirements/test/cuda.txt")

    assert account(project, "ffi")["fitting"] == ["3"]
    kernels = account(project, "kernels")
    assert (kernels["version"], kernels["chain"]) == (None, ["requirements/cuda.txt:2", "kernels"])


def test_runtime_files_that_do_not_resolve_still_count_by_their_exact_pins(project):
    project.configure('runtime = ["serve.txt"]', cuda="grammar")
    project.write("serve.txt", "kernels==1\nunpublished")
    project.lock()

    found = account(project, "ffi")

    assert found["fitting"] == ["2", "3"]
    assert "only their exact pins" in found["notes"][0]


def test_a_rule_is_among_the_demands(project):
    project.configure('[[rules]]\nrequire = "ffi<4"\nreason = "crashes"', cpu="grammar")
    project.lock()

    assert said(account(project, "ffi")["blockers"]) == [("lockmatrix.toml:3", "ffi<4")]


def test_an_override_silences_the_dependents(project):
    project.write("overrides.txt", "ffi==4")
    compiled(project, "--override overrides.txt", cpu="kernels")

    assert said(account(project, "ffi")["demands"]) == [("overrides.txt:1", "ffi==4")]
    assert account(project, "kernels")["blockers"] == []


def test_a_requirement_for_another_platform_plays_no_part(project, index):
    index.add("portable 1", "ffi", 'ffi<2; sys_platform == "win32"')
    compiled(project, cpu="portable")

    assert account(project, "ffi")["window"] == "any version"


def test_a_requirement_under_an_extra_counts_when_the_extra_is_asked_for(project, index):
    index.add("portable 1", "ffi", 'ffi<3; extra == "old"', 'ffi<2; extra == "older"')
    compiled(project, cpu="portable[old]")

    assert account(project, "ffi")["fitting"] == ["1", "2"]


@pytest.mark.parametrize("options", ["-o cpu.txt --no-annotate", "-o pylock.cpu.toml"])
def test_a_lock_without_comments_is_explained_from_metadata(project, options):
    project.write("cpu.in", "server\nkernels")
    uv_compile(project, f"cpu.in {options}")

    found = account(project, "ffi")

    assert found["chain"] == ["cpu.in:2", "kernels", "ffi"]
    assert found["fitting"] == ["2", "3"]


def test_a_lock_with_unreadable_inputs_does_not_block_itself(project):
    pins = "ffi==2\n    # via grammar\ngrammar==1\n    # via app (setup.py)\n"
    project.write("requirements.txt", headed("uv pip compile setup.py", pins))

    assert account(project, "ffi")["fitting"] == ["2", "3", "4"]


def test_a_provided_torch_is_a_link_in_the_chain(project, index, vendor):
    publish(index, vendor)
    project.configure('torch.provided = "2.13.0"', rocm="engine")
    project.lock()

    assert account(project, "sympy")["chain"][1:] == ["engine", "torch", "sympy"]
    assert account(project, "torch")["fitting"] == ["2.13.0"]


def test_a_misspelt_package_gets_a_suggestion(project):
    compiled(project, cpu="grammar")

    assert "perhaps you meant `grammar`" in project.run("why", "gramar", expect=2).err


def test_there_is_nothing_to_explain_before_the_first_lock(project):
    project.configure(cpu="grammar")

    assert "lockmatrix lock" in project.run("why", "grammar", expect=2).err


def test_an_index_that_is_down_is_no_answer(project, index):
    compiled(project, cpu="grammar")
    index.failure = 503

    assert project.run("why", "ffi", expect=3).out == ""
