"""The store deletes no more than it must, and a report knows what was lost."""

import sqlite3
import threading
import time
from contextlib import closing
from unittest.mock import Mock

import pytest
from sqlalchemy import select
from sqlalchemy.exc import OperationalError

from tests.builders import request, user
from tests.harness import PATIENCE
from tests.store.conftest import HEALTHY
from tests.store.formats import restore
from tests.store.test_retention import CONTRADICTED, DAY, conversation, rows
from turnguard.base.record import iso_time, timestamp
from turnguard.config.settings import Settings
from turnguard.explain.report import build_report
from turnguard.store import janitor, tables
from turnguard.store import writer as writing
from turnguard.store.archive import Archive, Entry
from turnguard.store.database import FILE_NAME, Database, store_url
from turnguard.store.deleting import Deleter
from turnguard.store.filter import Filter
from turnguard.store.limits import Limits
from turnguard.store.losses import LOSS_FILE
from turnguard.store.reader import Reader
from turnguard.store.retention import history_held, prune

on_sqlite = pytest.mark.parametrize("store", [{}])


def entry(number, age=0, **fields):
    return Entry(HEALTHY | {"id": f"{number:016x}", "time": iso_time(time.time() - age)} | fields)


def segment_ids(database):
    return [id for (id,) in database.rows(select(tables.segments.c.id).order_by("id"))]


def test_the_first_fault_after_a_conversation_lost_its_contents_is_stored(database, writer, reader):
    conversation(writer, 0)
    Deleter(database).evict_segments(segment_ids(database))

    assert reader.bodies(conversation(writer, 0, **CONTRADICTED))


def test_free_space_does_not_count_against_the_cap(database, writer, reader):
    conversation(writer, 0, size=1_500_000)
    kept = [conversation(writer, number, size=1000) for number in range(1, 4)]
    Deleter(database).evict_segments(segment_ids(database)[:1])

    prune(database, Limits(DAY, 1_000_000))

    assert all(map(reader.bodies, kept))
    assert database.size() < 1_000_000


def test_a_locked_table_makes_pruning_fail_and_delete_nothing(postgres, monkeypatch):
    monkeypatch.setattr("turnguard.store.database.VACUUM_LOCK_SECONDS", 0.05)
    with closing(Database(store_url(postgres.new_database(), None))) as database:
        Archive(database, print).write([entry(1)])
        with database.connect() as backup:
            backup.execute(select(tables.exchanges))
            with pytest.raises(OperationalError, match="lock timeout"):
                prune(database, Limits(DAY, 1))

        assert rows(database, tables.exchanges) == 1


@on_sqlite
def test_a_new_release_on_each_request_does_not_push_out_flagged_records(database, reader):
    flood = [entry(n, age=4000 - n, release=f"{n:0100}") for n in range(1, 3000)]
    Archive(database, print).write([entry(0, age=4000, **CONTRADICTED), *flood])

    prune(database, Limits(DAY, 1_000_000))

    assert database.size() < 1_000_000
    assert len(reader.ids(Filter(flagged=True))) == 1
    assert build_report(reader, Filter()).safe_to_block is None


def test_the_oldest_contents_are_those_of_a_segments_first_exchange(database, writer, reader):
    first = writer.write(request(user("Hi")), age=1800)
    writer.write(request(user("Hi")))

    assert history_held(database)["contents"] == timestamp(reader.get(first))


@on_sqlite
def test_a_long_pruning_gives_way_to_the_last_records(database, reader, data_dir, monkeypatch):
    Archive(database, print).write([entry(n, age=9 * DAY) for n in range(1, 200)])
    is_pruning = threading.Event()
    monkeypatch.setattr("turnguard.store.deleting.Deleter._steps.__defaults__", (1,))
    monkeypatch.setattr(janitor, "FINAL_PRUNE_SECONDS", 0)
    monkeypatch.setattr(database, "pause", lambda: is_pruning.set() or time.sleep(0.2))
    replies, settings = Mock(), Settings(data_dir=data_dir)
    writer = writing.Writer(
        database, janitor.Janitor(database, settings, b"key", True, replies), replies
    )
    assert is_pruning.wait(PATIENCE)

    writer.put(last := entry(0))

    assert writer.close(10)
    assert reader.get(last.record["id"])
    replies.store_failed.assert_not_called()


@on_sqlite
def test_a_dropped_record_is_counted_though_no_other_follows(database, reader, monkeypatch):
    monkeypatch.setattr(writing, "MAX_RECORDS", 0)
    writer = writing.Writer(database, Mock(), Mock())

    writer.put(entry(1, **CONTRADICTED))

    assert writer.close(PATIENCE)
    report = build_report(reader, Filter())
    assert (report.requests, report.safe_to_block, report.complete) == (1, False, False)


@on_sqlite
def test_a_record_that_cannot_be_written_is_missed_at_its_own_time(database, reader):
    writer = writing.Writer(database, Mock(), Mock())

    writer.put(entry(1, age=100, action=None))
    writer.put(entry(2, age=100))

    assert writer.close(PATIENCE)
    report = build_report(reader, Filter(before=time.time() - 50))
    assert (report.requests, report.safe_to_block) == (1, None)


@pytest.mark.parametrize("file", [FILE_NAME, LOSS_FILE])
def test_blocking_is_not_called_safe_after_a_damaged_file(data_dir, file):
    data_dir.mkdir()
    (data_dir / file).write_text("neither a database nor a whole note" * 10)
    with closing(Database.of(Settings(data_dir=data_dir))) as database:
        janitor.open_for_serving(database, Mock())
        Archive(database, print).write([entry(1)])

        report = build_report(Reader(database), Filter())

    assert (report.requests, report.safe_to_block) == (1, None)


def test_a_report_knows_that_an_older_format_had_pruned(data_dir):
    restore("2.sql", data_dir)
    with closing(sqlite3.connect(data_dir / FILE_NAME)) as old, old:
        old.execute("DELETE FROM exchanges WHERE sequence = 1")

    with closing(Database.of(Settings(data_dir=data_dir))) as database:
        reports = [build_report(Reader(database), Filter(since=since)) for since in (1, None)]

    assert [report.complete for report in reports] == [False, True]


@pytest.mark.parametrize("dump", ["1-varied.sql", "2.sql"])
@pytest.mark.parametrize("damage", ["x'0badf00d'", "substr(record, 1, 40)"])
def test_a_damaged_record_does_not_stop_a_migration(data_dir, dump, damage):
    restore(dump, data_dir)
    with closing(sqlite3.connect(data_dir / FILE_NAME)) as old, old:
        (damaged,) = old.execute("SELECT max(id) FROM exchanges WHERE flagged").fetchone()
        old.execute(f"UPDATE exchanges SET record = {damage} WHERE id = ?", [damaged])
        others = {id for (id,) in old.execute("SELECT id FROM exchanges")} - {damaged}

    with closing(Database.of(Settings(data_dir=data_dir))) as database:
        reader = Reader(database)
        assert {record["id"] for record in reader.every(Filter())} == others
        assert not build_report(reader, Filter()).complete
