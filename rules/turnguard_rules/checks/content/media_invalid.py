import re
from collections.abc import Iterator

from turnguard_rules.checks.fixes import text
from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.edit import Fix, Replace, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.media import MediaFacts
from turnguard_rules.model.shape import shown
from turnguard_rules.model.vocabulary import IMAGE_TYPES, PDF

_READABLE = {"image": IMAGE_TYPES, "document": (PDF,)}
_DATA_URL = re.compile(r"data:[\w/+.-]{0,100};base64,")
# These models read an image by its bytes, whatever its `media_type` said.
_LENIENT_MODELS = "claude-3"


# An old document also fails every request, so its warning and its fix must not be dropped.
@rule("media-invalid", Severity.ERROR, scope=Scope.ANYWHERE, claude_only=True)
def media_invalid(check: RuleContext) -> Iterator[Problem]:
    """An image or a PDF is not what its block says it is.

    ## Why it matters
    The API reads JPEG, PNG, GIF and WebP images and PDF documents, and compares their bytes with
    `media_type`. A tool that labels a file by its extension, or returns an error page in its
    place, fails that request and every later one. Only the first bytes are read here, so a file
    that is damaged further on passes. A wrong label is a note for Claude 3 models, which
    accepted one.

    ## Bad
    ```json
    {"messages": [{"role": "user", "content": [{"type": "image", "source": {
      "type": "base64", "media_type": "image/png",
      "data": "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"}}]}]}
    ```

    ## Good
    ```json
    {"messages": [{"role": "user", "content": [{"type": "image", "source": {
      "type": "base64", "media_type": "image/gif",
      "data": "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"}}]}]}
    ```

    ## Fix
    - Safe: `media_type` is set from the bytes, and a `data:` prefix is removed.
    - Unsafe: a file that the API cannot read is replaced with a note.

    ## Evidence
    - [Vision](https://platform.claude.com/docs/en/build-with-claude/vision)
    - [vybestack/llxprt-code#2130](https://github.com/vybestack/llxprt-code/issues/2130)
    """
    for media in check.request.media:
        if not media.is_inline:
            continue
        if media.actual not in _READABLE[media.kind]:
            yield _unreadable(media, check.request)
        elif media.actual != media.declared:
            path = (*media.path, "source", "media_type")
            is_excused = _LENIENT_MODELS in check.request.model and media.declared in IMAGE_TYPES
            yield Problem(
                path,
                f"This {media.kind} is labelled {shown(media.declared)}, "
                f"but its bytes are {media.actual}.",
                "Take media_type from the bytes, not from the file's name.",
                Severity.NOTE if is_excused else None,
                fix=Fix(Safety.SAFE, f"Labelled it {media.actual}.", [Replace(path, media.actual)]),
            )


def _unreadable(media: MediaFacts, request: Conversation) -> Problem:
    path = (*media.path, "source", "data")
    data = request.messages.value_at(path)
    if prefix := _DATA_URL.match(data):
        edit = Replace(path, data[prefix.end() :])
        return Problem(
            path,
            f"The data of this {media.kind} is a data: URL.",
            "Send only the base64 after its comma.",
            fix=Fix(Safety.SAFE, "Removed the data: prefix.", [edit]),
        )
    wanted = "a JPEG, PNG, GIF or WebP image" if media.kind == "image" else "a PDF"
    found = media.actual or ("in no known format" if data else "empty")
    return Problem(
        # The API judges the label before it reads the bytes.
        path if media.declared in _READABLE[media.kind] else (*path[:-1], "media_type"),
        f"The data of this {media.kind} is not {wanted} in base64: it is {found}.",
        "Check what produced it. Convert the file, or send its content as text.",
        # The API may learn to read other documents.
        Severity.WARNING if media.kind == "document" and media.declared != PDF else None,
        fix=replace_with_note(media),
    )


def replace_with_note(media: MediaFacts) -> Fix:
    note = text(f"[The {media.kind} here was removed: the API refuses it.]")
    edit = Replace(media.path, note)
    return Fix(Safety.UNSAFE, f"Replaced the {media.kind} with a note.", [edit])
