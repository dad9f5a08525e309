"""Each engine's own full-text index, given words that are already cut."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from sqlalchemy import Connection, Select, cast, column, delete, select, table, text
from sqlalchemy.types import UserDefinedType

from turnguard.store.search.words import LONGEST_PHRASE, Term

# About 1 MB of the index, which SQLite rewrites in a few hundredths of a second.
PAGES_PER_MERGE = 250
# A tsvector keeps 256 positions of a word, so a long text is indexed in overlapping parts.
WORDS_PER_PART, MOST_POSITIONS = 2000, 255
# PostgreSQL refuses a word of over 2 KB.
LONGEST_WORD = 200

Documents = Mapping[int, str]
"""Words, by their document's id."""


class Fts5:
    _said = table("said", column("rowid"), column("words"))

    def add(self, connection: Connection, documents: Documents) -> None:
        sql = "INSERT INTO said (rowid, words) VALUES (?, ?)"
        connection.exec_driver_sql(sql, list(documents.items()))

    def remove(
        self, connection: Connection, ids: Sequence[int], documents: Iterable[tuple[int, str]]
    ) -> None:
        """It keeps no copy of a text, so it must be given the same words again."""
        sql = "INSERT INTO said (said, rowid, words) VALUES ('delete', ?, ?)"
        if rows := list(documents):
            connection.exec_driver_sql(sql, rows)

    def scrub(self, connection: Connection) -> Iterator[None]:
        """Removed words stay in the file until all of the index is merged. Yields between steps."""
        changes = text("SELECT total_changes()")
        merge = text("INSERT INTO said (said, rank) VALUES ('merge', :pages)")
        # A negative number begins such a merge. The command itself counts as one change.
        pages, work = -PAGES_PER_MERGE, 2
        while work > 1:
            before = connection.scalar(changes)
            connection.execute(merge, {"pages": pages})
            pages, work = PAGES_PER_MERGE, connection.scalar(changes) - before
            yield

    def hits(self, term: Term) -> Select[Any]:
        query, said = f'"{" ".join(term.words)}"{"*" * term.is_prefix}', self._said.c
        return select(said.rowid).where(said.words.match(query))


class TsVector:
    """Words go in as they are, since PostgreSQL's own parser varies with the locale."""

    _said = table("said", column("document"), column("words"))

    def add(self, connection: Connection, documents: Documents) -> None:
        placed = f"{{:.{LONGEST_WORD}}}:{{}}".format
        rows = []
        for id, document in documents.items():
            for part in _parts(document.split()):
                rows.append((id, " ".join(map(placed, part, count(1)))))
        if rows:
            connection.exec_driver_sql("INSERT INTO said VALUES (%s, %s::tsvector)", rows)

    def remove(
        self, connection: Connection, ids: Sequence[int], documents: Iterable[tuple[int, str]]
    ) -> None:
        connection.execute(delete(self._said).where(self._said.c.document.in_(ids)))

    def scrub(self, connection: Connection) -> Iterator[None]:
        """Its own vacuum does this."""
        return iter(())

    def hits(self, term: Term) -> Select[Any]:
        query = " <-> ".join(word[:LONGEST_WORD] for word in term.words) + ":*" * term.is_prefix
        found = self._said.c.words.bool_op("@@")(cast(query, _TsQuery()))
        return select(self._said.c.document).where(found)


def _parts(words: list[str]) -> Iterator[list[str]]:
    """Each is short enough that its commonest word keeps all of its positions."""
    start = 0
    while start < len(words):
        size = WORDS_PER_PART
        part = words[start : start + size + LONGEST_PHRASE]
        while max(Counter(part).values()) > MOST_POSITIONS:
            size //= 2
            part = part[: size + LONGEST_PHRASE]
        yield part
        start += size


class _TsQuery(UserDefinedType[str]):
    """SQLAlchemy's own would load all of its PostgreSQL support, for SQLite's users too."""

    cache_ok = True

    def get_col_spec(self, **_: object) -> str:
        return "tsquery"
