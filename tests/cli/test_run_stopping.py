"""`turnguard run`, between the end of its command and its own exit."""

import asyncio
import signal
import subprocess
from contextlib import suppress

from tests import builders as b
from tests.harness import PATIENCE, TURNGUARD


async def test_ctrl_c_ends_the_wait_for_open_requests(api, http, data_dir):
    arrived = asyncio.Event()

    async def never_answer(_):
        arrived.set()
        await asyncio.Event().wait()

    api.will_answer(never_answer)
    flags = ("--upstream", api.url, "--data-dir", data_dir, "--grace", "10m")
    command = ("sh", "-c", 'echo "$ANTHROPIC_BASE_URL"; exec cat')
    process = await asyncio.create_subprocess_exec(
        *(*TURNGUARD, "run", *flags, "--", *command),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        async with asyncio.timeout(PATIENCE):
            url = (await process.stdout.readline()).decode().strip()
            body = b.client_turn().request
            request = asyncio.ensure_future(http.post(f"{url}/v1/messages", json=body))
            await arrived.wait()
            # The first signal ends the command, and a later one ends `run`.
            while process.returncode is None:
                process.send_signal(signal.SIGINT)
                await asyncio.sleep(0.1)
            await asyncio.gather(request, return_exceptions=True)
    finally:
        with suppress(ProcessLookupError):
            process.kill()

    assert process.returncode == -signal.SIGINT
