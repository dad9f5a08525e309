"""Rebuilds an exchange's request and response from its pieces."""

from collections.abc import Iterable
from typing import TypedDict

import orjson
from sqlalchemy import Connection, select

from turnguard.store.packing import unpack
from turnguard.store.tables import pieces
from turnguard.store.volume import Manifest
from turnguard_rules.shape import Json

# Under every engine's limit on the values in one statement.
IDS_PER_QUERY = 5000


class Side(TypedDict):
    headers: dict[str, str]
    body: Json


class Bodies(TypedDict):
    request: Side
    response: Side


NOT_STORED = Bodies(request=Side(headers={}, body=None), response=Side(headers={}, body=None))


def rebuild(connection: Connection, volume: int, id: int) -> Bodies:
    """Raises KeyError if the volume is being pruned."""
    manifest: Manifest = _read(connection, volume, [id])[0]
    body = manifest["envelope"]
    if manifest["history"] is not None:
        body["messages"] = _read(
            connection, volume, _history(connection, volume, manifest["history"])
        )
    if manifest["tools"] is not None:
        body |= _read(connection, volume, [manifest["tools"]])[0]
    if isinstance(system := manifest["system"], list):
        body["system"] = [piece["system"][0] for piece in _read(connection, volume, system)]
    elif system is not None:
        body |= _read(connection, volume, [system])[0]
    for path, marker in manifest["cache_markers"]:
        block = body
        for step in path:
            block = block[step]
        block["cache_control"] = marker
    return Bodies(
        request=Side(headers=manifest["request_headers"], body=body),
        response=Side(headers=manifest["response_headers"], body=manifest["response"]),
    )


def _read(connection: Connection, volume: int, ids: Iterable[int]) -> list[Json]:
    wanted = list(ids)
    found: dict[int, bytes] = {}
    for start in range(0, len(wanted), IDS_PER_QUERY):
        query = select(pieces.c.id, pieces.c.data).where(
            pieces.c.volume == volume, pieces.c.id.in_(wanted[start : start + IDS_PER_QUERY])
        )
        found.update((id, data) for id, data in connection.execute(query))
    # Parsed for each use: a message that is sent twice may be marked only once.
    return [orjson.loads(unpack(found[id])) for id in wanted]


def _history(connection: Connection, volume: int, id: int) -> list[int]:
    steps = select(pieces.c.id, pieces.c.parent, pieces.c.data).where(pieces.c.volume == volume)
    chain = steps.where(pieces.c.id == id).cte(recursive=True)
    chain = chain.union_all(steps.where(pieces.c.id == chain.c.parent))
    # A parent is written before its child, so ids give the order.
    rows = connection.execute(select(chain.c.parent, chain.c.data).order_by(chain.c.id)).all()
    if not rows or rows[0].parent is not None:
        raise KeyError(id)
    return [message for row in rows for message in orjson.loads(unpack(row.data))]
