"""Searches the request for what an error is about, if the error has no path or only a rough one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from turnguard_rules.checks.definitions.strict_schema_unsupported import is_open_object
from turnguard_rules.model.lazy import lazy
from turnguard_rules.model.media import Media
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.schemas import strict_schemas
from turnguard_rules.model.shape import Object, as_object, as_text
from turnguard_rules.model.vocabulary import THINKING
from turnguard_rules.rejections.describe import size_of
from turnguard_rules.rejections.request import RejectedRequest, walk, with_inner

Search = Callable[[RejectedRequest, "Clues"], Iterable[Path]]
"""Returns the candidate paths, the likeliest first."""

# The API scales an image down to about 1,600 tokens, which is this many bytes of text.
_IMAGE_AS_TEXT = 6400
# A tool's name is `tools.3.name`. Anything deeper is a schema, which can hold any word.
_MAX_SETTING_DEPTH = 4
_MIN_BARE_ID_LENGTH = 9
_TYPING_KEYWORDS = frozenset({"type", "$ref", "anyOf", "allOf", "oneOf", "enum", "const"})
# An error quotes these keywords' values only as context for another keyword.
_NAMING = frozenset({"type", "required", "name"})


@dataclass(frozen=True)
class Clues:
    """What can be extracted from an error message without recognising its wording."""

    places: list[Path]
    """The request paths that the message's path can mean."""
    field: str
    """The key that the message's path ends on, which the request may lack."""
    quoted: list[str]
    """The names in the message, such as those in quotes."""
    words: frozenset[str]

    @property
    def within(self) -> Path:
        return self.places[0] if self.places else ()

    @lazy
    def ids(self) -> set[str]:
        """The words that can be a call's id. Short words such as "1" would match by chance."""
        return {word for word in self.words if "_" in word or len(word) >= _MIN_BARE_ID_LENGTH}


def fields(*paths: str) -> Search:
    """Makes a search for those of the dotted paths that were sent, or else for the first."""

    def search(sent: RejectedRequest, _: Clues) -> list[Path]:
        places: list[Path] = [tuple(path.split(".")) for path in paths]
        return [p for p in places if value_at(sent.body, p) is not None] or places[:1]

    return search


def blocks(test: Callable[[Block], object]) -> Search:
    """Makes a search for blocks, newest first, since the API has probably accepted older ones."""
    return lambda sent, _: [block.path for block in reversed(sent.blocks.values()) if test(block)]


def of_type(*types: str) -> Search:
    return blocks(lambda block: block.type in types)


blank_text = blocks(lambda block: block.type == "text" and not block.text.strip())
marked = blocks(lambda block: block.data.get("cache_control"))
cited = blocks(lambda block: block.data.get("citations"))
linked = blocks(lambda block: "url" in as_object(block.data.get("source")))
uploaded = blocks(lambda block: "file_id" in block.data | as_object(block.data.get("source")))


with_references = blocks(
    lambda block: block.inner[1:] and any(i.get("type") == "tool_reference" for i in block.inner)
)


def closing_thinking(sent: RejectedRequest, _: Clues) -> list[Path]:
    last = (block for turn in sent.merged_messages for block in sent.blocks_of(turn[-1])[-1:])
    return [block.path for block in last if block.type in THINKING]


def last_message(sent: RejectedRequest, _: Clues) -> list[Path]:
    return [("messages", len(sent.messages) - 1)] if sent.messages else []


def last_block(sent: RejectedRequest, _: Clues) -> list[Path]:
    return [block.path for block in sent.outer_blocks[-1:]]


def empty_messages(sent: RejectedRequest, _: Clues) -> list[Path]:
    return [
        ("messages", i) for i, message in enumerate(sent.messages) if not message.get("content")
    ]


def unknown_roles(sent: RejectedRequest, clues: Clues) -> list[Path]:
    roles = [as_text(message.get("role")) for message in sent.messages]
    odd = [(i, role) for i, role in enumerate(roles) if role not in ("user", "assistant")]
    return [("messages", i) for i, role in odd if role in clues.quoted or not clues.quoted]


def media_by(kind: str, key: Callable[[Media], int]) -> Search:
    """Makes a search for images or documents, in descending order of `key`."""

    def search(sent: RejectedRequest, _: Clues) -> list[Path]:
        own = [b for b in reversed(sent.blocks.values()) if b.type == kind]
        scores = {b.path: key(Media(b.path, b.data)) for b in own}
        return sorted(scores, key=scores.__getitem__, reverse=True)

    return search


def _damage(media: Media) -> int:
    """Scores inline data above a link, and data in the wrong format highest."""
    return media.is_inline + (media.is_inline and media.actual != media.declared)


widest_images = media_by("image", lambda media: max(media.dimensions or (0,)))
heaviest_images = media_by("image", lambda media: media.size)
damaged_images = media_by("image", _damage)
heaviest_documents = media_by("document", lambda media: media.size)
damaged_documents = media_by("document", _damage)


def most_bytes(sent: RejectedRequest, _: Clues) -> list[Path]:
    return _largest(sent, lambda block: size_of(block.data))


def most_tokens(sent: RejectedRequest, _: Clues) -> list[Path]:
    def as_text_size(block: Block) -> int:
        images = [inner for inner in with_inner(block) if inner.type == "image"]
        return size_of(block.data) - sum(max(size_of(i.data) - _IMAGE_AS_TEXT, 0) for i in images)

    return _largest(sent, as_text_size)


def _largest(sent: RejectedRequest, weigh: Callable[[Block], int]) -> list[Path]:
    sizes = {block.path: weigh(block) for block in sent.outer_blocks}
    if sent.tools:
        sizes["tools",] = size_of([tool for tool in sent.tools if not tool.get("defer_loading")])
    return sorted(sizes, key=sizes.__getitem__, reverse=True)


def compiled_schemas(sent: RejectedRequest, _: Clues) -> list[Path]:
    """Returns the paths of the strict schemas, the largest first."""
    sizes = {schema.path: size_of(schema.root) for schema in strict_schemas(sent.body)}
    return sorted(sizes, key=sizes.__getitem__, reverse=True)


def subschemas_where(test: Callable[[Object], object]) -> Search:
    return lambda sent, _: (
        subschema.path
        for schema in strict_schemas(sent.body)
        for subschema in schema.subschemas()
        if not subschema.is_cycle and test(subschema.keywords)
    )


open_objects = subschemas_where(is_open_object)
untyped_schemas = subschemas_where(_TYPING_KEYWORDS.isdisjoint)


def quoted_in_schemas(sent: RejectedRequest, clues: Clues) -> list[Path]:
    """Returns the keywords whose name the message quotes, then those whose value it quotes."""
    roots = [clues.within] if clues.within else compiled_schemas(sent, clues)
    found = [
        pair for root in roots for pair in islice(walk(root, value_at(sent.body, root)), 1, None)
    ]
    by_name = [p for p, _ in found if p[-1] in clues.quoted and p[-2] != "properties"]
    by_value = [p for p, value in found if value in clues.quoted and _NAMING.isdisjoint(p[-2:])]
    return by_name + by_value


def named_tools(sent: RejectedRequest, clues: Clues) -> list[Path]:
    named = [("tools", i) for i, tool in enumerate(sent.tools) if tool.get("name") in clues.quoted]
    return [*named] or [("tools",)]


def quoted_settings(sent: RejectedRequest, clues: Clues) -> list[Path]:
    """Returns the settings whose value the message quotes, then those whose name it quotes."""
    settings = {k: v for k, v in sent.body.items() if k not in ("messages", "system", "model")}
    by_value: dict[str, Path] = {}
    by_name: dict[str, Path] = {}
    for path, value in walk((), settings):
        if len(path) > _MAX_SETTING_DEPTH:
            break
        if path and "input_schema" not in path and "schema" not in path:
            is_entry = path[-1] == "type" and isinstance(path[-2:][0], int)
            by_value.setdefault(as_text(value), path[:-1] if is_entry else path)
            by_name.setdefault(str(path[-1]), path)
    by_name.pop("type", None)  # Every object has a `type`.
    return [known[word] for known in (by_value, by_name) for word in clues.quoted if word in known]


def quoted_keys(sent: RejectedRequest, clues: Clues) -> list[Path]:
    holder = as_object(value_at(sent.body, clues.within))
    return [(*clues.within, word) for word in clues.quoted if word in holder]


def missing_field(sent: RejectedRequest, clues: Clues) -> list[Path]:
    """Returns the quoted names that the body lacks. Only a top-level field can be inferred."""
    return [] if clues.within else [(word,) for word in clues.quoted if word not in sent.body]


def damaged_media(sent: RejectedRequest, clues: Clues) -> list[Path]:
    return [*damaged_images(sent, clues), *damaged_documents(sent, clues)]


def domain_lists(sent: RejectedRequest, _: Clues) -> list[Path]:
    key = "allowed_domains"
    return [("tools", index, key) for index, tool in enumerate(sent.tools) if tool.get(key)]


def mcp_servers(sent: RejectedRequest, clues: Clues) -> list[Path]:
    named = [path[:2] for path in quoted_settings(sent, clues) if path[0] == "mcp_servers"]
    return named or [("mcp_servers",)] if "mcp_servers" in sent.body else []


def named_features(sent: RejectedRequest, clues: Clues) -> Iterator[Path]:
    """Yields the paths at which the request uses a feature that the message names in prose."""
    yield from quoted_settings(sent, clues)
    for word, search in _FEATURES.items():
        if word in clues.words:
            yield from (p for p in search(sent, clues) if value_at(sent.body, p) is not None)


_FEATURES = {
    "effort": fields("output_config.effort"),
    "format": fields("output_config.format", "output_format"),
    "strict": compiled_schemas,
    "image": of_type("image"),
    "images": of_type("image"),
    "PDF": of_type("document"),
    "citations": cited,
    "caching": marked,
}
