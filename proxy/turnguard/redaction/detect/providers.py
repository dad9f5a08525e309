"""Finds API keys and tokens by their provider's prefix and shape."""

from turnguard.redaction.detect.detector import Detector, DetectorGroup, where
from turnguard.redaction.detect.values import is_sample_key

# `\b` would miss a key after an underscore, a written-out \n, a %20 or a colour code.
BOUNDARY = r"(?:^|[^A-Za-z0-9]|\\[nrtbf]|\\u[0-9a-fA-F]{4}|%[0-9A-Fa-f]{2}|[\[;][0-9]{0,3}[mK])"

_ALNUM = "[A-Za-z0-9]"
_URLSAFE = "[A-Za-z0-9_-]"
_HEX = "[0-9a-fA-F]"
_BASE64 = "[A-Za-z0-9+/]"

# Each row is a kind, a prefix and a body. The first row to match a whole key names it. Lengths are
# lower bounds, well under the real ones where the prefix is distinctive, so that a cut-off or
# lengthened key still matches.
_SHAPES = (
    ("anthropic-key", r"sk-ant-", _URLSAFE + "{16,}"),
    ("openrouter-key", r"sk-or-v1-", _ALNUM + "{20,}"),
    ("openai-key", r"sk-(?:proj|svcacct|admin|None)-", _URLSAFE + "{20,}"),
    ("langfuse-key", r"sk-lf-", "[0-9a-f-]{30,}"),
    ("openai-key", r"sk-", _ALNUM + "{20,}" + _URLSAFE + "*"),
    ("aws-key-id", r"(?:AKIA|ASIA|ABIA|ACCA)", "[A-Z0-9]{16,}"),
    ("aws-session-token", r"(?:IQoJb3JpZ2lu|F[wQ]oGZXIvYXdz)", "[A-Za-z0-9+/%]{30,}=*"),
    ("aws-bedrock-key", r"(?:ABSKQmVkcm9ja0|bedrock-api-key-)", _BASE64 + "{30,}=*"),
    ("google-key", r"AIza", _URLSAFE + "{30,}"),
    ("google-token", r"ya29\.", r"(?:[a-z]\.)?" + _URLSAFE + "{20,}"),
    ("google-token", r"1//0", _URLSAFE + "{30,}"),
    ("google-secret", r"GOCSPX-", _URLSAFE + "{20,}"),
    ("github-token", r"gh[pousr]_", _ALNUM + "{20,}"),
    ("github-token", r"github_pat_", r"\w{22,}"),
    (
        "gitlab-token",
        r"gl(?:pat|dt|rt|ptt|cbt|oas|ft|soat|agent)-",
        _URLSAFE + r"{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?",
    ),
    ("slack-token", r"(?:xox[abeoprs]|xoxe\.xox[bp]|xapp)-", "[0-9][A-Za-z0-9-]{14,}"),
    ("slack-webhook", r"hooks\.slack\.com/(?:services|workflows|triggers)/", "[A-Za-z0-9/]{24,}"),
    ("discord-webhook", r"discord(?:app)?\.com/api/webhooks/", "[0-9]{8,}/" + _URLSAFE + "{20,}"),
    ("stripe-key", r"[sr]k_(?:live|test|prod)_", _ALNUM + "{16,}"),
    ("webhook-secret", r"whsec_", _BASE64 + "{24,}=*"),
    ("huggingface-token", r"hf_", _ALNUM + "{30,}"),
    ("npm-token", r"npm_", _ALNUM + "{30,}"),
    ("pypi-token", r"pypi-Ag", _URLSAFE + "{30,}"),
    ("rubygems-key", r"rubygems_", _HEX + "{40,}"),
    ("docker-token", r"dckr_[po]at_", _URLSAFE + "{20,}"),
    # {"auths" in base64, however it is indented.
    (
        "docker-config",
        r"(?:eyJhdXRocyI6|eyAiYXV0aHMi|ewoJImF1dGhz|ewogICJhdXRocyI6|ewogICAgImF1dGhz)",
        _BASE64 + "{30,}=*",
    ),
    ("sendgrid-key", r"SG\.", _URLSAFE + r"{16,}\." + _URLSAFE + "{16,}"),
    ("twilio-key", r"SK[0-9a-f]{3}", "[0-9a-f]{29,}"),
    ("groq-key", r"gsk_", _ALNUM + "{30,}"),
    ("xai-key", r"xai-", _ALNUM + "{30,}"),
    ("perplexity-key", r"pplx-", _ALNUM + "{30,}"),
    ("replicate-token", r"r8_", _ALNUM + "{30,}"),
    ("nvidia-key", r"nvapi-", _URLSAFE + "{30,}"),
    ("tavily-key", r"tvly-", "(?:dev-|prod-)?" + _ALNUM + "{24,}"),
    ("pinecone-key", r"pcsk_", r"\w{30,}"),
    ("langsmith-key", r"lsv2_(?:pt|sk)_", r"\w{30,}"),
    ("databricks-token", r"dapi[0-9a-f]{3}", "[0-9a-f]{29,}"),
    ("digitalocean-token", r"do[por]_v1_", _HEX + "{40,}"),
    ("shopify-token", r"shp(?:at|ca|pa|ss)_", _HEX + "{30,}"),
    ("supabase-key", r"(?:sbp|sb_secret)_", _URLSAFE + "{30,}"),
    ("linear-key", r"lin_api_", _ALNUM + "{30,}"),
    ("notion-token", r"ntn_", _ALNUM + "{30,}"),
    ("atlassian-token", r"ATATT3", "[A-Za-z0-9_=-]{30,}"),
    ("sentry-token", r"sntry[su]_", "[A-Za-z0-9+/=_]{30,}"),
    ("grafana-token", r"gl(?:sa|c)_", "[A-Za-z0-9+/=_]{30,}"),
    ("vault-token", r"hv[sbr]\.", _URLSAFE + "{24,}"),
    ("tailscale-key", r"tskey-", "[A-Za-z0-9-]{24,}"),
    ("age-key", r"AGE-SECRET-KEY-1", "[A-Z0-9]{30,}"),
    ("telegram-token", r"(?:bot)?[0-9]{8,10}:AA", _URLSAFE + "{30,}"),
    ("password-hash", r"\$(?:2[abxy]|[156y]|apr1|argon2i?d?|scrypt)\$", "[A-Za-z0-9./$=,+]{30,}"),
    # Three parts when signed, five when encrypted.
    ("jwt", r"eyJ", _URLSAFE + r"{8,}\.\.?" + _URLSAFE + r"{8,}(?:\." + _URLSAFE + "+){0,3}"),
)

# No word or blob holds these prefixes by chance, so they count even when glued to other text.
_UNMISTAKABLE = frozenset({"sk-ant-", "sk-or-v1-", "github_pat_", "gh[pousr]_"})

_AWS_ID_LENGTH = 20
_keys = where(lambda key: not is_sample_key(key))
# The prefixes also begin words in capitals and protein sequences; those have other lengths.
_aws_ids = where(lambda key: len(key) == _AWS_ID_LENGTH and not is_sample_key(key))


def _group(kind: str, prefix: str, body: str) -> DetectorGroup:
    boundary = "" if prefix in _UNMISTAKABLE else BOUNDARY
    read = _aws_ids if kind == "aws-key-id" else _keys
    # A bare `sk-` ends too many words (task-, disk-) to be worth a second pass.
    prefilter = prefix + _ALNUM + "{12}" if prefix == "sk-" else prefix
    return DetectorGroup(prefilter, [Detector(kind, f"{boundary}({prefix}{body})", read)])


GROUPS = tuple(_group(*shape) for shape in _SHAPES)
