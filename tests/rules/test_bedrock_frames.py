import base64
import struct
import zlib

import orjson
import pytest
from botocore.eventstream import EventStreamBuffer

from tests.builders import call, events, response
from tests.wire import bedrock_frames
from turnguard_rules.wire.bedrock import FrameReader

STREAM = bedrock_frames(events(response("Lämpchen", call())))


def test_frames_cut_at_any_byte_hold_what_botocore_reads():
    buffer = EventStreamBuffer()
    buffer.add_data(STREAM)
    expected = [base64.b64decode(orjson.loads(frame.payload)["bytes"]) for frame in buffer]

    for cut in range(len(STREAM) + 1):
        reader = FrameReader()
        read = reader.feed(STREAM[:cut]) + reader.feed(STREAM[cut:])
        assert ([data for _, data in read], reader.size) == (expected, 0), cut


def test_any_damaged_byte_is_noticed():
    for at in range(len(STREAM)):
        with pytest.raises(ValueError, match="damaged"):
            FrameReader().feed(STREAM[:at] + bytes([STREAM[at] ^ 1]) + STREAM[at + 1 :])


@pytest.mark.parametrize(("headers", "payload"), [(128 << 10, 0), (0, 24 << 20)])
def test_a_frame_past_the_formats_limits_is_refused_before_it_is_held(headers, payload):
    def prelude(more):
        lengths = struct.pack(">II", 16 + headers + payload + more, headers and headers + more)
        return lengths + struct.pack(">I", zlib.crc32(lengths))

    assert FrameReader().feed(prelude(0)) == []
    with pytest.raises(ValueError, match="damaged"):
        FrameReader().feed(prelude(1))
