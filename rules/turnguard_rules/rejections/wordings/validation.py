"""The sentences of the API's schema validator, and of Bedrock's."""

from turnguard_rules.rejections import refutations, suspects
from turnguard_rules.rejections.wordings.wording import FORMATS, SAID, SHAPE_RULES, Wording

VALIDATION = (
    Wording(
        r"source: input tag file\b",
        "{it} refers to an uploaded file, which the API did not take in this request.",
        "Send the header `anthropic-beta: files-api-2025-04-14`, or send the file as base64.",
    ),
    Wording(
        r"^container: input should be a valid string",
        "{it} must be the container's id alone. The object form is for skills, under their beta.",
        "Send `container.id` of the previous response as a string.",
    ),
    Wording(
        r"media_type: input should be",
        "{it} is not a format that such a block takes.",
        FORMATS,
        rules="media-invalid",
    ),
    Wording(
        r"extra inputs are not permitted|extraneous key|unknown (?:field|parameter|name)",
        "{it} is not a field that the API knows there.",
        "Remove it. If it belongs to a beta, send that beta's header, and check that any gateway "
        "passes the header on.",
        suspects.quoted_keys,
        SHAPE_RULES,
        refutation=refutations.lacks_the_field,
    ),
    Wording(
        r"required key \W?(\w+)\W? not found",
        "`{0}` is required, and missing from {holder}.",
        "Add `{0}`.",
        suspects.missing_field,
        SHAPE_RULES,
    ),
    Wording(
        r"field required",
        "`{key}` is required, and missing from {holder}.",
        "Add `{key}`. A serializer that drops empty or default values may have lost it.",
        rules=SHAPE_RULES,
        refutation=refutations.has_the_field,
    ),
    Wording(
        r"does not match any of the expected tags",
        f"{{it}} has a `type` that the API does not know there. {SAID}",
        "Use one of the types that it lists. A newer type needs its beta header, and an upstream "
        "that has it.",
        rules=SHAPE_RULES,
    ),
    Wording(
        r"(?:content|system): input should be a valid (?:list|array|string)"
        r"|must either be a string or a list",
        "{it} is neither a string nor a list of blocks.",
        "Wrap a single block in a list, and serialize any other value to a string.",
        rules=SHAPE_RULES,
    ),
    Wording(
        r"(?:input|string|list|value) should |expected shape|valid enum|expected type|: range: ",
        f"{{it}} is not a value that the API takes. {SAID}",
        "Send a value of the form that it asks for. To leave a field unset, omit it.",
        rules=SHAPE_RULES,
    ),
)
