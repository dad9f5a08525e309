"""Compresses JSON for the store."""

import threading

import zstandard

from turnguard.base.errors import UserError

# Most values are too short to compress alone, and repeat these words. This is part of the
# stored format: change one byte, and nothing written before can be read.
_COMMON = zstandard.ZstdCompressionDict(
    b'{"fields":{"description":"","input_schema":{"type":"object","properties":{"required":['
    b'{"request_headers":,"envelope":{"model":"claude-","max_tokens":1024,"stream":true,"system":'
    b',"tools":,"messages":null},"history":,"cache_markers":[[["messages",0,"content",0],{"type":'
    b'"ephemeral"}]],"response_headers":{"content-type":"application/json","text/event-stream",'
    b'"content-length":"","date":" GMT","server":"","anthropic-ratelimit-input-tokens-remaining":'
    b'"anthropic-ratelimit-output-tokens-reset":"anthropic-ratelimit-requests-limit":"request-id":'
    b'"req_01"},"response":{"id":"msg_01","type":"message","role":"assistant","content":[{"type":'
    b'"thinking","signature":""},{"input":{},"caller":{"type":"direct"}}],"stop_sequence":null,'
    b'{"content":[{"content":"","is_error":true,"tool_use_id":"toolu_01","type":"tool_result"}],'
    b'"role":"user"}{"id":"","time":"2027-01-01T00:00:00.000Z","conversation":"","method":"POST",'
    b'"path":"/v1/messages?beta=true","model":"claude-sonnet-","status":200,"action":"forwarded",'
    b'"verdict":null,"findings":[],"would_block":false,"link":"exact","link_reason":"one stored '
    b'response matches","parent":"","api_version":"2026-10-21","betas":[],"sdk":"Anthropic/Python '
    b'","tool_versions":[],"request_id":"req_01","stop_reason":"tool_use","calls":[{"id":"toolu_01'
    b'","name":"","type":"tool_use","caller":"direct"}],"open_calls":[],"container":null,"usage":{'
    b'"input_tokens":0,"cache_creation_input_tokens":0,"cache_read_input_tokens":0,"cache_creation'
    b'":{"ephemeral_5m_input_tokens":0,"ephemeral_1h_input_tokens":0},"output_tokens":0,'
    b'"service_tier":"standard"},"timings":{"check_ms":0.0,"first_byte_ms":0.0,"total_ms":0.0},'
    b'"api_error":null,"failure":null}',
    zstandard.DICT_TYPE_RAWCONTENT,
)


class _Codec(threading.local):
    """Making a decompressor takes longer than unpacking a message, so each thread keeps one."""

    def __init__(self) -> None:
        self.compressor = zstandard.ZstdCompressor(level=1, dict_data=_COMMON)
        self.decompressor = zstandard.ZstdDecompressor(_COMMON)


_codec = _Codec()


def pack(data: bytes) -> bytes:
    # The result keeps as much memory as `data` takes, and a copy gives that back.
    return memoryview(_codec.compressor.compress(data)).tobytes()


def unpack(packed: bytes) -> bytes:
    try:
        # Unlike `decompress`, this does not trust the size in a header that may be damaged.
        return _codec.decompressor.decompressobj().decompress(packed)
    except zstandard.ZstdError as error:
        raise UserError("part of the store is damaged, and cannot be read") from error
