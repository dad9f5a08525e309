"""The results of `check` or `run` in the form that CI systems want: each at a line of a file."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from turnguard.base.words import counted

# GitHub shows at most this many per upload. Failures and other results each get this limit.
MAX_RESULTS = 5_000

# These kinds of result come from no rule.
OTHER_KINDS = {
    "api-rejection": "The API refused the request, and no rule accounts for that.",
    "request-failed": "The request got no whole answer.",
    "loop-broke": "The loop did not survive a kind of turn that the mock played.",
    "not-tested": "The run did not test what it was meant to.",
}


@dataclass(frozen=True, slots=True)
class Result:
    """One finding or failure. Its text is already redacted."""

    rule: str
    """This is a rule's id, or one of OTHER_KINDS."""
    severity: str
    path: str
    message: str
    hint: str = ""
    fails: bool = False
    """This is True if the result makes the command exit with a failure."""

    @classmethod
    def of_finding(cls, finding: Mapping[str, Any], fails: bool) -> "Result":
        names = ("rule", "severity", "path", "message", "hint")
        return cls(**{name: finding[name] for name in names}, fails=fails)

    @classmethod
    def of_rejection(cls, rejection: Mapping[str, Any]) -> "Result":
        path = rejection["path"] or "body"
        return cls("api-rejection", "warning", path, rejection["cause"], rejection["hint"])

    @classmethod
    def of_failure(cls, message: str) -> "Result":
        return cls("request-failed", "warning", "response", message)

    @property
    def text(self) -> str:
        return f"At {self.path}: {self.message} {self.hint}".rstrip()


@dataclass(frozen=True, slots=True)
class LocatedResult:
    result: Result
    line: int
    fingerprint: str
    """The fingerprint stays the same in the next run, even if lines are added above."""


@dataclass
class Subject:
    """A file that was read, or a command that was run."""

    file: str
    """The path is relative to the repository's root if it is inside, and empty for stdin."""
    checked: int = 0
    results: list[LocatedResult] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    """These say why the subject could not be checked, or did not run to its end."""
    gaps: list[str] = field(default_factory=list)
    """These say what was skipped."""


class Results:
    def __init__(self) -> None:
        self._subjects: dict[str, Subject] = {}
        self._occurrences = Counter[tuple[str, str, str]]()
        self._kept = Counter[bool]()
        self._left_out = Counter[str]()

    def subject(self, file: str) -> Subject:
        if file not in self._subjects:
            self._subjects[file] = Subject(file and self._from_root(file))
        return self._subjects[file]

    def add(self, subject: Subject, result: Result, line: int = 1) -> None:
        self._kept[result.fails] += 1
        if self._kept[result.fails] > MAX_RESULTS:
            self._left_out[subject.file] += 1
            return
        key = subject.file, result.rule, result.path
        self._occurrences[key] += 1
        fingerprint = hashlib.sha256(ascii((key, self._occurrences[key])).encode()).hexdigest()
        subject.results.append(LocatedResult(result, max(line, 1), fingerprint))

    def __iter__(self) -> Iterator[Subject]:
        for subject in self._subjects.values():
            if left_out := self._left_out.pop(subject.file, 0):
                subject.gaps.append(f"This file leaves out {counted(left_out, 'more result')}.")
            yield subject

    @cached_property
    def root(self) -> Path:
        """Returns the root of the repository, or else the working directory."""
        here = Path.cwd()
        return next((path for path in (here, *here.parents) if (path / ".git").exists()), here)

    def _from_root(self, file: str) -> str:
        # A symlink inside the repository keeps its own name. A symlink from outside is resolved.
        given = Path(os.path.abspath(file))  # noqa: PTH100
        path = given if given.is_relative_to(self.root) else Path(os.path.realpath(given))
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else given).as_posix()
