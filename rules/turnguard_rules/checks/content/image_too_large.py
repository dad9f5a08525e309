from collections.abc import Iterator

from turnguard_rules.checks.content.media_invalid import replace_with_note
from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.finding import Problem, Severity

# The limit in pixels on each side.
MAX_SIDE_LENGTH = 8000
# With more images than this in one request, the limit is lower.
MANY_IMAGES = 20
# The docs give the first of these limits, and recent API errors give the second.
MANY_IMAGES_DOCUMENTED = 2000
MANY_IMAGES_REFUSED = 3000


# Any other scope would drop the warning, which is usually about an old image.
@rule("image-too-large", Severity.ERROR, scope=Scope.ANYWHERE, claude_only=True)
def image_too_large(check: RuleContext) -> Iterator[Problem]:
    """An image has more pixels on a side than the API takes.

    ## Why it matters
    The limit is 8,000 pixels. It falls once a request holds more than 20 images, so an old
    screenshot that was accepted for many turns can end a session. That lower limit has moved:
    the docs say 2,000 pixels, and recent refusals say 3,000. Between the two it is a warning.

    ## Bad
    ```json
    {"messages": [{"role": "user", "content": [{"type": "image", "source": {
      "type": "base64", "media_type": "image/gif",
      "data": "R0lGODlhKCMBAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"}}]}]}
    ```

    ## Good
    ```json
    {"messages": [{"role": "user", "content": [{"type": "image", "source": {
      "type": "base64", "media_type": "image/gif",
      "data": "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"}}]}]}
    ```

    ## Fix
    - Unsafe: the image is replaced with a note.

    ## Evidence
    - [Vision](https://platform.claude.com/docs/en/build-with-claude/vision)
    - [damianvtran/local-operator#153](https://github.com/damianvtran/local-operator/pull/153)
    """
    images = [media for media in check.request.media if media.kind == "image"]
    are_many = len(images) > MANY_IMAGES
    safe = MANY_IMAGES_DOCUMENTED if are_many else MAX_SIDE_LENGTH
    refused = MANY_IMAGES_REFUSED if are_many else MAX_SIDE_LENGTH
    for image in images:
        if image.dimensions and (side := max(image.dimensions)) > safe:
            width, height = image.dimensions
            among = f" in a request with {len(images)} images" if are_many else ""
            yield Problem(
                image.path,
                f"This image is {width} by {height} pixels, and the documented limit{among} "
                f"is {safe} on a side.",
                f"Scale images to at most {MANY_IMAGES_DOCUMENTED} pixels before they are sent.",
                None if side > refused else Severity.WARNING,
                fix=replace_with_note(image),
            )
