"""Converts a record to table rows, with the columns that readers filter and count by."""

from collections.abc import Iterator
from typing import Any

import orjson

from turnguard.base.record import Record, incidents_of, is_flagged, timestamp
from turnguard.store.issues import IssueKey, cache_fault, failure_fault, finding_fault
from turnguard.store.packing import pack
from turnguard.store.prices import cost_of
from turnguard_rules.model.usage import Tokens
from turnguard_rules.wire.endpoints import other_api

Row = dict[str, Any]


def shared_columns(record: Record) -> Row:
    """Returns the columns that `exchanges` and the tables of counts have in common."""
    miss, tokens, cost = record["cache_miss"], Tokens.of(record["usage"] or {}), cost_of(record)
    return {
        "conversation": record["conversation"],
        "status": record["status"],
        "action": record["action"],
        "verdict": record["verdict"],
        "link": record["link"],
        "flagged": is_flagged(record),
        "would_block": record["would_block"],
        "would_block_built_in": record.get("would_block_built_in", record["would_block"]),
        "outcome": record["outcome"],
        "tag": _storable(record["tag"]),
        "release": _storable(record["release"]),
        "model": _storable(record["model"]),
        "unchecked": None if record["link"] else other_api(record["method"], record["path"]),
        "cache_cause": _storable(miss["cause"]) if miss else None,
        "cache_tokens": miss["tokens"] if miss else 0,
        **tokens._asdict(),
        "cost": cost or 0.0,
        "unpriced": int(cost is None and any(tokens)),
    }


def exchange_row(record: Record) -> Row:
    called = dict.fromkeys(call["name"] for call in record["calls"])
    return shared_columns(record) | {
        "id": record["id"],
        "time": timestamp(record),
        "calls": _storable("\n".join(["", *called, ""])) if called else None,
        "words": _storable(_words(record)),
        "record": pack(orjson.dumps(record)),
    }


def _storable(text: str | None) -> str | None:
    # PostgreSQL's text cannot hold a NUL.
    return text and text.replace("\0", " ")


def _words(record: Record) -> str:
    """Returns the text by which a search finds the record, even without its contents."""
    words = [record["model"], record["request_id"], record["api_error"], record["failure"]]
    words += [str(record["status"]), record["container"], record["tag"]]
    words += [f"{call['name']} {call['id']}" for call in record["calls"]]
    words += [f"{finding['rule']} {finding['message']}" for finding in record["findings"]]
    if rejection := record["rejection"]:
        words.append(rejection["cause"])
    return " ".join(filter(None, words))


def finding_rows(record: Record) -> Iterator[Row]:
    for position, (rule, severity, incident, fault) in enumerate(_faults(record)):
        yield {
            "exchange": record["id"],
            "position": position,
            "time": timestamp(record),
            "rule": rule,
            "severity": severity,
            "incident": incident,
            "issue": fault and fault.issue,
        }


def _faults(record: Record) -> Iterator[tuple[str | None, str | None, str | None, IssueKey | None]]:
    """Yields the rule, severity, incident and issue of each finding, failure and cache miss."""
    incidents = incidents_of(record)
    for finding in record["findings"]:
        incident = finding["incident"] if finding["incident"] in incidents else None
        fault = finding_fault(record, finding)
        yield finding["rule"], finding["severity"], incident, fault
        if fault and fault.severity != finding["severity"]:
            # The API refused the request for a mere warning or note, which makes it an error.
            yield None, fault.severity, incident, fault
    if fault := failure_fault(record):
        yield None, fault.severity, record["incident"], fault
    if fault := cache_fault(record):
        yield None, None, None, fault
