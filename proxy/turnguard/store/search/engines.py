"""The full-text index of each database engine. Both take text that is already split into words."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from sqlalchemy import Connection, Select, cast, column, delete, select, table, text
from sqlalchemy.types import UserDefinedType

from turnguard.store.search.words import MAX_PHRASE_LENGTH, Term

# About 1 MB of the index, which SQLite rewrites in a few hundredths of a second.
PAGES_PER_MERGE = 250
# A tsvector keeps 256 positions of a word, so a long text is indexed in overlapping parts.
WORDS_PER_PART, MAX_POSITIONS = 2000, 255
# PostgreSQL refuses a word of over 2 KB.
MAX_WORD_LENGTH = 200

Documents = Mapping[int, str]
"""The words of each document, by its id."""


class Fts5:
    _table = table("said", column("rowid"), column("words"))

    def add(self, connection: Connection, documents: Documents) -> None:
        sql = "INSERT INTO said (rowid, words) VALUES (?, ?)"
        connection.exec_driver_sql(sql, list(documents.items()))

    def remove(
        self, connection: Connection, ids: Sequence[int], documents: Iterable[tuple[int, str]]
    ) -> None:
        """Removes documents. FTS5 keeps no copy of a text, so it needs the same words again."""
        sql = "INSERT INTO said (said, rowid, words) VALUES ('delete', ?, ?)"
        if rows := list(documents):
            connection.exec_driver_sql(sql, rows)

    def scrub(self, connection: Connection) -> Iterator[None]:
        """Merges the whole index, which erases removed words. Yields between steps."""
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
        query, said = f'"{" ".join(term.words)}"{"*" * term.is_prefix}', self._table.c
        return select(said.rowid).where(said.words.match(query))


class TsVector:
    """PostgreSQL's index. It bypasses PostgreSQL's parser, which varies with the locale."""

    _table = table("said", column("document"), column("words"))

    def add(self, connection: Connection, documents: Documents) -> None:
        placed = f"{{:.{MAX_WORD_LENGTH}}}:{{}}".format
        rows = []
        for id, document in documents.items():
            for part in _parts(document.split()):
                rows.append((id, " ".join(map(placed, part, count(1)))))
        if rows:
            connection.exec_driver_sql("INSERT INTO said VALUES (%s, %s::tsvector)", rows)

    def remove(
        self, connection: Connection, ids: Sequence[int], documents: Iterable[tuple[int, str]]
    ) -> None:
        connection.execute(delete(self._table).where(self._table.c.document.in_(ids)))

    def scrub(self, connection: Connection) -> Iterator[None]:
        """Does nothing, since VACUUM erases removed words."""
        return iter(())

    def hits(self, term: Term) -> Select[Any]:
        query = " <-> ".join(word[:MAX_WORD_LENGTH] for word in term.words) + ":*" * term.is_prefix
        found = self._table.c.words.bool_op("@@")(cast(query, _TsQuery()))
        return select(self._table.c.document).where(found)


def _parts(words: list[str]) -> Iterator[list[str]]:
    """Splits the words into parts in which even the commonest word keeps all of its positions."""
    start = 0
    while start < len(words):
        size = WORDS_PER_PART
        part = words[start : start + size + MAX_PHRASE_LENGTH]
        while max(Counter(part).values()) > MAX_POSITIONS:
            size //= 2
            part = part[: size + MAX_PHRASE_LENGTH]
        yield part
        start += size


class _TsQuery(UserDefinedType[str]):
    """The tsquery type. SQLAlchemy's own would load its PostgreSQL support for SQLite too."""

    cache_ok = True

    def get_col_spec(self, **_: object) -> str:
        return "tsquery"
