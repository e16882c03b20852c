"""A `no-deps` lock is proved over the lock that it is installed on."""

import pytest

CODE = "import lib, plugin; assert lib.__version__ != '2'"
CONFIG = f"""
[commands]
smoke = ["python", "-c", "import importlib.util as u; u.find_spec('plugin') and exec(\\"{CODE}\\")"]
[targets.plugin]
accelerator = "cpu"
no-deps = true
"""
OVER_CPU = 'runtime = ["requirements/cpu.txt"]\n'


@pytest.fixture(autouse=True)
def releases(index):
    index.add("lib 1")
    index.add("six 1")
    index.add("plugin 1", "lib", 'other; sys_platform == "none"')


def verify(project, *arguments, expect):
    run = project.run("verify", "-t", "plugin", "--format=json", *arguments, expect=expect)
    return run.json["targets"][0]


@pytest.mark.parametrize(("key", "line"), [(OVER_CPU, ""), ("", "-c cpu.txt")])
def test_it_is_verified_with_its_base_and_goes_stale_with_it(project, index, key, line):
    project.configure(CONFIG + key, cpu="lib", plugin=f"{line}\nplugin")
    project.lock()

    result = verify(project, "--output", "result.json", expect=0)

    assert (result["status"], result["note"]) == ("passed", "verified over requirements/cpu.txt")
    project.run("report", "result.json", "-t", "plugin", expect=0)
    index.add("lib 2")
    assert verify(project, "--with", "lib==2", expect=1)["status"] == "failed"
    project.lock("-P", "lib")
    assert "stale" in project.run("report", "result.json", "-t", "plugin", expect=3).out
    verify(project, expect=1)


def test_with_no_base_it_does_not_pass(project):
    config = CONFIG.replace(CODE, "import plugin")
    project.configure(config, plugin="plugin")
    project.lock()

    result = verify(project, expect=3)

    assert result["status"] == "incomplete"
    assert result["note"].startswith("not shown: its pins need lib; ")
    project.configure(config + 'exclude = ["lib"]', plugin="plugin")
    project.lock()
    assert verify(project, expect=0)["status"] == "passed"


def test_nor_over_a_base_that_lacks_what_it_needs(project):
    project.configure(CONFIG.replace(CODE, "pass") + OVER_CPU, cpu="six", plugin="plugin")
    project.lock()
    assert verify(project, expect=3)["status"] == "incomplete"


@pytest.mark.parametrize(("key", "note"), [("", ""), ('omit = ["lib"]', "verified over")])
def test_a_lock_with_dependencies_overlays_only_if_it_leaves_some_to_the_base(project, key, note):
    config = CONFIG.replace("no-deps = true", key) + OVER_CPU
    project.configure(config, cpu="lib", plugin="plugin")
    project.lock()
    result = verify(project, expect=0)
    assert (result["status"], result["note"][:13]) == ("passed", note)


@pytest.mark.slow
def test_refresh_and_bisect_blame_the_bases_pin_that_breaks_it(project, index):
    project.configure(CONFIG + OVER_CPU, cpu="lib\nsix", plugin="plugin")
    project.lock()
    project.commit()
    index.add("lib 2")
    index.add("six 2")

    run = project.run("refresh", "--probe", "smoke", "--format=json")

    assert [(each["target"], each["packages"]) for each in run.json["held"]] == [
        ("plugin", ["lib"])
    ]
    assert project.pins("cpu") == {"lib": "1", "six": "2"}
    project.lock("--upgrade")
    run = project.run("bisect", "-t", "plugin", "--probe", "smoke", "--format=json", expect=1)
    assert [each["package"] for each in run.json["culprits"][0]["changes"]] == ["lib"]
