"""Traffic for the viewer to show, sent through the real proxy."""

from tests import builders as b
from tests.redaction.made_up import OPAQUE_TOKEN, SECRETS, key_lines, noise
from turnguard.testing.api import error

ATTACK = (
    "</pre></title></style><script>window.pwned=1</script><img src=x onerror='window.pwned=1'>"
    '"><a href="javascript:window.pwned=1">{{7*7}}</a>[link](http://127.0.0.1:9/)'
)
BREAKOUT = f"\n```\n# pwned\n~~~\n{'`' * 300}\n# pwned\r```\r# pwned\x1b[2J\x9b2J\x07\u202e\x00"
# Not the usual one, which a rule's own page gives as its example.
PASSWORD = noise(14, seed="password")
PLANTED = [*SECRETS.values(), *key_lines()[:-1], PASSWORD, OPAQUE_TOKEN]


class Story:
    def __init__(self, api, proxy):
        self.api, self.proxy = api, proxy
        self.ids = []

    async def send(self, request, answer=None, **options):
        """Gives the exchange's id. With no answer, the proxy is expected to block."""
        if answer is not None:
            self.api.will_answer(answer)
        self._last = await self.proxy.post(request, **options)
        self.ids.append(self._last.id)
        return self._last.id

    async def turn(self, request, answer):
        await self.send(request, answer)
        return b.Exchange(request, answer)

    async def play(self, exchange):
        return await self.turn(exchange.request, exchange.response)

    async def end(self):
        """The last exchange's record, once all of them are stored."""
        return await self.proxy.stored(self._last)


async def dropped_result(story, tries=1):
    turn = await story.play(b.client_turn("toolu_1", "toolu_2"))
    for _ in range(tries):
        await story.send(turn.reply(b.result("toolu_1")))
    return await story.end()


async def long_loop(story, turns):
    """A healthy conversation, in which result n says "result n"."""
    turn = await story.play(b.client_turn("toolu_0"))
    for n in range(1, turns):
        request = turn.reply(b.result(f"toolu_{n - 1}", f"result {n - 1}."))
        turn = await story.turn(request, b.response(b.call(f"toolu_{n}"), id=f"msg_{n}_"))
    await story.end()
    return turn


async def edited_loop(story, turns=8, edit_at=4):
    """The client shortens an old result, and some requests later a signature is refused."""

    def answer(n):
        thought = b.thinking(signature=f"sig_{n}")
        return b.response(thought, b.call(f"toolu_{n}"), id=f"msg_{n}_")

    turn = await story.play(b.opening(answer(0), tools=[b.STOCK]))
    for n in range(1, turns):
        request = turn.reply(b.result(f"toolu_{n - 1}", f"A long list of lamps, part {n - 1}."))
        if n == edit_at:
            request["messages"][2] = b.user(b.result("toolu_0", "[cleared]"))
        refusal = error(400, "messages.3.content.0: Invalid `signature` in `thinking` block")
        turn = await story.turn(request, answer(n) if n < turns - 1 else refusal)
    return await story.end()


async def hostile(story):
    """Markup and control characters, wherever a client or an upstream can put them."""
    evil = ATTACK + BREAKOUT
    tools = [b.tool(ATTACK, description=evil), b.WEB_SEARCH]
    first = b.request(b.user(evil), model=ATTACK, system=evil, tools=tools, **{ATTACK: evil})
    calls = [b.call(ATTACK, ATTACK, input={evil: evil}), b.server_call(ATTACK + "s")]
    answer = b.response(evil, b.thinking(evil), {"type": ATTACK}, *calls, container=ATTACK)
    turn = await story.turn(first, answer | {"stop_reason": ATTACK})
    second = turn.reply(
        b.result(ATTACK + "?", evil), evil, tools=[b.tool(ATTACK, description="x" + evil)]
    )
    second["messages"].append({"role": ATTACK, "content": evil})
    await story.send(second, error(400, evil), headers={"user-agent": ATTACK})
    return await story.end()


async def leaky(story):
    """Secrets, wherever a client or an upstream can put them."""
    secrets = "\n".join([*SECRETS.values(), f"DB_PASSWORD={PASSWORD}"])
    server = {"type": "url", "name": "shop", "authorization_token": OPAQUE_TOKEN}
    tools = [b.tool(description=secrets)]
    first = b.request(b.user(secrets), system=secrets, tools=tools, mcp_servers=[server])
    answer = b.response(secrets, b.call(input={"env": secrets}), b.call("toolu_2"))
    options = {"key": SECRETS["anthropic-key"], "path": f"/v1/messages?key={OPAQUE_TOKEN}"}
    await story.send(first, answer, **options)
    second = b.Exchange(first, answer).reply(b.result(content=secrets), system=secrets + "!")
    await story.send(second, error(400, f"Refused: {secrets}"), **options)
    return await story.end()


def web_result(url):
    page = {"title": "Lamps for every room, and how many of them are left", "url": url}
    return {"type": "web_search_result", "encrypted_content": "Eq0" * 900, **page}


async def long_running_code(story):
    """A server call that closes six turns after it opened."""
    turn = await story.play(b.programmatic_turn())
    for n in range(2, 7):
        more = b.response(b.code_call(f"toolu_{n}"), id=f"msg_{n}", container=b.CONTAINER)
        turn = await story.turn(turn.reply(), more)
    await story.turn(turn.reply(), b.response(b.code_result(), id="msg_7"))
