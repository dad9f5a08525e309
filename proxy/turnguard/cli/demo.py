import asyncio
import os
import shlex
import shutil
import sys
from dataclasses import replace

import click

from turnguard.base.record import Record
from turnguard.base.words import SHORT_ID
from turnguard.cli.options import STORE, with_settings
from turnguard.cli.records import opened_store
from turnguard.config.settings import Settings
from turnguard.explain.history import History
from turnguard.explain.origin import Origins
from turnguard.render.terminal.events import EventPrinter
from turnguard.render.terminal.feed import Feed
from turnguard.render.terminal.screen import Screen
from turnguard.store.reader import Reader
from turnguard.telemetry import logs

# On a busy machine, the proxy's usual wait for the store would skip the checks being shown.
STORE_TIMEOUT_SECONDS = 10
FLUSH_SECONDS = 2


@click.command()
@with_settings(*STORE)
def demo(settings: Settings) -> None:
    """Watch broken tool turns being caught.

    The real anthropic client talks through the real proxy to a scripted API on this machine.
    It needs no key and no network.
    """
    # The SDK must not see the user's own settings, least of all a real key.
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        del os.environ[name]
    screen = Screen()
    screen.line(("anthropic SDK → turnguard --mode block → scripted API", "dim"))
    sink = logs.Sink(EventPrinter(Screen(stderr=True)), on_drop=lambda _: None)
    logs.configure(sink)
    try:
        last = asyncio.run(_play(settings, screen))
    finally:
        sink.close(FLUSH_SECONDS)
    _print_origin(settings, screen, last)

    command = shlex.join([sys.executable, "-m", "turnguard"])
    if not sys.argv[0].endswith("__main__.py"):
        command = (
            "turnguard" if shutil.which("turnguard") == sys.argv[0] else shlex.quote(sys.argv[0])
        )
    where = f" --data-dir {shlex.quote(str(settings.data_folder))}"
    where = where if "data_dir" in settings.given else ""
    screen.heading("Look closer, in the terminal or in the browser:")
    for arguments in (f"show {last['id'][:SHORT_ID]}", "view"):
        click.echo(f"  {command} {arguments}{where}")


def _print_origin(settings: Settings, screen: Screen, record: Record) -> None:
    with opened_store(settings) as database:
        origin = Origins(History(Reader(database)), record).of_rejection()
    if origin:
        where = f"request {origin.number} ({origin.record['id'][:SHORT_ID]})"
        screen.line(("origin: ", "bold magenta"), f"in {where}, {origin.summary}.", indent=2)
        if miss := origin.record["cache_miss"]:
            cost = f"that edit also had {miss['tokens']:,} cached tokens written again."
            screen.line(("cache: ", "bold magenta"), cost, indent=2)


async def _play(settings: Settings, screen: Screen) -> Record:
    """Plays every scene, and returns the last exchange's record."""
    # These are imported late, so that --help does not wait a second for the SDK.
    import anthropic

    from turnguard.cli.demo_scenes import SCENES
    from turnguard.server.app import running_proxy
    from turnguard.testing.api import ScriptedAPI

    recorded = asyncio.Queue[Record]()
    records: list[Record] = []
    sent = 0

    async def on_request(_: object) -> None:
        nonlocal sent
        sent += 1

    feed = Feed(screen)
    async with ScriptedAPI().running() as api:
        own = replace(settings, upstream=api.url, host="127.0.0.1", port=0, mode="block")
        own = replace(own, rule={}, rule_files=[], tag={}, block_status=400)
        own = replace(own, outbound_proxy=None, sign_aws=False, tls_cert=None, tls_key=None)
        async with (
            running_proxy(own, recorded.put_nowait, max_wait=STORE_TIMEOUT_SECONDS) as url,
            anthropic.AsyncAnthropic(
                api_key="demo",
                base_url=url,
                max_retries=0,
                http_client=anthropic.DefaultAsyncHttpxClient(
                    trust_env=False, event_hooks={"request": [on_request]}
                ),
            ) as client,
        ):
            for number, scene in enumerate(SCENES, 1):
                screen.heading(f"{number}. {scene.__doc__}")
                refusal = None
                try:
                    await scene(api, client)
                except anthropic.BadRequestError as error:
                    refusal = error
                while len(records) < sent:
                    records.append(await recorded.get())
                    feed.add(records[-1])
                if refusal and records[-1]["action"] == "blocked":
                    outcome = f"The SDK raised {type(refusal).__name__} with that explanation."
                    screen.line((outcome, "dim"), indent=2)
    return records[-1]
