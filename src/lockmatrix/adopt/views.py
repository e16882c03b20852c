"""The targets that a uv.lock describes: one for each extra or group that stands apart."""

import posixpath
from contextlib import suppress
from itertools import product

from packaging.specifiers import SpecifierSet

from lockmatrix.adopt.glibc import with_glibc_for
from lockmatrix.adopt.guesses import (
    PLATFORMS,
    Candidate,
    likely_python,
    pythons_for,
    raise_glibc,
    requires_python_around,
    settle_accelerator,
)
from lockmatrix.adopt.names import is_named_for_accelerator
from lockmatrix.errors import InputError
from lockmatrix.formats.pyproject import MALFORMED, Pyproject
from lockmatrix.formats.uv_lock import Part, parse_uv_lock, reading
from lockmatrix.formats.uv_views import holds, parse_view
from lockmatrix.model.platforms import Platform
from lockmatrix.model.project import Skipped
from lockmatrix.system.files import Files
from lockmatrix.system.threads import in_parallel


class Views:
    """Divides one uv.lock into targets. Raises InputError if it is no lock."""

    def __init__(self, files: Files, file: str) -> None:
        self._files = files
        self._whole = parse_uv_lock(files.text(file) or "", file)
        self._folder = posixpath.dirname(file)
        with reading(file):
            self._members = {member.pin.name: member for member in self._whole.members}
        #: The parts that no target has, and the targets that cannot be read.
        self.skipped: list[Skipped] = []

    def candidates(self) -> dict[str, Candidate]:
        """The targets, each by the folder of the lock and its extra or group: `server/rocm`."""
        with reading(self._whole.file):
            divided = self._divide()
        errors = in_parallel(self._attempt, divided.items(), workers=4)  # each asks uv
        found = {}
        for (label, candidate), error in zip(divided.items(), errors, strict=True):
            if error:
                self.skipped.append(Skipped(self._whole.file, error, is_fault=True))
            else:
                found[posixpath.join(self._folder, label).rstrip("/") or "main"] = candidate
        return found

    def _divide(self) -> dict[str, Candidate]:
        """By extra or group, the target for it. The one with no name has all the rest.

        The parts that uv's `conflicts` name stand apart; if there are none, those named for an
        accelerator do. With `conflicts`, the other extras and groups are skipped, and only a
        workspace's other members get a target. A group joins the rest only if it allows the likely
        Python.
        """
        parts = self._parts()
        declared = (part for each in self._whole.conflicts for part in each)
        conflicting = [
            p for p in declared if p in parts or (not p.name and p.package in self._members)
        ]
        apart = conflicting or [part for part in parts if is_named_for_accelerator(part.name)]
        # The root's own extras come first, and get the plain names.
        owners = [*self._members, ""]
        apart = sorted(dict.fromkeys(apart), key=lambda part: owners.index(part.package))
        found: dict[str, Candidate] = {}
        for part in apart:
            labels = [part.name or part.package, f"{part.package}-{part.name}", "-".join(part)]
            label = next(each for each in labels if each not in found)
            found[label] = self._candidate([part.package], [part])

        rest = [part for part in parts if part not in apart]
        # An extra such as `all` may name those that stand apart, and then belongs with none.
        together = [] if conflicting else [p for p in rest if not self._names_any(p, apart)]
        here = Platform.parse(PLATFORMS[0], self._likely_python([])[0])
        together = [part for part in together if here.has_python_in(self._pythons_of(part))]
        if together or not apart:
            found[""] = self._candidate(list(self._members), together)
        elif others := [name for name in self._members if all(p.package != name for p in apart)]:
            found[others[0] if len(others) == 1 else "members"] = self._candidate(others, [])
        if left := dict.fromkeys(part.name for part in rest if part not in together):
            reason = f"no target has these extras and groups: {', '.join(left)}"
            self.skipped.append(Skipped(self._pyproject_of(""), reason))
        return found

    def _parts(self) -> list[Part]:
        """The extras and groups as pyproject.toml has them now, or else as the lock does."""
        parts = []
        for name, member in self._members.items():
            extras, groups = member.extras, member.groups
            with suppress(InputError):  # reading the target reports it
                project = Pyproject(self._files, self._pyproject_of(name))
                if project.table("project"):
                    extras = extras if project.hides_extras else list(project.extras)
                    groups = list(project.groups)
            parts += [Part(name, "extra", extra) for extra in extras]
            parts += [Part(name, "group", group) for group in groups]
        # A workspace's root that is no project may have groups too.
        groups = list(self._whole.manifest.get("dependency-groups", ()))
        with suppress(InputError):
            root = Pyproject(self._files, self._pyproject_of(""))
            if root.text and not root.table("project"):
                groups = list(root.groups)
        return parts + [Part("", "group", group) for group in groups]

    def _names_any(self, part: Part, others: list[Part]) -> bool:
        """Whether an extra asks for one of these other extras of its project."""
        member = self._members.get(part.package)
        entries = member.table.get("metadata", {}).get("requires-dist", ()) if member else ()
        for entry in entries:
            is_its = f"extra == '{part.name}'" in entry.get("marker", "")
            if is_its and entry["name"] == part.package:
                named = {Part(part.package, "extra", extra) for extra in entry.get("extras", ())}
                if not named.isdisjoint(others):
                    return True
        return False

    def _pythons_of(self, part: Part) -> SpecifierSet:
        """The Pythons for which uv installs a group. Any will do for an extra."""
        with suppress(InputError, *MALFORMED):  # reading the target reports it
            if part.kind == "group":
                return Pyproject(self._files, self._pyproject_of(part.package)).pythons_of(
                    part.name
                )
        return SpecifierSet()

    def _pyproject_of(self, member: str) -> str:
        """A member's pyproject.toml. For no member, the one beside the lock."""
        return self._whole.pyproject_of(self._members[member] if member else None)

    def _candidate(self, members: list[str], parts: list[Part]) -> Candidate:
        owners = dict.fromkeys([*(part.package for part in parts if not part.package), *members])
        inputs = [self._pyproject_of(name) for name in owners or [""]]
        table = {"output": self._whole.file, "inputs": inputs}
        for kind in ("extra", "group"):
            if names := list(dict.fromkeys(part.name for part in parts if part.kind == kind)):
                table[f"{kind}s"] = names
        candidate = Candidate(table, is_universal=True)
        self._choose_system(candidate, parts)
        if missing := [file for file in inputs if not (self._files.root / file).is_file()]:
            candidate.notes.append(f"{missing[0]} is not checked out, and `lock` needs it")
        return candidate

    def _attempt(self, view: tuple[str, Candidate]) -> str:
        """Choose the view's accelerator, and its glibc. Gives the error if it cannot be read."""
        (label, candidate), whole = view, self._whole
        try:
            target = candidate.target(self._files.root, label[:64] or "main")
            lock = parse_view(whole.text, target)
            with reading(whole.file):
                lines = {pin.location for pin in lock.pins}
                releases = [each.filenames for each in whole.packages if each.pin.location in lines]
        except InputError as error:
            return str(error)
        stated = label if is_named_for_accelerator(label) else ""
        settle_accelerator(candidate, lock, stated, self._folder)
        raise_glibc(candidate, with_glibc_for(target.platform, releases))
        return ""

    def _likely_python(self, parts: list[Part]) -> tuple[str, str, SpecifierSet]:
        """The likeliest Python for these parts, what says so, and all that are allowed."""
        requires = requires_python_around(self._files, self._whole.file)
        for more in (self._whole.requires_python, *map(self._pythons_of, parts)):
            if not requires.is_disjoint(more):
                requires &= more
        return *likely_python(self._files, self._whole.file, requires), requires

    def _choose_system(self, candidate: Candidate, parts: list[Part]) -> None:
        """Take the likeliest Python and platform that the lock serves."""
        whole = self._whole
        likely, reason, requires = self._likely_python(parts)
        python, platform = likely, PLATFORMS[0]
        with reading(whole.file):
            for name, version in product(PLATFORMS, [likely, *pythons_for(requires)]):
                if any(holds(each, Platform.parse(name, version)) for each in whole.environments):
                    python, platform = version, name
                    break
        candidate.assume("python", python, reason if python == likely else "the lock serves it")
        candidate.assume("platform", platform, "the lock serves several, and one is checked")
