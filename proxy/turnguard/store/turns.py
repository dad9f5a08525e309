"""Each response's facts, found again by their anchors."""

import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from hashlib import sha256

from cachetools import LRUCache
from pydantic import TypeAdapter
from sqlalchemy import Table, bindparam, select

from turnguard.store.database import Database, Driver
from turnguard.store.ids import new_id
from turnguard.store.inserts import Rows, insert_statements
from turnguard.store.packing import pack, unpack
from turnguard.store.tables import anchors, toolsets, turns
from turnguard_rules.model.tools import Tools
from turnguard_rules.model.turn import Turn
from turnguard_rules.turns.link import Candidate, Context

# Agents resend the same few lists of tools, so each is stored and parsed once.
MAX_CACHED_TOOLSETS = 128

Saved = tuple[Candidate, Mapping[str, Context]]
"""A turn, and the anchors to find it by."""

_NEWEST_TURN_WINS = "ON CONFLICT (anchor, context, facts) DO UPDATE SET turn = excluded.turn"

_TURN = TypeAdapter(Turn)
_TOOLS = TypeAdapter(Tools)
_NOT_COMPARED = {"tools", *(field.name for field in fields(Turn) if not field.compare)}


def _number(data: bytes) -> int:
    return int.from_bytes(sha256(data).digest()[:8], signed=True)


def anchor_number(anchor: str) -> int:
    return _number(anchor.encode())


def _context_number(context: Context) -> int:
    return _number(f"{context.credential} {context.question}".encode())


class Turns:
    def __init__(self, database: Database) -> None:
        found = select(turns).join_from(anchors, turns, anchors.c.turn == turns.c.id)
        found = found.where(anchors.c.anchor == bindparam("anchor"))
        self._by_anchor = database.sql(found) + " LIMIT 2"
        in_context = found.where(anchors.c.context == bindparam("context"))
        self._in_context = database.sql(in_context) + " LIMIT 2"
        self._toolset = database.sql(
            select(toolsets.c.tools).where(toolsets.c.key == bindparam("key"))
        )
        self._every_anchor = database.sql(select(anchors.c.anchor))
        self._has_toolset = database.sql(
            select(toolsets.c.key).where(toolsets.c.key == bindparam("key"))
        )
        self._dialect = database.dialect
        self._toolsets = LRUCache[str, Tools](MAX_CACHED_TOOLSETS)
        self._lock = threading.Lock()

    def lookup(self, driver: Driver, anchor: str, context: Context | None) -> Sequence[Candidate]:
        values = {"anchor": anchor_number(anchor)}
        if context is not None:
            values["context"] = _context_number(context)
        rows = driver.execute(self._in_context if context else self._by_anchor, values).fetchall()
        return [
            Candidate(self._turn(driver, facts, tools), Context(credential, question), *origin)
            for _, *origin, credential, question, tools, facts in rows
        ]

    def anchor_numbers(self, driver: Driver) -> Iterator[int]:
        return (number for (number,) in driver.execute(self._every_anchor))

    def _turn(self, driver: Driver, facts: str, key: str | None) -> Turn:
        turn = _TURN.validate_json(facts)
        if key is None:
            return turn
        with self._lock:
            tools = self._toolsets.get(key)
        if tools is None and (row := driver.execute(self._toolset, {"key": key}).fetchone()):
            tools = _TOOLS.validate_json(unpack(row[0]))
            with self._lock:
                self._toolsets[key] = tools
        return replace(turn, tools=tools)

    def save(self, driver: Driver, batch: Iterable[Saved]) -> None:
        turn_rows, tools_by_key = [], dict[str, Tools]()
        # PostgreSQL refuses a statement that updates one row twice.
        newest: dict[tuple[int, int, int], int] = {}
        for (turn, context, exchange, conversation), keys in batch:
            written = _TURN.dump_json(turn, exclude={"tools"}, exclude_defaults=True)
            tools = None
            if turn.tools:
                tools = turn.tools.key
                tools_by_key[turn.tools.key] = turn.tools
            timeless = _TURN.dump_json(turn, exclude=_NOT_COMPARED, exclude_defaults=True)
            id, facts = new_id(), _number(timeless + (tools or "").encode())
            turn_rows.append(
                {
                    "id": id,
                    "exchange": exchange,
                    "conversation": conversation,
                    "credential": context.credential,
                    "question": context.question,
                    "tools": tools,
                    "facts": written.decode(),
                }
            )
            for key, within in keys.items():
                newest[anchor_number(key), _context_number(within), facts] = id
        anchor_rows = [
            {"anchor": anchor, "context": context, "facts": facts, "turn": id}
            for (anchor, context, facts), id in newest.items()
        ]
        tool_rows = [
            {"key": key, "tools": pack(_TOOLS.dump_json(tools, exclude_defaults=True))}
            for key, tools in tools_by_key.items()
            if not driver.execute(self._has_toolset, {"key": key}).fetchone()
        ]
        self._insert(driver, toolsets, tool_rows, "ON CONFLICT DO NOTHING")
        self._insert(driver, turns, turn_rows)
        self._insert(driver, anchors, anchor_rows, _NEWEST_TURN_WINS)

    def _insert(self, driver: Driver, table: Table, rows: Rows, clause: str = "") -> None:
        for statement in insert_statements(self._dialect, table, rows, clause):
            driver.execute(*statement)
