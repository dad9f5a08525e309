"""Redaction's speed on ordinary and on hostile input: `python -m bench.redaction`."""

import random
import sysconfig
import time
import timeit
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics

from turnguard.redaction import Redactor, SecretMemory, credentials
from turnguard.store.parts import message_parts
from turnguard_rules.model.message import Message

STRING_BYTES = 2000
MESSAGES = 200
KEY = "sk-ant-" + "api03-" + "a1B2c3D4e5" * 9

HOSTILE = {
    "one long run": "A",
    "key prefixes": "sk-ant-",
    "mixed prefixes": " sk- hf_ AKIA AIza eyJ ghp_ xoxb-",
    "unfinished JWTs": "-eyJaaaaaaaaaaaa",
    "unclosed PEM headers": "-----BEGIN " + "PRIVATE KEY-----\n",
    "PEM footers": "A" * 50 + "\n-----END " + "PRIVATE KEY----",
    "chained names": "token=",
    "names without secrets": "password=get() ",
    "unclosed quotes": 'password=\\"a ',
    "unclosed elements": ":token>",
    "URLs without hosts": "://a:b",
    "curl without flags": "curl ",
    "backslashes": "password" + "\\" * 500,
    "masks": "password=[redacted:secret:abcdef] ",
    "nothing but secrets": "password=" + "hunter2 ",
    "values on the next line": "password:\n ",
    "YAML arguments": "--password\n- ",
    "listed flags": '"--password","',
    "descriptions without values": 'password",type:',
    "names above values": "password\nvalue: ",
    "secure strings": 'SecureString","Value":',
    "redis-cli without flags": "redis-cli ",
    "mysql in a list": "mysql','",
    "unfinished DSNs": "a:b@tcp(",
    "names beside near misses": "token a1b2c3 ",
    "values without names": "value: a1B2c3! ",
    "colour codes": "a\x1b[0m",
    "short flags": " -p a1b2",
    "pipes": "echo a1b2|",
    "headings": "a,password\n1,2\n",
    "one long heading": "password  b",
    "prompts": "$ token > ",
    "calls": "login('a1b2c3',",
    "one long call": "auth'a1b2c3',",
    "keys for something": "key for a ",
    "unfinished rows": "(a,password) VALUES ('",
    "users": "admin:",
    "telltales in base64": "Oi8v ",
    "PEM in base64": "LS0tLS1CRUdJTi" + "A" * 50 + "\n",
}
# Eight times the text may take this many times as long, plus some noise.
MAX_GROWTH, NOISE_SECONDS = 24, 0.05

RESPONSE = {
    "id": "msg_01XFDUDYJgAACzvnptvVoYEL",
    "type": "message",
    "role": "assistant",
    "model": "claude-sonnet-4-5",
    "content": [
        {"type": "text", "text": "I will look up the weather in Paris, then compare it with Rome."},
        {
            "type": "tool_use",
            "id": "toolu_01A09q90qw90lq917835lq9",
            "name": "get_weather",
            "input": {"city": "Paris", "unit": "celsius"},
            "caller": {"type": "direct"},
        },
    ],
    "stop_reason": "tool_use",
    "stop_sequence": None,
    "container": None,
    "usage": {
        "input_tokens": 472,
        "output_tokens": 89,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": 0,
        "cache_creation": {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 0},
        "service_tier": "standard",
    },
}
HEADERS = [
    ("Authorization", "Bearer " + KEY),
    ("User-Agent", "Anthropic/Python 2.25.0"),
    ("Anthropic-Version", "2023-06-01"),
    ("Content-Type", "application/json"),
    ("X-Unknown", "anything"),
    *((f"X-Stainless-Field-{number}", "value") for number in range(20)),
]


def seconds(work: Callable[[], object], number: int = 1) -> float:
    return min(timeit.repeat(work, number=number, repeat=5, timer=time.process_time)) / number


def conversation(source: str) -> list[Message]:
    starts = random.Random(0).sample(range(len(source) - STRING_BYTES), MESSAGES)
    blocks = ({"type": "text", "text": source[start : start + STRING_BYTES]} for start in starts)
    return [
        Message(index, {"role": ("user", "assistant")[index % 2], "content": [block]})
        for index, block in enumerate(blocks)
    ]


def first_seen(redactor: Redactor, messages: Sequence[Message]) -> bytes:
    """What the proxy does with a history that it has not met, once the checks have read it."""
    parts = message_parts(redactor, messages.__getitem__, range(len(messages)))
    view = SecretMemory().learn(redactor, [""], [s for part in parts for s in part.secrets])
    return b"".join(part.redacted(view).packed for part in parts)


def main() -> None:
    started = time.process_time()
    redactor = Redactor(b"bench")
    redactor.text("Hello")
    print(f"{'construction and first use':32}{(time.process_time() - started) * 1e3:8.1f} ms")
    view = redactor.with_credentials([KEY])

    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    code = "".join(module.read_text(errors="replace") for module in modules)
    for name, source in (("code", code), ("prose", "".join(topics.values()))):
        elapsed = seconds(partial(first_seen, view, conversation(source)), 10)
        print(f"{f'first seen, 400 KB of {name}':32}{elapsed * 1e3:8.1f} ms")

    small: dict[str, Callable[[], object]] = {
        "json, a small response": partial(view.json, RESPONSE),
        "headers, 25": partial(view.headers, HEADERS),
        "credentials, 25 headers": partial(credentials, HEADERS),
        "with_credentials": partial(redactor.with_credentials, (KEY,)),
        "url": partial(view.url, "/v1/messages?beta=true"),
    }
    for name, work in small.items():
        print(f"{name:32}{seconds(work, 2000) * 1e6:8.1f} µs")

    print("\nHostile text, MB/s at 15 KB and at 120 KB; equal figures mean linear time")
    superlinear = []
    for name, unit in HOSTILE.items():
        texts = [unit * (size // len(unit)) for size in (15_000, 120_000)]
        short, long = (seconds(partial(view.text, text)) for text in texts)
        print(f"{name:32}{len(texts[0]) / short / 1e6:8.1f}{len(texts[1]) / long / 1e6:8.1f}")
        if long >= MAX_GROWTH * short + NOISE_SECONDS:
            superlinear.append(name)
    if superlinear:
        raise SystemExit(f"Not linear: {', '.join(superlinear)}")


if __name__ == "__main__":
    main()
