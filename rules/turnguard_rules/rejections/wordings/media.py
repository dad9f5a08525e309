"""Images and documents, and requests that hold too much."""

from turnguard_rules.rejections import suspects
from turnguard_rules.rejections.suspects import fields, of_type
from turnguard_rules.rejections.wordings.wording import FORMATS, RESENT, SAID, Wording

MEDIA = (
    Wording(
        r"many-image requests: (\d+)",
        "{it} is too large for a request with many images, in which no side may pass {0} pixels.",
        f"Scale images to {{0}} pixels or less, or drop old ones. {RESENT}",
        suspects.widest_images,
        "image-too-large",
    ),
    Wording(
        r"image_dimensions_too_large|image.{0,20}dimension",
        f"{{it}} has a side that is too long. {SAID}",
        f"Scale it down. {RESENT}",
        suspects.widest_images,
        "image-too-large",
    ),
    Wording(
        r"too (?:much media|many images)|maximum of \d+ images",
        f"The request holds too many images or PDF pages. {SAID}",
        "Drop the oldest images and documents from the history.",
        of_type("image", "document"),
    ),
    Wording(
        r"maximum of (\d+) PDF pages",
        "The request holds more than {0} PDF pages, counting {it}.",
        f"Send only the pages that are needed, or their text. {RESENT}",
        suspects.heaviest_documents,
    ),
    Wording(
        r"PDF.{0,30}password",
        "{it} is locked with a password.",
        f"Send a copy with no password. {RESENT}",
        suspects.heaviest_documents,
    ),
    Wording(
        r"PDF.{0,30}(?:not valid|invalid)|(?:process|invalid) PDF",
        "{it} is not a PDF that the API can read.",
        f"Check that the whole file was encoded, and that it opens. {RESENT}",
        suspects.damaged_documents,
        "media-invalid",
    ),
    Wording(
        r"media_download_failed|unable to download|robots\.txt|only HTTPS URLs"
        r"|(?:download|fetch).{0,30}(?:file|image|URL)|URL sources are not supported",
        "The API could not fetch {it}.",
        "Give a public HTTPS URL of the file itself, or download it and send it as base64.",
        suspects.linked,
    ),
    Wording(
        r"image appears to be|does not match the provided media type",
        "{it} is in another format than its `media_type` says.",
        f"Set `media_type` from the file's bytes, not from its name. {RESENT}",
        suspects.damaged_images,
        "media-invalid",
    ),
    Wording(
        r"unsupported (?:document|image) file format",
        f"{{it}} was uploaded as a type that such a block does not take. {SAID}",
        "Upload it with its real content type. Send any file but a PDF, plain text or an image as "
        "its text, or as a `container_upload`.",
        suspects.uploaded,
    ),
    Wording(
        r"media_processing_failed|file format is invalid|could not process image|invalid base64"
        r"|image cannot be empty|(?:invalid|unsupported) image",
        "{it} is damaged, or in a format that the API does not read.",
        FORMATS,
        suspects.damaged_media,
        "media-invalid",
    ),
    Wording(
        r"file_expired|file not found|file.{0,60}has expired",
        "{it} is not in this workspace, or has expired.",
        "Upload the file again with a key of the same workspace, and send its new id.",
        suspects.uploaded,
    ),
)

SIZE = (
    Wording(
        r"image exceeds \d|image.{0,40}(?:too large|exceeds.{0,20}(?:size|bytes))",
        "{it} is larger than the API takes. The limit counts its base64, which is a third longer.",
        f"Scale it down, or save it as a JPEG. {RESENT}",
        suspects.heaviest_images,
    ),
    Wording(
        r"context limit: (\d+) \+ (\d+) > (\d+)",
        "The prompt's {0} tokens and `max_tokens` ({1}) together pass the model's {2}.",
        "Lower `max_tokens` to what is left, or shorten the history.",
        fields("max_tokens"),
    ),
    Wording(
        r"prompt is too long: (\d+) tokens > (\d+)",
        "The prompt has {0} tokens, and {model} takes {1}. {sizes}",
        "Shorten or clear the largest parts, cap what tools return, or compact the history.",
        suspects.most_tokens,
    ),
    Wording(
        r"(?:prompt|input) is too long|context (?:limit|length|window)|too many (?:input )?tokens"
        r"|too many total text bytes|document_text_limit_exceeded",
        "The request holds more text than {model} takes. {sizes}",
        "Shorten or clear the largest parts, cap what tools return, or compact the history.",
        suspects.most_tokens,
    ),
    Wording(
        r"request_too_large|too_large_after_decoding|json_values_limit"
        r"|(?:request|payload|entity|body).{0,20}(?:too large|exceeds)",
        "The body is larger than the API, or a gateway before it, takes. {sizes}",
        "Drop or shrink the largest parts, or upload files once and send their ids.",
        suspects.most_bytes,
    ),
)
