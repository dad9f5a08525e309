"""A list of messages, saved as each client that writes lines would save it."""

import io
import json

from turnguard.files.documents import read_documents
from turnguard.files.formats import read_file
from turnguard.files.text import TextFile

RECENT, OLD = "2.1.358", "1.0.80"


def jsonl(lines):
    return "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)


def pieces(messages):
    """A line for each block, as Claude Code writes them."""
    for number, message in enumerate(messages):
        content = message["content"]
        reply = {"id": f"msg_{number}"} if message["role"] == "assistant" else {}
        for piece in [content] if isinstance(content, str) else [[block] for block in content]:
            yield {"type": message["role"], "message": message | reply | {"content": piece}}


def stream_json(messages):
    agent = {"parent_tool_use_id": None, "session_id": "one"}
    lines = [line | agent for line in pieces(messages)]
    return [{"type": "system", "subtype": "init"}, *lines, {"type": "result", "result": "Four."}]


def session(messages, version=RECENT):
    """Line N has the uuid `uN`, and a result hangs from its own call."""
    lines, parent, calls = [], None, {}
    for number, line in enumerate(pieces(messages), 1):
        block = next((b for b in line["message"]["content"] if isinstance(b, dict)), {})
        parent = calls.pop(block.get("tool_use_id"), parent)
        lines.append(node(f"u{number}", parent, version=version, **line))
        parent = f"u{number}"
        if block.get("type") == "tool_use":
            calls[block["id"]] = parent
        elif line["type"] == "user" and block.get("type") != "tool_result":
            calls.clear()
    return [*lines, pointer(parent)]


def node(uuid, parent, message=None, **fields):
    said = {"type": message["role"], "message": message} if message else {}
    return {"parentUuid": parent, "isSidechain": False, "uuid": uuid, **said, **fields}


def pointer(uuid):
    return {"type": "last-prompt", "leafUuid": uuid}


def messages_in(text):
    [recorded] = read_file(read_documents(TextFile(io.BytesIO(text.encode()))))
    return recorded.body["messages"]
