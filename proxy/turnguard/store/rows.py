"""A record as rows: itself, and the columns that readers filter and count by."""

from collections.abc import Iterator
from typing import Any

import orjson

from turnguard.base.record import Record, incidents_of, is_flagged, timestamp
from turnguard.store.packing import pack
from turnguard_rules.wire.other_apis import other_api

Row = dict[str, Any]


def shared_columns(record: Record) -> Row:
    """What exchanges are both filtered and counted by."""
    miss = record["cache_miss"]
    return {
        "status": record["status"],
        "action": record["action"],
        "verdict": record["verdict"],
        "link": record["link"],
        "flagged": is_flagged(record),
        "would_block": record["would_block"],
        "outcome": record["outcome"],
        "tag": _storable(record["tag"]),
        "release": _storable(record["release"]),
        "model": _storable(record["model"]),
        "unchecked": None if record["link"] else other_api(record["method"], record["path"]),
        "cache_cause": _storable(miss["cause"]) if miss else None,
    }


def exchange_row(record: Record) -> Row:
    miss, row = record["cache_miss"], shared_columns(record)
    del row["model"]
    return row | {
        "id": record["id"],
        "time": timestamp(record),
        "conversation": record["conversation"],
        "cache_tokens": miss["tokens"] if miss else None,
        "words": _storable(_words(record)),
        "record": pack(orjson.dumps(record)),
    }


def _storable(text: str | None) -> str | None:
    # PostgreSQL's text cannot hold a NUL.
    return text and text.replace("\0", " ")


def _words(record: Record) -> str:
    """What a search finds of it, even without its contents."""
    words = [record["model"], record["request_id"], record["api_error"], record["failure"]]
    words += [str(record["status"]), record["container"], record["tag"]]
    words += [f"{call['name']} {call['id']}" for call in record["calls"]]
    words += [f"{finding['rule']} {finding['message']}" for finding in record["findings"]]
    if rejection := record["rejection"]:
        words.append(rejection["cause"])
    return " ".join(filter(None, words))


def finding_rows(record: Record) -> Iterator[Row]:
    incidents = incidents_of(record)
    found: list[tuple[str | None, str | None, str | None]] = [
        (f["rule"], f["severity"], f["incident"] if f["incident"] in incidents else None)
        for f in record["findings"]
    ]
    if record["incident"]:
        found.append((None, None, record["incident"]))
    for position, (rule, severity, incident) in enumerate(found):
        yield {
            "exchange": record["id"],
            "position": position,
            "time": timestamp(record),
            "rule": rule,
            "severity": severity,
            "incident": incident,
        }
