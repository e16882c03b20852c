"""Find the variables in which CI must be given the logins of a project's private sources."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.uv_config import declared_indexes, project_layers
from lockmatrix.index.indexes import login_variables
from lockmatrix.model.sources import Source, is_on_disk, parse_source
from lockmatrix.model.state import TargetState
from lockmatrix.model.vendors import pytorch_index_in
from lockmatrix.system.redaction import VARIABLE, without_credentials


def login_secrets(root: Path, states: Sequence[TargetState]) -> dict[str, str]:
    """Each variable, with what it is to hold. Only the project's files count, and no value."""
    secrets: dict[str, str] = {}
    indexes: dict[str, str] = {}
    for state in states:
        for name, url in _indexes_of(root, state):
            indexes[url.rstrip("/")] = name or indexes.get(url.rstrip("/"), "")
        for url in (*indexes, *map(str, sources_of(state))):
            for variable in () if is_on_disk(parse_source(url)) else VARIABLE.findall(url):
                secrets[variable] = "as the project's URLs use it"
    unnamed = []
    for url, name in indexes.items():
        if not (is_on_disk(parse_source(url)) or VARIABLE.search(url) or pytorch_index_in(url)):
            if name:
                secrets |= dict.fromkeys(login_variables(name), f"if `{name}` needs a login")
            else:
                unnamed.append(without_credentials(url))
    if unnamed:
        secrets["UV_INDEX"] = f"if {' or '.join(unnamed)} needs a login: its URL with that login"
    return dict(sorted(secrets.items()))


def sources_of(state: TargetState) -> list[Source]:
    """The URLs, repositories and paths that a target's inputs or lock take packages from."""
    sources = [demand.source for demand in state.inputs.demands]
    sources += [pin.source for pin in state.lock.pins]
    return [source for source in sources if source]


def _indexes_of(root: Path, state: TargetState) -> Iterator[tuple[str, str]]:
    """The name, if any, and the URL of each index and page of links that the project commits."""
    target = state.target
    projects = [target.pyproject] if format_of(target).is_uv_project else []
    for index in declared_indexes(project_layers(root, [*target.inputs, *projects])):
        yield index.entry.get("name", ""), index.entry["url"]
    for option, value in state.inputs.options:
        if option in ("--index-url", "--extra-index-url", "--find-links"):
            yield "", value
    for url in (*target.extra_indexes, target.torch.index or ""):
        yield "", url
