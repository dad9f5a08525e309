"""Masks stored contents again, for a secret that was recognised only after they were stored."""

from collections.abc import Iterable

import orjson
from sqlalchemy import bindparam, select, update

from turnguard.redaction import Redactor
from turnguard.store.database import Database, in_steps
from turnguard.store.packing import pack, unpack
from turnguard.store.search.index import SearchIndex
from turnguard.store.tables import exchanges, manifests, pieces, uses
from turnguard_rules.wire.integers import loads_exactly

_MASKED_IN_A_MANIFEST = ("request_headers", "envelope", "response_headers")
_SET_MANIFEST = update(manifests).where(manifests.c.exchange == bindparam("key"))
_SET_PIECE = update(pieces).where(pieces.c.id == bindparam("key"))


def mask_conversation(database: Database, conversation: str, redactor: Redactor) -> None:
    own = exchanges.c.conversation == conversation
    segments = select(exchanges.c.segment).where(own)
    used = database.rows(select(uses.c.piece).where(uses.c.segment.in_(segments)).distinct())
    mask_pieces(database, (piece for (piece,) in used), redactor)

    changed = []
    query = select(manifests).where(manifests.c.exchange == exchanges.c.sequence, own)
    for sequence, data in database.rows(query):
        if redactor.masker.may_find_literal_in(text := unpack(data)):
            manifest = loads_exactly(text)
            manifest |= {name: redactor.json(manifest[name]) for name in _MASKED_IN_A_MANIFEST}
            changed.append({"key": sequence, "data": pack(orjson.dumps(manifest))})
    if changed:
        with database.writing() as connection:
            connection.execute(_SET_MANIFEST, changed)


def mask_pieces(database: Database, ids: Iterable[int], redactor: Redactor) -> None:
    """A piece is rewritten in its place, so every exchange that shares it shows the mask."""
    changed = {}
    with database.connect() as connection:
        for id, data in in_steps(connection, select(pieces.c.id, pieces.c.data), pieces.c.id, ids):
            if redactor.masker.may_find_literal_in(text := unpack(data)):
                masked = orjson.dumps(redactor.json(loads_exactly(text)))
                if masked != text:
                    changed[id] = pack(masked)
    if not changed:
        return
    index = SearchIndex(database)
    with database.writing(alone=True) as connection:
        index.remove(connection, changed, again=True)
        # The old digest would let someone test a guess at the secret.
        rows = [{"key": id, "data": data, "digest": None} for id, data in changed.items()]
        connection.execute(_SET_PIECE, rows)
    index.scrub()
