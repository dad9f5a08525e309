"""What each setting and transport costs the proxy: `python -m bench.settings [NAME]`."""

import asyncio
import gzip
import ssl
import statistics
import sys
import tempfile
from pathlib import Path

import aiohttp
import trustme

from bench.processes import Server
from bench.proxies import send, table
from bench.traffic import Conversation
from tests.postgres import Postgres

# The rounds of each history, and how many follow-ups are timed.
SIZES = {"4 KB": (0, 6, 40), "1.2 MB": (300, 40, 1), "12 MB": (3000, 10, 1)}


async def measure(proxy: Server, is_gzipped: bool, trust: ssl.SSLContext) -> list[str]:
    async def turn(talk: Conversation) -> float:
        body, headers = talk.next_request()
        if is_gzipped:
            body, headers = gzip.compress(body, 1), headers | {"content-encoding": "gzip"}
        return (await send(http, proxy, body, headers))[1]

    cells = []
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust)) as http:
        for rounds, turns, conversations in SIZES.values():
            result_bytes = 3400 if rounds else 200
            talks = [Conversation(rounds + n, rounds, result_bytes) for n in range(conversations)]
            for talk in talks:
                await turn(talk)
            before = proxy.cpu_seconds()
            seconds = [await turn(talk) for talk in talks for _ in range(turns)]
            cpu = (proxy.cpu_seconds() - before) / len(seconds)
            cells.append(f"{1000 * statistics.median(seconds):.1f} / {1000 * cpu:.1f}")
    return cells


def main() -> None:
    authority, trust, rows = trustme.CA(), ssl.create_default_context(), {}
    authority.configure_trust(trust)
    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        pem, root = f"{folder}/server.pem", f"{folder}/root.pem"
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        authority.cert_pem.write_to_path(root)
        cases = {
            "Log mode": [],
            "Block mode": ["--mode", "block"],
            "TLS on both sides": ["--tls-cert", pem, "--ca-file", root],
            "gzip both ways": [],
            "PostgreSQL": ["--store", postgres.new_database()],
            "`--rule secret-in-request=block`": ["--rule", "secret-in-request=block"],
            "`--redact-upstream`": ["--redact-upstream"],
            "The example's custom rules": ["--rule-file", str(Path("examples/acme_rules.py"))],
        }
        for name, flags in cases.items():
            if "".join(sys.argv[1:]) not in name:
                continue
            scheme = "https" if pem in flags else "http"
            with (
                Server("upstream", "", *([pem] if pem in flags else [])) as upstream,
                Server("turnguard", upstream.url.replace("http", scheme), *flags) as proxy,
            ):
                proxy.url = proxy.url.replace("http", scheme)
                rows[name] = asyncio.run(measure(proxy, "gzip" in name, trust))
    table("A follow-up, ms: whole exchange / CPU", list(SIZES), rows)


if __name__ == "__main__":
    main()
