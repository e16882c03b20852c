import json
import runpy
import tomllib
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).parents[2]
SCRIPT = runpy.run_path(str(ROOT / "scripts/write_schema.py"))
SCHEMA = json.loads(SCRIPT["PATH"].read_text(encoding="utf-8"))


def test_the_shipped_schema_is_current():
    assert json.loads(SCRIPT["schema_text"]()) == SCHEMA, "run scripts/write_schema.py"


def test_it_accepts_our_own_configuration():
    config = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["lockmatrix"]
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    assert list(jsonschema.Draft202012Validator(SCHEMA).iter_errors(config)) == []


@pytest.mark.parametrize("table", [{"pyhton": "3.11"}, {"python": 3.11}, {"archs": ["mi300"]}])
def test_it_rejects_what_lockmatrix_rejects(table):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"targets": {"cpu": table}}, SCHEMA)
