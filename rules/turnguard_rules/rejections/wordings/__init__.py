"""The table of the API's error messages, with a cause and a hint for each.

A pattern is tried on the error's code, then on its message with the quotes removed. The first
matching row wins, so specific rows precede general ones. Paths are read without this table, so an
unknown wording loses only its advice.
"""

import re

from turnguard_rules.rejections.wordings.account import ACCOUNT
from turnguard_rules.rejections.wordings.media import MEDIA, SIZE
from turnguard_rules.rejections.wordings.settings import SETTINGS, TOOLS
from turnguard_rules.rejections.wordings.turns import MESSAGES, PAIRING, THINKING
from turnguard_rules.rejections.wordings.validation import VALIDATION
from turnguard_rules.rejections.wordings.wording import SAID, Wording

# This row is tried first, because turnguard's own hints can contain any of the API's phrases.
_OUR_OWN = Wording(
    r"^turnguard: ",
    "The upstream is a turnguard proxy or mock, and refused the request itself: {said}",
    "Follow its message. Its rules may be set more strictly, or it may know an earlier response.",
)
# The validator's messages come first, because the path before them can contain any word.
OF_THE_REQUEST = VALIDATION + MEDIA + SIZE + PAIRING + THINKING + TOOLS + MESSAGES + SETTINGS
_QUOTES = str.maketrans("", "", "`'\"‘’“”")  # noqa: RUF001 - typeset quotes are meant

NEW_WORDING = Wording(
    "",
    f"The API refused {{it}}. {SAID}",
    "Change or remove what is at this place, as the API's message says.",
)
UNKNOWN = Wording(
    "",
    f"The answer names no part of the request. {SAID}",
    "Compare the request with the last one that was accepted. If a gateway is in the way, its "
    "log may hold the API's own words.",
    kind="unknown",
)


def wording_of(texts: list[str], is_placed: bool) -> tuple[Wording, list[str]]:
    """Returns the row for the first of `texts` that matches any, and the matched groups."""
    # A message with a path is about the request, whatever words the path holds.
    rows = (_OUR_OWN, *(() if is_placed else ACCOUNT), *OF_THE_REQUEST)
    for text in filter(None, texts):
        plain = " ".join(text.translate(_QUOTES).split())
        for row in rows:
            if match := re.search(row.pattern, plain, re.IGNORECASE):
                return row, [group for group in match.groups() if group]
    return NEW_WORDING, []
