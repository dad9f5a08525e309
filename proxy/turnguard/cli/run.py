import asyncio
import logging
import os
import shlex
import signal
import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from turnguard.base.output import escape_controls
from turnguard.base.process import raise_file_limit
from turnguard.cli.mock import make_mock, mock_options
from turnguard.cli.options import PROXY, with_help, with_settings
from turnguard.cli.result_files import result_options, write_results
from turnguard.config.gateway import refuse_to_bypass_gateway
from turnguard.config.settings import Settings
from turnguard.render.terminal.screen import Screen
from turnguard.run.child import Child
from turnguard.run.clouds import bypassing
from turnguard.run.environment import for_a_mock, pointed_at
from turnguard.run.results import results_of
from turnguard.run.summary import json_summary, print_summary
from turnguard.run.tally import Tally
from turnguard.server.app import running_proxy
from turnguard.telemetry import logs

if TYPE_CHECKING:
    from turnguard.testing.mock.server import MockAPI

FLUSH_SECONDS = 2
# Only a flag overrides these, because an address from the environment or a file is for `serve`.
OWN_ADDRESS: dict[str, Any] = {"host": "127.0.0.1", "port": 0}


@with_help(
    port="The port to listen on.  [default: a free one]",
    log_format="json prints the summary as JSON lines.  [default: console]",
    grace="How long open requests may go on after CMD ends.  [default: 30s]",
)
@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", metavar="-- CMD...", nargs=-1, required=True)
@click.option("--mock", is_flag=True, help="Answer from `turnguard mock`, with no key or network.")
@mock_options
@result_options
@with_settings(*PROXY)
def run(
    settings: Settings,
    command: tuple[str, ...],
    mock: bool,
    script: str | None,
    seed: int | None,
    play: tuple[str, ...],
    sarif: Path | None,
    junit: Path | None,
) -> None:
    """Run a command behind a proxy of its own.

    CMD gets ANTHROPIC_BASE_URL, and a cloud's own variable if --upstream is that cloud. It
    keeps its terminal, input, output and signals. When it ends, what went wrong in its requests
    is printed on stderr.

    Exits with CMD's status if that is not 0, and otherwise with 1 if a request broke a rule
    that block mode would block, in any mode. If ANTHROPIC_BASE_URL already names a gateway,
    give that as --upstream.

    With --mock, CMD is run again until every kind of turn that applies has a verdict. The run
    also fails if the loop did not survive one, or if nothing was tested. CMD may fail on a reply
    that the mock left unfinished.

    \b
      turnguard run -- pytest -x
      turnguard run --mock -- python agent.py
      turnguard run --mode block --block-status 424 -- claude
    """
    flags = click.get_current_context().params
    if mock and flags["upstream"]:
        raise click.UsageError("--mock takes the place of --upstream: give one of them")
    if not mock and (script is not None or seed is not None or play):
        raise click.UsageError("--script, --seed and --play need --mock")
    address = {name: value for name, value in OWN_ADDRESS.items() if flags[name] is None}
    settings, tally = replace(settings, **address), Tally()
    if mock:
        running = _run_on_mock(make_mock(settings, script, seed, play), settings, command, tally)
    else:
        refuse_to_bypass_gateway(settings)
        running = _run(settings, command, tally)
    # The command owns the terminal, so the proxy's log is held back until the summary.
    sink = logs.Sink(tally.add_events, on_drop=lambda _: None)
    logs.configure(sink)
    logging.captureWarnings(True)
    try:
        status = asyncio.run(running)
    finally:
        sink.close(FLUSH_SECONDS)
    # A closed terminal or pipe must not change the exit status. Rich exits on a broken pipe.
    with suppress(OSError, SystemExit):
        _report(settings, tally)
    if sarif or junit:
        results = results_of(tally, settings, command, status)
        write_results(results, sarif, junit)
    sys.exit(status or int(tally.has_failed))


@asynccontextmanager
async def _proxied(
    settings: Settings, environment: Mapping[str, str], tally: Tally
) -> AsyncIterator[Mapping[str, str]]:
    """Runs the proxy, and yields the environment that points a command at it."""
    tally.bypassing = bypassing(settings.upstream, environment)
    async with running_proxy(settings, tally.add, fixes_paths=True) as url:
        yield pointed_at(url, settings.upstream, environment)
        # The command has ended, so Ctrl-C is no longer meant for it and may cut the shutdown short.
        if asyncio.get_running_loop().remove_signal_handler(signal.SIGINT):
            signal.signal(signal.SIGINT, signal.SIG_DFL)


async def _run(settings: Settings, command: Sequence[str], tally: Tally) -> int:
    async with _proxied(settings, os.environ, tally) as environment:
        child = Child(command, environment)
        # Raise the limit after starting the command, which would otherwise inherit it.
        raise_file_limit()
        return await child.wait()


async def _run_on_mock(
    mock: "MockAPI", settings: Settings, command: Sequence[str], tally: Tally
) -> int:
    from turnguard.run.repeats import run_every_kind
    from turnguard.testing.mock.server import DUMMY_KEY

    tally.is_on_mock = True
    async with mock.running():
        settings = replace(settings, upstream=mock.url, outbound_proxy=None, sign_aws=False)
        async with _proxied(settings, for_a_mock(os.environ, DUMMY_KEY), tally) as environment:
            if mock.is_scripted:
                status = await Child(command, environment).wait()
            else:
                status = await run_every_kind(mock.reply_generator, command, environment)
    tally.verdicts = mock.verdicts(status)
    return status


def _report(settings: Settings, tally: Tally) -> None:
    if settings.log_format == "json":
        click.echo(b"".join(json_summary(tally)), err=True, nl=False)
    else:
        print_summary(Screen(stderr=True), tally, _store_flags(settings))


def _store_flags(settings: Settings) -> str:
    flags = click.get_current_context().params
    paths = {"--config": settings.config, "--data-dir": flags["data_dir"] and settings.data_folder}
    words = [
        f" {flag} {shlex.quote(escape_controls(str(path)))}" for flag, path in paths.items() if path
    ]
    # Do not print the URL itself, which can contain a password.
    return "".join(words) + (" --store URL" if flags["store"] else "")
