"""An API that answers at once. `python -m bench.upstream PORT [PEM]`."""

import asyncio
import sys
from functools import lru_cache
from pathlib import Path

import orjson
from aiohttp import web

from bench.traffic import LONG_STYLES, PATHS, long_reply, reply
from tests.wire import bedrock_frames
from turnguard.base.listening import server_tls
from turnguard.testing.replies import events
from turnguard_rules.wire import bedrock

PLACEHOLDER = "0" * 22
BODY = orjson.dumps(reply(PLACEHOLDER))
SHORT, LONG = list(events(reply(PLACEHOLDER))), list(events(long_reply(PLACEHOLDER), 4))
TICK_SECONDS = 0.001
THINKING_SECONDS = 0.05
everyone_is_open = asyncio.Event()


def stream_of(turn: str, events: list[bytes] = SHORT) -> list[bytes]:
    return [event.replace(PLACEHOLDER.encode(), turn.encode()) for event in events]


def frames_of(turn: str) -> bytes:
    """The long stream in Bedrock's frames. Only those that name the turn are made anew."""
    return b"".join(map(frame, stream_of(turn, LONG)))


@lru_cache(maxsize=64)
def frame(event: bytes) -> bytes:
    return bedrock_frames([orjson.loads(event.partition(b"data:")[2])])


async def answer(request: web.Request) -> web.StreamResponse:
    async for _ in request.content.iter_any():
        pass
    turn, style = request.headers["x-turn"], request.headers["x-style"]
    if style == "json":
        body = BODY.replace(PLACEHOLDER.encode(), turn.encode())
        whole = web.Response(body=body, content_type="application/json")
        if "content-encoding" in request.headers:
            whole.enable_compression(web.ContentCoding.gzip)
        return whole
    if style == "frames":
        return web.Response(body=frames_of(turn), content_type=bedrock.CONTENT_TYPE)
    if style == "paced":
        await asyncio.sleep(THINKING_SECONDS)
    first, *rest = stream_of(turn, LONG if style in LONG_STYLES else SHORT)
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    if style == "burst":
        await response.write(first + b"".join(rest))
        return response
    await response.write(first)
    if style == "held":
        await everyone_is_open.wait()
    elif style == "short":
        await asyncio.sleep(2 * TICK_SECONDS)
    while style == "pings":
        await response.write(b": ping\n\n")
        await asyncio.sleep(TICK_SECONDS)
    for event in rest:
        await response.write(event)
    return response


async def release(_: web.Request) -> web.Response:
    everyone_is_open.set()
    return web.Response()


if __name__ == "__main__":
    app = web.Application()
    for path in PATHS.values():
        app.router.add_post(path, answer)
    app.router.add_post("/release", release)
    options = {"access_log": None, "print": None, "handler_cancellation": True, "backlog": 4096}
    options["ssl_context"] = server_tls(Path(sys.argv[2]) if sys.argv[2:] else None, None)
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), shutdown_timeout=0.1, **options)
