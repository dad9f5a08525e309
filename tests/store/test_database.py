import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import orjson
import pytest
from sqlalchemy import inspect

from tests.builders import mixed_turn, request, response, user
from tests.harness import PATIENCE, json_lines
from tests.store.conftest import Writer
from tests.store.formats import FORMATS, restore
from turnguard.base.errors import UserError
from turnguard.base.record import incidents_of
from turnguard.explain.report import build_report
from turnguard.store.database import Database, store_url
from turnguard.store.filter import Filter
from turnguard.store.limits import Limits
from turnguard.store.migrations import upgrade
from turnguard.store.private import KEY_FILE, digest_key
from turnguard.store.reader import Reader
from turnguard.store.retention import prune
from turnguard.store.tables import SCHEMA_VERSION, metadata, version


def schema_of(connection):
    found = inspect(connection)
    return {
        table: (
            [(c["name"], str(c["type"]), c["nullable"]) for c in found.get_columns(table)],
            found.get_pk_constraint(table)["constrained_columns"],
            [(i["name"], i["column_names"], i["unique"]) for i in found.get_indexes(table)],
        )
        for table in set(found.get_table_names()) - {version.name}
    }


def test_the_migrations_build_the_schema_that_a_new_store_gets(database):
    with database.writing() as connection:
        new = schema_of(connection)
        metadata.drop_all(connection)
        connection.exec_driver_sql("DROP TABLE said")

        upgrade(connection)

        assert connection.scalar(version.select()) == SCHEMA_VERSION
        assert schema_of(connection) == new
        assert new.keys() >= {"exchanges", "said"}


@pytest.fixture
def released(start_proxy, store, data_dir):
    def start(dump, **options):
        restore(dump, data_dir, store.get("store"))
        return start_proxy(**store | {"secret": "format", "retention": "9999w"} | options)

    return start


async def test_a_released_store_is_searched_filtered_and_pruned(released):
    proxy = await released("1-varied.sql")
    records = list(proxy.reader.every(Filter()))
    question = proxy.reader.bodies(records[0]["id"])["request"]["body"]["messages"][0]["content"]

    assert records[0]["id"] in proxy.reader.ids(Filter(search=question))
    assert proxy.reader.ids(Filter(search=records[4]["request_id"])) == [records[4]["id"]]
    refused = [record["id"] for record in records if record["status"] >= 400]
    assert proxy.reader.ids(Filter(outcome="refused")) == refused
    incidents = {incident for record in records for incident in incidents_of(record)}
    assert {incident.id for incident in proxy.reader.incidents(Filter(), 50)} == incidents
    assert prune(proxy.database, Limits(0, 1)).exchanges == len(records)


async def test_requests_are_relayed_while_the_store_is_migrated(api, released, monkeypatch):
    may_migrate, api.otherwise = threading.Event(), response("Hello.")
    monkeypatch.setattr(
        "turnguard.store.database.upgrade", lambda db: may_migrate.wait(PATIENCE) and upgrade(db)
    )
    proxy = await released("1.sql", wiring={"max_wait": 0.05})

    answer = await proxy.post(request(user("Hi")))
    may_migrate.set()

    assert (await proxy.stored(answer))["status"] == 200
    assert proxy.reader.count(Filter()) == 3


def as_far_as(now, then):
    """`now` without the fields that later formats added to a record and its findings."""
    kept = {key: now[key] for key in then}
    kept["findings"] = [
        {key: a[key] for key in b} for a, b in zip(now["findings"], then["findings"], strict=True)
    ]
    if then.get("rejection"):
        kept["rejection"] = {key: now["rejection"][key] for key in then["rejection"]}
    return kept


@pytest.mark.parametrize("name", ["1-varied", "2", "3"])
async def test_every_field_and_body_of_a_released_store_is_read_and_counted(released, name):
    reader = (await released(f"{name}.sql")).reader

    read = [record | (reader.bodies(record["id"]) or {}) for record in reader.every(Filter())]

    read = orjson.loads(orjson.dumps(read))
    expected = json_lines((FORMATS / f"{name}.jsonl").read_text())
    assert list(map(as_far_as, read, expected)) == expected
    report = build_report(reader, Filter())
    assert (report.requests, report.complete) == (sum(bool(r["link"]) for r in expected), True)


@pytest.mark.parametrize("dump", ["2.sql", "3.sql"])
async def test_a_released_store_is_searched_by_tag_and_its_turns_link(released, dump):
    proxy, turn = await released(dump), mixed_turn()

    assert len(proxy.reader.ids(Filter(search="zebrafish", tag="checkout"))) == 1
    answer = await proxy.post(turn.reply(tools=turn.request["tools"][:1]))
    assert answer.rules == ["tools-changed"]
    assert proxy.reader.bodies((await proxy.stored(answer))["id"])


@pytest.mark.parametrize(("encoding", "is_usable"), [("SQL_ASCII", True), ("LATIN1", False)])
def test_a_database_in_another_encoding_works_or_is_refused_clearly(postgres, encoding, is_usable):
    url = postgres.new_database(f"ENCODING '{encoding}' TEMPLATE template0")
    with closing(Database(store_url(url, None))) as database:
        if is_usable:
            id = Writer(database).write(request(user("재고 café")), tag="é")
            assert Reader(database).ids(Filter(search="재고", tag="é")) == [id]
        else:
            with pytest.raises(UserError, match="create it as UTF8"):
                database.prepare()


async def test_the_turns_of_a_released_store_still_link(released):
    proxy, turn = await released("1.sql"), mixed_turn()

    first, blocked = proxy.reader.every(Filter())
    bodies = proxy.reader.bodies(first["id"])
    assert (bodies["request"]["body"], bodies["response"]["body"]) == (turn.request, turn.response)
    assert [finding["rule"] for finding in blocked["findings"]] == ["tools-changed"]
    assert (await proxy.post(turn.reply(tools=turn.request["tools"][:1]))).rules == [
        "tools-changed"
    ]


def test_a_store_from_a_newer_version_is_refused(database, store, data_dir):
    with database.writing() as connection:
        connection.execute(version.update(), {"version_num": "99"})

    newer = Database(store_url(store.get("store"), data_dir))
    with closing(newer), pytest.raises(UserError, match="format 99, from a newer turnguard"):
        newer.prepare()


def test_processes_that_start_together_agree_on_one_key(data_dir):
    with ThreadPoolExecutor(8) as pool:
        keys = set(pool.map(digest_key, [data_dir] * 32))

    assert (len(keys), [path.name for path in data_dir.iterdir()]) == (1, [KEY_FILE])
