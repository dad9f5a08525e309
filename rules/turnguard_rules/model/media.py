"""The images and documents in a request. Only their headers are read, never their pixels."""

from base64 import b64decode
from io import BytesIO
from typing import NamedTuple

from turnguard_rules.model.lazy import lazy
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Object, as_object, as_text
from turnguard_rules.model.vocabulary import IMAGE_TYPES, PDF

# How many base64 characters are read for the type. A PDF's signature may start at byte 1,024.
HEAD = 1400
# A JPEG's dimensions follow its metadata, so longer prefixes are tried before giving up.
LONGER_HEADS = (16 << 10, 256 << 10)
# An export replaces media data with a placeholder that starts like this.
_EXPORT_PLACEHOLDER = "[media:"


class MediaFacts(NamedTuple):
    """What the rules need to know about an image or a document, without its data."""

    path: Path
    kind: str
    is_inline: bool
    declared: str
    actual: str
    dimensions: tuple[int, int] | None


class Media:
    def __init__(self, path: Path, block: Object) -> None:
        source = as_object(block.get("source"))
        self.path = path
        self.kind = as_text(block.get("type"))
        data = source.get("data") if source.get("type") == "base64" else None
        self.is_inline = isinstance(data, str) and not data.startswith(_EXPORT_PLACEHOLDER)
        self.data = as_text(data) if self.is_inline else ""
        self.declared = as_text(source.get("media_type"))

    @property
    def size(self) -> int:
        """The size of the decoded data, in bytes."""
        return len(self.data) * 3 // 4 - self.data[-2:].count("=")

    @lazy
    def actual(self) -> str:
        """The media type detected from the data, or an empty string."""
        return _media_type(self.data[:HEAD])

    @lazy
    def dimensions(self) -> tuple[int, int] | None:
        """The width and height, if this is an image in a format that the API reads."""
        if self.actual not in IMAGE_TYPES:
            return None
        found = (_dimensions(self.data[:length]) for length in (HEAD, *LONGER_HEADS))
        return next(filter(None, found), None)

    def facts(self) -> MediaFacts:
        what = self.kind, self.is_inline, self.declared
        return MediaFacts(self.path, *what, self.actual, self.dimensions)


def _media_type(head: str) -> str:
    if not (start := _decoded(head)):
        return ""
    import filetype  # Imported late, because most runs see no media.

    found = filetype.guess_mime(start) or ""
    # PDF readers skip any bytes before the header.
    if found not in IMAGE_TYPES and b"%PDF" in start:
        return PDF
    return "image/png" if found == "image/apng" else found


def _dimensions(head: str) -> tuple[int, int] | None:
    import imagesize

    width, height = imagesize.get(BytesIO(_decoded(head)), exif_rotation=False)
    return (width, height) if width >= 0 else None


def _decoded(head: str) -> bytes:
    """Decodes a prefix of base64 text. Returns no bytes if the text is not base64."""
    text = "".join(head.split()).rstrip("=")
    try:
        return b64decode(text + "A" * (-len(text) % 4), altchars="-_", validate=True)
    except ValueError:
        return b""
