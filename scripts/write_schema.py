"""Write the configuration's JSON Schema from the validators that read it."""

import json
from pathlib import Path

from lockmatrix.formats.config_keys import CONFIG

PATH = Path(__file__).resolve().parents[1] / "src/lockmatrix/config.schema.json"
HEAD = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "lockmatrix.toml, or [tool.lockmatrix] in pyproject.toml",
}


def schema_text() -> str:
    """The text that config.schema.json should have."""
    return json.dumps({**HEAD, **CONFIG.schema, "required": ["targets"]}, indent=1) + "\n"


if __name__ == "__main__":
    PATH.write_text(schema_text(), encoding="utf-8")
