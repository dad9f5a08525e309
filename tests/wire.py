"""Both ends of an HTTP exchange as raw bytes, for what a well-behaved library would not do."""

import asyncio
import base64
import struct
import zlib
from contextlib import asynccontextmanager

import orjson
from aiohttp import web
from yarl import URL

EVENT_STREAM = {"content-type": "text/event-stream"}


@asynccontextmanager
async def raw_upstream(answer):
    """`answer(head, reader, writer)` is called for each connection, which is then closed."""

    async def connected(reader, writer):
        try:
            await answer(await reader.readuntil(b"\r\n\r\n"), reader, writer)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()

    server = await asyncio.start_server(connected, "127.0.0.1", 0)
    try:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()


@asynccontextmanager
async def raw_client(url, data):
    reader, writer = await asyncio.open_connection("127.0.0.1", URL(url).port)
    writer.write(data)
    try:
        yield reader, writer
    finally:
        writer.close()


async def raw_request(url, head, body=b""):
    """Everything that comes back for one request."""
    data = head + b"\r\nHost: proxy\r\nConnection: close\r\n\r\n" + body
    async with raw_client(url, data) as (reader, _):
        return await reader.read()


def streamed(*steps, headers=EVENT_STREAM):
    """A step for the scripted API: it writes each bytes, and waits for each event."""

    async def answer(request):
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        for step in steps:
            await (response.write(step) if isinstance(step, bytes) else step.wait())
        return response

    return answer


def bedrock_frame(payload, **headers):
    pairs = ((f":{name}-type".encode(), value.encode()) for name, value in headers.items())
    head = b"".join(bytes([len(n)]) + n + struct.pack(">BH", 7, len(v)) + v for n, v in pairs)
    data = orjson.dumps(payload)
    prelude = struct.pack(">II", 16 + len(head) + len(data), len(head))
    whole = prelude + struct.pack(">I", zlib.crc32(prelude)) + head + data
    return whole + struct.pack(">I", zlib.crc32(whole))


def bedrock_frames(events):
    encoded = (base64.b64encode(orjson.dumps(event)).decode() for event in events)
    return b"".join(bedrock_frame({"bytes": e}, message="event", event="chunk") for e in encoded)
