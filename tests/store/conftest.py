import itertools
import time

import pytest

from turnguard.base.record import Record, iso_time
from turnguard.redaction import Redactor
from turnguard.store.archive import Archive, Entry
from turnguard.store.parts import Contents, RequestParts
from turnguard.store.reader import Reader
from turnguard_rules.model.cache import Cache

HEALTHY = {
    **dict.fromkeys(Record.__required_keys__),
    "conversation": "c",
    "method": "POST",
    "path": "/v1/messages",
    "status": 200,
    "action": "forwarded",
    "outcome": "answered",
    "link": "exact",
    "would_block": False,
    "findings": [],
    "edits": [],
    "calls": [],
    "open_calls": [],
    "timings": {"total_ms": 1},
}


@pytest.fixture
def reader(database):
    return Reader(database)


class Writer:
    def __init__(self, database):
        self.redactor = Redactor(b"key")
        self.faults = []
        self._archive = Archive(database, self.faults.append)
        self._numbers = itertools.count(1)

    def write(self, body, response=None, age=0, **fields):
        id, moment = f"{next(self._numbers):016x}", iso_time(time.time() - age)
        record = {**HEALTHY, "id": id, "time": moment, **fields}
        request = RequestParts.of(body, Redactor(b"key"), Cache())
        contents = Contents(self.redactor, [], request, [], response)
        self._archive.write([Entry(record, contents)])
        return record["id"]


@pytest.fixture
def writer(database):
    return Writer(database)
