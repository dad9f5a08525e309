"""Joins the neighbouring deltas of a block, so that a burst of them is parsed as one event."""

import re

# Fewer bytes hold too few events to gain anything.
FEWEST_BYTES = 1 << 10

_NAME = b"event: content_block_delta\n"
_HEAD = _NAME + (
    rb'data: \{"type":"content_block_delta","index":\d++,"delta":\{'
    rb'"type":"(?:text_delta","text|thinking_delta","thinking|input_json_delta","partial_json)":"'
)
# The API pads its events with spaces.
_REST = rb'[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"\} *+\}\n\n'
_RUN = re.compile(rb"(%b)%b(?:\1%b)++" % (_HEAD, _REST, _REST))


def joined(events: bytes) -> bytes:
    """Takes whole events. Any that are not spelled as the API spells them stay as they are."""
    return _RUN.sub(_as_one, events) if len(events) >= FEWEST_BYTES else events


def _as_one(run: re.Match[bytes]) -> bytes:
    if run.start() and not run.string.endswith(b"\n\n", 0, run.start()):
        return run[0]
    opening = len(run[1]) - len(_NAME)
    pieces = [line[opening : line.rindex(b'"')] for line in run[0].split(b"\n")[1::3]]
    return b'%b%b"}}\n\n' % (run[1], b"".join(pieces))
