"""Write the configuration's JSON Schema from the validators that read it."""

import json
from pathlib import Path
from typing import Any

from lockmatrix.formats.config_keys import CONFIG, TARGET_KEYS

PATH = Path(__file__).resolve().parents[1] / "src/lockmatrix/config.schema.json"
HEAD = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "title": "lockmatrix.toml, or [tool.lockmatrix] in pyproject.toml",
}


def with_placeholders(schema: Any) -> Any:
    """A schema that also takes `{axis}` wherever it asks for a certain form of string."""
    if isinstance(schema, list):
        return list(map(with_placeholders, schema))
    if not isinstance(schema, dict):
        return schema
    if "pattern" in schema or "enum" in schema:
        return {"anyOf": [schema, {"type": "string", "pattern": r"\{[\w-]+\}"}]}
    return {key: with_placeholders(value) for key, value in schema.items()}


def schema_text() -> str:
    """The text that config.schema.json should have."""
    properties = dict(CONFIG.schema["properties"])
    for key in (*TARGET_KEYS, "targets"):
        properties[key] = with_placeholders(properties[key])
    schema = {**HEAD, **CONFIG.schema, "properties": properties, "required": ["targets"]}
    return json.dumps(schema, indent=1) + "\n"


if __name__ == "__main__":
    PATH.write_text(schema_text(), encoding="utf-8")
