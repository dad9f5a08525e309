"""A day of made-up traffic from several services, written straight to the store."""

import itertools
import math
import time
from random import Random

from tests.store.conftest import HEALTHY
from turnguard.base.record import iso_time
from turnguard.store.archive import Archive, Entry

HOUR = 3600
MODEL = "claude-sonnet-4-5"
USAGE = {"input_tokens": 900, "output_tokens": 350, "cache_read_input_tokens": 14_000}


def finding(rule, subject, severity="error"):
    words = {"message": f"The call to {subject} has no result.", "hint": "Send its result."}
    place = {"path": "messages.1.content.0", "incident": None, "source": "client"}
    return {"findings": [{"rule": rule, "subject": subject, "severity": severity} | words | place]}


def refused(rule, subject):
    answer = {"status": 400, "outcome": "refused", "verdict": "confirmed", "usage": None}
    return finding(rule, subject) | answer | {"would_block": True}


def accepted(rule, subject):
    return finding(rule, subject) | {"would_block": True, "verdict": "contradicted"}


OVERLOADED = {"status": 529, "outcome": "refused", "incident": "busy", "usage": None}
TIMESTAMP = {
    "cache_miss": {
        "path": "system",
        "cause": "the system prompt was edited",
        "summary": "the system prompt was edited",
        "tokens": 14_000,
    },
    "usage": USAGE | {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 14_000},
}


class Staging:
    def __init__(self, database):
        self._archive = Archive(database, print)
        self._random, self._numbers = Random(0), itertools.count(1)

    def release(self, tag, name, hours, requests, *faults, **fields):
        """`hours` says how long ago it ran from and to. Each fault is a share and its fields."""
        now, entries = time.time(), []
        while len(entries) < requests:
            age = self._random.uniform(*hours)
            if self._random.random() > 0.65 + 0.35 * math.sin(age / 3.8 + 0.6):
                continue
            id = f"{self._random.getrandbits(64):016x}"
            conversation = f"{next(self._numbers) // 4:08x}" * 2
            record = HEALTHY | {"model": MODEL, "usage": USAGE, "betas": [], "tool_versions": []}
            record |= {"id": id, "time": iso_time(now - age * HOUR), "conversation": conversation}
            record |= {"tag": tag, "release": name, **fields}
            record |= next((own for share, own in faults if self._random.random() < share), {})
            record["findings"] = [f | {"incident": conversation} for f in record["findings"]]
            entries.append(Entry(record))
        self._archive.write(sorted(entries, key=lambda entry: entry.record["time"]))

    def bad_deploy(self, scale=1):
        """`checkout` loses a result since its latest release, and `search` has mended its bug."""
        missing, busy = refused("tool-result-missing", "create_order"), (0.01, OVERLOADED)
        split = (0.03, finding("tool-results-split", "get_cart", "warning"))
        self.release("checkout", "v41", (23, 15), 30 * scale, split)
        self.release("checkout", "v42", (15, 5), 40 * scale, split, busy, (0.06, TIMESTAMP))
        self.release("checkout", "v43", (5, 0), 40 * scale, (0.25, missing), split, busy)
        sibling = (0.15, accepted("sibling-text", "web_search"))
        self.release("search", "2.8.0", (23, 11), 40 * scale, sibling, (0.2, TIMESTAMP))
        self.release("search", "2.8.1", (11, 0), 40 * scale, model="claude-haiku-4-5")
