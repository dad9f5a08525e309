"""Extracts a piece's text and splits it into words, alike for both engines and for a query.

A word is a run of letters and digits, without case or accents. In a script that puts no spaces
between words, each character is a word, so any part of a sentence is found as a phrase.

This is part of the stored format: SQLite's index removes a text by being given its words again.
"""

import re
import unicodedata
from dataclasses import dataclass
from functools import lru_cache

import orjson

from turnguard.base.errors import UserError
from turnguard.store.packing import unpack
from turnguard_rules.model.shape import Json, as_list, as_object
from turnguard_rules.wire.integers import loads_exactly

_NOT_SEARCHED = frozenset(
    {"type", "role", "usage", "stop_reason", "caller", "cache_control", "media_type"}
    | {"signature", "encrypted_content", "encrypted_index", "encrypted_stdout"}
)

# A shorter prefix would match most of the index.
MIN_PREFIX_LENGTH = 3
# More would narrow a search no further, and would pass the engines' limits.
MAX_TERMS = MAX_PHRASE_LENGTH = 32

_ASCII = bytes(ord(c.lower() if c.isalnum() else " ") for c in map(chr, range(128)))
_FOLDED = _ASCII + bytes(range(128, 256))
_NOT_ASCII = re.compile(r"[^\0-\x7f]+")
_ACCENT = re.compile("[\u0300-\u036f]")
# Thai and Lao, Myanmar, Khmer, Chinese and Japanese, and Korean, which joins particles to words.
_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff"
    "\U00020000-\U0003ffff]"
)
_TERM = re.compile(r'["“][^"”]*["”]|[^\s"“”]+')


def words_of(text: str) -> str:
    """Returns the words of a text, with one or more spaces between them."""
    if not text.isascii():
        text = _NOT_ASCII.sub(_fold_run, text)
    return text.encode().translate(_FOLDED).decode()


def _fold_run(run: re.Match[str]) -> str:
    return "".join(map(_fold, unicodedata.normalize("NFKC", run[0])))


@lru_cache(1 << 15)
def _fold(character: str) -> str:
    kind = unicodedata.category(character)
    # Most symbols are emoji, which people search for too.
    if kind == "So" or (kind[0] in "LNM" and _UNSPACED.match(character)):
        return f" {character} "
    if kind[0] not in "LNM" or "\ufe00" <= character <= "\ufe0f":
        return " "
    return _ACCENT.sub("", unicodedata.normalize("NFD", character.casefold()))


@dataclass(frozen=True, slots=True)
class Term:
    words: tuple[str, ...]
    """The words, which must occur in a row."""
    is_prefix: bool
    """Whether the last word may be the prefix of a longer word."""

    def is_in(self, spaced: str) -> bool:
        return f" {' '.join(self.words)}{'' if self.is_prefix else ' '}" in spaced


def spaced(words: str) -> str:
    """Returns the words with one space before and after each, as `Term.is_in` expects."""
    return f" {' '.join(words.split())} "


def terms_of(search: str) -> list[Term]:
    terms = []
    for typed in _TERM.findall(search):
        if words := words_of(typed).split()[:MAX_PHRASE_LENGTH]:
            is_prefix = typed[-1].isalnum() and len(words[-1]) >= MIN_PREFIX_LENGTH
            terms.append(Term(tuple(words), is_prefix))
    return list(dict.fromkeys(terms))[:MAX_TERMS]


def texts_of(packed: bytes) -> list[str]:
    """Returns the texts of a piece that a search looks through, or none if the piece is damaged."""
    try:
        value = loads_exactly(unpack(packed))
    except (ValueError, UserError):
        return []
    fields, texts = as_object(value), list[str]()
    if fields.keys() == {"tools"}:
        tools = map(as_object, as_list(fields["tools"]))
        return [" ".join([str(tool["name"]) for tool in tools if "name" in tool])]
    _collect(value, texts, verbatim=not ("content" in fields or "system" in fields))
    return texts


def _collect(value: Json, texts: list[str], verbatim: bool = False) -> None:
    """Appends the value's texts. `verbatim` is for free-form JSON, whose keys are searched too."""
    if isinstance(value, str):
        texts.append(value)
    elif isinstance(value, list):
        for item in value:
            _collect(item, texts, verbatim)
    elif not isinstance(value, dict):
        if verbatim and value is not None:
            texts.append(orjson.dumps(value).decode())
    elif verbatim:
        _collect([*map(list, value.items())], texts, verbatim)
    elif value.get("type") != "redacted_thinking":
        for key, item in value.items():
            if key not in _NOT_SEARCHED:
                _collect(item, texts, verbatim=key == "input")
