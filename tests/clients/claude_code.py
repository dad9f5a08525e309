"""A client with Claude Code's habits. It is written from observation, and is not Claude Code."""

from copy import deepcopy

from tests import builders as b

PATH = "/v1/messages?beta=true"
BETAS = [f"made-up-beta-{number}" for number in range(8)]


class ClaudeCodeLike:
    def __init__(self, proxy, question=b.QUESTION):
        self.proxy = proxy
        self.tools = [b.tool("Read"), b.tool("Bash"), b.tool("Agent")]
        self.messages = [b.user(b.text(question)), b.system(b.text("The date is today."))]
        self._requests = 0

    def hear(self, reply, *blocks):
        """Echoes the reply, with `input` rewritten and `caller` dropped, and answers it."""
        echo = deepcopy(reply["content"])
        for block in echo:
            if block["type"] == "tool_use":
                block["input"]["timeout"] = 120_000
                del block["caller"]
        self.messages += [b.assistant(*echo), b.user(*blocks)]

    async def send(self):
        """Every answer: on a 400 it tries up to five times, whatever x-should-retry says."""
        answers = []
        for body, betas in self._tries():
            headers = {
                "accept": "application/json",
                "accept-encoding": "gzip, deflate, br, zstd",
                "anthropic-version": "2023-06-01",
                "anthropic-beta": ",".join(betas),
                "x-claude-code-session-id": "one-for-every-agent",
            }
            answers.append(await self.proxy.post(body, PATH, headers=headers))
            if answers[-1].status != 400:
                break
        return answers

    def _tries(self):
        body = self._body()
        yield from [(body, BETAS)] * 2
        body = body | {"messages": list(map(_without_thinking, body["messages"]))}
        yield body, BETAS
        yield body, BETAS[:4]
        yield body | {"tools": self.tools[:2]}, BETAS[:2]

    def _body(self):
        self._requests += 1
        messages = deepcopy(self.messages)
        *earlier, newest = (message for message in messages if message["role"] == "user")
        newest["content"][-1]["cache_control"] = b.CACHE
        for message in earlier:
            # A lone text block becomes a string once it has lost the cache marker.
            if [block["type"] for block in message["content"]] == ["text"]:
                message["content"] = message["content"][0]["text"]
        system = [
            b.text(f"request {self._requests}"),
            b.text("You work in a terminal. " * 2000, cache_control=b.CACHE),
        ]
        return b.request(*messages, system=system, tools=self.tools, stream=True)


def _without_thinking(message):
    if isinstance(message["content"], str):
        return message
    return message | {"content": [x for x in message["content"] if x["type"] != "thinking"]}
