"""Conversations that really grow: each request answers the response before it."""

import base64
import random
import struct
import sysconfig
from functools import cache
from pathlib import Path

import orjson

from turnguard.testing import replies
from turnguard_rules.model.shape import Object

HEADERS = {
    "accept": "application/json",
    "accept-encoding": "gzip, deflate",
    "anthropic-version": "2026-10-21",
    "authorization": "Bearer benchmark-dummy-key-0000000000",
    "content-type": "application/json",
    "user-agent": "Anthropic/Python 2.25.0",
    "x-stainless-arch": "x64",
    "x-stainless-lang": "python",
    "x-stainless-os": "Linux",
    "x-stainless-package-version": "2.25.0",
    "x-stainless-retry-count": "0",
    "x-stainless-runtime": "CPython",
}
LONG_STYLES = ("burst", "trickle", "frames")
PATHS = {
    "anthropic": "/v1/messages",
    "bedrock": f"/model/anthropic.{replies.MODEL}/invoke-with-response-stream",
    "vertex": f"/v1/projects/p/locations/l/publishers/anthropic/models/{replies.MODEL}:rawPredict",
}
REMARK = "That file does not explain it, so I will read the next one before changing anything."


@cache
def _source_code() -> str:
    paths = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-e]*.py"))
    return "".join(path.read_text(encoding="utf-8") for path in paths)


def code(length: int, rng: random.Random) -> str:
    start = rng.randrange(len(_source_code()) - length)
    return f"# {rng.random()}\n{_source_code()[start : start + length]}"


def screenshot(length: int, rng: random.Random) -> Object:
    """A PNG's header, and noise."""
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1280, 800)
    data = base64.b64encode(header + rng.randbytes(length * 3 // 4)).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}


def reply(turn: str, words: str = REMARK) -> Object:
    """The response to the request numbered `turn`, so neither side has to parse the other."""
    call = replies.tool_use("tool_0", {"path": "src/main.py"}) | {"id": f"toolu_01{turn}"}
    return replies.message(replies.text(words), call) | {"id": f"msg_01{turn}"}


def long_reply(turn: str) -> Object:
    """500 events, when it is streamed four characters at a time."""
    return reply(turn, "Yes " * 480)


class Conversation:
    def __init__(
        self,
        seed: int,
        rounds: int = 0,
        result_bytes: int = 200,
        tools: int = 3,
        stream: str | None = None,
        old_error: bool = False,
        clears_results: bool = False,
        slides: bool = False,
        screenshot_bytes: int = 0,
        form: str = "anthropic",
    ) -> None:
        """It begins with `rounds` rounds that no proxy has seen. `stream` is a style."""
        self._rng = random.Random(seed)
        self._result_bytes = result_bytes
        self._stream = stream
        self._slides = slides
        self._screenshot_bytes = screenshot_bytes
        self.path = PATHS[form]
        self._to_clear = 2 * (rounds // 2) if clears_results else None
        definitions = [
            {
                "name": f"tool_{number}",
                "description": f"{REMARK} " * 3,
                "input_schema": {"type": "object", "properties": {"path": {"type": "string"}}},
            }
            for number in range(tools)
        ]
        fields = {"model": replies.MODEL, "max_tokens": 1024, "stream": bool(stream)}
        fields |= {"system": f"{REMARK} " * 10, "tools": definitions}
        if form != "anthropic":
            fields["anthropic_version"] = f"{form}-2023-05-31"
            del fields["model"]
        question = {"role": "user", "content": code(500, self._rng)}
        self._parts = [orjson.dumps(fields | {"messages": [question]})[:-2]]
        for _ in range(rounds):
            self._grow()
        if old_error:
            self._parts[4] = orjson.dumps({"role": "user", "content": "Never mind."})

    def _grow(self) -> str:
        turn = self._rng.randbytes(11).hex()
        answer = long_reply(turn) if self._stream in LONG_STYLES else reply(turn)
        output: object = code(self._result_bytes, self._rng)
        if self._screenshot_bytes:
            output = [screenshot(self._screenshot_bytes, self._rng)]
        result = {"type": "tool_result", "tool_use_id": f"toolu_01{turn}", "content": output}
        echo = {"role": "assistant", "content": answer["content"]}
        self._parts += [orjson.dumps(echo), orjson.dumps({"role": "user", "content": [result]})]
        return turn

    def next_request(self) -> tuple[bytes, dict[str, str]]:
        """Its body and headers."""
        if self._to_clear:
            answer = orjson.loads(self._parts[self._to_clear])
            answer["content"][0]["content"] = "[cleared]"
            self._parts[self._to_clear] = orjson.dumps(answer)
            self._to_clear += 2
        if self._slides:
            del self._parts[1:3]
        body = b",".join(self._parts) + b"]}"
        return body, HEADERS | {"x-turn": self._grow(), "x-style": self._stream or "json"}


class AgentSession(Conversation):
    """As a coding agent sends it: large definitions after the messages, and a moving marker."""

    def __init__(self, seed: int, rounds: int, tools: int) -> None:
        super().__init__(seed, rounds, result_bytes=3400, stream="short")
        self._parts[0] = orjson.dumps({"role": "user", "content": code(500, self._rng)})
        self._fields = _agent_fields(tools)

    def next_request(self) -> tuple[bytes, dict[str, str]]:
        *older, newest = self._parts
        marked = newest.removesuffix(b"}]}") + b',"cache_control":{"type":"ephemeral"}}]}'
        messages = b",".join([*older, marked if older else newest])
        body = b'{"model":"%b","messages":[%b],%b' % (
            replies.MODEL.encode(),
            messages,
            self._fields,
        )
        return body, HEADERS | {"x-turn": self._grow(), "x-style": "short"}


@cache
def _agent_fields(tools: int) -> bytes:
    rng = random.Random(tools)
    parameters = {f"field_{n}": {"type": "string", "description": REMARK} for n in range(6)}
    schema = {"type": "object", "properties": parameters, "required": ["field_0"]}
    definitions = [
        {"name": f"tool_{n}", "description": code(1200, rng), "input_schema": schema}
        for n in range(tools)
    ]
    marked = {"type": "text", "cache_control": {"type": "ephemeral"}}
    system = [marked | {"text": code(length, rng)} for length in (200, 15_000)]
    fields = {"system": system, "tools": definitions, "max_tokens": 32_000, "stream": True}
    return orjson.dumps(fields)[1:]
