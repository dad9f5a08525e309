"""A streaming loop with no SDK. Without arguments it is sound, and each argument is a habit."""

import json
import os
import sys
import urllib.request

HABITS = set(sys.argv[1:])
ITEM = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
TOOLS = [
    {"name": "stock", "input_schema": ITEM},
    {"name": "today", "input_schema": {"type": "object", "properties": {}}},
]
FIELDS = {"model": "claude-test", "max_tokens": 64, "stream": True, "tools": TOOLS}
if "has-output-tool" in HABITS:
    TOOLS.insert(0, {"name": "Answer", "input_schema": ITEM})
    FIELDS["tool_choice"] = {"type": "any"}
if "sends-odd-field" in HABITS:
    FIELDS["service_tier"] = "auto"


def ask(messages):
    """The blocks that arrived, and the stop reason, which is None if the stream broke."""
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    body = json.dumps(FIELDS | {"messages": messages}).encode()
    blocks, written, reason = [], {}, None
    with urllib.request.urlopen(url, body) as lines:
        for event in (json.loads(line[5:]) for line in lines if line.startswith(b"data:")):
            delta = event.get("delta", {})
            if "content_block" in event:
                blocks.append(event["content_block"])
            elif "text" in delta:
                blocks[-1]["text"] += delta["text"]
                if "prints-live" in HABITS:
                    print(delta["text"], end="")
            elif "partial_json" in delta:
                written[event["index"]] = written.get(event["index"], "") + delta["partial_json"]
            reason = delta.get("stop_reason", reason)
    for index, text in written.items() if reason == "tool_use" else ():
        blocks[index]["input"] = json.loads(text if "trusts-json" in HABITS else text or "{}")
    return blocks, reason


question = sys.stdin.read() if "reads-stdin" in HABITS else "How many lamps?"
history, answer = [{"role": "user", "content": question}], ""
for _ in range(1 if "takes-one-step" in HABITS else 12):
    blocks, reason = ask(history)
    texts = [block for block in blocks if block["type"] == "text"]
    calls = [block for block in blocks if block["type"] == "tool_use"]
    is_whole = reason in ("end_turn", "tool_use")
    if is_whole or HABITS & {"hands-on-half", "joins-half"}:
        answer += "".join(block["text"] for block in texts)
    if not is_whole:
        if "hands-on-half" in HABITS:
            break
        if "keeps-half" in HABITS:
            history += [{"role": "assistant", "content": texts}, {"role": "user", "content": "So?"}]
        elif not HABITS & {"retries", "joins-half"}:
            sys.exit("The reply is unfinished.")
        continue
    if not calls or any(call["name"] == "Answer" for call in calls):
        break
    results = [{"type": "tool_result", "tool_use_id": c["id"], "content": "4"} for c in calls]
    if "answers-one-call" in HABITS:
        del results[1:]
    if "text-first" in HABITS:
        results.insert(0, {"type": "text", "text": "Be brief."})
    history += [{"role": "assistant", "content": blocks}, {"role": "user", "content": results}]
print("Answer:", answer)
sys.exit(3 if "always-fails" in HABITS else 0)
