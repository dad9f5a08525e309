"""A request that was read from a file, and its location in that file."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from typing import Protocol

from turnguard.files.documents import Position
from turnguard.files.editor import FileEditor
from turnguard.files.rejection_notes import RejectionNote
from turnguard_rules import Finding
from turnguard_rules.checks.rule import Rule
from turnguard_rules.model.edit import Replace, relocated
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json
from turnguard_rules.repairs.engine import Repair
from turnguard_rules.wire.route import Route

Headers = list[tuple[str, str]]


class RequestSource(Protocol):
    def as_written(self, path: Path) -> Path:
        """Translates a path in the request to the field names that the file uses."""

    def line(self, path: Path) -> int:
        """Returns the file's line number for a path in the request."""

    def write(self, editor: FileEditor, repair: Repair) -> None:
        """Applies the request's repair to the file's text."""


@dataclass(frozen=True, slots=True)
class RecordedRequest:
    source: RequestSource
    body: Json
    """The parsed body, or else the text or bytes that were sent."""
    headers: Headers = field(default_factory=list)
    route: Route | None = None
    """The endpoint that the request was sent to, if the file says."""
    messages_only: bool = False
    status: int | None = None
    response: Json = None
    response_headers: Headers = field(default_factory=list)
    note: RejectionNote | None = None
    """The object in which `fix` notes what became of a recorded rejection."""
    time: float | None = None
    is_export: bool = False
    findings: list[Json] = field(default_factory=list)
    """The findings that the proxy recorded, if the file is a turnguard export."""
    kind: str = "request"
    """The noun that the output uses, such as "request" or "session"."""
    starts_recording: bool = False
    """Whether the request starts a recording, and so links to nothing before it."""
    rules_off: Set[str] = frozenset()
    """The rules that do not apply to this kind of file."""
    more_rules: Sequence[Rule] = ()
    downgrade: Callable[[Finding], Finding] = lambda finding: finding
    """Downgrades a finding if the file's client heals the fault by itself."""


@dataclass(frozen=True, slots=True)
class InDocument:
    """The source of a request that is whole in one document, as a value or a JSON string."""

    position: Position
    where: Path
    within: Path = ()
    """The path of the part of the request that the document holds, if it holds only a part."""
    is_string: bool = False

    def as_written(self, path: Path) -> Path:
        return path

    def line(self, path: Path) -> int:
        return self.position.line_of(self._in_document(path))

    def write(self, editor: FileEditor, repair: Repair) -> None:
        if self.is_string:
            body = repair.apply_to(value_at(editor.value(self.position), self.where))
            editor.edit(self.position, [Replace(self.where, body)])
            return
        for edits in repair.passes:
            editor.edit(self.position, [relocated(edit, self._in_document) for edit in edits])

    def _in_document(self, path: Path) -> Path:
        return (*self.where, *self.as_written(path)[len(self.within) :])
