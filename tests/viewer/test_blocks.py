import pytest

from tests import builders as b
from tests.shared_data import recordings
from tests.viewer.stories import web_result
from turnguard.explain.blocks import full_text
from turnguard.render.html.truncation import cut

SEALED = "Eq0" * 100
CITED = {"cited_text": "Four\nlamps.", "encrypted_index": SEALED}
PNG = {"type": "base64", "media_type": "image/png", "data": "[media:31812 bytes:49aee7fa1df8]"}
NOTES = {"type": "document", "title": "Notes", "source": {"type": "text", "data": "Four."}}
FACTS = {"type": "search_result", "title": "Facts", "source": "wiki", "content": [b.text()]}
FAILED = {"type": "bash_code_execution_result", "stdout": "", "stderr": "No.\n", "return_code": 2}


def holding(content):
    return b.server_result(content=content)


@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (
            b.text(citations=[CITED | {"title": "Shop", "url": "https://example.com"}] * 2),
            'Four.\n↳ cites Shop · https://example.com: "Four lamps."',
        ),
        (
            b.text(citations=[CITED | {"document_index": 0, "start_page_number": 3}]),
            'Four.\n↳ cites document 0, page 3: "Four lamps."',
        ),
        ({"type": "redacted_thinking", "data": SEALED}, "(encrypted, 300 characters)"),
        (b.thinking("", SEALED), "(encrypted, 300 characters)"),
        ({"type": "image", "source": PNG}, "image/png, 31,812 bytes"),
        (b.result(content=[b.text(), b.image()]), "Four.\n[image] https://example.com/lamp.png"),
        (b.result(content=[FACTS]), "[search_result] Facts · wiki\nFour."),
        (holding([web_result("https://a.test") | {"title": "A"}]), "• A · https://a.test"),
        (
            holding({"type": "web_fetch_result", "url": "https://a.test", "content": NOTES}),
            "https://a.test\n[document] Notes\nFour.",
        ),
        (b.code_result(), "4"),
        (holding(FAILED), "stderr: No.\nexit code 2"),
        (
            holding({"type": "web_search_tool_result_error", "error_code": "unavailable"}),
            "[web_search_tool_result_error] unavailable",
        ),
        (
            {"type": "newer", "encrypted_note": SEALED, "size": 2},
            f'{{"encrypted_note":"{SEALED[:24]}… (300 characters)","size":2}}',
        ),
        (b.text(7), '{"text":7}'),
    ],
)
def test_each_type_gives_what_a_reader_wants(block, expected):
    assert full_text(block) == expected


def test_a_fold_falls_between_two_lines():
    lines = [f"https://example.com/{n}/{'lamp-' * 30}" for n in range(10)]

    part = cut("\n".join(lines))

    assert (part.first.split("\n"), part.folded.split("\n")) == (lines[:2], lines[2:])


def values_named(value, names):
    if isinstance(value, dict):
        yield from (v for k, v in value.items() if k in names and isinstance(v, str) and v)
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from values_named(inner, names)


def test_recorded_replies_show_every_source_and_nothing_encrypted():
    bodies = (e["response"].get("body") for r in recordings() for e in r["exchanges"])
    replies = [body["content"] for body in bodies if isinstance(body, dict) and "content" in body]
    urls = 0

    for block in (block for reply in replies for block in reply):
        text = full_text(block)
        for url in values_named(block, ["url"]):
            urls += 1
            assert url in text
        sealed = values_named(block, ["encrypted_content", "encrypted_index", "signature"])
        assert not any(len(value) > 100 and value in text for value in sealed)

    assert urls > 500
