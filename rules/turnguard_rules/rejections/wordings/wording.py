"""A row of the table, and the phrases that rows share.

A cause and a hint are templates:

    {it}     what is at the place
    {holder} the same, or what should hold it if it is missing
    {model}  the model's name
    {key}    the key that the API's path ends on
    {sizes}  the largest suspects
    {said}   the API's message
    {0}      the first of the pattern's groups that matched
"""

from dataclasses import dataclass

from turnguard_rules.rejections.refutations import Refutation
from turnguard_rules.rejections.rejection import Kind
from turnguard_rules.rejections.suspects import Search


@dataclass(frozen=True, slots=True)
class Wording:
    pattern: str
    cause: str
    hint: str
    search: Search | None = None
    rules: str = ""
    """The ids of the rules whose findings can explain this error, the most specific first."""
    kind: Kind = "request"
    overrides_path: bool = False
    """True if the API's path is not where the fix belongs, so that `search` decides."""
    refutation: Refutation | None = None
    is_about_opaque_data: bool = False
    """True if the error is about a signature or encrypted content, which only the API can check."""


SAID = "The API said: {said}"
RESENT = "It is sent again with every turn, so mend it in the saved history too."
FORMATS = (
    "Send a JPEG, PNG, GIF or WebP as an `image`, a PDF as a `document`, and any other file "
    "as its text. Base64 takes no `data:` prefix, and a URL must lead to the file itself."
)
SHAPE_RULES = (
    "tool-use-malformed tool-name-invalid tool-schema-invalid foreign-shape stray-field "
    "call-replayed sampling-invalid thinking-conflict thinking-changed cache-control-misplaced "
    "media-invalid empty-content block-role-mismatch system-message-misplaced tool-result-content"
)
"""The rules that judge a single field, and so can explain a generic validation error."""
