"""Finish git's merge of a project's locks."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from itertools import product

from lockmatrix.errors import InputError
from lockmatrix.formats.lock_format import format_of
from lockmatrix.formats.locks import parse_lock, refuse_hand_written
from lockmatrix.locking.merge_sides import unmerged_locks
from lockmatrix.locking.merges import Choice, Merge, choices_in, merges_of_releases
from lockmatrix.model.locks import Lock, Pin
from lockmatrix.model.project import Project, Target
from lockmatrix.model.requirements import Demand
from lockmatrix.system.files import Files


class OpenMerges:
    """The locks that git left unmerged, and where to start from with each."""

    def __init__(self, project: Project, files: Files) -> None:
        self._root = files.root
        targets = [each for each in project.targets if each.output and not each.is_read_only]
        self._unmerged = unmerged_locks(files, list(dict.fromkeys(str(t.output) for t in targets)))
        self._targets = [target for target in targets if target.output in self._unmerged]
        self.by_target = {target.name: self._merge_of(target) for target in self._targets}
        #: By uv.lock, a merge for each of its releases, whether or not a target has that.
        self._releases: dict[str, list[Merge]] = defaultdict(list)
        #: By uv.lock, the text that uv is to start from.
        self.seeds: dict[str, str] = {}
        texts = {}
        for target in self._targets:
            file, merge = str(target.output), self.by_target[target.name]
            texts[file] = format_of(target).render(merge.lock, files.root, target)
            if format_of(target).is_uv_project and file not in self.seeds:
                self.seeds[file] = self._seed_of(file, merge)
        #: With each such lock made readable. A uv.lock is our side's, since only uv writes one.
        self.files = files.with_planned(texts)

    def _merge_of(self, target: Target) -> Merge:
        unmerged, root = self._unmerged[str(target.output)], self._root
        sides = unmerged.sides
        ours, theirs = (parse_lock(text, root, target) for text in (sides.ours, sides.theirs))
        refuse_hand_written(target, sides.ours, ours)
        base, standing = None, []
        with suppress(InputError):
            base = None if sides.base is None else parse_lock(sides.base, root, target)
        try:
            for text in filter(str.strip, unmerged.standing):
                standing += format_of(target).pins_in(text, root, target)
        except InputError as error:
            hint = f"mend your edit; or start anew with `git checkout --merge {target.output}`"
            raise InputError(str(error), hint=hint) from None
        return Merge(ours, theirs, base, _by_name(standing))

    def _seed_of(self, file: str, view: Merge) -> str:
        from lockmatrix.formats.uv_lock import pins_in  # other projects need not load them
        from lockmatrix.formats.uv_merge import preferring

        sides = self._unmerged[file].sides
        texts = [sides.ours, sides.theirs, sides.base if view.base else None]
        ours, theirs, base = (_by_name(pins_in(text, file)) for text in texts)
        for name in sorted({*ours, *theirs}):
            old, standing = base[name] if view.base else None, view.standing.get(name, ())
            self._releases[file] += merges_of_releases(ours[name], theirs[name], old, standing)
        pins = [merge.pins[0] for merge in self._releases[file]]
        edited = self._unmerged[file].standing if view.standing else ()
        return preferring(pins, file, [*texts, *edited])

    @property
    def moves(self) -> dict[str, tuple[Demand, ...]]:
        """By target, the moves to keep. By uv.lock, the choices by hand in all of it."""
        moves = {name: merge.moves for name, merge in self.by_target.items()}
        for file, merges in self._releases.items():
            moves[file] = tuple(m for each in merges for m in each.moves if each.is_by_hand(m.name))
        return moves

    def choices(self, locks: Mapping[str, Lock]) -> list[Choice]:
        """What the new locks have of each package on which the sides differed."""
        targets = [target for target in self._targets if target.name in locks]
        choices: list[Choice] = []
        for target in targets:
            choices += choices_in(
                target.name, self.by_target[target.name], locks[target.name].by_name
            )
        named = {(str(each.ours), str(each.theirs)) for each in choices}
        for file, target in {str(target.output): target for target in targets}.items():
            new = _by_name(format_of(target).all_pins(locks[target.name], target))
            for merge in self._releases[file]:  # the file's name stands for a target
                [wanted] = merge.pins
                pairs = product([wanted, *merge.ours.pins, *merge.theirs.pins], new[wanted.name])
                best = [*(pin for side, pin in pairs if pin.same_release(side)), *new[wanted.name]]
                for choice in choices_in(file, merge, {pin.name: pin for pin in best[:1]}):
                    if (str(choice.ours), str(choice.theirs)) not in named:
                        choices.append(choice)
        return choices


def _by_name(pins: Iterable[Pin]) -> defaultdict[str, list[Pin]]:
    found = defaultdict(list)
    for pin in pins:
        found[pin.name].append(pin)
    return found
