"""Row ids that need no round trip to the database, and sort by time."""

import random
import time

# Random low bits keep replicas apart when they make an id in the same microsecond.
_RANDOM_BITS = 10
# A program that embeds the proxy may have seeded the global generator.
_random = random.Random()


def new_id() -> int:
    return time.time_ns() // 1000 << _RANDOM_BITS | _random.getrandbits(_RANDOM_BITS)


def first_id_at(moment: float) -> int:
    return int(max(moment, 0) * 1_000_000) << _RANDOM_BITS
