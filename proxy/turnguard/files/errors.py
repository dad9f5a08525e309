"""The errors and notices that reading a file can yield in place of a request."""

from typing import NamedTuple


class BrokenFileError(Exception):
    """All or part of a file cannot be checked."""

    is_failure = True

    def __init__(self, cause: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(cause)
        self.position = "".join(f":{number}" for number in (line, column) if number)


class SkippedLineError(BrokenFileError):
    """A broken line that the file's own client skips too. It does not fail the run."""

    is_failure = False


class NoRequestError(BrokenFileError):
    """A file holds no request. It does not fail the run, since a glob can match other files."""

    is_failure = False

    def __init__(self) -> None:
        super().__init__("no Messages request found")


class ForeignShapeError(BrokenFileError):
    def __init__(self, name: str, line: int) -> None:
        advice = "Save what the client sends to the API, or run it with `turnguard run`"
        super().__init__(f"it is {name}, not in the Messages API's shape. {advice}", line)


class BrokenLineError(BrokenFileError):
    """One document is broken, but the documents after it can still be read."""

    def __init__(self, cause: str, line: int, column: int | None = None) -> None:
        super().__init__(cause, line, column)
        self.line = line


class Unchecked(NamedTuple):
    """A recorded request to a model API other than Messages, which is only counted."""

    api: str
