"""Lets replicas notice that they do not share a digest key."""

import time

from sqlalchemy import Connection, select

from turnguard.store.database import Database
from turnguard.store.tables import digest_keys

# Several missed announcements: after this, a key counts as retired.
RECENT_SECONDS = 300


def announce(database: Database, connection: Connection, fingerprint: str) -> bool:
    """Say that this key is in use. Returns whether another one is too."""
    now = time.time()
    upsert = database.insert(digest_keys).values(fingerprint=fingerprint, seen=now)
    connection.execute(upsert.on_conflict_do_update(index_elements=["fingerprint"], set_={"seen": now}))
    others = select(digest_keys.c.fingerprint).where(
        digest_keys.c.fingerprint != fingerprint, digest_keys.c.seen > now - RECENT_SECONDS
    )
    return connection.scalar(others.limit(1)) is not None
