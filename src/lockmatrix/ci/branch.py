"""Keep a remote branch at HEAD plus the working tree's locks, and leave the checkout as it is."""

import re
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from lockmatrix.errors import InputError, LockmatrixError, UnavailableError
from lockmatrix.system import process
from lockmatrix.system.files import to_text
from lockmatrix.system.git import commit_of, file_at, git
from lockmatrix.system.progress import Progress
from lockmatrix.system.redaction import without_credentials
from lockmatrix.system.transaction import project_mutex

#: `empty`: the locks are those of HEAD, so nothing was pushed.
Push = Literal["pushed", "unchanged", "empty"]

# This trailer names the commit's own tree, so it gives away a commit that somebody has amended.
_TRAILER = "Lockmatrix-Tree"
_ADDRESS = re.compile(
    r"(\w+://)?([^/]*@)?(?P<host>[\w.-]+)(:\d+/|[:/])(?P<path>[^/]+/[^/]+?)(\.git)?/?"
)
_NOBODY = {"user.name": "lockmatrix", "user.email": "lockmatrix@invalid"}


@dataclass(frozen=True)
class Branch:
    """A branch on a remote of the repository at `root`, which lockmatrix may overwrite."""

    root: Path
    remote: str
    name: str

    @property
    def base(self) -> str:
        """The branch that is checked out; empty on a detached HEAD."""
        return self._git("branch", "--show-current")

    @property
    def repository(self) -> str:
        """The remote as `HOST/OWNER/NAME`, with no login. One on no host is given by its path."""
        written = self._git("config", f"--default={self.remote}", f"remote.{self.remote}.url")
        for url in (written, self._git("ls-remote", "--get-url", "--", self.remote)):
            if match := _ADDRESS.fullmatch(url):
                host = match["host"]
                if not url.startswith("http") and shutil.which("ssh"):  # it may be an alias
                    settings = process.run(["ssh", "-G", "--", host]).stdout
                    host = next(iter(re.findall(r"(?m)^hostname (.+)", settings)), host)
                if "." in host or url.startswith("http"):
                    return f"{host.removeprefix('ssh.')}/{match['path']}"
        return without_credentials(url)

    def committed(self, file: str) -> str | None:
        """A file's text at HEAD. None if it has none."""
        data = file_at(self.root, commit_of(self.root, "HEAD"), file)
        return None if data is None else to_text(data)

    def push(self, files: Sequence[str], subject: str, progress: Progress) -> Push:
        """Make the remote branch one commit on top of HEAD, with these files as they are here."""
        ref = f"refs/heads/{self.name}"
        tip = self._own_tip(ref)
        with project_mutex(self.root, progress):
            head, tree = self._git("rev-parse", "HEAD"), self._tree_with(files)
        if tree == self._show(head, "%T"):
            return "empty"
        if tip and self._show(tip, "%P %T") == f"{head} {tree}":
            return "unchanged"
        commit = self._commit(tree, head, subject)
        self._contact("push", f"--force-with-lease={ref}:{tip}", names=[f"{commit}:{ref}"])
        return "pushed"

    def _own_tip(self, ref: str) -> str:
        """The commit to be replaced, which must be ours. Empty if the branch is new."""
        try:
            git(self.root, "check-ref-format", ref)
        except LockmatrixError as error:
            raise InputError(f"`{self.name}` cannot be the name of a branch") from error
        lines = self._contact("ls-remote", "--symref", names=["HEAD", ref]).splitlines()
        if self.name == self.base or f"ref: {ref}\tHEAD" in lines:
            raise InputError(
                f"`{self.name}` is the default branch or the one checked out",
                hint="give --branch one that lockmatrix may overwrite",
            )
        tip = next((line.split()[0] for line in lines if line.endswith(f"\t{ref}")), "")
        if tip:
            self._contact("fetch", "--no-tags", names=[ref])
            if f"{_TRAILER}: {self._show(tip, '%T')}" not in self._show(tip, "%B"):
                raise LockmatrixError(
                    f"branch `{self.name}` ends in {tip[:12]}, which lockmatrix did not make",
                    hint="merge that work and delete the branch, or give another --branch",
                )
        return tip

    def _tree_with(self, files: Sequence[str]) -> str:
        """Write a git tree of HEAD plus these files as they are on disk, and return its id."""
        top = self._git("rev-parse", "--show-toplevel")
        paths = [str((self.root / file).resolve()) for file in files]
        # An empty worktree lends us an index, so that what the user has staged stays out.
        with tempfile.TemporaryDirectory(prefix="lockmatrix-") as folder:
            scratch = Path(folder, "index")
            self._git("worktree", "add", "--detach", "--no-checkout", str(scratch))
            try:
                git(scratch, "read-tree", "HEAD")
                git(scratch, f"--work-tree={top}", "--literal-pathspecs", "add", "--", *paths)
                return git(scratch, "write-tree").strip()
            finally:
                self._git("worktree", "remove", "--force", str(scratch))

    def _commit(self, tree: str, parent: str, subject: str) -> str:
        """Make a commit with our trailer, as the user if git knows one, and return its id."""
        identity = []
        for key, fallback in _NOBODY.items():
            identity += ["-c", f"{key}={self._git('config', f'--default={fallback}', key)}"]
        message = f"{subject}\n\n{_TRAILER}: {tree}"
        return self._git(*identity, "commit-tree", tree, "-p", parent, "-m", message)

    def _show(self, commit: str, fields: str) -> str:
        return self._git("show", "--no-patch", "--no-show-signature", f"--format={fields}", commit)

    def _contact(self, *command: str, names: Sequence[str]) -> str:
        """Run a git command against the remote. Raises UnavailableError if it fails."""
        try:
            return self._git(*command, "--", self.remote, *names)
        except LockmatrixError as error:
            hint = f"check that git can push to `{self.remote}` from here"
            raise UnavailableError(str(error), hint=hint) from error

    def _git(self, *arguments: str) -> str:
        return git(self.root, *arguments).strip()
