"""Checks every request in the files that a user names, as a stream of results."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path as FilePath
from typing import BinaryIO, NamedTuple

from turnguard.base.record import CacheMissRecord
from turnguard.config.settings import Settings
from turnguard.files.documents import read_documents
from turnguard.files.errors import BrokenFileError, NoRequestError, Unchecked
from turnguard.files.formats import read_file
from turnguard.files.names import STDIN, files_in, resolve_session_id
from turnguard.files.recorded import RecordedRequest
from turnguard.files.replay import Replay
from turnguard.files.text import TextFile
from turnguard.pipeline.cache_miss import cache_miss_record
from turnguard.pipeline.custom.loading import load_custom_rules
from turnguard.pipeline.local import FinishedExchange
from turnguard.redaction import SecretMemory
from turnguard_rules import Finding, Severity
from turnguard_rules.model.paths import Path, dotted
from turnguard_rules.model.shape import Object


class CheckedRequest(NamedTuple):
    number: int
    """The position of the request in its file, counted from 1."""
    recorded: RecordedRequest
    replayed: FinishedExchange

    @property
    def shown(self) -> list[Finding]:
        """Returns the findings to print. Notes are left out unless the request failed."""
        findings, failed = self.replayed.findings, self.replayed.error is not None
        return [f for f in findings if failed or f.severity is not Severity.NOTE]

    @property
    def is_reportable(self) -> bool:
        return bool(self.shown) or self.replayed.error is not None

    def blocks(self, finding: Finding) -> bool:
        """Returns whether the policy of the request's tag would block on this finding."""
        return self.replayed.exchange.policy.blocks(finding)

    def line(self, path: Path = ()) -> int:
        return self.recorded.source.line(path)

    def location(self, path: Path) -> str:
        """Returns a path as masked, dotted text, with the field names that the file uses."""
        return self.replayed.redactor.text(dotted(self.recorded.source.as_written(path))) or "body"

    def finding_json(self, finding: Finding) -> Object:
        place = {"path": self.location(finding.path), "line": self.line(finding.path)}
        return finding.as_json(self.replayed.redactor.text) | place

    @property
    def cache_miss(self) -> CacheMissRecord | None:
        loss = self.replayed.exchange.cache_loss
        return cache_miss_record(loss, self.replayed.redactor) if loss else None

    def rejection_json(self) -> Object | None:
        rejection = self.replayed.rejection
        return rejection.as_json(self.replayed.redactor.text) if rejection else None


Outcome = CheckedRequest | Unchecked | BrokenFileError


class FileChecker:
    def __init__(self, settings: Settings) -> None:
        # Load now, so that a bad rule file is reported once, before any other output.
        load_custom_rules(settings)
        self._settings, self._key = settings, os.urandom(32)
        self.redactor = settings.redactor(self._key)

    def check_argument(self, name: str) -> Iterator[tuple[str, Outcome]]:
        """Yields each file name and outcome for a file, a folder, a session id or STDIN."""
        name, is_empty = resolve_session_id(name), True
        for file in files_in(name):
            for outcome in self._check_file(file):
                is_empty = False
                yield file, outcome
        if is_empty:
            yield name, NoRequestError()

    def _check_file(self, name: str) -> Iterator[Outcome]:
        try:
            with opened(name) as file:
                yield from self.check(file)
        except BrokenFileError as error:
            yield error

    def check(self, file: BinaryIO) -> Iterator[Outcome]:
        replay, memory, number = None, SecretMemory(), 0
        for found in read_file(read_documents(TextFile(file))):
            if not isinstance(found, RecordedRequest):
                yield found
                continue
            if replay is None or found.starts_recording:
                replay = Replay(self._settings, self._key, memory, found)
            number += 1
            yield CheckedRequest(number, found, replay.check(found))


@contextmanager
def opened(name: str) -> Iterator[BinaryIO]:
    try:
        with nullcontext(sys.stdin.buffer) if name == STDIN else FilePath(name).open("rb") as file:
            yield file
    except OSError as error:
        raise BrokenFileError(f"cannot read it: {error.strerror}") from error
