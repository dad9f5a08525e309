"""What looks random is masked in records, but only a certain secret is a finding."""

import base64
import string

import pytest

from tests.builders import assistant, call, request, result, user
from tests.redaction.made_up import ALNUM, HEX, OPAQUE_TOKEN, PASSWORD, UPPER, noise
from tests.redaction.outputs import Output
from tests.redaction.test_text import blanked, redactor
from turnguard.redaction import Redactor


@pytest.mark.parametrize(
    "alphabet",
    [ALNUM, ALNUM + "+/", ALNUM + "_-", ALNUM + "!@#$^&*", HEX, UPPER, string.ascii_lowercase],
)
def test_nearly_every_random_token_is_masked_and_none_is_a_finding(alphabet):
    tokens = [noise(length, alphabet, seed) for length in (24, 32, 64) for seed in range(100)]

    leaks = [t for t in tokens if Output("", t, t).leaks_in(redactor.text(f"see {t} there"))]

    assert len(leaks) <= 0.02 * len(tokens)
    assert list(redactor.find(tokens)) == []


@pytest.mark.parametrize(
    "context",
    ["/var/lib/docker/§/merged", "acme_live_§", "a\\n§\\n", "\x1b[1;32m§\x1b[0m", "?a=1&t=§&b=2"],
)
def test_what_stands_around_a_random_token_stays_readable(context):
    text = redactor.text(context.replace("§", OPAQUE_TOKEN))

    assert text == context.replace("§", redactor.text(OPAQUE_TOKEN))


def test_wrapped_base64_is_one_mask():
    assert blanked(base64.encodebytes(noise(120).encode()).decode() + "and so on") == "§\nand so on"


@pytest.mark.parametrize(
    "text",
    [
        "AbstractSingletonProxyFactoryBean XMLHttpRequestUpload SQLGetEnvAttrStr",
        "test_reset_after_24h_with_sha256_v2 x86_64-unknown-linux-gnu",
        "node_modules/@babel/plugin-transform-es2015/lib/index.js",
        "claude-sonnet-4-5-20250929 2027-01-02T10:00:00Z 20270102100000_add_users",
        "/jobs/7c9e6679-7425-40de-944b-e07fc1f90ae7/logs",
        " ".join(
            prefix + noise(24)
            for prefix in ("toolu_", "srvtoolu_", "toolu_bdrk_", "msg_", "req_", "call_")
        ),
    ],
)
def test_words_paths_and_ids_stay_readable(text):
    assert redactor.text(text) == text


def test_any_id_stays_readable_in_the_place_of_one_and_nowhere_else():
    id = OPAQUE_TOKEN
    body = request(
        user("Hi"), assistant(call(id, input={"id": id})), user(result(id)), container={"id": id}
    )

    shown = redactor.json(body)

    assert shown["messages"][1]["content"][0]["input"] == {"id": redactor.text(id)}
    assert str(shown).count(id) == 3


def test_the_allowlist_brings_a_kind_back():
    commit = noise(40, HEX)

    assert Redactor(b"key", allow=["[0-9a-f]{40}"]).text(commit) == commit != redactor.text(commit)


@pytest.mark.parametrize(
    "value",
    [
        f"DB_PASSWORD={PASSWORD}",
        f"DEPLOY_TOKEN={OPAQUE_TOKEN}",
        f"token: {OPAQUE_TOKEN}",
        f"Server=db;Pwd={PASSWORD};",
        f"postgres://app:{PASSWORD}@db/app",
        f"mysql -u root -p{PASSWORD}",
        {"password": PASSWORD},
        {"token": OPAQUE_TOKEN},
        ["tool", "--password", PASSWORD],
    ],
)
def test_a_value_that_is_plainly_assigned_is_a_finding(value):
    assert len(list(redactor.find(value))) == 1


@pytest.mark.parametrize(
    "value",
    [
        {"token": "color.brand.primary500"},
        {"publicKeyToken": noise(16, HEX)},
        {"password": "Passwort"},
        f"The password is probably {PASSWORD}!x.",
    ],
)
def test_a_doubtful_value_is_masked_but_is_no_finding(value):
    assert (redactor.json(value) != value, list(redactor.find(value))) == (True, [])
