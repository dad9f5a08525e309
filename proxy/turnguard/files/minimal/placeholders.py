"""Replaces the user's words in a request or a response, and keeps the API's.

A string is replaced unless it is known to be the API's. Equal strings get equal placeholders, and a
placeholder keeps what rules test: blankness, trailing whitespace, and illegal characters.
"""

import re
from collections import Counter
from string import punctuation

from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_object, as_text
from turnguard_rules.model.tool_loop import ERROR_TEXT
from turnguard_rules.model.vocabulary import BLOCK_TYPES, PROVIDERS, TOOL_RESULT

# A longer name may be rejected for its length, so its placeholder keeps that length.
MAX_LEGAL_NAME_LENGTH = 64
NO_MEDIA = "[media:0 bytes:000000000000]"

_FIELD = re.compile(r"\$?[a-z][a-zA-Z\d_]{0,40}")
# The API fields that contain more API fields. Under any other key, everything is user data.
_CONTAINERS = re.compile(
    r"messages|content|system|tools?|source|cache_control|caller|thinking|tool_choice|container"
    r"|output_(config|format)|format|context_management|edits|trigger|keep|clear_at_least|thread"
    r"|citations|usage|iterations|diagnostics|cache_miss_reason|resumption|mcp_servers|function"
    r"|tool_(references|changes|calls)|definition|to|from|stop_details|skills|default_config"
    r"|allowed_callers|anthropic_beta|task_budget|image_url|user_location"
)
# The fields whose values are the API's keywords.
_KEYWORDS = re.compile(
    r"type|role|stop_reason|media_type|ttl|effort|status|error_code|display|speed|service_tier"
    r"|tool_choice|keep|allowed_callers|anthropic_(version|beta)|expires_at|format"
)
_KEYWORD = re.compile(r"[\w/+.:-]{1,60}", re.ASCII)
_NUMBERS = re.compile(r".*(tokens|index)|temperature|top_[pk]|value|total|max_uses")
_NAMES = re.compile(r"(\w+_)?name|(\w+_)?id|container")
_ID_PREFIX = re.compile(r"(toolu|srvtoolu|mcptoolu|call|msg|container|file)_")
_CLAUDE = re.compile(r"claude(-(opus|sonnet|haiku|mythos|fable|latest|preview|\d+)\b)*")
_BUILT_IN_TOOLS = {
    *PROVIDERS,
    *("bash", "computer", "memory", "str_replace_editor", "str_replace_based_edit_tool"),
}
# What other protocols put inside a tool's result.
_FOREIGN_BLOCKS = {"image_url", "input_text", "json", "resource", "resource_link", "audio", "file"}

_SCHEMAS = ("input_schema", "inputSchema", "schema", "parameters")
_NAMED_SCHEMAS = ("properties", "$defs", "definitions", "patternProperties", "dependentSchemas")
_SUBSCHEMAS = re.compile(
    r"(any|all|one)Of|not|if|then|else|contains|propertyNames"
    r"|items|(additional|unevaluated|prefix)(Items|Properties)"
)
_BOUNDS = re.compile(r"(min|max|exclusiveM|multipleOf)\w*")
_SCHEMA_WORDS = re.compile(
    r"string|number|integer|boolean|object|array|null|str|int|float|bool|dict|list|any"
    r"|date(-time)?|time|duration|email|hostname|uri|ipv[46]|uuid|https?://json-schema\.org/[\w/#-]+",
    re.IGNORECASE,
)
# In a regular expression, the literal characters: neither an escape, a count nor syntax.
_LITERAL = re.compile(r"(\\.|\{[\d,]+\}|\(\?P)|[^\W_]")


class Placeholders:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        """The placeholder of each name, id and key."""
        self.kept: set[str] = set()
        """The keys and keywords that were left as they are."""
        self._values: dict[str | float, Json] = {}
        self._counts = Counter[str]()

    @property
    def replaced(self) -> list[str]:
        return [*self.names, *map(str, self._values)]

    def body(self, value: Object) -> Object:
        """Replaces the user's words in a request, a response, or an API object inside either."""
        replaced = {}
        for key, item in value.items():
            is_output = key == "content" and value.get("type") == TOOL_RESULT
            replaced[self._key(key)] = self._output(item) if is_output else self._field(key, item)
        if value.get("type") == "base64" and isinstance(value.get("data"), str):
            replaced["data"] = NO_MEDIA
        return replaced

    def path(self, path: Path, replaced: Json) -> Path:
        """Translates a path in the original body to the same place in `replaced`."""
        steps: list[str | int] = []
        for step in path:
            if isinstance(step, str) and step not in as_object(replaced):
                step = self.names.get(step) or self._key(step)
            steps.append(step)
            is_there = isinstance(replaced, list) and isinstance(step, int) and step < len(replaced)
            replaced = replaced[step] if is_there else as_object(replaced).get(str(step))
        return tuple(steps)

    def _key(self, key: str) -> str:
        return self._keep(key) if _FIELD.fullmatch(key) else self._name(key, "key")

    def _field(self, key: str, value: Json) -> Json:
        if key in _SCHEMAS:
            return self._schema(value)
        if key == "metadata" and "user_id" in as_object(value):
            return {self._keep("user_id"): self._data(value["user_id"])}
        if isinstance(value, dict | list) and _CONTAINERS.fullmatch(key):
            if isinstance(value, list):
                return [self._field(key, item) for item in value]
            return self.body(value)
        if isinstance(value, str):
            return self._string(key, value)
        is_setting = isinstance(value, int | float) and _NUMBERS.fullmatch(key)
        return value if is_setting else self._data(value)

    def _string(self, key: str, value: str) -> Json:
        if _KEYWORDS.fullmatch(key) and _KEYWORD.fullmatch(value):
            return self._keep(value)
        if key == "model":
            model = _CLAUDE.search(value)
            return self.names.setdefault(value, model[0]) if model else self._name(value, "model")
        if key == "name" and value in _BUILT_IN_TOOLS:
            return self._keep(value)
        if _NAMES.fullmatch(key):
            prefix = _ID_PREFIX.match(value)
            return self._name(value, prefix[1] if prefix else "name" if "name" in key else "id")
        return self._data(value)

    def _output(self, value: Json) -> Json:
        """A tool's output is the user's, even where it has keys that the API also uses."""
        if isinstance(value, list):
            return [self._output(item) for item in value]
        kind = as_text(as_object(value).get("type"))
        is_block = kind in BLOCK_TYPES or kind in _FOREIGN_BLOCKS
        return self.body(value) if is_block else self._data(value)

    def _schema(self, value: Json) -> Json:
        if isinstance(value, list):
            return [self._schema(item) for item in value]
        if not isinstance(value, dict):
            return self._schema_word(value)
        return {self._key(key): self._keyword(key, item) for key, item in value.items()}

    def _keyword(self, key: str, value: Json) -> Json:
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            return {self._name(name, "key"): self._schema(item) for name, item in value.items()}
        if key in ("type", "format", "$schema") or _SUBSCHEMAS.fullmatch(key):
            return self._schema(value)
        if key == "required" and isinstance(value, list):
            return [self._name(n, "key") if isinstance(n, str) else self._data(n) for n in value]
        if key == "$ref" and isinstance(value, str):
            return self._reference(value)
        if key == "pattern" and isinstance(value, str):
            self._data(value)
            return _LITERAL.sub(lambda match: match[1] or "a", value)
        is_bound = isinstance(value, int | float) and _BOUNDS.fullmatch(key)
        return value if is_bound else self._data(value)

    def _schema_word(self, value: Json) -> Json:
        is_known = isinstance(value, str) and _SCHEMA_WORDS.fullmatch(value)
        return self._keep(value) if is_known else self._data(value)

    def _reference(self, value: str) -> str:
        document, *steps = value.split("/") if value.startswith("#") else [value]
        if document != "#":
            return f"https://example.com/{self._name(value, 'schema')}"
        is_kept = [s in _NAMED_SCHEMAS or s.isdecimal() or _SUBSCHEMAS.fullmatch(s) for s in steps]
        named = (
            s if kept else self._name(s, "key") for s, kept in zip(steps, is_kept, strict=True)
        )
        return "/".join(["#", *named])

    def _data(self, value: Json) -> Json:
        """Replaces everything in user data: its keys, its strings and its numbers."""
        if isinstance(value, dict):
            return {self._name(key, "key"): self._data(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._data(item) for item in value]
        if value is None or isinstance(value, bool) or value == "":
            return value
        if value not in self._values:
            number = len(self._values) + 1
            self._values[value] = _text(value, number) if isinstance(value, str) else number
        return self._values[value]

    def _name(self, name: str, kind: str) -> str:
        if name and name not in self.names:
            self._counts[kind] += 1
            odd = {
                c if c in punctuation else " " for c in re.sub(r"[\w-]", "", name, flags=re.ASCII)
            }
            short = f"{kind}_{self._counts[kind]}{''.join(sorted(odd))}"
            self.names[name] = short.ljust(len(name) * (len(name) > MAX_LEGAL_NAME_LENGTH), "x")
        return self.names.get(name, name)

    def _keep(self, word: str) -> str:
        self.kept.add(word)
        return word


def _text(text: str, number: int) -> str:
    if text.isspace():
        return " "
    # A rule recognises a failed tool result by its first word, so that word is kept.
    opening = "Error: " * bool(ERROR_TEXT.match(text))
    return f"{opening}text {number}" + " " * text[-1].isspace()
