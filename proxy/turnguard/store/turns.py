"""Each response's facts, found again by their anchors."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection, bindparam, select

from turnguard.redaction import Redactor
from turnguard.store import tables
from turnguard.store.database import Database
from turnguard.store.ids import new_id
from turnguard.store.packing import pack, unpack
from turnguard_rules.link import Candidate, Context
from turnguard_rules.tools import Tools

# Agents resend the same few lists of tools, so each is stored and parsed once.
MOST_CACHED_TOOLSETS = 128
# How stale a toolset's time of last use may get. Retention allows for it.
TOOLSET_REFRESH_SECONDS = 600

_CANDIDATE = TypeAdapter(Candidate)
_TOOLS = TypeAdapter(Tools)
_TOOLS_APART: Any = {"turn": {"tools"}}

_BY_ANCHOR = (
    select(tables.turns.c.tools, tables.turns.c.candidate)
    .join_from(tables.anchors, tables.turns, tables.anchors.c.turn == tables.turns.c.id)
    .where(tables.anchors.c.anchor == bindparam("anchor"))
    .limit(2)
)
_IN_CONTEXT = _BY_ANCHOR.where(tables.anchors.c.context == bindparam("context"))


def _number(data: bytes) -> int:
    return int.from_bytes(sha256(data).digest()[:8], signed=True)


def _context_number(context: Context) -> int:
    return _number(f"{context.credential} {context.question}".encode())


class Turns:
    def __init__(self, database: Database) -> None:
        self._insert_turn = tables.turns.insert()
        anchor = database.insert(tables.anchors)
        self._upsert_anchor = anchor.on_conflict_do_update(
            index_elements=list(tables.anchors.primary_key), set_={"turn": anchor.excluded.turn}
        )
        toolset = database.insert(tables.toolsets)
        self._upsert_toolset = toolset.on_conflict_do_update(
            index_elements=["key"], set_={"used": toolset.excluded.used}
        )
        self._toolsets: dict[str, Tools] = {}
        self._refreshed: dict[str, float] = {}

    def lookup(
        self, connection: Connection, anchor: str, context: Context | None
    ) -> Sequence[Candidate]:
        values = {"anchor": _number(anchor.encode())}
        if context is not None:
            values["context"] = _context_number(context)
        rows = connection.execute(_IN_CONTEXT if context else _BY_ANCHOR, values).all()
        return [self._read(connection, *row) for row in rows]

    def _read(self, connection: Connection, key: str | None, packed: bytes) -> Candidate:
        candidate = _CANDIDATE.validate_json(unpack(packed))
        if key is None:
            return candidate
        tools = self._toolsets.get(key)
        if tools is None:
            query = select(tables.toolsets.c.tools).where(tables.toolsets.c.key == key)
            if (stored := connection.scalar(query)) is None:
                return candidate
            tools = _TOOLS.validate_json(unpack(stored))
            _remember(self._toolsets, key, tools)
        return replace(candidate, turn=replace(candidate.turn, tools=tools))

    def save(
        self,
        connection: Connection,
        candidate: Candidate,
        anchors: Mapping[str, Context],
        redactor: Redactor,
    ) -> None:
        written = _CANDIDATE.dump_json(candidate, exclude=_TOOLS_APART, exclude_defaults=True)
        # Masked names would not compare equal, so a turn that holds a secret is not kept at all.
        if not anchors or _holds_secret(written, redactor):
            return
        id, turn = new_id(), candidate.turn
        key = self._save_tools(connection, turn.tools, redactor) if turn.tools else None
        facts = _number(repr((replace(turn, tools=None, waits={}), key)).encode())
        rows = [
            {
                "anchor": _number(anchor.encode()),
                "context": _context_number(context),
                "facts": facts,
                "turn": id,
            }
            for anchor, context in anchors.items()
        ]
        connection.execute(self._insert_turn, {"id": id, "tools": key, "candidate": pack(written)})
        connection.execute(self._upsert_anchor, rows)

    def _save_tools(self, connection: Connection, tools: Tools, redactor: Redactor) -> str | None:
        now = time.time()
        if now - self._refreshed.get(tools.key, 0) > TOOLSET_REFRESH_SECONDS:
            written = _TOOLS.dump_json(tools, exclude_defaults=True)
            if _holds_secret(written, redactor):
                return None
            row = {"key": tools.key, "used": now, "tools": pack(written)}
            connection.execute(self._upsert_toolset, row)
            # Only a committed row may be relied on by later turns.
            connection.commit()
            _remember(self._refreshed, tools.key, now)
        return tools.key


def _holds_secret(written: bytes, redactor: Redactor) -> bool:
    # As bare words: a digest under a field named "key" or "credential" is no secret.
    words = written.decode().replace('":', " ; ").replace('"', " ")
    return redactor.text(words) != words


def _remember(cache: dict[str, Any], key: str, value: object) -> None:
    if len(cache) >= MOST_CACHED_TOOLSETS:
        cache.clear()
    cache[key] = value
