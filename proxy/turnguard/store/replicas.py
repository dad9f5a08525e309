"""Lets replicas notice that they do not share a digest key."""

import time

from sqlalchemy import select

from turnguard.store.database import Database, Driver
from turnguard.store.inserts import insert_statements
from turnguard.store.tables import digest_keys

# A key that has not been announced for this long is no longer in use.
RECENT_SECONDS = 300


def announce(database: Database, driver: Driver, fingerprint: str) -> bool:
    """Records that this key is in use. Returns whether another key is in use too."""
    now = time.time()
    row = {"fingerprint": fingerprint, "seen": now}
    renewal = "ON CONFLICT (fingerprint) DO UPDATE SET seen = excluded.seen"
    driver.execute(*next(insert_statements(database.dialect, digest_keys, [row], renewal)))
    keys = driver.execute(database.sql(select(digest_keys))).fetchall()
    return any(key != fingerprint and seen > now - RECENT_SECONDS for key, seen in keys)
