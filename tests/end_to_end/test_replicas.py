import asyncio

from tests.builders import (
    STOCK,
    WEB_SEARCH,
    Exchange,
    call,
    mixed_turn,
    response,
    server_call,
    server_result,
)
from tests.harness import json_lines

SECRET = {"TURNGUARD_SECRET": "shared"}


async def test_replicas_that_start_together_link_each_others_turns(api, serve, cli, store):
    flags = ("--store", store["store"]) if store else ()
    replicas = await asyncio.gather(
        *(serve("--mode", "block", *flags, env=SECRET) for _ in range(3))
    )

    turn = mixed_turn()
    for number in range(1, 10):
        api.will_answer(turn.response)
        assert (await replicas[number % 3].post(turn.request | {"stream": True})).rules == []
        edited = turn.reply(tools=[WEB_SEARCH, STOCK | {"description": "New."}])
        assert (await replicas[(number + 1) % 3].post(edited)).action == "blocked"
        blocks = server_call(f"srvtoolu_{number + 1}"), call(f"toolu_{number + 1}")
        turn = Exchange(turn.reply(), response(server_result(f"srvtoolu_{number}"), *blocks))

    await asyncio.gather(*(replica.stop() for replica in replicas))
    records = json_lines(cli("log", "--all", "--json", *flags).stdout)
    assert (len(records), len({record["conversation"] for record in records})) == (18, 1)
    assert [replica.logged("store_failing") for replica in replicas] == [[]] * 3


def test_postgres_without_a_secret_stops_the_start(cli, postgres):
    started = cli(
        "serve",
        "--port",
        "0",
        "--upstream",
        "http://127.0.0.1:9",
        "--store",
        postgres.new_database(),
    )

    assert started.returncode == 2
    assert "TURNGUARD_SECRET" in started.stderr


async def test_a_secret_that_differs_is_reported(serve, postgres):
    flags = ("--store", postgres.new_database())
    first = await serve(*flags, env=SECRET)
    assert (await first.health())["status"] == "ok"

    second = await serve(*flags, env={"TURNGUARD_SECRET": "another"})

    for replica in (second, first):
        assert (await replica.health())["secret_mismatch"] is True
        await replica.stop()
        assert len(replica.logged("secret_mismatch")) == 1
