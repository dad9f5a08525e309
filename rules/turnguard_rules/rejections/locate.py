"""Locates the API's rejection in the request, and finds the finding that explains it.

Evidence is used in order of reliability: the error's details, its path, the ids that it names, and
last its wording.
"""

import re
from collections.abc import Sequence

from turnguard_rules.model.finding import Finding
from turnguard_rules.model.paths import Path, dotted, parse_path, value_at
from turnguard_rules.model.provenance import Provenance
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text, listed, shown
from turnguard_rules.rejections.blame import (
    blame_gateway,
    explain_unchanged_block,
    matching_finding,
)
from turnguard_rules.rejections.describe import describe, describe_tool_or_file, largest_parts
from turnguard_rules.rejections.places import (
    BLOCK_DEPTH,
    candidate_paths,
    field_of,
    overlap,
    path_in,
)
from turnguard_rules.rejections.rejection import Rejection
from turnguard_rules.rejections.request import RejectedRequest
from turnguard_rules.rejections.suspects import Clues, quoted_settings
from turnguard_rules.rejections.wordings import NEW_WORDING, UNKNOWN, wording_of
from turnguard_rules.rejections.wordings.wording import SAID, Wording
from turnguard_rules.wire.body import Unreadable
from turnguard_rules.wire.errors import ApiError, read_error

# Patterns are tried on this many characters. The API's longest messages list a union's tags.
MAX_READ_LENGTH = 4000

# This text mentions `messages` whatever the fault is, so it is removed before a path is sought.
_BEDROCK_PREAMBLE = re.compile(r"subject must not be valid against schema \{[^}]*\}")
_WORD = re.compile(r"[\w-]+")
# Matches a name in quotes, in Bedrock's brackets or in snake case.
_QUOTED = re.compile(r"""[`'"\[]([\w.$-]+)[`'"\]]|\b([a-z]+(?:_[a-z\d]+)+|temperature)\b""")


def locate(
    status: int | None,
    answer: Json,
    request: Object | Unreadable | None,
    findings: Sequence[Finding],
    provenance: Provenance | None = None,
) -> Rejection | None:
    """Returns None unless the status is 400 or 413. `answer` is the parsed body or its text."""
    if status not in (400, 413):
        return None
    error = read_error(status, answer)
    sent = RejectedRequest(
        as_object(request.sanitized if isinstance(request, Unreadable) else request)
    )
    if own := next((f for f in findings if _is_blocked_for(f, error)), None):
        return _of_finding(own, [], sent)
    clues = _clues(error, sent)
    texts = [
        error.code,
        _message_prefix(error),
        "request_too_large" if status == 413 else error.type,
    ]
    wording, groups = wording_of(texts, is_placed=any(len(p) > 1 for p in clues.places))
    places = _places(wording, clues, sent) if wording.kind == "request" else []
    if finding := matching_finding(wording, places, clues, findings, sent):
        return _of_finding(finding, places, sent)
    if wording is NEW_WORDING and not places:
        wording = UNKNOWN

    place = _without_source(places[0]) if places else ()
    template, it = wording.cause, describe(place, sent)
    if "{it}" in template and place in ((), ("messages",)):
        template, it = template.removesuffix(f" {SAID}") + f" {SAID}", "a part of the request"
    elif "{it}" in template and _is_a_guess(places, clues, sent):
        template += f" The API does not say which block: this is the likeliest of {len(places)}."
    facts = {
        "it": it,
        "holder": describe(place[:-1] if value_at(sent.body, place) is None else place, sent),
        "model": shown(as_text(sent.body.get("model")) or "this model"),
        "key": shown(clues.field or "a field"),
        "said": error.message or "nothing.",
        "sizes": largest_parts(places, sent) if "{sizes}" in template else "",
    }
    cause, hint = (text.format(*groups, **facts) for text in (template, wording.hint))
    if others := _paths_in_details(error, sent)[1:]:
        hint += f" The same goes for {listed([dotted(other) for other in others])}."
    rejection = Rejection(wording.kind, place, _as_sentence(cause), hint)
    if provenance is None:
        return rejection
    if wording.is_about_opaque_data and (author := provenance.unchanged.get(place[:BLOCK_DEPTH])):
        return explain_unchanged_block(rejection, author, findings, sent)
    if provenance.is_verbatim and wording.refutation and (proof := wording.refutation(sent, clues)):
        return blame_gateway(rejection, proof, error.message)
    return rejection


def _is_blocked_for(finding: Finding, error: ApiError) -> bool:
    """Whether the upstream is the mock or another turnguard, and blocked for this finding."""
    return error.message.startswith(f"turnguard: {finding.rule} at {finding.location}:")


def _message_prefix(error: ApiError) -> str:
    """Returns the start of the message, cut between words so that no secret is cut in half."""
    message = error.message
    return (
        message if len(message) <= MAX_READ_LENGTH else message[:MAX_READ_LENGTH].rpartition(" ")[0]
    )


def _clues(error: ApiError, sent: RejectedRequest) -> Clues:
    message = _BEDROCK_PREAMBLE.sub("", _message_prefix(error))
    path = path_in(message, sent.body) if sent.body else ()
    places = _paths_in_details(error, sent) or (candidate_paths(path, sent) if path else [])
    return Clues(
        places,
        field_of(path, places[0], sent) if path else "",
        [one or other for one, other in _QUOTED.findall(message)],
        frozenset(_WORD.findall(message)),
    )


def _paths_in_details(error: ApiError, sent: RejectedRequest) -> list[Path]:
    """Returns the paths in the error's details, which count blocks as the client sent them."""
    paths = (parse_path(as_text(path)) for path in as_list(error.details.get("paths")))
    return [path for path in paths if path in sent.blocks]


def _places(wording: Wording, clues: Clues, sent: RejectedRequest) -> list[Path]:
    """Returns the paths that the error may be about, the likeliest first."""
    given = clues.places
    if named := [b.path for b in sent.outer_blocks if b.id in clues.ids]:
        # An id is more reliable than an index, which may also count a thread's unseen history.
        return [max(p, n, key=len) for p in given for n in named if overlap(p, n)] or named
    found = list(wording.search(sent, clues)) if wording.search else []
    if wording.overrides_path or not given:
        return found or given or quoted_settings(sent, clues)[:1]
    holders = set(given)
    return [f for f in found if any(f[: n + 1] in holders for n in range(len(f)))] or given


def _is_a_guess(places: list[Path], clues: Clues, sent: RejectedRequest) -> bool:
    block = sent.blocks.get(places[0])
    return bool(places[1:] and block and block.id not in clues.ids and not clues.within[1:])


def _of_finding(finding: Finding, places: list[Path], sent: RejectedRequest) -> Rejection:
    path = finding.path
    if places and path[:1] == ("messages",) and overlap(path, places[0]):
        # Narrow a finding about a whole message to the block that the API names.
        path = max(path, places[0][:BLOCK_DEPTH], key=len)
    owner = describe_tool_or_file(path, sent)
    is_said = owner in finding.message
    cause = finding.message if is_said else f"{finding.message} That is {owner}."
    return Rejection("request", path, cause, finding.hint, finding, finding.source)


def _without_source(path: Path) -> Path:
    """Returns the path of the media block instead of its data, which is of no use to a reader."""
    for tail in (("source", "data"), ("source",)):
        if path[-len(tail) :] == tail and path[0] == "messages":
            return path[: -len(tail)]
    return path


def _as_sentence(text: str) -> str:
    """Capitalizes a leading article only, so that a model's name keeps its case."""
    return text[0].upper() + text[1:] if text.startswith(("the ", "this ", "a ")) else text
