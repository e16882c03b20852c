"""The lines of a `pip freeze` that only the machine which wrote it could install."""

import re
from pathlib import Path

from packaging.version import VERSION_PATTERN

from lockmatrix.system.addresses import local_path

#: conda's packages note the folder that they were built in, on the machine that built them.
_BUILT_BY_CONDA = re.compile(
    r"([\w.-]+) @ file://\S*(_\d{10,}/work|/(croot|conda-bld|feedstock_root|rattler-build\w*)/)\S*"
)
#: Debian's own, which are on no index: one that is no package, and those with no valid version.
_OF_THE_SYSTEM = re.compile(
    rf"(pkg[-_]resources)==0\.0\.0|([\w.-]+)===(?!(?:{VERSION_PATTERN})$)\S+"
    r"|([\w.-]+)==\S+\+(?:ubuntu|deb|nmu|dfsg)\d\S*",
    re.VERBOSE | re.IGNORECASE,
)
_EDITABLE = re.compile(r"-e (file://\S+|/.+|[A-Za-z]:\\.+)")
_CONDAS_EXPORT = re.compile(r"^(# \$ conda create |@EXPLICIT\s*$|\w[\w.-]*=[\w.!+]+=\w+\s*$)", re.M)


def is_condas_export(text: str) -> bool:
    """Whether `conda list --export` or `--explicit` wrote a text."""
    return _CONDAS_EXPORT.search(text[:2000]) is not None


def without_dead_lines(text: str) -> tuple[str, dict[int, str]]:
    """The text with such lines blanked; and by its number, what each one names."""
    if not re.search(r"file:|===|-e /|-e \w:|\+[udn]|resources==0", text):
        return text, {}
    lines, dead = text.splitlines(), {}
    for number, line in enumerate(lines, 1):
        if what := _dead_part_of(line.strip()):
            dead[number], lines[number - 1] = what, ""
    return "\n".join(lines), dead


def _dead_part_of(line: str) -> str:
    if match := _BUILT_BY_CONDA.fullmatch(line):
        return f"{match[1]} @ {line.partition('file://')[2].partition('#')[0]}"
    if _OF_THE_SYSTEM.fullmatch(line):
        return line
    if match := _EDITABLE.fullmatch(line):
        folder = re.split(r"[\[#;]", match[1])[0].strip()
        return "" if "$" in folder or (local_path(folder) or Path(folder)).is_dir() else line
    return ""
