"""Lets replicas notice that they do not share a digest key."""

import time

from sqlalchemy import select

from turnguard.store.database import Database, Driver
from turnguard.store.tables import digest_keys

# Several missed announcements: after this, a key counts as retired.
RECENT_SECONDS = 300


def announce(database: Database, driver: Driver, fingerprint: str) -> bool:
    """Say that this key is in use. Returns whether another one is too."""
    now = time.time()
    row = {"fingerprint": fingerprint, "seen": now}
    driver.execute(database.sql(database.upsert(digest_keys, "seen")), row)
    keys = driver.execute(database.sql(select(digest_keys))).fetchall()
    return any(key != fingerprint and seen > now - RECENT_SECONDS for key, seen in keys)
