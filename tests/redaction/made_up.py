"""Made-up secrets, put together at run time so that no scanner finds one in the repository."""

import base64
import random
import string

ALNUM = string.ascii_letters + string.digits
UPPER = string.ascii_uppercase + string.digits
HEX = "0123456789abcdef"


def noise(length: int, alphabet: str = ALNUM, seed: object = 0) -> str:
    return "".join(random.Random(f"{length} {seed}").choices(alphabet, k=length))


def anthropic_key(seed: object = 0, sort: str = "api03") -> str:
    return "sk-" + f"ant-{sort}-" + noise(93, seed=seed) + "AA"


def key_lines(count: int = 6) -> list[str]:
    return [*(noise(64, ALNUM + "+/", line) for line in range(count)), noise(22) + "=="]


def private_key(label: str = "RSA PRIVATE KEY", preamble: str = "") -> str:
    return "\n".join([f"-----BEGIN {label}-----{preamble}", *key_lines(), f"-----END {label}-----"])


def jwt() -> str:
    parts = (b'{"alg":"HS256"}', b'{"sub":"1234567890"}', noise(32).encode())
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in parts)


def media(size: int = 3000) -> str:
    return base64.b64encode(random.Random(size).randbytes(size)).decode()


# These have no shape: only a name or a position gives them away.
PASSWORD = "hunter" + "2"
OPAQUE_TOKEN = noise(32, seed="opaque")
AWS_SECRET_KEY = noise(20) + "/" + noise(19)

# Each is recognised by itself, and masked as the kind that is its key.
SECRETS = {
    "anthropic-key": anthropic_key(),
    "openai-key": "sk-" + "proj-" + noise(100),
    "openrouter-key": "sk-" + "or-v1-" + noise(64, HEX),
    "aws-key-id": "AK" + "IA" + noise(16, UPPER),
    "aws-session-token": "IQoJb3Jp" + "Z2luX2Vj" + noise(200, ALNUM + "+/") + "==",
    "google-key": "AI" + "za" + noise(35),
    "google-token": "ya" + "29." + noise(80),
    "google-secret": "GOC" + "SPX-" + noise(28),
    "github-token": "gh" + "p_" + noise(36),
    "gitlab-token": "gl" + "pat-" + noise(20),
    "slack-token": "xo" + "xb-" + noise(12, string.digits) + "-" + noise(24),
    "slack-webhook": "hooks.slack" + ".com/services/T0123ABCD/B0123ABCD/" + noise(24),
    "stripe-key": "sk" + "_live_" + noise(24),
    "webhook-secret": "wh" + "sec_" + noise(32),
    "huggingface-token": "hf" + "_" + noise(34),
    "npm-token": "npm" + "_" + noise(36),
    "pypi-token": "pypi" + "-AgEIcHlwaS5vcmc" + noise(70),
    "sendgrid-key": "SG" + "." + noise(22) + "." + noise(43),
    "twilio-key": "S" + "K" + noise(32, HEX),
    "groq-key": "gs" + "k_" + noise(52),
    "xai-key": "xa" + "i-" + noise(80),
    "telegram-token": noise(10, string.digits) + ":A" + "A" + noise(33),
    "jwt": jwt(),
    "private-key": private_key(),
}
