"""A check is one function and one row, and a format one module and one row."""

import json
import sys
from types import SimpleNamespace

import pytest
from packaging.version import Version
from support.torches import installed

from lockmatrix.audit import table
from lockmatrix.audit.table import Need
from lockmatrix.formats.lock_format import FORMATS, LockFormat
from lockmatrix.model.locks import Lock, Pin


def find_sixes(facts):
    if "six" in facts.lock.by_name:
        yield facts.finding("no-six", "it has six", hint="drop it", package="six")


def test_a_new_check_reaches_every_verb(project, index, monkeypatch):
    index.add("six 1")
    project.configure(cpu="six")
    project.lock()
    project.run("verify", "--output=saved.json", expect=0)

    monkeypatch.setattr("lockmatrix.checks.builds.find_sixes", find_sixes, raising=False)
    monkeypatch.setattr(table, "CHECKS", (*table.CHECKS, (Need.PINS, "builds.find_sixes")))

    for command in ("check", "lock", "verify", "refresh", "report saved.json"):
        assert "it has six  [no-six]" in project.run(*command.split(), expect=1).out


class JsonLock(LockFormat):
    def parse(self, text, root, target):
        return Lock(tuple(Pin(name, Version(text)) for name, text in json.loads(text).items()))


@pytest.fixture
def json_locks(monkeypatch):
    monkeypatch.setitem(sys.modules, "json_lock", SimpleNamespace(FORMAT=JsonLock()))
    monkeypatch.setitem(FORMATS, r"json\.lock", "json_lock")


@pytest.mark.usefixtures("json_locks")
def test_a_new_format_is_found_checked_installed_and_left_as_it_is(project, index):
    index.add_versions("six", "1", "2")
    project.write("json.lock", '{"six": "1"}')
    assert project.check().json["read"] == [{"target": "json", "file": "json.lock", "pins": 1}]
    project.configure('output = "json.lock"', cpu="six")

    assert "Left to another tool" in project.lock("--upgrade").out
    project.run("sync", "--env", "env", expect=0)
    project.run("verify", expect=0)

    assert installed(project.root / "env") == {"six": "1"}
    project.write("requirements/cpu.in", "six>1")
    assert project.check().codes == ["stale-lock"]
