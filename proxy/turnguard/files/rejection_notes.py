"""Notes what became of a recorded rejection, which describes the request before its repair.

`fix` keeps the answer, and writes a note beside it. Without that, the next `check` would place the
old answer on whichever block stands there now, and the next `fix --unsafe` would drop that block.
"""

from dataclasses import replace
from itertools import takewhile
from typing import TYPE_CHECKING, NamedTuple, Self

from turnguard.files.documents import Position
from turnguard.files.editor import FileEditor
from turnguard_rules.model.edit import Replace
from turnguard_rules.model.paths import Path, dotted, parse_path, value_at
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.repairs.engine import Repair

if TYPE_CHECKING:
    from turnguard_rules.rejections import Rejection

# HAR requires custom fields to start with an underscore.
NOTE = "_turnguard_rejection"
REPAIRED = "repaired"
_MOVED = ("path", "cause", "hint")


class RejectionNote(NamedTuple):
    """The object in the file that holds a recorded response, and the note that `fix` left there."""

    position: Position
    where: Path
    value: Json

    @classmethod
    def of(cls, holder: Object, position: Position, where: Path = ()) -> Self:
        return cls(position, where, holder.get(NOTE))

    @property
    def is_repaired(self) -> bool:
        return bool(self.value == REPAIRED)

    @property
    def moved(self) -> "Rejection | None":
        """Returns a rejection that still applies, at the path to which a repair moved its block."""
        path, cause, hint = (as_text(as_object(self.value).get(key)) for key in _MOVED)
        if not path:
            return None
        # Imported late, since the tables of API error messages are slow to load.
        from turnguard_rules.rejections import Rejection

        return Rejection("request", parse_path(path), cause, hint)

    def write(
        self, editor: FileEditor, rejection: "Rejection", repair: Repair, had_errors: bool
    ) -> None:
        note: Json = REPAIRED
        if not _is_resolved(rejection, repair, had_errors) and (now := _moved(rejection, repair)):
            if now.path == rejection.path:
                return
            note = dict(zip(_MOVED, (dotted(now.path), now.cause, now.hint), strict=True))
        editor.edit(self.position, [Replace((*self.where, NOTE), note)])


def _is_resolved(rejection: "Rejection", repair: Repair, had_errors: bool) -> bool:
    if finding := rejection.finding:
        left = ((f.rule, repair.origin(f.path)) for f in repair.findings)
        if (finding.rule, finding.path) not in left:
            return True
    if rejection.kind == "unknown":
        # An unrecognised error message is assumed to be about the errors that the rules found.
        return had_errors and not repair.has_errors
    place = rejection.path[:4]
    return len(place) > 1 and any(edit.path[:4] == place for edit in repair.edits)


def _moved(rejection: "Rejection", repair: Repair) -> "Rejection | None":
    """Returns the rejection at its new path, or None if the repair removed its subject."""
    old = rejection.path
    if old[:1] != ("messages",):
        return rejection
    depth = sum(isinstance(step, int) for step in takewhile(_is_structure, old))
    for place in _places(repair.request, ("messages",), depth) if depth else ():
        if repair.origin(place) == old[: len(place)]:
            return replace(rejection, path=(*place, *old[len(place) :]))
    return None if depth and value_at(repair.original, old[: 2 * depth]) else rejection


def _is_structure(step: str | int) -> bool:
    return isinstance(step, int) or step in ("messages", "content")


def _places(request: Object, owner: Path, depth: int) -> list[Path]:
    """Returns the paths of the messages, or of the blocks that are `depth` lists deep."""
    places: list[Path] = [(*owner, n) for n in range(len(as_list(value_at(request, owner))))]
    if depth <= 1:
        return places
    return [deep for place in places for deep in _places(request, (*place, "content"), depth - 1)]
