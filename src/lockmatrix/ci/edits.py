"""Update generated files, and keep what the user has changed in them.

That takes the text that was generated last time. A checksum of each of its lines is enough, since
a merge only compares the old lines with those of the two texts that it has.
"""

import json
import re
import zlib
from collections.abc import Mapping
from textwrap import indent

from lockmatrix.errors import InputError
from lockmatrix.formats.json_files import raise_problems, read_document
from lockmatrix.formats.validation import mapping_of, open_table_of, string
from lockmatrix.system.files import Files
from lockmatrix.system.git import merged_with_markers

_HINT = "restore it from git; or move the generated files away, and run the command again"
_RECORD = open_table_of({"files": mapping_of(string(), string())}, ("files",))


def updated(files: Files, generated: Mapping[str, str], record: str) -> dict[str, str]:
    """The new text of each file that changes, and of the record of what was generated."""
    before = _read_record(files, record)
    texts = {}
    for file, new in generated.items():
        present = files.text(file)
        texts[file] = new if present in (None, new) else _merged(file, present, new, before)
    checksums = {
        file: " ".join(map(_checksum, new.splitlines())) for file, new in generated.items()
    }
    texts[record] = json.dumps({"schema": 1, "files": checksums}, indent=2) + "\n"
    return {file: text for file, text in texts.items() if text != files.text(file)}


def _read_record(files: Files, record: str) -> dict[str, str]:
    if not files.exists(record):
        return {}
    problems: list[str] = []
    document = _RECORD.read(read_document(files.root, record, _HINT), "", problems)
    raise_problems(problems, f"{record} is damaged", _HINT)
    return dict(document["files"])


def _merged(file: str, present: str, new: str, before: Mapping[str, str]) -> str:
    hint = "nothing was written; move it away, run the command again, and carry your lines over"
    if file not in before:
        raise InputError(f"{file} exists, and lockmatrix has no record of writing it", hint=hint)
    known = {_checksum(line): line for line in (*present.splitlines(), *new.splitlines())}
    old = "".join(f"{known.get(each, each)}\n" for each in before[file].split())
    text = merged_with_markers({"base": old, "ours": present, "theirs": new})
    if conflict := re.search(r"(?ms)^<{7} ours\n(.*?)^={7}\n(.*?)^>{7} theirs$", text):
        yours, ours = (indent(side, "    ") for side in conflict.groups())
        raise InputError(
            f"{file} was edited in a place that has to be updated\n"
            f"  it has:\n{yours}  and the update has:\n{ours}".rstrip(),
            hint=hint,
        )
    return text


def _checksum(line: str) -> str:
    return f"{zlib.crc32(line.encode()):08x}"
