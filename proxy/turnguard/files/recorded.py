"""A request that a file holds, and the way back from it to the file."""

from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass, field
from typing import Protocol

from turnguard.files.documents import Position
from turnguard.files.draft import Draft
from turnguard.files.stale_answers import AnswerNote
from turnguard_rules import Finding
from turnguard_rules.checks.rule import Rule
from turnguard_rules.model.edit import Replace, relocated
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json
from turnguard_rules.repairs.engine import Repair
from turnguard_rules.wire.route import Route

Headers = list[tuple[str, str]]


class Source(Protocol):
    def as_written(self, path: Path) -> Path:
        """A path into the request, with the names that the file uses."""

    def line(self, path: Path) -> int:
        """The file's line for a path into the request."""

    def write(self, draft: Draft, repair: Repair) -> None:
        """Makes the request's repair in the file's text."""


@dataclass(frozen=True, slots=True)
class Recorded:
    source: Source
    body: Json
    """Parsed, or else the text or bytes that were sent."""
    headers: Headers = field(default_factory=list)
    route: Route | None = None
    """Where it was sent, if the file says."""
    messages_only: bool = False
    status: int | None = None
    response: Json = None
    response_headers: Headers = field(default_factory=list)
    note: AnswerNote | None = None
    """Where `fix` says what became of a recorded rejection."""
    time: float | None = None
    is_export: bool = False
    findings: list[Json] = field(default_factory=list)
    """What the proxy found at the time, if this is its own export."""
    kind: str = "request"
    """What a person would call it."""
    starts_anew: bool = False
    """It opens a recording, whose requests answer nothing before it."""
    rules_off: Set[str] = frozenset()
    """Those that do not hold for this kind of file."""
    more_rules: Sequence[Rule] = ()
    judge: Callable[[Finding], Finding] = lambda finding: finding
    """Makes a finding milder where the file's client heals the fault by itself."""


@dataclass(frozen=True, slots=True)
class InDocument:
    """A request that stands whole in one document, as a value or as a string of JSON."""

    position: Position
    where: Path
    within: Path = ()
    """The part of the request that is there, if not all."""
    is_string: bool = False

    def as_written(self, path: Path) -> Path:
        return path

    def line(self, path: Path) -> int:
        return self.position.line_of(self._in_document(path))

    def write(self, draft: Draft, repair: Repair) -> None:
        if self.is_string:
            body = repair.apply_to(value_at(draft.value(self.position), self.where))
            draft.edit(self.position, [Replace(self.where, body)])
            return
        for edits in repair.passes:
            draft.edit(self.position, [relocated(edit, self._in_document) for edit in edits])

    def _in_document(self, path: Path) -> Path:
        return (*self.where, *self.as_written(path)[len(self.within) :])
