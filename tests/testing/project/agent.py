"""A user's loop, over a transport that accepts anything and gives every test the same ids."""

import json
from importlib import import_module

import anthropic

http = import_module("httpx" if anthropic.__version__.startswith("0.") else "httpx2")

STOCK = {"name": "stock", "input_schema": {"type": "object"}}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
CALLS = [
    {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
    {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}},
]
QUESTION = {"role": "user", "content": "How many lamps?"}
RESULT = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}
TEXT = {"type": "text", "text": "Be brief."}


def answer(request):
    is_first = len(json.loads(request.content)["messages"]) == 1
    reply = {"content": CALLS, "stop_reason": "tool_use"} if is_first else {"content": []}
    return http.Response(200, json={"id": "msg_1", "model": "claude-test", **reply})


OPTIONS = {"api_key": "made-up", "base_url": "http://127.0.0.1"}
TRANSPORT = http.MockTransport(answer)
CLIENT = anthropic.Anthropic(**OPTIONS, http_client=http.Client(transport=TRANSPORT))
ASYNC = anthropic.AsyncAnthropic(**OPTIONS, http_client=http.AsyncClient(transport=TRANSPORT))


def request(*blocks, tools=(STOCK, SEARCH)):
    turn = [{"role": "assistant", "content": CALLS}, {"role": "user", "content": blocks}]
    messages = [QUESTION, *turn] if blocks else [QUESTION]
    return {"model": "claude-test", "max_tokens": 64, "tools": tools, "messages": messages}


def send(*blocks, **fields):
    return CLIENT.messages.create(**request(*blocks, **fields))
