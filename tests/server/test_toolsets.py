import json

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.builders import STOCK, WEB_SEARCH, assistant, call, request, user
from turnguard.server import toolsets
from turnguard.server.toolsets import Toolsets
from turnguard_rules.wire.body import json_or_none

TOOLS = [STOCK | {"description": 'Lämpchen 💡 ["]'}, WEB_SEARCH]
SPELLINGS = [{"separators": (",", ":"), "ensure_ascii": False}, {}, {"indent": 2}]


def written(body, spelling):
    return json.dumps(body, **spelling).encode()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_same_tools_are_parsed_once_wherever_they_stand(spelling):
    known, later = Toolsets(), {"system": "It is noon.", "tools": TOOLS, "stream": True}
    first, _ = known.parse(written(request(user("Hi"), tools=TOOLS), spelling))

    second, shared_bytes = known.parse(written(later, spelling))

    assert second == later
    assert second["tools"] is first["tools"]
    assert shared_bytes > len(STOCK["name"])


def test_only_the_latest_are_kept(monkeypatch):
    monkeypatch.setattr(toolsets, "MOST_TOOLSETS", 2)
    known = Toolsets()

    parsed = [known.parse(b'{"tools":[%d]}' % n)[0]["tools"] for n in (1, 2, 1, 3, 1, 2)]

    assert parsed[4] is parsed[0]
    assert parsed[5] is not parsed[1]


@settings(derandomize=True, database=None, max_examples=400, deadline=None)
@given(
    spelling=st.sampled_from(SPELLINGS),
    is_nested_first=st.booleans(),
    place=st.floats(0, 1),
    removed=st.integers(0, 2),
    inserted=st.sampled_from([b"", b"x", b'"', b"]", b"\xff", b',"tools":[]', b'"tools":[1],']),
)
def test_whatever_was_sent_it_gives_what_a_whole_parse_gives(
    spelling, is_nested_first, place, removed, inserted
):
    nested = [assistant(call(input={"tools": TOOLS}))] * is_nested_first
    known, data = Toolsets(), written({"messages": nested, "tools": TOOLS, "z": 1}, spelling)
    known.parse(data)
    at = int(place * len(data))
    data = data[:at] + inserted + data[at + removed :]

    assert orjson.dumps(known.parse(data)[0]) == orjson.dumps(json_or_none(data))
