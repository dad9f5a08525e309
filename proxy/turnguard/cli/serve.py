import os
import sys
from collections.abc import Iterable

import click
import structlog
import uvloop
from structlog.typing import EventDict

from turnguard.base.listening import until_signalled
from turnguard.base.output import json_line
from turnguard.base.process import raise_file_limit
from turnguard.cli.options import PROXY, with_settings
from turnguard.config.settings import Settings
from turnguard.server.app import running_proxy
from turnguard.store.database import display_name, store_url
from turnguard.telemetry import logs
from turnguard.telemetry.metrics import Metrics

log = structlog.get_logger()

# How long a stop waits for stdout to take the last lines.
FLUSH_SECONDS = 2


@click.command()
@with_settings(*PROXY, "tls_cert", "tls_key")
def serve(settings: Settings) -> None:
    """Run the proxy.

    Point a client at it with ANTHROPIC_BASE_URL=http://127.0.0.1:8787, or the SDK's base_url.
    """
    metrics = Metrics(settings.tag)
    sink = logs.Sink(_writer(settings), metrics.dropped.labels("log_line").inc)
    logs.configure(sink)
    try:
        uvloop.run(_serve(settings, metrics))
    finally:
        sink.close(FLUSH_SECONDS)


async def _serve(settings: Settings, metrics: Metrics) -> None:
    async with running_proxy(settings, logs.log_record, metrics, is_server=True) as url:
        raise_file_limit()
        store = display_name(store_url(settings.store, settings.data_folder))
        upstream = settings.redactor(b"").url(settings.upstream)
        log.info("listening", url=url, upstream=upstream, mode=settings.mode, store=store)
        await until_signalled()
        log.info("stopping", grace_seconds=settings.grace)


def _writer(settings: Settings) -> logs.Write:
    # Not sys.stdout: a thread that is stuck holding its lock would abort the exit.
    stdout = open(os.dup(1) if sys.stdout else os.devnull, "w", encoding="utf-8")  # noqa: PTH123, SIM115
    if settings.log_format == "console" or (settings.log_format == "auto" and stdout.isatty()):
        from turnguard.render.terminal.events import EventPrinter
        from turnguard.render.terminal.screen import Screen

        return EventPrinter(Screen(stdout))

    def write_json(events: Iterable[EventDict]) -> None:
        stdout.buffer.write(b"".join(map(json_line, events)))
        stdout.buffer.flush()

    return write_json
