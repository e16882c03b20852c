"""Every configuration key and the kind of value it takes."""

import re
from datetime import timedelta

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from lockmatrix.errors import did_you_mean
from lockmatrix.formats.validation import (
    ANY_STRING,
    BOOLEAN,
    Kind,
    boolean_or,
    either,
    list_of,
    mapping_of,
    matching,
    one_of,
    string,
    table_of,
)
from lockmatrix.model.findings import CODES
from lockmatrix.model.platforms import EXAMPLES, Platform
from lockmatrix.model.vendors import ACCELERATORS, TORCH_INDEX_NAME


def _platform(name: str) -> str:
    """Give back a platform's name, or raise ValueError with a suggestion."""
    try:
        Platform.parse(name, "3.11")
    except ValueError:
        advice = did_you_mean(name, EXAMPLES) or f" (for example `{EXAMPLES[0]}`)"
        raise ValueError(f"`{name}` is not a platform{advice}") from None
    return name


def _duration(text: str) -> timedelta:
    """Read a length of time such as `7 days` or `7d`."""
    match = re.fullmatch(r"P?T?(\d{1,4}) ?(hours?|days?|weeks?|[hdw])", text.strip(), re.IGNORECASE)
    if match is None:
        raise ValueError(f"expected something like `7 days`, found `{text}`")
    unit = {"h": "hours", "d": "days", "w": "weeks"}[match[2][0].lower()]
    return timedelta(**{unit: int(match[1])})


def _bound(text: str) -> Requirement:
    """Read a rule's requirement, which may have a name and versions and nothing else."""
    requirement = Requirement(text)
    if requirement.url or requirement.marker or requirement.extras:
        raise ValueError("expected a name and versions alone, such as `xgrammar>=0.1.29`")
    return requirement


_TEXT = string()
NAME = matching(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", "rocm-test")
_PACKAGE = string(lambda name: canonicalize_name(name, validate=True))
_PACKAGES = list_of(_PACKAGE)
_PATH = matching(r"[^\x00-\x1f]+", "requirements/{target}.txt")
_PATHS = list_of(_PATH)
_REASONS = mapping_of(_PACKAGE, _TEXT)
_MODULES = list_of(matching(r"\w+(\.\w+)*", "myengine.cli"))
_URL = r"(https?://|file://|\$\{)[^\s\"`\\]+"
_ALL_OR_PACKAGES = either(_PACKAGES, bool, BOOLEAN)
_REQUIREMENT = string(lambda text: str(Requirement(text)))
_MATCHING_RUNTIME = table_of(
    {"requirement": _REQUIREMENT, "match-runtime": BOOLEAN}, ("requirement",)
)
_TARGETS = list_of(matching(r"[A-Za-z0-9._*?!\[\]-]+", "cuda-3.11-*"))
_ARCH = matching(
    r"sm_?\d{2,3}[af]?|gfx[0-9a-f]{3,4}", "sm90` or `gfx942", lambda name: name.replace("_", "")
)
_DRIVER = matching(r"[1-9]\d{2,3}(\.\d+){0,2}", "570")
_DRIVER_AS_NUMBER = Kind(
    lambda number, *rest: _DRIVER.read(str(number), *rest),
    {"type": "number", "minimum": 100, "exclusiveMaximum": 10_000},
)

#: The one key of a `matrix` that is no axis.
EXCLUDE = "exclude"
_AXIS = matching(r"(?!target$)[A-Za-z][\w-]*", "cuda")
MATRIX = mapping_of(_AXIS, list_of(_TEXT), {EXCLUDE: list_of(mapping_of(_AXIS, _TEXT))})

BUILD_KEYS = {
    "extra-build-dependencies": mapping_of(
        _PACKAGE, list_of(either(_REQUIREMENT, dict, _MATCHING_RUNTIME))
    ),
    "no-build-isolation": _ALL_OR_PACKAGES,
    "no-build": _ALL_OR_PACKAGES,
}

TARGET_KEYS = {
    "matrix": MATRIX,
    "accelerator": one_of(ACCELERATORS),
    "python": matching(r"3\.\d{1,2}(\.\d{1,2})?t?", "3.11"),
    "platform": string(_platform),
    "macos-version": matching(r"[1-9]\d(\.\d{1,2})?", "14.0"),
    "inputs": _PATHS,
    "output": _PATH,
    "constraints": _PATHS,
    "overrides": _PATHS,
    "runtime": _PATHS,
    "extras": _PACKAGES,
    "groups": _PACKAGES,
    "exclude": _PACKAGES,
    "omit": _PACKAGES,
    "no-deps": BOOLEAN,
    "hashes": boolean_or("all"),
    "resolver": one_of(["uv", "pip-tools", "none"]),
    "extra-indexes": list_of(matching(_URL, "https://example.org/simple")),
    "index-strategy": one_of(["first-index", "unsafe-first-match", "unsafe-best-match"]),
    "torch": table_of(
        {
            "provided": string(Version),
            "index": matching(rf"{TORCH_INDEX_NAME}|{_URL}", "cu130"),
            "packages": _PACKAGES,
        }
    ),
    "require-wheels": _PACKAGES,
    "absent": _REASONS,
    "allow": _REASONS,
    "archs": list_of(_ARCH),
    "runner": _TEXT,
    "driver": either(_DRIVER, int | float, _DRIVER_AS_NUMBER),
    "system-libraries": list_of(matching(r"[^\s/]+", "libcudart.so.12")),
    "stand-in": one_of(["cpu-torch", "real"]),
    "build-constraints": _PATHS,
    **BUILD_KEYS,
}

_RULE = {
    "require": string(_bound),
    "when": string(_bound),
    "together": _PACKAGES,
    "targets": _TARGETS,
    "reason": _TEXT,
}
_ACCEPT = {"code": one_of(CODES), "package": _PACKAGE, "targets": _TARGETS, "reason": _TEXT}
_ENGINE = {
    "imports": _MODULES,
    "skip-imports": mapping_of(matching(r"\w[\w.-]*", "decord"), _TEXT),
    "matcher": matching(r"([^\x00-\x1f]+\.py|\w+(\.\w+)*):\w+", "tests/adapter.py:matcher"),
    "schemas": list_of(matching(r"[^\x00-\x1f]+", "tests/schemas/*.json")),
    "tool-parsers": list_of(matching(r"\w[\w.-]*", "deepseek_v41")),
}
_CARGO = {"lockfile": _PATH, "crate": _TEXT, "tracks": _PACKAGE}

CONFIG = table_of(
    {
        **TARGET_KEYS,
        "targets": mapping_of(NAME, table_of(TARGET_KEYS)),
        "same-version": _PACKAGES,
        "cooldown": string(_duration),
        "pass-env": list_of(matching(r"[\w*?!\[\]-]+", "HF_TOKEN")),
        "rules": list_of(table_of(_RULE)),
        "accept": list_of(table_of(_ACCEPT, required=("code", "reason"))),
        "cargo": list_of(table_of(_CARGO, required=tuple(_CARGO))),
        "engine": table_of(_ENGINE),
        "commands": mapping_of(NAME, list_of(ANY_STRING)),
        "optional-imports": mapping_of(
            _PACKAGE,
            either(_MODULES, dict, table_of({"modules": _MODULES, "lazy": BOOLEAN}, ("modules",))),
        ),
    }
)
