import subprocess
import sys
import time

import pytest
from sqlalchemy import func, select

from tests.builders import assistant, mixed_turn, request, response, tool, user
from tests.harness import TURNGUARD, eventually
from tests.redaction.made_up import noise
from tests.stored import bytes_on_disk, everything_stored
from turnguard.explain.report import build_report
from turnguard.store import tables
from turnguard.store.filter import Filter
from turnguard.store.limits import Limits, remembered
from turnguard.store.retention import prune

DAY = 86_400


def rows(database, table):
    with database.connect() as connection:
        return connection.scalar(select(func.count()).select_from(table))


def test_a_kept_exchange_still_has_the_messages_that_a_deleted_one_brought(
    database, writer, reader
):
    body = request(user("Hi"), assistant("Hello."), user("Bye."))
    writer.write(request(user("Hi")), age=8 * DAY)
    kept = writer.write(body, age=6 * DAY)

    assert prune(database, Limits(7 * DAY, 10**9)).exchanges == 1
    assert reader.bodies(kept)["request"]["body"] == body


CONTRADICTED = {
    "verdict": "contradicted",
    "would_block": True,
    "findings": [
        {
            "rule": "r",
            "severity": "error",
            "source": "client",
            "subject": "a",
            "path": "a",
            "message": "Wrong.",
            "incident": "i",
        }
    ],
}


def conversation(writer, number, size=20_000, **fields):
    words = " ".join(noise(7, seed=f"{number} {n}").lower() for n in range(size // 8))
    body = request(user(words), system="Be brief.")
    return writer.write(body, response("Hi"), conversation=f"c{number}", **fields)


def test_a_cap_just_under_the_size_takes_only_the_oldest_healthy_contents(database, writer, reader):
    flagged = conversation(writer, 0, **CONTRADICTED)
    healthy = [conversation(writer, number) for number in range(1, 150)]
    assert reader.ids(Filter(search="brief"))
    database.release_space(fully=True, with_turns=False)
    cap = 0.9 * database.size()

    pruned = prune(database, Limits(DAY, cap))

    kept = [id for id in healthy if reader.bodies(id)]
    assert 0.7 * cap < database.size() <= cap
    assert (pruned.exchanges, kept) == (0, healthy[-len(kept) :])
    assert reader.bodies(flagged)["request"]["body"]["system"] == "Be brief."
    assert reader.get(healthy[0])["contents_lost"] == "pruned"


def test_a_flagged_record_outlives_its_contents_and_counts_outlive_all(database, writer, reader):
    database.prepare()
    empty = database.size() if database.file is None else 200_000
    flagged = conversation(writer, 0, size=900_000, **CONTRADICTED)
    for number in range(1, 30):
        conversation(writer, number)

    prune(database, Limits(DAY, empty + 400_000))

    assert (reader.get(flagged)["contents_lost"], reader.bodies(flagged)) == ("pruned", None)
    for where in (Filter(), Filter(since=time.time() - 60)):
        report = build_report(reader, where)
        assert (report.requests, report.safe_to_block, report.complete) == (30, False, False)


def test_a_live_conversation_that_lost_its_contents_stores_only_what_goes_wrong(
    database, writer, reader
):
    conversation(writer, 0, size=2_000_000)
    prune(database, Limits(DAY, 1_200_000))

    healthy, flagged = conversation(writer, 0), conversation(writer, 0, **CONTRADICTED)

    assert (reader.get(healthy)["contents_lost"], bool(reader.bodies(flagged))) == ("pruned", True)


def test_blocking_is_not_called_safe_for_a_window_whose_evidence_is_gone(database, writer, reader):
    writer.write(request(), age=2 * DAY, **CONTRADICTED)
    writer.write(request())

    prune(database, Limits(DAY, 10**9))

    windows = Filter(since=time.time() - 3 * DAY), Filter(since=time.time() - DAY), Filter()
    reports = [build_report(reader, where) for where in windows]
    assert [(r.complete, r.safe_to_block) for r in reports] == [(False, None), *[(True, True)] * 2]


def test_a_window_is_counted_exactly_wherever_it_begins(writer, reader):
    for age in range(50, 2000, 100):
        writer.write(request(), age=age)

    for seconds in (100, 300, 700, 1300):
        where = Filter(since=time.time() - seconds)
        assert build_report(reader, where).requests == seconds // 100


async def test_a_store_keeps_the_limits_that_it_was_given(start_proxy, writer, reader, store):
    old = writer.write(request(user("Hi")), age=30 * DAY)
    await (await start_proxy(**store)).stop()
    await (await start_proxy({"is_server": True}, retention="90d", **store)).stop()
    await (await start_proxy(**store)).stop()
    await (proxy := await start_proxy({"is_server": True}, max_size="2GB", **store)).stop()

    assert reader.bodies(old)
    assert remembered(proxy.database) == {"retention": 90 * DAY, "max_size": 2e9}


ON_A_FULL_DISK = """
mount -t tmpfs -o size=6m tmpfs "$1" && cp "$2"/turnguard.db "$1" || exit 77
cat /dev/zero > "$1/other" 2>/dev/null
data=$1; shift 2
"$@" prune --data-dir "$data" --max-size 1MB 2>&1
"$@" prune --data-dir "$data" --retention 0 && du -k "$data/turnguard.db"
"""


@pytest.mark.slow
@pytest.mark.parametrize("store", [{}])
def test_a_full_disk_is_freed(database, writer, data_dir, tmp_path):
    for number in range(100):
        conversation(writer, number)
    database.close()
    (small := tmp_path / "small").mkdir()
    command = ["unshare", "-rm", "sh", "-c", ON_A_FULL_DISK, "sh", small, data_dir, *TURNGUARD]

    done = (
        subprocess.run(command, capture_output=True, text=True) if sys.platform == "linux" else None
    )

    if done is None or done.returncode == 77 or "unshare" in done.stderr:
        pytest.skip("a small disk cannot be mounted here")
    assert "--retention 0" in done.stdout
    assert int(done.stdout.splitlines()[-1].split()[0]) < 300


def test_a_writer_stores_again_what_was_pruned_under_it(database, writer, reader):
    body = request(user("Hi"))
    writer.write(body)
    prune(database, Limits(0, 10**9))
    assert [rows(database, table) for table in (tables.exchanges, tables.pieces)] == [0, 0]

    assert reader.bodies(writer.write(body))["request"]["body"] == body


async def test_retention_is_applied_while_serving(api, start_proxy, store):
    proxy, turn = await start_proxy(retention="500ms", **store), mixed_turn()
    api.will_answer(turn.response)
    await proxy.stored(await proxy.post(turn.request))

    emptied = (tables.exchanges, tables.pieces, tables.turns, tables.anchors)
    assert await eventually(lambda: not any(rows(proxy.database, table) for table in emptied))


async def test_the_prune_command_frees_the_disk_and_leaves_no_content(api, proxy, cli, data_dir):
    api.otherwise = response("Noted.")
    for number in range(20):
        words = " ".join(noise(7, seed=f"{number} {n}").lower() for n in range(7000))
        await proxy.post(request(user(f"private words {words}"), tools=[tool("weigh_lamps")]))
    await proxy.stop()
    before = bytes_on_disk(data_dir)

    assert cli("prune").stdout == "Deleted 0 exchanges, and kept 20.\n"
    assert cli("prune", "--retention", "0").stdout == "Deleted 20 exchanges, and kept 0.\n"
    assert bytes_on_disk(data_dir) < before / 5
    assert not any(word in everything_stored(data_dir) for word in ("private", "weigh_lamps"))


async def test_without_content_only_findings_and_metadata_are_kept(api, start_proxy, cli, data_dir):
    proxy, turn = await start_proxy(store_content=False), mixed_turn(system="private words")
    api.will_answer(turn.response)
    await proxy.post(turn.request)
    answer = await proxy.post(turn.reply(tools=turn.request["tools"][:1]))
    await proxy.stop()

    assert "tools-changed" in cli("show", answer.id).stdout
    assert "private words" not in everything_stored(data_dir)
    assert "lamps" not in everything_stored(data_dir)
