"""Rewrites stored data to mask a secret that was recognised only afterwards."""

from collections.abc import Callable, Iterable, Sequence
from typing import cast

import orjson
from sqlalchemy import Column, Connection, Text, bindparam, delete, select, update

from turnguard.base.errors import UserError
from turnguard.base.record import Record
from turnguard.redaction import Redactor
from turnguard.redaction.known import encoded_forms
from turnguard.store.counts import COUNT_SPECS
from turnguard.store.database import Database, rows_by_keys
from turnguard.store.old_records import unpack_record
from turnguard.store.packing import pack, unpack
from turnguard.store.rows import exchange_row
from turnguard.store.search.index import SearchIndex
from turnguard.store.search.words import words_of
from turnguard.store.tables import exchanges, manifests, pieces, toolsets, turns, uses
from turnguard_rules.model.shape import Json
from turnguard_rules.wire.integers import loads_exactly

_SET_MANIFEST = update(manifests).where(manifests.c.exchange == bindparam("key"))
_SET_PIECE = update(pieces).where(pieces.c.id == bindparam("key"))
_SET_EXCHANGE = update(exchanges).where(exchanges.c.sequence == bindparam("key"))


def conversations_holding(
    database: Database, redactor: Redactor, secrets: Iterable[bytes]
) -> set[str]:
    """Returns the conversations in which a search finds one of the secrets."""
    index, found = SearchIndex(database), set[str]()
    forms = (form for secret in secrets for form in _forms(redactor, secret))
    for words in {words_of(form.decode(errors="replace")).strip() for form in forms}:
        query = select(exchanges.c.conversation).where(index.matching(f'"{words}"')).distinct()
        found.update(conversation for (conversation,) in database.rows(query))
    return found


def mask_conversation(database: Database, conversation: str, redactor: Redactor) -> bool:
    """Masks the values that `redactor` knows. Returns whether anything held one.

    A piece is rewritten in its place, so every exchange that shares it shows the mask.
    """
    own, rewriter = exchanges.c.conversation == conversation, _Rewriter(redactor)
    used = select(uses.c.piece).where(uses.c.segment.in_(select(exchanges.c.segment).where(own)))
    with database.connect() as connection:
        sequences = connection.scalars(select(exchanges.c.sequence).where(own)).all()
        ids = [connection.scalars(used.distinct()).all(), sequences, sequences]
        ids = [list(changed) for changed in rewriter.changes(connection, *ids)]
    if not any(ids):
        return False
    # They are read again under the lock, as another replica may have masked another secret.
    with database.writing(exclusive=True) as connection:
        new_pieces, new_manifests, records = rewriter.changes(connection, *ids)
        documents = [*new_pieces, *(-sequence for sequence in records)]
        SearchIndex(database).remove(connection, documents, again=True)
        for id, value in new_pieces.items():
            # The old digest would let someone test a guess at the secret.
            connection.execute(_SET_PIECE, {"key": id, "data": _packed(value), "digest": None})
        for sequence, value in new_manifests.items():
            connection.execute(_SET_MANIFEST, {"key": sequence, "data": _packed(value)})
        for sequence, record in records.items():
            row = exchange_row(unpack_record(_packed(record)))
            connection.execute(_SET_EXCHANGE, row | {"key": sequence})
        if records:
            _mask_counts(connection, redactor)
        _delete_turns(connection, conversation, redactor)
    return True


def erase_old_copies(database: Database) -> None:
    """Erases the old values from SQLite's search index, free pages and log."""
    if database.file:
        SearchIndex(database).scrub(database.pause)
        database.release_space(fully=False, with_turns=False)


def masked_record(record: Record, redactor: Redactor) -> Record:
    return cast(Record, _masked_fields(record, redactor))


def unpack_or_empty(packed: bytes) -> bytes:
    """Unpacks a value, or returns {} if it is damaged, which must not stop the writer."""
    try:
        return unpack(packed)
    except UserError:
        return b"{}"


class _Rewriter:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        # Before the secret was known, only the random part of `acme_live_…` was masked.
        self._whole_masks = {
            orjson.dumps(partly)[1:-1]: redactor.text(secret.decode(errors="replace")).encode()
            for secret in redactor.masker.known.secrets
            if (partly := _partly_masked(redactor, secret))
        }

    def changes(
        self,
        connection: Connection,
        of_pieces: Sequence[int],
        of_manifests: Sequence[int],
        of_records: Sequence[int],
    ) -> list[dict[int, Json]]:
        """Returns the masked values that changed, by key, for each of the three tables."""

        def by_field(value: Json) -> Json:
            return _masked_fields(value, self._redactor)

        return [
            self._changed(connection, pieces.c.id, pieces.c.data, of_pieces, self._redactor.json),
            self._changed(
                connection, manifests.c.exchange, manifests.c.data, of_manifests, by_field
            ),
            self._changed(
                connection, exchanges.c.sequence, exchanges.c.record, of_records, by_field
            ),
        ]

    def _changed(
        self,
        connection: Connection,
        key: Column[int],
        data: Column[bytes],
        keys: Sequence[int],
        mask: Callable[[Json], Json],
    ) -> dict[int, Json]:
        changed = {}
        for id, packed in rows_by_keys(connection, select(key, data), key, keys):
            text = stored = unpack_or_empty(packed)
            for partly, whole in self._whole_masks.items():
                text = text.replace(partly, whole)
            if text != stored or self._redactor.masker.may_find_literal_in(text):
                value = mask(loads_exactly(text))
                if orjson.dumps(value) != stored:
                    changed[id] = value
        return changed


def _masked_fields(fields: Json, redactor: Redactor) -> Json:
    """Masks only the known secrets. The patterns were applied earlier, with more context."""
    if isinstance(fields, dict):
        return {
            redactor.mask_known_secrets(key): _masked_fields(v, redactor)
            for key, v in fields.items()
        }
    if isinstance(fields, list):
        return [_masked_fields(item, redactor) for item in fields]
    return redactor.mask_known_secrets(fields) if isinstance(fields, str) else fields


def _forms(redactor: Redactor, secret: bytes) -> list[bytes]:
    partly = _partly_masked(redactor, secret)
    return [*encoded_forms(secret), *([partly.encode()] if partly else [])]


def _partly_masked(redactor: Redactor, secret: bytes) -> str | None:
    masker, text = redactor.masker.plain(), secret.decode(errors="replace")
    return None if (shown := masker.text(text)) in (text, masker.mask(text)) else shown


def _mask_counts(connection: Connection, redactor: Redactor) -> None:
    """Masks the keys of counts, such as tags. Readers add up rows whose keys become equal."""
    for table in (spec.table for spec in COUNT_SPECS):
        for column in (column for column in table.c if isinstance(column.type, Text)):
            for value in connection.scalars(select(column).distinct()).all():
                if value and (masked := redactor.mask_known_secrets(value)) != value:
                    connection.execute(
                        update(table).where(column == value).values({column: masked})
                    )


def _delete_turns(connection: Connection, conversation: str, redactor: Redactor) -> None:
    """Deletes the turns and tools that hold a secret, as masked names would not compare equal."""
    query = select(turns.c.id, turns.c.facts, turns.c.tools)
    stored = connection.execute(query.where(turns.c.conversation == conversation)).all()
    for id, facts, _ in stored:
        if redactor.mask_known_secrets(facts) != facts:
            connection.execute(delete(turns).where(turns.c.id == id))
    keys = {tools for _, _, tools in stored if tools}
    for key, tools in rows_by_keys(connection, select(toolsets), toolsets.c.key, keys):
        if redactor.masker.literals_in(unpack_or_empty(tools)):
            connection.execute(delete(toolsets).where(toolsets.c.key == key))


def _packed(value: Json) -> bytes:
    return pack(orjson.dumps(value))
