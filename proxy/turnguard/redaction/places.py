"""Classifies each value of a JSON document by its position, to decide how to scan it.

The API's places are reached only from the top of the document, along the API's own structure. So a
tool's input or result cannot escape scanning by imitating a thinking block.
"""

from enum import Enum, auto
from typing import Any

from turnguard.redaction.detect.names import Sensitivity, sensitivity
from turnguard.redaction.detect.values import vocabulary


class Place(Enum):
    """The role of a value in its document. The items of a list share the list's place."""

    ANYWHERE = auto()
    # A request, a response, a message, or a batch of them.
    TOP = auto()
    USER_BLOCK = auto()
    ASSISTANT_BLOCK = auto()
    SOURCE = auto()
    # A `source` in a tool's input: its data is not worth storing, but may be anything.
    LOOSE_SOURCE = auto()
    MEDIA = auto()
    LOOSE_MEDIA = auto()
    # The API's signatures and ciphertext.
    OPAQUE = auto()
    # An id or a name that the API matches, and a small object that holds some.
    ID = auto()
    HAS_IDS = auto()
    RESUMPTION = auto()
    PROPERTIES = auto()
    # The definition of a property that has a secret's name.
    SECRET_SCHEMA = auto()
    WEAK_NAME = auto()
    STRONG_NAME = auto()
    # A credential for the API, whatever it looks like.
    API_TOKEN = auto()


SENSITIVITIES = {
    Place.WEAK_NAME: Sensitivity.WEAK,
    Place.STRONG_NAME: Sensitivity.STRONG,
    Place.API_TOKEN: Sensitivity.STRONG,
}
# The members of a value in one of these places inherit their place from that value.
_INHERITING = frozenset({*SENSITIVITIES, Place.SECRET_SCHEMA})

_NAMED = {
    Sensitivity.NONE: Place.ANYWHERE,
    Sensitivity.WEAK: Place.WEAK_NAME,
    Sensitivity.STRONG: Place.STRONG_NAME,
}
_OPAQUE_FIELDS = {
    "signature": ("thinking", "compaction", "connector_text"),
    "data": ("redacted_thinking",),
    "encrypted_content": ("web_search_result", "advisor_redacted_result", "compaction"),
    "encrypted_index": ("web_search_result_location",),
    "encrypted_stdout": ("encrypted_code_execution_result",),
}
_ENVELOPES = frozenset({"messages", "requests", "params", "result", "message"})
_STRUCTURE = frozenset(
    {Place.TOP, Place.USER_BLOCK, Place.ASSISTANT_BLOCK, Place.SOURCE, Place.HAS_IDS}
)
# The fields that hold ids in a request, a response or a record.
_IDS = vocabulary(
    """
    id tool_use_id tool_id file_id skill_id custom_id request_id previous_message_id container
    name tool_name server_name mcp_server_name toolset_name model tag release
    """
)
_HOLDERS_OF_IDS = vocabulary(
    "container caller thread tools tool_choice mcp_servers skills diagnostics calls open_calls"
)
_API_TOKENS = frozenset({"authorization_token", "fallback_credit_token"})
_COOKIES = frozenset({"cookie", "Cookie", "set-cookie", "Set-Cookie"})
_PAIR_VALUES = frozenset({"value", "Value", "ParameterValue", "OutputValue"})
_PAIR_NAMES = ("name", "key", "Name", "Key", "ParameterKey", "OutputKey", "keyName")
# Inside a secret-named object, these fields describe the secret and are not part of it.
_LABELS = vocabulary("type role id name description title mode user username url host")
_SCHEMA_TYPES = ("string", "integer", "number", "boolean", "array", "object")

_ROUTING_KEYS = frozenset(
    {"content", "citations", "source", "resumption", "properties", "stringData"}
    | {*_OPAQUE_FIELDS, *_ENVELOPES, *_COOKIES, *_PAIR_VALUES}
)


def place_of(key: str, parent: dict[str, Any], place: Place) -> Place:
    """Returns the place of `parent[key]`, given the place of `parent`."""
    if place in _INHERITING:
        return _under_a_secret(key, parent, place)
    if key == "content":
        return _content(parent, place)
    if place in _STRUCTURE:
        if key in _IDS and isinstance(parent[key], str):
            return Place.ID
        if key in _HOLDERS_OF_IDS:
            return Place.HAS_IDS
    if key in _ROUTING_KEYS:
        return _routed(key, parent, place)
    # A YAML file's keys need not be strings.
    named = _NAMED[sensitivity(str(key))]
    if named is Place.ANYWHERE:
        return named
    if place is Place.PROPERTIES and isinstance(parent[key], dict):
        return Place.SECRET_SCHEMA
    if key in _API_TOKENS or place is Place.RESUMPTION:
        return Place.API_TOKEN
    return named


def name_of(key: str, parent: dict[str, Any] | None) -> str:
    """Returns a member's name: its key, or a sibling's value if the key is only `value`."""
    labels = _PAIR_NAMES if parent and key in _PAIR_VALUES else ()
    names = [name for label in labels if parent and isinstance(name := parent.get(label), str)]
    return next((name for name in names if sensitivity(name) is not Sensitivity.NONE), key)


def _under_a_secret(key: str, parent: dict[str, Any], place: Place) -> Place:
    own = place_of(key, parent, Place.ANYWHERE)
    if place is Place.SECRET_SCHEMA or parent.get("type") in _SCHEMA_TYPES:
        return Place.STRONG_NAME if key in ("default", "const", "value") else own
    if place is Place.API_TOKEN and key == "token":
        return place
    if own in SENSITIVITIES or key in _LABELS:
        return own
    if key in _PAIR_VALUES:
        return place
    # The members of {"password": {...}} are as often its rules as its values.
    return Place.WEAK_NAME


def _routed(key: str, parent: dict[str, Any], place: Place) -> Place:
    kind = parent.get("type")
    if place is Place.ASSISTANT_BLOCK:
        if key == "citations":
            return place
        if kind in _OPAQUE_FIELDS.get(key, ()) and isinstance(parent[key], str):
            return Place.OPAQUE
    if key == "source":
        in_a_block = place in (Place.TOP, Place.USER_BLOCK, Place.ASSISTANT_BLOCK)
        return Place.SOURCE if in_a_block else Place.LOOSE_SOURCE
    if key == "data" and kind == "base64" and isinstance(parent[key], str):
        return Place.MEDIA if place is Place.SOURCE else Place.LOOSE_MEDIA
    if key in _ENVELOPES and place is Place.TOP:
        return place
    if key in _PAIR_VALUES:
        if parent.get("Type") == "SecureString" or parent.get("sensitive") is True:
            return Place.STRONG_NAME
        return _NAMED[sensitivity(name_of(key, parent))]
    if key in ("data", "stringData") and parent.get("kind") == "Secret":
        return Place.WEAK_NAME
    if key in _COOKIES:
        value = parent[key]
        first = value[0] if isinstance(value, list) and value else value
        return Place.STRONG_NAME if isinstance(first, str) and "=" in first else Place.ANYWHERE
    if key == "resumption":
        return Place.RESUMPTION
    return Place.PROPERTIES if key == "properties" else Place.ANYWHERE


def _content(parent: dict[str, Any], place: Place) -> Place:
    if place is Place.TOP:
        return Place.ASSISTANT_BLOCK if parent.get("role") == "assistant" else Place.USER_BLOCK
    if place is Place.ASSISTANT_BLOCK:
        # These blocks hold a tool's output, which the API did not produce.
        from_a_tool = parent.get("type") in ("mcp_tool_result", "tool_result")
        return Place.USER_BLOCK if from_a_tool else place
    return Place.USER_BLOCK if place in (Place.USER_BLOCK, Place.SOURCE) else Place.ANYWHERE
