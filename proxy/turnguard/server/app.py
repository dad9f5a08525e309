"""Builds the proxy from its settings, starts it, and stops it without losing records."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from turnguard.base.errors import UserError
from turnguard.base.listening import listen, server_tls
from turnguard.base.record import Record
from turnguard.config.settings import Settings
from turnguard.pipeline.draft import RecordDraft
from turnguard.pipeline.steps import Pipeline
from turnguard.recorder.client import Launch, Recorder, launch_process
from turnguard.recorder.jobs import Start
from turnguard.server.checks import Checks
from turnguard.server.handler import Handler
from turnguard.server.http.relay import drop_default_headers
from turnguard.server.http.upstream import MAX_HEADER_LENGTH, MAX_HEADERS, Upstream
from turnguard.store.database import Database
from turnguard.store.janitor import open_for_serving
from turnguard.store.private import digest_key
from turnguard.store.threads import TIMEOUT_SECONDS
from turnguard.store.turn_index import TurnIndex
from turnguard.telemetry.faults import Diagnostics
from turnguard.telemetry.metrics import Metrics
from turnguard.telemetry.traces import Traces
from turnguard_rules import RULES
from turnguard_rules.checks.rule import Rule
from turnguard_rules.wire.endpoints import other_api

# How long a stop waits for checks that are still running.
LATE_CHECKS_SECONDS = 10
# How long a scrape waits for the records of exchanges that have ended.
SCRAPE_SECONDS = 1
ANNOUNCE_SECONDS = 60


@asynccontextmanager
async def running_proxy(
    settings: Settings,
    on_record: Callable[[Record], None],
    metrics: Metrics | None = None,
    rules: Iterable[Rule] = RULES.values(),
    max_wait: float = TIMEOUT_SECONDS,
    fixes_paths: bool = False,
    is_server: bool = False,
    launch: Launch = launch_process,
) -> AsyncIterator[str]:
    """Serves until the block ends, and gives the URL to point clients at.

    `max_wait` is how long an exchange waits for the store, or for checks that cannot block it.
    With `fixes_paths`, a client's path gains or loses its /v1 to suit the upstream.
    """
    database = Database.of(settings, migrates=False)
    tls = server_tls(settings.tls_cert, settings.tls_key)
    key = _key(settings, database)
    metrics = metrics or Metrics(settings.tag)
    diagnostics = Diagnostics(metrics, settings.redactor(key))
    pipeline = Pipeline(settings, key, diagnostics.fault, rules)
    open_for_serving(database, diagnostics)

    async with AsyncExitStack() as stack:
        stack.callback(database.close)
        upstream = Upstream(settings, fixes_paths)
        stack.push_async_callback(upstream.close)
        if traces := Traces.from_environment(settings.upstream):
            stack.callback(traces.close, 2)

        def publish(record: Record, draft: RecordDraft) -> None:
            if not draft.endpoint and (path := other_api(record["method"], record["path"])):
                diagnostics.not_checked(
                    path, is_said=settings.policy_for(record["tag"]).mode != "log"
                )
            metrics.count(record)
            on_record(record)
            if traces:
                traces.add(record, draft.headers)

        turns = TurnIndex(database, diagnostics, pipeline.digest("fingerprint"), max_wait)
        recorder = Recorder(
            Start(settings, key, is_server), diagnostics, publish, turns.forget, launch
        )
        stack.push_async_callback(recorder.close)
        stack.callback(turns.close, 2)
        await recorder.started()
        if database.file is None:
            stack.callback(asyncio.create_task(_keep_announcing(turns)).cancel)

        handler = Handler(
            pipeline, Checks(pipeline, turns, diagnostics), upstream, recorder, max_wait
        )
        stack.push_async_callback(handler.finish, LATE_CHECKS_SECONDS)
        metrics.open_requests.set_function(lambda: handler.open_requests.count)
        runner = web.AppRunner(
            _application(settings, handler, turns, metrics, diagnostics),
            access_log=None,
            auto_decompress=False,
            # So that a client who leaves also ends a request that the upstream is silent on.
            handler_cancellation=True,
            max_line_size=MAX_HEADER_LENGTH,
            max_field_size=MAX_HEADER_LENGTH,
            max_headers=MAX_HEADERS,
            # After the grace, only for the last bytes of responses that have ended.
            shutdown_timeout=0.5,
        )
        url = await stack.enter_async_context(listen(runner, settings.host, settings.port, tls))
        upstream.refuse_loop([address[:2] for address in runner.addresses])
        stack.push_async_callback(handler.open_requests.drain, runner, settings.grace)
        yield url


def _key(settings: Settings, database: Database) -> bytes:
    if settings.secret:
        return settings.secret.encode()
    if database.file is None:
        raise UserError(
            "a PostgreSQL store needs TURNGUARD_SECRET, the same on every replica. "
            "Make one with: openssl rand -hex 32"
        )
    return digest_key(settings.data_folder)


async def _keep_announcing(turns: TurnIndex) -> None:
    while True:
        await turns.probe()
        await asyncio.sleep(ANNOUNCE_SECONDS)


def _application(
    settings: Settings,
    handler: Handler,
    turns: TurnIndex,
    metrics: Metrics,
    diagnostics: Diagnostics,
) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        await turns.probe()
        # Always a 200: a replica without its store still relays, and must stay in the balancer.
        return web.json_response(
            {**diagnostics.health(handler.recorder.state), "mode": settings.mode}
        )

    async def scrape(_: web.Request) -> web.Response:
        await handler.recorder.catch_up(SCRAPE_SECONDS)
        text = generate_latest(metrics.registry)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.on_response_prepare.append(drop_default_headers)
    app.on_response_prepare.append(handler.open_requests.on_response)
    app.router.add_get("/_turnguard/health", health)
    app.router.add_get("/_turnguard/metrics", scrape)
    app.router.add_route("*", "/{path:(?s:.*)}", handler.handle)
    return app
