"""The search index. The recorder fills it after the write, and so does a search that needs it.

A document is a piece, under its id, or a record, under its sequence number made negative. A piece
leads to each exchange in which a conversation first sent it.
"""

import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    and_,
    bindparam,
    delete,
    false,
    func,
    select,
    union_all,
)
from sqlalchemy.exc import DBAPIError

from turnguard.store.database import PAUSE_SECONDS, Database, chunks, rows_by_keys
from turnguard.store.inserts import insert_rows
from turnguard.store.search.engines import Fts5, TsVector
from turnguard.store.search.words import Term, spaced, terms_of, texts_of, words_of
from turnguard.store.tables import exchanges, pieces, unindexed, uses

# Both limits keep a step's hold on SQLite's write lock to a few hundredths of a second.
DOCUMENTS_PER_STEP, CHARACTERS_PER_STEP = 400, 1 << 20
EXCERPT_BEFORE, EXCERPT_LENGTH = 30, 110

_C = exchanges.c
_WAITING = unindexed.c.document


class SearchIndex:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._engine = Fts5() if database.file else TsVector()
        self._last_scan: tuple[object, dict[Term, list[int]]] = None, {}

    def backlog(self) -> int:
        rows = self._database.rows(select(func.count()).select_from(unindexed))
        return rows[0][0] if rows else 0

    def catch_up(self) -> Iterator[int]:
        """Indexes what is waiting, a step at a time. Yields the number of characters in each."""
        first = select(_WAITING).order_by(_WAITING).limit(DOCUMENTS_PER_STEP)
        while self._database.rows(first.limit(1)):
            # Pruning and rewriting must not change a document between its reading and its entry.
            with self._database.writing() as connection:
                documents, size = {}, 0
                waiting = connection.scalars(first.with_for_update(skip_locked=True)).all()
                for id, words in _documents(connection, waiting):
                    documents[id], size = words, size + len(words)
                    if size > CHARACTERS_PER_STEP:
                        waiting = list(documents)
                        break
                connection.execute(delete(unindexed).where(_WAITING.in_(waiting)))
                if documents:
                    self._engine.add(connection, dict(sorted(documents.items())))
            if not waiting:
                return  # Another replica is indexing the rest.
            yield size
            time.sleep(PAUSE_SECONDS)

    def remove(self, connection: Connection, ids: Collection[int], again: bool = False) -> None:
        """Removes documents, before they are deleted or changed. `again` has them reindexed."""
        for step in chunks(ids):
            taken = delete(unindexed).where(_WAITING.in_(step)).returning(_WAITING)
            if indexed := sorted(set(step) - set(connection.scalars(taken))):
                self._engine.remove(connection, indexed, _documents(connection, indexed))
            if again:
                insert_rows(connection, unindexed, [{"document": id} for id in step])

    def scrub(self, pause: Callable[[], None]) -> None:
        """Erases the words of removed documents from the files."""
        with self._database.connect() as connection:
            for _ in self._engine.scrub(connection):
                connection.commit()
                pause()

    def matching(self, search: str, by_conversation: bool = False) -> ColumnElement[bool]:
        """Returns the search's condition on exchanges. It covers unindexed exchanges too.

        With `by_conversation`, a match in one exchange's contents selects its whole conversation.
        """
        if not (terms := terms_of(search)):
            return false()
        # The store may be read-only, or locked.
        with suppress(DBAPIError):
            sum(self.catch_up())
        waiting = self._scan_unindexed(terms)
        # Each term has its own condition, since two may be in different pieces of one exchange.
        return and_(*(self._term_condition(term, waiting[term], by_conversation) for term in terms))

    def excerpts(self, ids: Sequence[str], search: str) -> dict[str, str]:
        contents = select(_C.id, pieces.c.data).where(
            uses.c.segment == _C.segment,
            uses.c.exchange == _C.sequence,
            pieces.c.id == uses.c.piece,
        )
        terms, texts = terms_of(search), dict[str, list[str]]()
        with self._database.connect() as connection:
            order = contents.order_by(uses.c.position < 0, func.abs(uses.c.position))
            for id, data in rows_by_keys(connection, order, _C.id, ids):
                texts.setdefault(id, []).extend(texts_of(data))
        return {id: excerpt for id, each in texts.items() if (excerpt := _excerpt(each, terms))}

    def _term_condition(
        self, term: Term, waiting: list[int], by_conversation: bool
    ) -> ColumnElement[bool]:
        hits = self._engine.hits(term).subquery()
        (document,) = hits.c
        records: list[Any] = [select(-document).where(document < 0)]
        contents: list[Any] = [select(uses.c.exchange).where(uses.c.piece.in_(select(document)))]
        if waiting:
            # The ids are literals, because the number of bound parameters is limited.
            listed: Any = bindparam(None, waiting, literal_execute=True)
            records.append(select(_C.sequence).where((-_C.sequence).in_(listed)).correlate(None))
            contents.append(select(uses.c.exchange).where(uses.c.piece.in_(listed)))
        if by_conversation:
            matched, other = exchanges.alias().c, exchanges.alias().c
            conversations = select(matched.conversation).where(
                matched.sequence.in_(union_all(*contents))
            )
            contents = [select(other.sequence).where(other.conversation.in_(conversations))]
        return _C.sequence.in_(union_all(*records, *contents))

    def _scan_unindexed(self, terms: list[Term]) -> dict[Term, list[int]]:
        """Returns the unindexed documents that hold each term. The last result is cached."""
        waiting = [id for (id,) in self._database.rows(select(_WAITING))]
        cache_key, found = self._last_scan
        if cache_key != (terms, waiting):
            found = {term: [] for term in terms}
            with self._database.connect() as connection:
                for id, words in _documents(connection, waiting):
                    for term in terms:
                        found[term] += [id] if _holds(words, term) else []
            # Threads share this index, so none may see a result before it is complete.
            self._last_scan = (terms, waiting), found
        return found


def _documents(connection: Connection, ids: Iterable[int]) -> Iterator[tuple[int, str]]:
    """Yields the id and the words of each document that exists."""
    ids = sorted(ids)
    records = select(_C.sequence, _C.id, _C.conversation, _C.words).order_by(_C.sequence.desc())
    for sequence, *texts in rows_by_keys(
        connection, records, _C.sequence, (-i for i in ids if i < 0)
    ):
        yield -sequence, words_of(" ".join(texts))
    stored = select(pieces.c.id, pieces.c.data).order_by(pieces.c.id)
    for id, data in rows_by_keys(connection, stored, pieces.c.id, (i for i in ids if i > 0)):
        yield id, words_of(" ".join(texts_of(data)))


def _holds(words: str, term: Term) -> bool:
    # The first test is far quicker, and rules out most.
    return term.words[0] in words and term.is_in(spaced(words))


def _excerpt(texts: Sequence[str], terms: Sequence[Term]) -> str | None:
    # The longest term is likely to be the rarest.
    for term in sorted(terms, key=lambda term: -len("".join(term.words))):
        for text in texts:
            if _holds(words_of(text), term):
                typed = re.search(r"[\W_]*".join(map(re.escape, term.words)), text, re.IGNORECASE)
                start = max(typed.start() - EXCERPT_BEFORE, 0) if typed else 0
                stop = start + EXCERPT_LENGTH
                line = " ".join(text[start:stop].split())
                return f"{'…' * (start > 0)}{line}{'…' * (stop < len(text))}"
    return None
