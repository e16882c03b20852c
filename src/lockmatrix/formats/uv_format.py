"""A uv.lock as the lock of several targets, each of which is a view of it."""

from pathlib import Path

from lockmatrix.formats.lock_format import LockFormat
from lockmatrix.formats.uv_lock import pins_in
from lockmatrix.formats.uv_project import read_uv_project
from lockmatrix.formats.uv_views import parse_view
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Target
from lockmatrix.model.requirements import Demand, Inputs
from lockmatrix.system.files import Files


class _UvLock(LockFormat):
    is_writable = lists_files = is_uv_project = True

    def parse(self, text: str, root: Path, target: Target) -> Lock:
        return parse_view(text, target)

    def render(self, lock: Lock, root: Path, target: Target) -> str:
        return lock.whole_text or ""  # uv has written it

    def all_pins(self, lock: Lock, target: Target) -> list[Pin]:
        return pins_in(lock.whole_text, target.output or "")

    def pins_in(self, text: str, root: Path, target: Target) -> list[Pin]:
        return pins_in(text, target.output or "")

    def own_inputs(self, files: Files, target: Target) -> Inputs:
        return read_uv_project(files, target)

    def project_folder(self, target: Target) -> str:
        return target.lock_folder

    def how_to_change_torch(self, target: Target) -> str:
        return f"name its index under `[tool.uv.sources]` in {target.pyproject}, and lock again"

    def how_to_exclude(self, target: Target) -> str:
        return f"add it to `exclude-dependencies` under `[tool.uv]` in {target.pyproject}"

    def how_to_force(self, target: Target, demand: Demand) -> str:
        line = f'override-dependencies = ["{demand}"]'
        return f"; or add `{line}` under `[tool.uv]` in {target.pyproject}"

    def how_to_declare(self, target: Target, url: str, *, is_flat: bool) -> str:
        kind = ', format = "flat"' if is_flat else ""
        return f'`index = [{{ url = "{url}"{kind} }}]` under `[tool.uv]` in {target.pyproject}'


FORMAT = _UvLock()
