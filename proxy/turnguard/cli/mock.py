import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from turnguard.base.background import BackgroundWriter
from turnguard.base.errors import UserError
from turnguard.base.output import escape_controls
from turnguard.cli.options import POLICY, Command, with_settings
from turnguard.config.gateway import BASE_URL
from turnguard.config.settings import Settings

if TYPE_CHECKING:
    from turnguard.testing.mock.server import MockAPI

# If more lines than this are queued, nobody is reading them.
MAX_WAITING_LINES = 1_000
FLUSH_SECONDS = 2

_OPTIONS = (
    click.option(
        "--script",
        metavar="FILE",
        help="Replies to give in order: JSON, JSON Lines, YAML, a cassette or a HAR file.",
    ),
    click.option(
        "--seed", type=int, metavar="N", help="Picks the order of turns and tools.  [default: 0]"
    ),
    click.option(
        "--play", metavar="KIND", multiple=True, help="Play only this kind of turn. Repeatable."
    ),
)


def mock_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def make_mock(
    settings: Settings, script: str | None, seed: int | None, play: Sequence[str]
) -> "MockAPI":
    # These are imported late, because aiohttp is slow to load.
    from turnguard.testing.mock.script import read_script
    from turnguard.testing.mock.server import MockAPI

    if script is not None and play:
        raise UserError("--play picks among the mock's own turns, which --script replaces")
    api = MockAPI(settings, () if script is None else read_script(script), seed or 0, play)
    api.keeps_requests = False
    return api


@click.command()
@click.option(
    "--port",
    "own_port",
    type=click.IntRange(0, 65535),
    default=8789,
    metavar="N",
    help="The port to listen on; 0 picks a free one.  [default: 8789]",
)
@mock_options
@with_settings(*POLICY)
def mock(
    settings: Settings, own_port: int, script: str | None, seed: int | None, play: Sequence[str]
) -> None:
    """Serve a strict stand-in for the API, on this machine and with no key.

    It rejects what the rules call an error. With no script, it plays the turns that break
    loops, from each request's own tools, and then ends the turn: single-call, parallel-calls,
    no-arguments, open-server-call, pause-turn, call-from-code, cut-call and broken-stream.
    It plays empty-text only if --play names it.

    Your loop really runs its tools, on made-up inputs. To learn which turns it survives:

    \b
      turnguard run --mock -- python agent.py
    """
    import asyncio

    asyncio.run(_serve(make_mock(settings, script, seed, play), own_port))


async def _serve(api: "MockAPI", port: int) -> None:
    from turnguard.base.listening import until_signalled

    # Print on a thread, because a test that starts the mock may never read its output.
    printer = BackgroundWriter(_print, MAX_WAITING_LINES, on_drop=lambda count: None)

    def print_answer(status: int, summary: str) -> None:
        printer.put(f"{status} {escape_controls(summary)}\n")

    api.on_answer = print_answer
    async with api.running(port):
        printer.put(f"Listening on {api.url}\nSet {BASE_URL} to that. Any key will do.\n")
        await until_signalled()
    printer.close(FLUSH_SECONDS)


def _print(lines: Sequence[str]) -> None:
    # Not sys.stdout: a thread that is stuck holding its lock would abort the exit.
    os.write(1, "".join(lines).encode())
