"""Adds the fields of later formats to the records of older formats."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import orjson
from sqlalchemy import Connection, Select, bindparam, delete, func, or_, select, update

from turnguard.base.errors import UserError
from turnguard.base.record import Outcome, Record, has_failed, is_flagged
from turnguard.store.counts import Counts
from turnguard.store.inserts import insert_rows
from turnguard.store.losses import Loss, save_loss
from turnguard.store.packing import unpack
from turnguard.store.rows import Row, exchange_row, finding_rows
from turnguard.store.tables import USAGE, exchanges, findings
from turnguard_rules.model.paths import field_at, parse_path

ROWS_PER_STEP = 2000

_NEW_IN_3 = ("model", "calls", "unchecked", "cache_tokens", "would_block_built_in", *USAGE)
_LEFT, _CUT = "the client left", ("the upstream broke off", "the stream ended")


def unpack_record(packed: bytes, contents_lost: str | None = None) -> Record:
    stored = orjson.loads(unpack(packed))
    stored.setdefault("release", None)
    for finding in stored["findings"]:
        if "source" not in finding:
            path = parse_path(finding["path"])
            source = "upstream" if path[0] == "response" else "client"
            finding.update(source=source, subject=field_at(path))
    if stored.get("rejection"):
        stored["rejection"].setdefault("source", "client")
    if contents_lost:
        stored["contents_lost"] = contents_lost
    if "outcome" not in stored:
        stored.update(outcome=_outcome(stored), tag=None, rejection=None, cache_miss=None, edits=[])
        stored.update(incident=_incident(stored), request_digest=None)
    return cast(Record, stored)


def backfill_failures(connection: Connection) -> None:
    """Sets the outcome and the incidents of each exchange that got no complete response."""
    c = exchanges.c
    cut = (c.words.contains(words) for words in (_LEFT, *_CUT))
    suspects = select(c.sequence, c.record).where(or_(c.flagged, c.status.is_(None), *cut))
    for rows in _pages(connection, suspects):
        records = filter(None, (_record_or_none(row.record) for row in rows))
        if not (failed := [record for record in records if record["outcome"] != "answered"]):
            continue
        connection.execute(
            update(exchanges).where(c.id == bindparam("key")),
            [{"key": r["id"], "outcome": r["outcome"], "flagged": is_flagged(r)} for r in failed],
        )
        ids = [record["id"] for record in failed]
        connection.execute(delete(findings).where(findings.c.exchange.in_(ids)))
        found = (row for record in failed for row in finding_rows(record))
        # Format 2 has no issues.
        rows_of_2 = [{k: v for k, v in row.items() if k != "issue"} for row in found]
        insert_rows(connection, findings, rows_of_2)


def drop_damaged_records(connection: Connection) -> None:
    """Saves a loss for each record that cannot be read, so that the others can be migrated."""
    c = exchanges.c
    for rows in _pages(connection, select(c.sequence, c.time, c.record)):
        for row in rows:
            if _record_or_none(row.record) is None:
                connection.execute(delete(exchanges).where(c.sequence == row.sequence))
                save_loss(connection, Loss("uncounted", row.time, row.time))


def backfill_records(connection: Connection) -> None:
    """Computes format 3's columns, findings and counts from each record."""
    c = exchanges.c
    connection.execute(delete(findings))
    for rows in _pages(connection, select(c.sequence, c.record)):
        counts, changes, found = Counts(), [], list[Row]()
        for sequence, packed in rows:
            record = unpack_record(packed)
            columns = exchange_row(record)
            counts.add(record, columns)
            changes.append({"key": sequence} | {name: columns[name] for name in _NEW_IN_3})
            found += finding_rows(record)
        connection.execute(update(exchanges).where(c.sequence == bindparam("key")), changes)
        insert_rows(connection, findings, found)
        counts.write(connection)


def save_earlier_pruning(connection: Connection) -> None:
    """Saves a loss if the old store had pruned, which shows only in its sequence numbers."""
    c = exchanges.c
    first, oldest = connection.execute(select(func.min(c.sequence), func.min(c.time))).one()
    if first and first > 1:
        save_loss(connection, Loss("expired", 0, oldest))


def _pages(connection: Connection, query: Select[Any]) -> Iterator[Sequence[Any]]:
    """Yields the rows of a query on exchanges in steps, between which the table may change."""
    sequence, last = exchanges.c.sequence, 0
    page = query.order_by(sequence).limit(ROWS_PER_STEP)
    while rows := connection.execute(page.where(sequence > last)).all():
        last = rows[-1].sequence
        yield rows


def _record_or_none(packed: bytes) -> Record | None:
    try:
        return unpack_record(packed)
    except (UserError, orjson.JSONDecodeError):
        return None


def _incident(stored: dict[str, Any]) -> str | None:
    was_blocked_for_cause = stored["action"] == "blocked" and stored["findings"]
    if was_blocked_for_cause or stored["verdict"] == "confirmed":
        return None
    has_own = has_failed(cast(Record, stored))
    return f"{stored['conversation']}-{stored['status']}" if has_own else None


def _outcome(stored: dict[str, Any]) -> Outcome:
    status, failure = stored["status"], stored["failure"] or ""
    if stored["action"] == "blocked":
        return "blocked"
    if status is None:
        return "client_left"
    # Format 1 told these outcomes apart only by the text of the failure.
    if status >= 400:
        return "no_answer" if stored["timings"]["first_byte_ms"] is None else "refused"
    if stored["api_error"]:
        return "stream_error"
    if failure.startswith(_LEFT):
        return "client_left"
    return "broke_off" if failure.startswith(_CUT) else "answered"
