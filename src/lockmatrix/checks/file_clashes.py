"""Find packages that install different content at one path, where the last one installed wins."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import chain

from lockmatrix.checks.facts import Facts
from lockmatrix.checks.wording import chain_of
from lockmatrix.model.binaries import Listing
from lockmatrix.model.findings import Finding
from lockmatrix.model.vendors import is_triton
from lockmatrix.stack.modules import STRAY_NAMES
from lockmatrix.stack.wording import some

#: Room for a licence's header and the line that declares a namespace package.
_LONGEST_MARKER = 1024
_NEVER_LOADED = (".pyc", "/py.typed", ".md", ".rst", "/LICENSE")


def find_file_clashes(facts: Facts) -> Iterator[Finding]:
    """Report each set of packages that overwrite one another's files."""
    listings, owners = facts.listings, defaultdict(list)
    shared = {path for path, count in Counter(chain(*listings.values())).items() if count > 1}
    for package in sorted(listings):
        for path in sorted(shared.intersection(listings[package])):
            owners[path].append(package)
    clashes = defaultdict(list)
    for path, packages in owners.items():
        if all(map(is_triton, packages)):  # `two-tritons` reports those
            continue
        contents = {(listings[each][path].size, listings[each][path].crc) for each in packages}
        if len(contents) > 1 and _matters(path, packages, listings):
            clashes[tuple(packages)].append(path)
    for names, paths in clashes.items():
        pins = " and ".join(f"`{facts.lock.by_name[name]}`" for name in names)
        # The one that is furthest from an input is the likeliest to be unwanted.
        unwanted = max(names, key=lambda name: len(facts.lock.chain_to(name)))
        lines = [some(sorted(paths), 3), *(chain_of(facts.lock, name) for name in names)]
        yield facts.finding(
            "file-clash",
            "\n  ".join([f"{pins} install different files at one path", *lines]),
            hint=f"keep one of them: take `{unwanted}` out of the inputs, or add it to `exclude`",
            package=unwanted,
        )


def _matters(path: str, packages: list[str], listings: Mapping[str, Listing]) -> bool:
    """Whether a program could depend on which package's file is left at the path."""
    top, _, rest = path.partition("/")
    if top == ".data":
        return rest.startswith("data/lib/")
    if top.removesuffix(".py") in STRAY_NAMES or path.endswith(_NEVER_LOADED):
        return False
    if not rest:  # a module, unless it is a stray file of packages that have folders of their own
        return path.endswith((".py", ".so")) and not all(
            _has_folder(listings[package]) for package in packages
        )
    if path.endswith("/__init__.py"):  # unless it only marks a folder that the packages share
        folder = path.removesuffix("__init__.py")
        return not _is_namespace(folder, [listings[package] for package in packages])
    return True


def _has_folder(listing: Listing) -> bool:
    return any(path.endswith((".py", ".so")) and "/" in path for path in listing)


def _is_namespace(folder: str, listings: list[Listing]) -> bool:
    """Whether each package has a short `__init__.py` in the folder, and other files of its own."""
    marker = f"{folder}__init__.py"
    holders = Counter(path for listing in listings for path in listing if path.startswith(folder))
    return all(
        listing[marker].size <= _LONGEST_MARKER and any(holders[path] == 1 for path in listing)
        for listing in listings
    )
