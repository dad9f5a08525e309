"""The Python SDK's two clients behind one awaitable face, so that each test covers both."""

import asyncio

import anthropic

from tests.builders import CODE_EXECUTION, CODE_VERSION, MODEL, QUESTION, WEB_SEARCH, user
from tests.harness import DUMMY_KEY

_CALLERS = ["direct", CODE_VERSION]


def _runner_arguments(stock, options):
    tools = [WEB_SEARCH, CODE_EXECUTION, stock]
    return dict(model=MODEL, max_tokens=1024, messages=[user(QUESTION)], tools=tools, **options)


class Sync:
    def __init__(self, url):
        self.client = anthropic.Anthropic(api_key=DUMMY_KEY, base_url=url)

    async def call(self, method, *arguments, **options):
        # On a thread, since the proxy and the API run on this one.
        return await asyncio.to_thread(method, *arguments, **options)

    async def every(self, items):
        return await self.call(list, items)

    async def create(self, **request):
        return await self.call(self.client.messages.create, **request)

    async def stream(self, **request):
        def read():
            with self.client.messages.stream(**request) as stream:
                return stream.get_final_message()

        return await self.call(read)

    async def run_tools(self, **options):
        @anthropic.beta_tool(allowed_callers=_CALLERS)
        def stock(item: str) -> str:
            """Counts an item."""
            return "4"

        runner = self.client.beta.messages.tool_runner(**_runner_arguments(stock, options))
        return await self.call(runner.until_done)


class Async:
    def __init__(self, url):
        self.client = anthropic.AsyncAnthropic(api_key=DUMMY_KEY, base_url=url)

    async def call(self, method, *arguments, **options):
        return await method(*arguments, **options)

    async def every(self, items):
        return [item async for item in items]

    async def create(self, **request):
        return await self.client.messages.create(**request)

    async def stream(self, **request):
        async with self.client.messages.stream(**request) as stream:
            return await stream.get_final_message()

    async def run_tools(self, **options):
        @anthropic.beta_async_tool(allowed_callers=_CALLERS)
        async def stock(item: str) -> str:
            """Counts an item."""
            return "4"

        runner = self.client.beta.messages.tool_runner(**_runner_arguments(stock, options))
        return await runner.until_done()
