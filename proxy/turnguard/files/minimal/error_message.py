"""Rewrites the API's error message to match a request that was anonymised and shrunk."""

import re
from collections.abc import Callable, Iterable
from functools import cache

from turnguard.files.minimal.placeholders import Placeholders
from turnguard_rules.model.paths import Path, parse_path
from turnguard_rules.rejections.wordings import OF_THE_REQUEST

LEFT_OUT = "…"

_WORD = re.compile(r"\w+(?:-\w+)*")
# Anything longer that has a digit may be the id of an account.
_PLAIN = re.compile(r"[A-Za-z_-]+|[\w-]{1,10}", re.ASCII)
_SMALL_NUMBER = re.compile(r"\d{1,3}")
_ADDRESS = re.compile(r"\S+://\S+|\S+@\S+")
_PATH = re.compile(r"\b(?:messages|tools|system)(?:[./]\w+|\[\d+\])+")
_INDEX = re.compile(r"\b\d+\b")


def without_user_words(message: str, placeholders: Placeholders, others: Iterable[str]) -> str:
    """Removes what the message quotes from the request. `others` are texts outside its body.

    A word stays if the conversation lacks it, or if the API is known to use that word.
    """
    used = {
        word.lower() for text in (*placeholders.replaced, *others) for word in _WORD.findall(text)
    }
    indexes = {index for path in _PATH.findall(message) for index in _INDEX.findall(path)}

    def replaced(match: re.Match[str]) -> str:
        word = match[0]
        if word in placeholders.kept or word in indexes or _SMALL_NUMBER.fullmatch(word):
            return word
        is_the_apis = word.lower().removesuffix("s") in _api_words()
        if word in placeholders.names and (not is_the_apis or _is_set_apart(match)):
            return placeholders.names[word]
        is_plain = _PLAIN.fullmatch(word) and word.lower() not in used
        return word if is_plain or is_the_apis else LEFT_OUT

    message = _ADDRESS.sub(LEFT_OUT, message)
    # An illegal name can hold spaces or punctuation, so it is matched as a whole.
    odd = [name for name in placeholders.names if name in message and not _WORD.fullmatch(name)]
    pattern = "|".join([*map(re.escape, sorted(odd, key=len, reverse=True)), _WORD.pattern])
    return re.sub(pattern, replaced, message)


def paths_in(message: str) -> list[Path]:
    return [_parsed(text) for text in _PATH.findall(message)]


def renumbered(message: str, moved: Callable[[Path], Path]) -> str:
    def rewritten(match: re.Match[str]) -> str:
        indexes = (step for step in moved(_parsed(match[0])) if isinstance(step, int))
        return _INDEX.sub(lambda _: str(next(indexes)), match[0])

    return _PATH.sub(rewritten, message)


def _parsed(text: str) -> Path:
    return parse_path(".".join(re.findall(r"\w+", text)))


def _is_set_apart(match: re.Match[str]) -> bool:
    """Returns whether a word is in quotes or in a path, where even a common word is a name."""
    return match.string[match.start() - 1 : match.start()] in tuple("`'\"./[")


@cache
def _api_words() -> frozenset[str]:
    """Returns the words of the known API error messages, in the singular."""
    rows = (f"{row.pattern} {row.cause} {row.hint}" for row in OF_THE_REQUEST)
    words = re.findall(r"[a-z_]+", re.sub(r"\\.", " ", " ".join(rows)).lower())
    return frozenset(word.removesuffix("s") for word in words)
