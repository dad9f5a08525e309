"""Tools' output with made-up secrets in it, for the tests and for `bench.detection`."""

import base64
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tests.redaction.made_up import ALNUM, HEX, noise

PASSWORDS = ("Summer" + "2026!", "Tr0ub4" + "dor-x9", "blue-falcon" + "-4821", noise(16, seed="pw"))
TOKENS = (noise(40), noise(32, HEX), noise(43, ALNUM + "+/") + "=", noise(24, ALNUM + "_-"))
# Any piece of a secret that is this long gives too much away.
_PIECE = 6


class Output(NamedTuple):
    name: str
    text: str
    secret: str
    """As it stands in the text."""

    def leaks_in(self, shown: str) -> bool:
        pieces = (self.secret[at : at + _PIECE] for at in range(len(self.secret) - _PIECE + 1))
        rest = self.text.replace(self.secret, "")
        return any(piece in shown and piece not in rest for piece in pieces)


def outputs(file: str = "outputs.txt") -> Iterator[Output]:
    """Each format, with each sort of secret."""
    for block in Path(__file__).with_name(file).read_text().split("\n## ")[1:]:
        name, _, form = block.replace("␛", "\x1b").partition("\n")
        for secret in PASSWORDS if "§" in form else TOKENS:
            text = re.sub("[§¤]", secret, form) + "\n"
            if plain := re.search("‹(.*)›", text, re.DOTALL):  # noqa: RUF001
                secret = base64.b64encode(plain[1].encode()).decode()
                text = text.replace(plain[0], secret)
            yield Output(name, text, secret)


def look_alikes(file: str = "look_alikes.txt") -> list[str]:
    lines = Path(__file__).with_name(file).read_text().splitlines()[2:]
    return [line.replace("␤", "\n").replace("¤", noise(32)) for line in lines]
