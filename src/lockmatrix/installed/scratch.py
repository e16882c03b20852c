"""A copy of an environment, in which other releases can be tried. Its large files are links.

No installer ever works in it, since one might write through a link. Each new release is installed
in an environment of its own, and taken from there.
"""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

from lockmatrix.installed.distributions import recorded_files
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Project
from lockmatrix.model.state import TargetState
from lockmatrix.resolvers.session import Session
from lockmatrix.resolvers.uv_runner import run_uv
from lockmatrix.stack.wording import some
from lockmatrix.system.threads import in_parallel
from lockmatrix.verify.contents import Contents
from lockmatrix.verify.installer import Installer
from lockmatrix.verify.interpreter import Interpreter, inspect, python_in

#: What packages look for under `sys.prefix`, besides libraries.
_SHARED_FOLDERS = ("share", "etc", "include", "ssl", "targets")
_PYTHON_SCRIPT = re.compile(rb"#![^\n]*python|#!/bin/sh\n'''exec'")
_FOLDER_OF_PROGRAMS = re.compile(r"""[^\s'"=;&|(]*\b(bin|Scripts)[/\\]""")
_BESIDE_THE_PACKAGES = re.compile(r"\.\./\.\./(\.\./bin/)?[^/]+")
_NEVER_WRITTEN, _LARGE = (".so", ".h", ".hpp", ".cuh", ".pyi", ".cubin"), 2**20

#: By a path in the copy, the file that it is to have.
Files = dict[str, str]


def install_site(interpreter: Interpreter) -> Path:
    """The folder to install in: the environment's own, or the user's if that leads and has more."""
    own, user = interpreter.own_site, interpreter.user_site
    sites = [each.info.parent for each in interpreter.packages]
    leads = user in interpreter.folders_before(own)
    return user if user and leads and sites.count(user) > sites.count(own) else own


class Scratch:
    """The copy. It has the same Python, and sees any other site-packages where they are."""

    def __init__(self, session: Session, original: Interpreter, lock: Lock, folder: Path) -> None:
        """The `lock` is what the original holds."""
        self._session = session
        self._original = original
        self._installed = lock.installed
        self._folder = folder
        self._source = install_site(original)
        self.python = self._create(folder.resolve() / "copy")
        self._site = inspect(self.python).own_site
        shutil.rmtree(self._site)
        self._site.mkdir()
        self._link_prefix()
        self._own = self._files_of_original()
        self._releases: dict[str, Files] = {}
        self._placed: Files = {}

    @property
    def earlier_sites(self) -> list[Path]:
        """Those that come before the copied one, and so belong on PYTHONPATH."""
        sites = [*self._original.sites, self._source]
        return sites[: sites.index(self._source)]

    def redirected(self, project: Project) -> Project:
        """The project with the copy's programs in its commands, in place of the original's."""
        own = self._original.path.parent

        def redirect(path: re.Match[str]) -> str:
            is_own = (project.root / Path(path[0]).expanduser()).resolve() == own.resolve()
            return f"{self.python.parent}{os.sep}" if is_own else path[0]

        def in_word(word: str) -> str:
            word = word.replace(f"{own}{os.sep}", f"{self.python.parent}{os.sep}")  # with spaces
            return _FOLDER_OF_PROGRAMS.sub(redirect, word)

        commands = {name: (*map(in_word, words),) for name, words in project.commands.items()}
        return replace(project, commands=commands)

    def hold(self, state: TargetState) -> None:
        """Make it what installing this lock over the original would. Raises InstallError."""
        lock, files = state.lock, dict(self._own)
        for name, old in self._installed.items():
            if lock.as_installed(name) is None and old.site == self._source:
                notes = (str(self._site / f.relative_to(self._source)) for f in old.info.rglob("*"))
                for path in (*self._recorded(old.info), *notes):
                    files.pop(path, None)
        new = [pin for pin in lock.pins if lock.as_installed(pin.name) is None]
        if wanted := [pin for pin in new if str(pin) not in self._releases]:
            with self._session.progress(f"fetching {some(list(map(str, wanted)), 3)}"):
                in_parallel(lambda pin: self._install(state, pin), wanted)
        for own in (self._releases[str(pin)] for pin in new):
            for folder in {parent for path in own for parent in Path(path).parents}:
                files.pop(str(folder), None)  # a link to a folder must not be written through
            files |= own
        self._update(files)

    def _create(self, folder: Path) -> Path:
        arguments = ["venv", "--no-project", "--allow-existing", "--python", self._original.path]
        run_uv(self._session.settings, [*map(str, arguments), folder])
        return python_in(folder)

    def _link_prefix(self) -> None:
        """Add the original's other site-packages, and the folders that conda's packages use."""
        prefix, copy = self._original.prefix, self.python.parents[1]
        others = [str(site) for site in self._original.sites if site != self._source]
        line = f"import site; list(map(site.addsitedir, {others!a}))\n"
        (self._site / "zz-lockmatrix.pth").write_text(line, encoding="ascii")
        for source in (prefix / name for name in _SHARED_FOLDERS):
            if source.is_dir():
                (copy / source.name).symlink_to(source)

    def _files_of_original(self) -> Files:
        """Its site-packages, the libraries above that, and its programs."""
        files: Files = {}
        for folder, folders, names in os.walk(self._source):
            names += [name for name in folders if Path(folder, name).is_symlink()]
            folders[:] = [name for name in folders if name != "__pycache__"]
            place = self._site / Path(folder).relative_to(self._source)
            files |= {f"{place}{os.sep}{name}": f"{folder}{os.sep}{name}" for name in names}
        for library in self._source.parents[1].glob("*.so*"):
            files[str(self._site.parents[1] / library.name)] = str(library)
        for program in self._original.path.parent.iterdir():
            if not os.path.lexists(own := self.python.with_name(program.name)):
                files[str(own)] = str(program)
        return files

    def _recorded(self, info: Path) -> Files:
        """What a RECORD lists in those places."""
        files = {}
        for path in recorded_files(info):
            if not path.startswith(("../", "/")) or _BESIDE_THE_PACKAGES.fullmatch(path):
                files[os.path.normpath(self._site / path)] = os.path.normpath(info.parent / path)
        return files

    def _install(self, state: TargetState, pin: Pin) -> None:
        """Install a release by itself, and note its files."""
        folder = self._folder / "releases" / str(pin)
        self._create(folder)
        contents = Contents((pin,), self._session.catalog_of(state).torch)
        Installer(self._session, replace(state, lock=Lock((pin,))), contents, folder).fill((), ())
        site = folder / self._site.relative_to(self.python.parents[1])
        self._releases[str(pin)] = self._recorded(next(site.glob("*.dist-info")))

    def _update(self, files: Files) -> None:
        """Change the files that differ. No empty folder stays, since Python would import it."""
        stale = [Path(path) for path, source in self._placed.items() if files.get(path) != source]
        for path in stale:
            path.unlink(missing_ok=True)
        for folder in sorted({path.parent for path in stale}, reverse=True):
            self._forget_bytecode(folder)
            while folder.is_dir() and not any(folder.iterdir()):
                folder.rmdir()
                folder = folder.parent
        new = [path for path, source in files.items() if self._placed.get(path) != source]
        for name in {path.rpartition(os.sep)[0] for path in new}:
            Path(name).mkdir(parents=True, exist_ok=True)
        for name in new:
            self._place(Path(name), Path(files[name]))
        self._placed = files

    def _place(self, path: Path, source: Path) -> None:
        """Copy a file, which an import may write to or beside. Link what is large, or no code."""
        path.unlink(missing_ok=True)  # an import may have made one
        is_readable = source.is_file() and os.access(source, os.R_OK)
        if not is_readable or path.suffix in _NEVER_WRITTEN or source.stat().st_size > _LARGE:
            path.symlink_to(source)
            return
        shutil.copy2(source, path)
        if path.parent == self.python.parent and _PYTHON_SCRIPT.match(script := path.read_bytes()):
            path.chmod(0o755)  # it names another Python
            path.write_bytes(b"#!%b\n%b" % (bytes(self.python), script))

    def _forget_bytecode(self, folder: Path) -> None:
        """Two releases' files can have one size and date, which is all that Python compares."""
        for file in (self._folder / "pyc" / folder.relative_to(folder.anchor)).glob("*.pyc"):
            file.unlink()
